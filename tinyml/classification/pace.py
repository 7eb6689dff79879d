"""How often a log's rows come, and when within that interval."""

from __future__ import annotations

import numpy as np

from tinyml.readings.clock import HOUR, MINUTE, SECOND, Integers

ROUND_PACES = [n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 5, 10, 15, 20, 30)]
ROUND_PACES += [n * HOUR for n in (1, 2, 3, 4, 6, 8, 12, 24)]
_MOST_SAMPLED = 6000


def usual_interval(intervals: Integers) -> tuple[int, bool]:
    """The median time between rows, and whether most rows keep to it."""
    usual = int(np.median(intervals)) if len(intervals) else 1
    on_time = int(np.count_nonzero(np.abs(intervals - usual) <= usual / 10))
    return usual, 2 * on_time >= len(intervals)


def is_faster(times: Integers | None, pace: int) -> bool:
    """Whether rows mostly come at least twice in `pace`, give or take a logger's jitter."""
    if times is None:
        return False
    intervals = np.diff(times[-_MOST_SAMPLED:])
    intervals = intervals[intervals > 0]
    return len(intervals) > 2 and usual_interval(intervals)[0] < 0.6 * pace


def rounded_pace(pace: int, is_even: bool) -> int:
    """A round interval of about `pace` or less. An even log that is far from any keeps its own."""
    rounded = max((each for each in ROUND_PACES if each <= 1.05 * pace), default=pace)
    return pace if is_even and rounded < 0.95 * pace else rounded


def usual_phase(times: Integers, pace: int) -> int:
    """The circular mean of the latest `times`, as an offset from whole multiples of `pace`."""
    turns = np.exp(2j * np.pi * (times[-_MOST_SAMPLED:] % pace) / pace)
    return round(float(np.angle(turns.mean())) / (2 * np.pi) * pace)
