"""Features of a row's recent past, and of its time. None depends on a later row.

Time is cut into cells of one `step`, and a cell keeps each input's last believed reading. So the
past that a row needs is a fixed number of cells, however the rows are spaced. With `x` the row's
own reading, and `n` a term's size:

    change   x less the reading n cells back. If that cell is empty, the straight line across the
             gap gives it, provided that the gap begins at most `BRIDGE` cells (and the sensor's
             patience) further back. Failing that, the first reading since, or x itself.
    mean     of x and the readings in the n - 1 cells before.
    moved    1 if a reading in the n cells before differs from x.
    sine, cosine   of the local time of day, with n cycles a day.
    after    1 from n o'clock to midnight.
    weekend  1 on Saturday and Sunday.
    every    1 in one cell of every n, by the local clock: the one at the term's `offset`.

With no x, `change` and `moved` are 0 and `mean` is that of the earlier cells, or the median.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.classification.inputs import Input
from tinyml.classification.table import NO_TIME
from tinyml.readings.clock import (
    DAY,
    HOUR,
    LONGEST_DURATION,
    MINUTE,
    Clock,
    Integers,
    spell_duration,
)
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

BRIDGE = 3  # For so many cells, a missing reading's last value is a better guess than the median.
MOST_CELLS = 1440
OF_AN_INPUT = ("change", "mean", "moved")
OF_THE_TIME = ("sine", "cosine", "after", "weekend", "every")
_THURSDAY = 3  # The weekday of 1 January 1970.


class Term(NamedTuple):
    kind: str
    size: int = 1
    input: int = -1  # Its place among the model's inputs. -1 for a term of the time.
    offset: int = 0

    @property
    def cells(self) -> int:
        return self.size if self.kind in OF_AN_INPUT else 0


@dataclass(frozen=True)
class History:
    step: int
    phase: int  # When cell 0 begins. Rows of an even log fall in the middle of their cells.
    terms: tuple[Term, ...] = ()

    @property
    def cells(self) -> int:
        return max((term.cells for term in self.terms), default=0)

    @property
    def uses_clock(self) -> bool:
        return any(term.kind in OF_THE_TIME for term in self.terms)

    @property
    def earliness(self) -> int:
        """A row stamped so little before the hour is that hour's row, from a logger's jitter."""
        return min(self.step // 4, 5 * MINUTE)

    def reach(self, inputs: Sequence[Input]) -> int:
        """How many cells before its own a row can depend on."""
        return self.cells + BRIDGE + max(each.sensor.patience for each in inputs)

    def ticks(self, times: Integers) -> Integers:
        return (times - self.phase) // self.step

    def name(self, term: Term, inputs: Sequence[Input]) -> str:
        if term.kind in OF_AN_INPUT:
            what = "moved within" if term.kind == "moved" else f"{term.kind} over"
            return f"{inputs[term.input].name}, {what} {spell_duration(term.size * self.step)}"
        if term.kind == "weekend":
            return "weekend"
        if term.kind == "every":
            return f"time of day, once in {spell_duration(term.size * self.step)}"
        if term.kind == "after":
            return f"time of day, after {term.size:02}:00"
        hours = (np.arange(term.size) + (term.kind == "sine") / 4) * 24 / term.size
        return "time of day, near " + " or ".join(f"{int(h):02}:{h % 1 * 60:02.0f}" for h in hours)

    def carried(
        self, inputs: Sequence[Input], times: Integers, believed: Floats
    ) -> tuple[Floats, np.ndarray[Any, np.dtype[np.bool_]]]:
        """The readings with short gaps filled, and where an input is overdue."""
        overdue = np.isnan(believed)
        if not overdue.any():
            return believed, overdue
        filled, first = believed.copy(order="F"), int(times.searchsorted(NO_TIME, "right"))
        ticks, rows = self.ticks(times[first:]), np.arange(len(times) - first)
        for place in np.flatnonzero(overdue[first:].any(axis=0)).tolist():
            values, patience = believed[first:, place], inputs[place].sensor.patience
            last = np.maximum.accumulate(np.where(np.isnan(values), -1, rows))
            ages = np.where(last < 0, np.inf, ticks - ticks[last])
            filled[first:, place] = np.where(ages <= patience + BRIDGE, values[last], np.nan)
            overdue[first:, place] = ages > patience
        return filled, overdue

    def write_features(
        self,
        inputs: Sequence[Input],
        clock: Clock,
        times: Integers,
        believed: Floats,
        rows: Indices,
        current: Floats,
        out: Floats,
    ) -> None:
        """A column of `out` for each term, at `rows`, whose filled readings are `current`.

        `times` do not fall. A row with no time has no past, and its terms of the time are 0.
        """
        first = int(times.searchsorted(NO_TIME, "right"))
        is_timed, ticks = rows >= first, self.ticks(times[first:])
        own_ticks = np.where(is_timed, self.ticks(times[rows]), NO_TIME // 2)
        local = clock.local(np.where(is_timed, times[rows], 0)) if self.uses_clock else times[rows]
        pasts: dict[int, _Past] = {}
        for column, (kind, size, place, offset) in zip(out.T, self.terms, strict=True):
            if kind in OF_THE_TIME:
                column[:] = self._of_the_time(kind, size, offset, local) * is_timed
                continue
            if place not in pasts:
                readings = believed[first:, place]
                pasts = {place: _Past(inputs[place], ticks, readings, own_ticks, current[:, place])}
            column[:] = getattr(pasts[place], kind)(size)

    def _of_the_time(self, kind: str, size: int, offset: int, local: Integers) -> Any:
        if kind == "weekend":
            return ((local + self.earliness) // DAY + _THURSDAY) % 7 >= 5
        if kind == "after":
            return (local + self.earliness) % DAY >= size * HOUR
        if kind == "every":
            return self.ticks(local) % size == offset
        return (np.sin if kind == "sine" else np.cos)(local % DAY * (2 * np.pi * size / DAY))

    def to_fields(self) -> dict[str, Any]:
        return vars(self) | {"terms": [term._asdict() for term in self.terms]}

    @classmethod
    def from_fields(cls, fields: Fields, inputs: Sequence[Input]) -> Self:
        step, phase, terms = fields.take("step", int), fields.take("phase", int), []
        numeric = [place for place, each in enumerate(inputs) if not each.sensor.categories]
        for saved in map(fields.group, fields.items("terms", dict)):
            term = Term(
                saved.take("kind", str), *(int(saved.take(name, int)) for name in Term._fields[1:])
            )
            is_of_input = term.kind in OF_AN_INPUT and term.input in numeric
            is_of_time = term.kind in OF_THE_TIME and term.input == -1
            if not (is_of_input or is_of_time) or not 0 <= term.offset < term.size <= MOST_CELLS:
                raise ValueError(f"its history has an impossible term, {term}")
            terms.append(term)
        is_patient = all(0 <= each.sensor.patience <= MOST_CELLS for each in inputs)
        if not (0 <= phase < step <= LONGEST_DURATION and is_patient):
            raise ValueError("its history has impossible times")
        return cls(step, phase, tuple(terms))


class _Past:
    """One input's cells that hold a reading, and the rows that look back over them."""

    def __init__(
        self, of: Input, ticks: Integers, readings: Floats, row_ticks: Integers, current: Floats
    ) -> None:
        read = np.flatnonzero(~np.isnan(readings))
        last = read[np.diff(ticks[read], append=np.iinfo(np.int64).max // 2) > 0]
        # Sums are of differences from the median, which keeps their precision in a long log.
        self._median, self._bridge = of.usual[0], BRIDGE + of.sensor.patience
        # A first cell from before all time, and a last one after it, save checks for either end.
        self._ticks = np.concatenate([[NO_TIME // 4 * 3], ticks[last], [2**62]])
        self._values = np.concatenate([[0], readings[last] - self._median, [0]])
        self._sums = np.append(0, self._values.cumsum())
        self._now, self._is_read = row_ticks, ~np.isnan(current)
        self._current = np.where(self._is_read, current - self._median, 0)
        self._end = self._ticks.searchsorted(row_ticks)

    def change(self, cells: int) -> Floats:
        then = self._now - cells
        first = self._ticks.searchsorted(then)
        is_past = first < self._end
        value = np.where(is_past, self._values[first], self._current)
        tick = np.where(is_past, self._ticks[first], self._now)
        gaps = np.flatnonzero((tick > then) & (self._ticks[first - 1] >= then - self._bridge))
        before = first[gaps] - 1
        share = (tick[gaps] - then[gaps]) / (tick[gaps] - self._ticks[before])
        value[gaps] += share * (self._values[before] - value[gaps])
        return np.where(self._is_read, self._current - value, 0)

    def mean(self, cells: int) -> Floats:
        first = self._ticks.searchsorted(self._now - cells + 1)
        total = self._sums[self._end] - self._sums[first] + self._current
        return np.asarray(self._median + total / np.maximum(self._end - first + self._is_read, 1))

    def moved(self, cells: int) -> Any:
        first, last = self._ticks.searchsorted(self._now - cells), self._end - 1
        moves = np.append(0, np.cumsum(self._values[1:] != self._values[:-1]))
        differs = (moves[last] > moves[first]) | (self._values[last] != self._current)
        return differs & (first <= last) & self._is_read
