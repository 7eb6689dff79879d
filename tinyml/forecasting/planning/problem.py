"""What a schedule is chosen from. Arrays have a value for each lead."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinyml.runtime.arrays import Floats


class Control(NamedTuple):
    pulse: Floats  # The target's change at each lead, for 1 more during the first step.
    values: Floats  # Its levels in rising order, or the ends of its range.
    has_levels: bool
    energy: float  # What the price is paid on, for 1 during one step.
    least_run: int = 1  # For how many steps a value must be kept.
    now: float = 0.0
    steps_run: int = 1 << 30  # For how many steps it has been `now`.

    @property
    def idle(self) -> float:
        """Its cheapest value."""
        if self.has_levels:
            return float(self.values[abs(self.values).argmin()])
        return float(np.clip(0, *self.values))

    @property
    def matrix(self) -> Floats:
        """(leads, leads): from its values to what they add to the target."""
        lags = np.subtract.outer(*2 * [np.arange(len(self.pulse))])
        return np.where(lags >= 0, self.pulse[lags], 0)


class Problem(NamedTuple):
    controls: Sequence[Control]
    free: Floats  # The forecast with every control at 0.
    comfort: Floats  # (2, leads): the band's low and high ends, which may be infinite.
    margins: Floats  # (2, leads): how far inside each end to stay, for the forecast's errors.
    price: Floats
    step_hours: float

    def kept_margins(self, least: float = 0) -> Floats:
        """If the two margins overlap, they shrink until they meet."""
        margins = np.maximum(self.margins, least)
        room = self.comfort[1] - self.comfort[0]
        return np.asarray(margins * np.minimum(room / np.maximum(margins.sum(axis=0), 1e-12), 1))

    def guarded(self, least: float = 0) -> Floats:
        """The band within its margins, which are at least `least`."""
        below, above = self.kept_margins(least)
        low = self.comfort[0] + below
        return np.array([low, np.maximum(self.comfort[1] - above, low)])

    def temperatures(self, schedule: Floats) -> Floats:
        """`schedule` is (controls, leads), here and below."""
        parts = [
            np.convolve(c.pulse, values) for c, values in zip(self.controls, schedule, strict=True)
        ]
        return np.asarray(self.free + np.sum(parts, axis=0)[: len(self.free)])

    def cost(self, schedule: Floats) -> float:
        return float([control.energy for control in self.controls] @ abs(schedule) @ self.price)

    def outside(self, schedule: Floats) -> Floats:
        """How far the forecast is above the band, or below it if negative."""
        temperatures = self.temperatures(schedule)
        return np.asarray(temperatures - temperatures.clip(*self.comfort))

    def discomfort(self, schedule: Floats) -> float:
        """In degree-hours."""
        return float(abs(self.outside(schedule)).sum() * self.step_hours)
