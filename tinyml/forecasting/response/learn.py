"""From a log to each channel's effect in the user's units, by whichever model suits its columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.response import room
from tinyml.forecasting.response.columns import Known, degree_of, is_set_point, is_setting
from tinyml.forecasting.response.identify import JUDGED_AT_HOURS, identify
from tinyml.forecasting.response.spectra import Spectra
from tinyml.forecasting.response.thermostat import WARM_UP_HOURS, Thermostat
from tinyml.runtime.arrays import Floats

Mask = NDArray[np.bool_]

_MEMORY_HOURS = 48
_MOST_CHANNELS = 12  # The fit's time grows with their cube.
_MOST_ROWS = 100_000
# Where the log cannot tell: the deviation, in °C, of what a control's whole range does in 3 hours.
_IGNORANCE = 5.0
_LEAST_EFFECT = 0.75  # The same effect, below which it is not believed.
THERMOSTAT_DOUBT = 0.2  # As a share of an effect, from its errors on simulated homes.


class Log(NamedTuple):
    """Rows on an even grid, with NaN where a reading is missing."""

    target: Floats
    known: Floats  # (rows, channels).
    filled: Floats  # The same, with usual values in its gaps.
    hours: Floats
    step_hours: float


class Effects(NamedTuple):
    """Each array has a row for each channel."""

    told: Mask
    signs: Floats  # Those that the user gave, and the log does not contradict.
    contrary: Mask
    steps: Floats  # The response to a rise of 1 after each step of the memory; 0 if not told.
    deviations: Floats  # Its standard deviation, at each lead.
    centres: Floats
    # If there is one, it makes the forecasts, and `steps` is its mean response in the log.
    thermostat: Thermostat | None
    degree: float

    def output(self, filled: Floats, hours: Floats) -> Floats:
        """What the channels add to the target at each row, if they were usual before the first."""
        departures = filled - self.centres
        if self.thermostat is not None:
            return self.degree * self.thermostat.run(departures * self.told, hours)
        return np.asarray(convolved(departures.T, self.pulses).sum(axis=0))

    @property
    def pulses(self) -> Floats:
        return np.diff(self.steps, prepend=0)


def convolved(series: Floats, pulses: Floats) -> Floats:
    """Along the last axis, and as long as `series`."""
    rows = series.shape[-1]
    pulses = pulses[..., :rows]
    size = 1 << (rows + pulses.shape[-1]).bit_length()
    return np.fft.irfft(np.fft.rfft(series, size) * np.fft.rfft(pulses, size))[..., :rows]


def learn(log: Log, columns: Sequence[Known], leads: int, is_temperature: bool) -> Effects:
    read = np.flatnonzero(~np.isnan(log.target))
    rows = slice(max(read[0], read[-1] - _MOST_ROWS), read[-1] + 1)
    log = Log(log.target[rows], log.known[rows], log.filled[rows], log.hours[rows], log.step_hours)
    owners = [column for column in columns for _ in range(column.width)]
    weather = np.array([column.is_weather for column in owners])
    set_points = np.array(
        [is_set_point(c, log.known[:, i], log.target, log.step_hours) for i, c in enumerate(owners)]
    )
    settings = np.array([is_setting(each, log.step_hours) for each in log.known.T]) & ~weather
    settings |= set_points

    # A text column's states add up to 1, so its commonest is what the others are measured from.
    reference = np.zeros(len(owners), bool)
    for column, end in zip(columns, np.cumsum([c.width for c in columns]), strict=True):
        if column.categories:
            first = end - column.width
            reference[first + log.filled[:, first:end].sum(axis=0).argmax()] = True
    usable = _usable(log) & ~reference
    given = np.array([column.sign for column in owners], float)
    # Warm weather that seems to cool a room only goes with the hours of its air conditioning.
    warms = np.array([column.warms for column in owners]) & is_temperature
    signs = np.where(given == 0, warms, given)
    effects = _linear(log, usable, weather, signs, leads)

    has_power = (effects.told & ~weather & ~settings).any()
    if has_power and (effects.told & set_points).any():  # Beside the power it does nothing more.
        effects = _linear(log, usable & ~set_points, weather, signs, leads)
    if not has_power and (usable & settings).any():
        used = usable & (settings | weather)
        effects = _with_thermostat(effects, log, used, settings, set_points)
    effects = effects._replace(
        signs=given * ~effects.contrary, contrary=effects.contrary & (given != 0)
    )
    return _with_ignorance(effects, log, reference, set_points)


def _usable(log: Log) -> Mask:
    """The channels that vary and were mostly read: those that the target follows best, if many."""
    both = ~np.isnan(log.known) & ~np.isnan(log.target)[:, None]
    low = np.where(both, log.known, np.inf).min(axis=0)
    high = np.where(both, log.known, -np.inf).max(axis=0)
    varies = high - low > 1e-9 * np.maximum(abs(high), abs(low))
    usable = varies & (both.sum(axis=0) > 0.3 * np.sum(~np.isnan(log.target)))
    rises = np.nan_to_num(np.diff(log.target, prepend=np.nan))
    channels = log.filled - log.filled.mean(axis=0)
    likeness = abs(rises @ channels) / (channels.std(axis=0) + 1e-30)
    usable[np.argsort(-likeness * usable)[_MOST_CHANNELS:]] = False
    return np.asarray(usable & rises.any())


def _model_step(step_hours: float) -> float:
    """On a grid coarser than an hour, a step counts as an hour: what is quicker does not show."""
    return min(step_hours, 1.0)


def _linear(log: Log, usable: Mask, weather: Mask, signs: Floats, leads: int) -> Effects:
    step, channels, degree = _model_step(log.step_hours), len(usable), degree_of(log.target)
    memory = max(round(_MEMORY_HOURS / step), 2 * leads)
    told, contrary = np.zeros((2, channels), bool)
    steps, deviations = np.zeros((channels, memory)), np.zeros((channels, leads))
    series = np.column_stack([log.target, log.known[:, usable]])
    sizes = np.nanstd(series, axis=0)
    if usable.any() and (spectra := Spectra.of(series / sizes, log.hours, step)):
        least = (
            _LEAST_EFFECT * degree / sizes[0] * sizes[1:] / np.ptp(log.filled[:, usable], axis=0)
        )
        verdict = identify(spectra, weather[usable], signs[usable], least, step)
        told[usable], fit, contrary[usable] = verdict
        if fit is not None:
            scale = (sizes[0] / sizes[1:][told[usable]])[:, None]
            counts = np.arange(1.0, memory + 1)
            pulses = np.diff(room.step_response(fit.parameters[None], counts, step)[0], prepend=0)
            # The response fades out over the memory's second half, so its end leaves no mark.
            steps[told] = scale * np.cumsum(pulses * np.minimum(2 - 2 * counts / memory, 1), axis=1)
            deviations[told] = scale * fit.effects(counts[:leads], step)[1]
    centres = log.filled.mean(axis=0)
    return Effects(told, signs * ~contrary, contrary, steps, deviations, centres, None, degree)


def _with_thermostat(
    linear: Effects, log: Log, used: Mask, settings: Mask, set_points: Mask
) -> Effects:
    """The effects by a thermostat's model if that explains the log well, or else `linear`."""
    if np.sum(~np.isnan(log.target)) * log.step_hours < 3 * WARM_UP_HOURS or log.step_hours > 2:
        return linear
    target = (log.target - np.nanmean(log.target)) / linear.degree
    channels = (log.filled - linear.centres) * used
    sizes = np.where(used, channels.std(axis=0), np.inf)
    # A mode's first guess is a little beyond the mean temperature that goes with it.
    slopes = np.linalg.lstsq(channels * settings, np.nan_to_num(target), rcond=None)[0]
    means = np.where(set_points & used, 1 / linear.degree, 1.5 * slopes)
    widths = np.where(set_points, 0.03 / linear.degree, np.where(settings, 3, 0.5) / sizes)
    prior = np.column_stack([means, np.where(used, widths, 1)])
    model = Thermostat.fit(target, channels, log.hours, settings, prior, log.step_hours)
    steps = linear.degree * _mean_steps(model, channels, log.hours, linear.steps.shape[1], used)
    deviations = THERMOSTAT_DOUBT * abs(steps[:, : linear.deviations.shape[1]])
    effects = linear._replace(told=used, steps=steps, deviations=deviations, thermostat=model)

    error = _error(effects, log)
    clock_alone = _error(effects._replace(told=used & False, thermostat=None, steps=0 * steps), log)
    is_plain = (linear.told & settings).any() and not (used & set_points).any()
    if error > 0.9 * clock_alone or (is_plain and error > 0.9 * _error(linear, log)):
        return linear
    return linear if (steps[:, -1] * linear.signs < 0)[settings].any() else effects


