"""Named series of recent values, bounded in number and rate."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from tinyml.readings.clock import Integers
from tinyml.readings.labels import Labelled
from tinyml.readings.report import quoted
from tinyml.readings.spellings import STATES, is_missing

Value: TypeAlias = float | str | None

MOST_SERIES, MOST_TEXTS, LONGEST_NAME = 2000, 200, 200
_IS_NUMBER = -1


def value_of(cell: Any) -> Value:
    """A message's cell as a number, a state's name, or None for no reading."""
    if isinstance(cell, str):
        cell = cell.strip()
        if len(cell) > LONGEST_NAME:
            raise ValueError(f"a state is at most {LONGEST_NAME} characters long")
        if is_missing(cell):
            return None
        cell = STATES.get(cell.casefold(), cell)
    elif not isinstance(cell, int | float | None):
        raise ValueError("a reading is a number or text")
    try:
        return None if cell is None or not math.isfinite(number := float(cell)) else number
    except OverflowError:
        return None
    except ValueError:
        return str(cell)


class _Series:
    def __init__(self) -> None:
        self.times, self.numbers = array("q"), array("d")
        self.codes = array("h")  # A place in `texts`, or _IS_NUMBER.
        self.texts: dict[str, int] = {}

    def put(self, time: int, value: Value, bucket: int) -> None:
        number, code = math.nan, _IS_NUMBER
        if isinstance(value, float):
            number = value
        elif value is not None and (value in self.texts or len(self.texts) < MOST_TEXTS):
            code = self.texts.setdefault(value, len(self.texts))
        place = bisect_right(self.times, -(-time // bucket) * bucket)
        if not place or -(-self.times[place - 1] // bucket) != -(-time // bucket):
            self.times.insert(place, time)
            self.numbers.insert(place, number)
            self.codes.insert(place, code)
        elif time >= self.times[place - 1]:
            self.times[place - 1], self.numbers[place - 1] = time, number
            self.codes[place - 1] = code

    def rows(self, after: float, until: float) -> slice:
        return slice(bisect_right(self.times, after), bisect_right(self.times, until))

    def remove(self, rows: slice) -> None:
        del self.times[rows], self.numbers[rows], self.codes[rows]

    def cells(self, rows: slice, picks: Integers) -> Any:
        """A column of the `picks` among `rows`. A pick of -1 is missing."""
        numbers = np.append(self.numbers[rows], np.nan)
        codes = np.append(np.array(self.codes[rows], np.intp), -1)
        # As in a file, a column is what most of its cells are.
        if np.count_nonzero(codes >= 0) <= np.count_nonzero(~np.isnan(numbers)):
            return numbers[picks]
        return Labelled(codes[picks], list(self.texts))


class History:
    """Keeps the last value of each series in each `bucket` of time."""

    def __init__(self, bucket: int) -> None:
        self._bucket = bucket
        self._series: dict[str, _Series] = {}
        self._unsaved: dict[tuple[str, int], tuple[int, Value]] = {}

    @property
    def names(self) -> Mapping[str, object]:
        return self._series

    def add(self, name: str, time: int, value: Value) -> None:
        if name not in self._series:
            if len(name) > LONGEST_NAME or len(self._series) >= MOST_SERIES:
                raise ValueError(
                    f"{quoted(name)} is past the limit of {MOST_SERIES:,} sensors, each named in "
                    f"at most {LONGEST_NAME} characters"
                )
            self._series[name] = _Series()
        texts = self._series[name].texts
        if isinstance(value, str) and value not in texts and len(texts) >= MOST_TEXTS:
            self.add(name, time, None)  # Its last state must not go on holding.
            raise ValueError(f"{quoted(name)} is past the limit of {MOST_TEXTS} different states")
        self._series[name].put(time, value, self._bucket)
        key = name, -(-time // self._bucket)
        if time >= self._unsaved.get(key, (time,))[0]:
            self._unsaved[key] = time, value

    def span_of(self, name: str) -> tuple[int, int] | None:
        """The times of a series' first and last values."""
        times = self._series[name].times if name in self._series else ()
        return (times[0], times[-1]) if times else None

    def numbers(self, name: str, after: int, until: int) -> "array[float]":
        series = self._series.get(name) or _Series()
        return series.numbers[series.rows(after, until)]

    def periods(self, length: int) -> Integers:
        """The starts of the periods of this length in which any series has a value."""
        each = (np.unique(np.array(series.times) // length) for series in self._series.values())
        return np.asarray(np.unique(np.concatenate([np.empty(0, np.int64), *each])) * length)

    def moments(self, lifetimes: Mapping[str, int], after: int, until: int) -> Integers:
        """The times in a span at which these series have a value or one runs out, and its end."""
        moments = [np.array([until])]
        for name, lifetime in lifetimes.items():
            series = self._series[name]
            moments.append(own := np.array(series.times[series.rows(after - lifetime, until)]))
            if lifetime:
                moments.append(own[np.diff(own, append=until) > lifetime] + lifetime + 1)
        times = np.unique(np.concatenate(moments))
        return times[times.searchsorted(after, "right") :]

    def column(self, name: str, times: Integers, lifetime: int) -> Any:
        """A series' cells at `times`. A value holds until the next, or for its `lifetime`."""
        series = self._series[name]
        rows = series.rows(int(times[0]) - lifetime - 1, int(times[-1]))
        own = np.array(series.times[rows], np.int64)
        latest = own.searchsorted(times, "right") - 1
        age = times - np.append(own, 0)[latest]
        return series.cells(rows, np.where(age <= lifetime, latest, -1))

    def keep(self, after: float, until: float) -> None:
        for name, series in list(self._series.items()):
            kept = series.rows(after, until)
            series.remove(slice(kept.stop, None))
            series.remove(slice(kept.start))
            if not series.times:
                del self._series[name]
        self._unsaved = {key: it for key, it in self._unsaved.items() if after < it[0] <= until}

    def unsaved(self) -> dict[str, list[tuple[int, Value]]]:
        """What was added since `mark_saved`, as `restore` takes it."""
        batch: dict[str, list[tuple[int, Value]]] = {}
        for (name, _), entry in self._unsaved.items():
            batch.setdefault(name, []).append(entry)
        return batch

    def mark_saved(self) -> None:
        self._unsaved.clear()

    def restore(self, batch: Mapping[str, Iterable[tuple[int, Value]]]) -> None:
        for name, entries in batch.items():
            series = self._series.setdefault(name, _Series())
            for time, value in entries:
                series.put(time, value, self._bucket)
