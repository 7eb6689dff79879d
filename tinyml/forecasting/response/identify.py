"""Fits a room to a log that a thermostat had a hand in, and judges what the log can tell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.response import room
from tinyml.forecasting.response.least_squares import improve, nudged, slopes
from tinyml.forecasting.response.noise import Noise
from tinyml.forecasting.response.spectra import Complexes, Spectra
from tinyml.runtime.arrays import Floats

JUDGED_AT_HOURS = 3.0
_MOST_STEPS, _SETTLED = 25, 0.02

# Chosen on simulated homes, other than those of the tests and benchmarks.
_LEAST_DOUBT = 0.08  # As a share of an effect, for what the model lacks.
_MOST_DOUBT = 0.45  # Beyond it, the log cannot tell.
# The share of the effect at 3 hours that a room may show in half an hour.
_QUICKEST, _QUICKEST_IF_TURNED = 0.6, 0.3


class Identified(NamedTuple):
    """For the channels that were fitted."""

    parameters: Floats
    covariance: Floats
    bias: Floats  # What feedback may have done to each effect, as a share of it.
    unexplained: Floats  # The energy that is left in each band.

    def effects(self, steps: Floats, step_hours: float) -> tuple[Floats, Floats]:
        """(channels, steps): step responses and their standard deviations."""
        near = room.step_response(nudged(self.parameters), steps, step_hours)
        slope = slopes(near)
        variance = np.einsum("pct,pq,qct->ct", slope, self.covariance, slope, optimize=True)
        share = np.hypot(self.bias, _LEAST_DOUBT)[:, None]
        return near[0], np.sqrt(variance.clip(0) + (share * near[0]) ** 2)


class Verdict(NamedTuple):
    told: NDArray[np.bool_]  # The channels whose effects the log tells.
    fit: Identified | None  # Of those alone.
    contrary: NDArray[np.bool_]  # The channels that plainly do the opposite of what was said.


def identify(
    spectra: Spectra, weather: NDArray[np.bool_], signs: Floats, least: Floats, step_hours: float
) -> Verdict:
    """Every series should have a deviation near 1. `signs` are 0 where none is known.

    A control's effect below `least` is more likely the trace of a thermostat than a fact.
    """
    told, contrary = np.ones(len(weather), bool), np.zeros(len(weather), bool)
    while told.any():
        fit = _best_fit(spectra.keeping(told), weather[told], step_hours)
        effects, doubts, quickness = _judged(fit, step_hours)
        opposed = effects * signs[told] < 0
        # A controller answers the room at once, where a room takes time to answer its heating.
        # Mistaking one for the other turns the control's sign, and with it the weather's.
        is_turned = (opposed & weather[told] & (doubts < _MOST_DOUBT / 2)).any()
        quickest = _QUICKEST_IF_TURNED if is_turned else _QUICKEST - fit.bias.clip(0, 0.1)
        doubts[(quickness > quickest) | (abs(effects) < least[told])] = np.inf
        contrary[told] = opposed & (doubts < _MOST_DOUBT / 2)
        doubts[weather[told]] = 0  # It may well have no effect, and can hide none.
        doubts[opposed] = _MOST_DOUBT * 2  # A false control, which may be the cause, goes first.
        if not (failed := np.sum(doubts > _MOST_DOUBT)):
            return Verdict(told, fit, contrary)
        # The worse half at a time: of two columns that move together, one may yet be told.
        told[np.flatnonzero(told)[np.argsort(-doubts)[: (failed + 1) // 2]]] = False
    return Verdict(told, None, contrary)


def _judged(fit: Identified, step_hours: float) -> tuple[Floats, Floats, Floats]:
    """Each effect, its deviation as a share of it, and the share of it that comes at once."""
    steps = np.array([0.5 / step_hours + 0.5, JUDGED_AT_HOURS / step_hours])
    effects, deviations = fit.effects(steps, step_hours)
    early, late = effects.T
    size = abs(late) + 1e-12
    # A longer step shows more of any effect at once.
    return late, deviations[:, 1] / size, abs(early) / size - 0.15 * step_hours


def _best_fit(spectra: Spectra, weather: NDArray[np.bool_], step_hours: float) -> Identified:
    """A long lag turns a cycle upside down, so the clearest control is tried with both signs."""
    start = room.prior(weather)[0]
    clarity = _clarity(spectra)
    strength = clarity.sum(axis=0) * ~weather
    starts = [start]
    if strength.any():
        room.gains(start)[:] = _lone_gains(spectra, clarity, step_hours) * strength / strength.max()
        starts.append(start.copy())
        room.gains(starts[1])[strength.argmax()] *= -1
    fits = [_fit(spectra, weather, each, step_hours) for each in starts]
    return min(fits, key=lambda fit: np.log(fit.unexplained) @ clarity[:, strength.argmax()])


def _lone_gains(spectra: Spectra, clarity: Floats, step_hours: float) -> Floats:
    """Each channel's gain, if it acted alone on a usual room."""
    shape = room.frequency_response(room.usual(), spectra.frequency, step_hours)[0].T
    energy = spectra.energy + 1e-30
    # Bounded, for a channel that is nothing but the trend and the daily wave that were taken out.
    sizes = np.log(np.sqrt(energy[:, :1] / energy[:, 1:]) / abs(shape)).clip(-12, 12)
    agreement = (clarity * np.cos(np.angle(spectra.cross * shape.conj()))).sum(axis=0)
    return np.asarray(np.copysign(np.exp(np.average(sizes, axis=0, weights=clarity)), agreement))


def _clarity(spectra: Spectra) -> Floats:
    """(bands, channels): weights for the quick bands in which the target follows a channel."""
    power = spectra.smoothed(spectra.energy.T) + 1e-30
    coherence = (abs(spectra.smoothed(spectra.cross.T)) ** 2 / power[0] / power[1:]).T
    quick = spectra.bins * (spectra.frequency > 0.4)
    return np.asarray(quick[:, None] * np.minimum(coherence / (1.001 - coherence), 20) + 1e-9)


def _fit(
    spectra: Spectra, weather: NDArray[np.bool_], parameters: Floats, step_hours: float
) -> Identified:
    mean, deviation = room.prior(weather)
    noise = Noise(spectra, weather, step_hours)

    def responses(rooms: Floats) -> Complexes:
        return room.frequency_response(rooms, spectra.frequency, step_hours)

    def errors(rooms: Floats) -> Floats:
        response = responses(rooms)
        scale = np.sqrt(2 / variance / noise.growth(response))
        scaled = spectra.unexplained(response) * scale[..., None]
        return scaled.reshape(len(rooms), -1).view(np.float64)

    for _ in range(_MOST_STEPS):
        noise.refit(responses(parameters[None])[0])
        variance = noise.with_feedback()
        parameters, covariance, gain = improve(errors, parameters, mean, deviation)
        if gain < _SETTLED:
            break
    if weather.any() and not weather.all():
        # Weather changes slowly, and nothing feeds back to it, so its gains use every band.
        free = room.is_gain(weather)
        mean, deviation = np.where(free, mean, parameters), np.where(free, deviation, 1e-6)
        for _ in range(_MOST_STEPS):
            variance = noise.power
            parameters, given_room, gain = improve(errors, parameters, mean, deviation)
            noise.refit(responses(parameters[None])[0])
            if gain < _SETTLED:
                break
        covariance = np.where(free | free[:, None], given_room, covariance)
    return Identified(parameters, covariance, noise.bias(), noise.left)
