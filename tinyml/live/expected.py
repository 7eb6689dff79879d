"""What is expected of the future: weather forecasts, prices and comfort bands."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from tinyml.live.history import LONGEST_NAME, MOST_SERIES, Value
from tinyml.readings.clock import DAY, HOUR, Integers
from tinyml.readings.report import quoted

# One value for all time, or values that each hold from their time on.
Course: TypeAlias = Value | list[tuple[int, Value]]

MOST_POINTS = 2000


class Expected:
    def __init__(self, saved: Mapping[str, Any]) -> None:
        self.courses: dict[str, Course] = dict(saved)

    def update(self, name: str, course: Course, now: int) -> None:
        """New points replace the span that they cover, so tomorrow's prices join today's."""
        if len(name) > LONGEST_NAME or len(self.courses.keys() | {name}) > MOST_SERIES:
            raise ValueError(f"the future of {quoted(name)} is past the limit on names")
        if isinstance(course, list):
            new, old = dict(course), self.courses.get(name)
            if new and isinstance(old, list):
                first, last = min(new), max(new)
                new |= {time: value for time, value in old if not first <= time <= last}
            course = sorted(point for point in new.items() if point[0] > now - DAY)[:MOST_POINTS]
        self.courses[name] = course

    def at(self, name: str, times: Integers) -> list[Value]:
        """None where it is not known. The end points reach as far as the usual gap between two."""
        course = self.courses[name]
        if not isinstance(course, list):
            return [course] * len(times)
        if not course:
            return [None] * len(times)
        starts = np.array([time for time, _ in course])
        pace = int(np.median(np.diff(starts))) if len(starts) > 1 else HOUR
        places = np.maximum(starts.searchsorted(times, "right") - 1, 0)
        is_known = (times >= starts[0] - pace) & (times < starts[-1] + pace)
        return [
            course[at][1] if known else None for at, known in zip(places, is_known, strict=True)
        ]