def _error(effects: Effects, log: Log) -> float:
    """In the change over 2 hours, beyond what two daily waves explain."""
    free, rows = log.target - effects.output(log.filled, log.hours), round(2 / log.step_hours)
    changes = free[rows:] - free[:-rows]
    read = ~np.isnan(changes)
    angles = log.hours[rows:][read, None] * (0, np.pi / 12, np.pi / 6)
    waves = np.hstack([np.cos(angles), np.sin(angles[:, 1:])])
    left = changes[read] - waves @ np.linalg.lstsq(waves, changes[read], rcond=None)[0]
    return float(np.linalg.norm(left))


def _mean_steps(
    model: Thermostat, channels: Floats, hours: Floats, rows: int, used: Mask
) -> Floats:
    """(channels, rows): the response to a rise of 1, averaged over origins at all times of day."""
    warm_up = round(WARM_UP_HOURS / model.step_hours)
    origins = np.arange(0, len(hours), max(round(7 / model.step_hours), 1))[:48]
    index = np.arange(warm_up + rows)[:, None] + origins
    days = channels[index % len(hours)], hours[0] + index * model.step_hours
    batch, steps = model._replace(parameters=model.parameters[None]), np.zeros((len(used), rows))
    usual = batch.run_days(*days)
    for channel in np.flatnonzero(used):
        raised = days[0].copy()
        is_flag = np.isclose(np.ptp(channels[:, channel]), 1)  # A state: from off to on.
        lowered = days[0].copy()
        if is_flag:
            lowered[warm_up:, :, channel] = channels[:, channel].min()
        raised[warm_up:, :, channel] = lowered[warm_up:, :, channel] + 1
        base = batch.run_days(lowered, days[1]) if is_flag else usual
        steps[channel] = (batch.run_days(raised, days[1]) - base)[warm_up:].mean(axis=(1, 2))
    return steps


def _with_ignorance(effects: Effects, log: Log, reference: Mask, set_points: Mask) -> Effects:
    """Gives each channel that is not told a deviation as wide as what it might do."""
    step = _model_step(log.step_hours)
    counts = np.append(np.arange(1.0, effects.deviations.shape[1] + 1), JUDGED_AT_HOURS / step)
    rise = room.step_response(room.usual(), counts, step)[0, 0]
    reach = np.maximum(abs(log.filled).max(axis=0), np.ptp(log.filled, axis=0))
    # A room moves as far as its set-point at most.
    widths = np.where(set_points, 0.8, _IGNORANCE * effects.degree / np.where(reach > 0, reach, 1))
    shapes = np.minimum(rise[:-1] / rise[-1], np.where(set_points, 1, np.inf)[:, None])
    told = effects.told | reference
    deviations = np.where(told[:, None], effects.deviations, widths[:, None] * shapes)
    return effects._replace(told=told, deviations=deviations)
