"""A time zone as a table of its offsets, since a controller has no database of zones."""

from __future__ import annotations

import numpy as np

from tinyml.readings.clock import DAY, Clock, Integers

SECOND = 10**6
YEARS = 2000, 2100


def offset_changes(clock: Clock) -> tuple[Integers, Integers]:
    """When the offset from UTC changes within `YEARS`, and each offset, all in seconds."""

    def offsets(seconds: Integers) -> Integers:
        return clock.local(seconds * SECOND) // SECOND - seconds

    first, end = (np.datetime64(f"{year}-01-01", "s").astype(np.int64) for year in YEARS)
    days = np.arange(first, end, DAY // SECOND)
    each_day = offsets(days)
    changed = np.flatnonzero(np.diff(each_day))
    before, after = days[changed], days[changed + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_early = offsets(middle) == each_day[changed]
        before, after = np.where(is_early, middle, before), np.where(is_early, after, middle)
    return after, each_day[np.append(0, changed + 1)]
