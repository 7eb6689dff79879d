"""Random constants, one for each building, and random signals over time."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Chance:
    """Draws for a batch of buildings over whole days. Durations are in hours."""

    rng: np.random.Generator
    buildings: int
    days: int
    steps_a_day: int

    @property
    def step(self) -> float:
        return 24 / self.steps_a_day

    @property
    def shape(self) -> tuple[int, int]:
        return self.days * self.steps_a_day, self.buildings

    @property
    def hour(self) -> Array:
        """The time of day, as a column."""
        return (np.arange(self.shape[0]) % self.steps_a_day * self.step).astype(np.float32)[:, None]

    def uniform(self, low: float, high: float) -> Array:
        return self.rng.uniform(low, high, self.buildings).astype(np.float32)

    def log_uniform(self, low: float, high: float) -> Array:
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def flag(self, share: Any) -> Array:
        return np.asarray(self.rng.random(self.buildings) < share)

    def choice(self, *shares: float) -> Array:
        """The number of an option for each building."""
        return self.rng.choice(len(shares), self.buildings, p=np.divide(shares, sum(shares)))

    def noise(self, rows: int | None = None) -> Array:
        return self.rng.standard_normal((rows or self.shape[0], self.buildings), np.float32)

    def each_day(self, values: Array) -> Array:
        """From a row for each day to a row for each step."""
        return values.repeat(self.steps_a_day, axis=0)

    def share_a_step(self, hours: Any) -> Array:
        """How far a first-order lag of so many hours moves in one step."""
        return np.asarray(-np.expm1(-self.step / hours), np.float32)

    def lagged(self, signal: Array, hours: Any) -> Array:
        share, result = self.share_a_step(hours), np.array(signal, np.float32)
        for before, row in itertools.pairwise(result):
            row += (1 - share) * (before - row)
        return result

    def drift(self, hours: Any, smoothing: Any = None) -> Array:
        """Wanders about 0 with a deviation of about 1, and forgets in so many hours."""
        share, kicks = self.share_a_step(hours), self.noise()
        kicks[1:] *= np.sqrt((2 - share) / share)
        drift = self.lagged(kicks, hours)
        return drift if smoothing is None else self.lagged(drift, smoothing)

    def moments(self, a_day: Any) -> Array:
        """True at random steps, at that mean rate."""
        return np.asarray(self.rng.random(self.shape, np.float32) < a_day / self.steps_a_day)

    def spells(self, a_day: Any, hours: Any) -> Array:
        """True during events that start at that rate, and last about so long."""
        rows, columns = np.nonzero(self.moments(a_day))
        usual = np.broadcast_to(hours, self.buildings)[columns] / self.step
        ends = np.zeros(self.shape, np.int32)
        ends[rows, columns] = rows + np.ceil(usual * self.rng.lognormal(0, 0.6, len(rows)))
        return np.asarray(np.maximum.accumulate(ends) > np.arange(len(ends))[:, None])

    def levels(self, a_day: Any) -> Array:
        """A normal value that is drawn again at that rate, and holds in between."""
        draws = np.cumsum(self.moments(a_day), axis=0, dtype=np.int32)
        return np.take_along_axis(self.noise(int(draws.max()) + 1), draws, axis=0)
