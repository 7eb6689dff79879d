"""How far each band of a log may be trusted to show a control's effect.

A thermostat answers sun and people with the opposite power, so over slow changes the power seems to
do nothing. That error does not average out: at any frequency, it is about the power of the unseen
disturbances over the power of the control. So each band is weighted by that ratio as well as by its
noise. What counts is then a relay's cycle or a schedule's steps, and the room's physics carries it
to longer times. Where no band has a small ratio, the log cannot tell.
"""

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.response.spectra import Complexes, Spectra
from tinyml.runtime.arrays import Floats

_DISTURBANCE_HOURS = np.array([0.3, 1.5, 6, 40])  # How long disturbances of each kind last.

# Chosen on simulated homes, other than those of the tests and benchmarks.
_HARMLESS_RATIO = 0.01  # A band where disturbances have this share of the power counts for half.
_MISFIT = 0.04  # No real room is this model: the error in a band, as a share of the response.
_ALIASING = 0.015  # The same, times the fourth power of the radians in a step.


class Noise:
    """The spectrum of what a room leaves unexplained, as a sum of a few shapes.

    They are the sensor's noise, the timing of power within a step, and unseen heat of several
    durations, which passes through the room as a control does.
    """

    def __init__(self, spectra: Spectra, weather: NDArray[np.bool_], step_hours: float) -> None:
        self._spectra, self._weather = spectra, weather
        self._turn = spectra.frequency * step_hours
        self._energy = spectra.energy[:, 1:].T
        self._sizes: Floats | None = None

    def refit(self, response: Complexes) -> None:
        spectra, bins = self._spectra, self._spectra.bins
        self.left = (abs(spectra.unexplained(response[None])[0]) ** 2).sum(axis=1) + 1e-12 * bins
        self._signals = abs(response) ** 2 * self._energy + 1e-30
        self._controlled = self._signals[~self._weather].sum(axis=0)
        self._path = path = self._path_of(response)
        timing = self._controlled / bins * np.minimum(self._turn, 1) ** 2 + 1e-30
        heat = path / (1 + np.outer(_DISTURBANCE_HOURS, spectra.frequency) ** 2)
        shapes = np.vstack([np.ones_like(path), timing, heat])
        if (sizes := self._sizes) is None:
            sizes = np.median(self.left / bins / shapes, axis=1) / 4
        for _ in range(15):  # Each step raises Whittle's likelihood, and keeps sizes positive.
            power = sizes @ shapes
            sizes = sizes * (shapes @ (self.left / power**2)) / (shapes @ (bins / power))
        self._sizes, self.power, self._disturbance = sizes, sizes @ shapes, sizes[2:] @ heat

    def _path_of(self, response: Complexes) -> Floats:
        if self._weather.all():
            return 1 / (1 + self._spectra.frequency**2)
        return np.asarray((abs(response[..., ~self._weather, :]) ** 2).sum(axis=-2) + 1e-30)

    def growth(self, responses: Complexes) -> Floats:
        """How much larger the noise would be in other rooms.

        A room that answers its power more also answers the sun more. A fit that ignored this would
        shrink the response, to make the sun look small.
        """
        share = self._disturbance / self.power
        return np.asarray(1 + share * (self._path_of(responses) / self._path - 1))

    def _least_ratio(self, signal: Floats) -> float:
        """The noise's power over a signal's, in the clearest bands that hold 12 frequencies."""
        ratio = self.power / self._spectra.smoothed(signal)
        order = np.argsort(ratio)
        enough = int(np.searchsorted(np.cumsum(self._spectra.bins[order]), 12))
        return float(ratio[order[min(enough, len(order) - 1)]])

    def with_feedback(self) -> Floats:
        """The variance to give each band, with the errors that do not average out."""
        if self._weather.all():
            return self.power
        ratio = self._disturbance / self._spectra.smoothed(self._controlled)
        harmless = max(_HARMLESS_RATIO, self._least_ratio(self._controlled))
        misfit = (_MISFIT**2 + (_ALIASING * self._turn**4) ** 2) * self._controlled
        return np.asarray((self.power + misfit) * (1 + (ratio / harmless) ** 2))

    def bias(self) -> Floats:
        """How wrong each effect may be for all that, as a share of it."""
        ratios = self._disturbance / self._spectra.smoothed(self._signals)
        used = np.average(ratios, axis=1, weights=self._signals / self.with_feedback())
        biases = np.maximum(2 * used, [self._least_ratio(signal) for signal in self._signals])
        # A relay that cycles within three or four steps is too quick for the grid.
        aliased = self._energy @ (_ALIASING * self._turn**4) / (self._energy.sum(axis=1) + 1e-30)
        biases = np.hypot(biases, aliased)
        # Weather's effect is measured against the controls', so it shares their doubt.
        shared = 0 if self._weather.all() else biases[~self._weather].min()
        return np.where(self._weather, shared, biases)
