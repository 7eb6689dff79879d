"""What the known columns usually do: a plan is new to the forecaster only where it differs."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.runtime.arrays import Floats, Indices

SLOTS = 96  # Half hours of a weekday, and then of a weekend's day.
_RECENT_HOURS = 3


class Habit(NamedTuple):
    profile: Floats  # (SLOTS, channels).
    deviation: Floats  # From the profile.
    persistence: Floats  # The share of a recent departure from the profile that goes on.

    @classmethod
    def fit(cls, known: Floats, hours: Floats, step_hours: float, leads: int) -> Self:
        read, slots = ~np.isnan(known), _slots(hours)
        values = np.where(read, known, 0)
        sums, counts = np.zeros((2, SLOTS, known.shape[1]))
        np.add.at(sums, slots, values)
        np.add.at(counts, slots, read)
        # A slot that was seldom seen leans on that time of any day, and that on the whole log.
        mean = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        any_day = (sum(np.split(sums, 2)) + 0.1 * mean) / (sum(np.split(counts, 2)) + 0.1)
        profile = (sums + np.tile(any_day, (2, 1))) / (counts + 1)
        departures = np.where(read, values - profile[slots], 0)
        before, after = _means(departures, _recent_rows(step_hours)), _means(departures, leads)
        slope = (before[:-leads] * after[leads:]).sum(axis=0) / ((before**2).sum(axis=0) + 1e-30)
        return cls(profile, departures.std(axis=0), slope.clip(0, 1))

    def usual(self, hours: Floats) -> Floats:
        return np.asarray(self.profile[_slots(hours)])

    def filled(self, known: Floats, hours: Floats) -> Floats:
        """With the usual value wherever one is missing."""
        missing = np.isnan(known)
        return np.where(missing, self.usual(hours), known) if missing.any() else known

    def surprises(
        self, known: Floats, hours: Floats, origins: Indices, leads: int, step_hours: float
    ) -> Floats:
        """(origins, channels, leads): what follows each origin, less what habit would have."""
        departures = np.nan_to_num(known - self.usual(hours))
        recent = _means(departures, _recent_rows(step_hours))[origins]
        ahead = departures[origins[:, None] + np.arange(1, leads + 1)]
        return np.asarray((ahead - (self.persistence * recent)[:, None]).transpose(0, 2, 1))


def _slots(hours: Floats) -> NDArray[np.intp]:
    """`hours` count from the first midnight of 1970, a Thursday, on the local clock."""
    days, half_hours = np.divmod(np.floor(2 * hours - 1e-6).astype(np.intp), 48)
    return np.asarray(half_hours + 48 * ((days + 3) % 7 >= 5))


def _recent_rows(step_hours: float) -> int:
    return max(round(_RECENT_HOURS / step_hours), 1)


def _means(values: Floats, rows: int) -> Floats:
    """Over the `rows` that end at each row, with zeros before the first."""
    sums = np.cumsum(values, axis=0)
    sums[rows:] -= sums[:-rows].copy()
    return sums / rows
