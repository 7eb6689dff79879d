"""A forecaster's errors as its forecasts come true, beside those of repeating the last value."""

import math
from collections import deque
from typing import NamedTuple

from tinyml.live.history import History
from tinyml.readings.clock import DAY

RECENT = 3 * DAY


class _Issued(NamedTuple):
    last_value: float
    values: dict[int, float]  # By time.


class Scoreboard:
    def __init__(self, name: str, errors: History) -> None:
        self._errors, self._series = errors, (f"model of {name}", f"last value of {name}")
        self._open: deque[_Issued] = deque()

    def issue(self, times: list[int], values: list[float], last_value: float) -> None:
        self._open.append(_Issued(last_value, dict(zip(times, values, strict=True))))
        while len(self._open) > len(times):
            self._open.popleft()

    def settle(self, time: int, truth: float) -> None:
        """Score each forecast of this step. `truth` is NaN if there was no reading."""
        due = [(each.values[time], each.last_value) for each in self._open if time in each.values]
        if due and not math.isnan(truth):
            for series, guesses in zip(self._series, zip(*due, strict=True), strict=True):
                self._errors.add(series, time, sum(abs(it - truth) for it in guesses) / len(due))

    def recent(self, time: int) -> tuple[float, float, int] | None:
        """The model's mean error, the last value's, and how many steps they are from."""
        model, last = (self._errors.numbers(each, time - RECENT, time) for each in self._series)
        return (sum(model) / len(model), sum(last) / len(last), len(model)) if model else None
