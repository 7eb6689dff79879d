"""Readings on an even grid. A cell is the mean of the step that ends at its time.

So a cell holds nothing from after its time. Cells are numbered by `ticks` from 1970, and the inside
of a long gap is left out, so a stray reading from years ago costs a few cells.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.clock import DAY, LONGEST_DURATION, Clock, Integers
from tinyml.readings.faults import Hindsight, Screen
from tinyml.readings.report import Report
from tinyml.readings.sensors import Sensor, per_channel, screen_for
from tinyml.runtime.arrays import Floats, Indices

Flags = NDArray[np.bool_]

MOST_CELLS = 100_000_000  # Times channels. Ten years by the minute are 5 million a channel.
# A log of changes with no row from any sensor for this long was not being written.
_LONGEST_SILENCE = DAY
_MOST_LOOKS = 15


class Readings(NamedTuple):
    """Rows at rising times, a column a channel. Held channels give their state in every row."""

    times: Integers
    values: Floats
    held: Flags


class Cells(NamedTuple):
    ticks: Integers
    values: Floats  # NaN where a cell has no reading.

    def within(self, first: float, last: float) -> "Cells":
        kept = (self.ticks >= first) & (self.ticks <= last)
        return Cells(self.ticks[kept], self.values[kept])


@dataclass(frozen=True)
class Rows:
    """Cells with their gaps filled. Channel 0 is the target."""

    ticks: Integers
    values: Floats
    ages: Integers  # Cells since each channel's last reading.
    fresh: Flags  # Whether that is a short gap.
    settled: Flags  # Whether the target was read here, or on both sides of a short gap.

    def channels(self, chosen: Any) -> Self:
        arrays = self.values[:, chosen], self.ages[:, chosen], self.fresh[:, chosen]
        return type(self)(self.ticks, *arrays, self.settled)

    def followed_by(self, values: Floats) -> Self:
        """With further rows that are taken as read."""
        count, read = len(values), np.ones(values.shape, bool)
        return type(self)(
            np.concatenate([self.ticks, self.ticks[-1] + np.arange(1, count + 1, dtype=np.int64)]),
            np.concatenate([self.values, values]),
            np.concatenate([self.ages, np.zeros(values.shape, np.int64)]),
            np.concatenate([self.fresh, read]),
            np.concatenate([self.settled, read[:, 0]]),
        )

    @cached_property
    def starts(self) -> Indices:
        """The first row of each row's run of the target. Inside a long gap, the row after it."""
        after = np.arange(1, len(self.ticks) + 1)
        return np.maximum.accumulate(np.where(self.fresh[:, 0], 0, after))

    def origins(self, history: int, leads: int) -> Indices:
        """The rows with a reading of the target, so many rows up to them and so many after."""
        rows = np.arange(len(self.ticks) - leads)
        unbroken = rows - self.starts[rows + leads] + 1 >= history
        return np.flatnonzero(unbroken & (self.ages[rows, 0] == 0) & self.settled[rows + leads])


@dataclass(frozen=True)
class Grid:
    clock: Clock
    step: int
    phase: int  # The time of tick 0.
    spacing: int  # The usual time between the target's readings, at most `step`.
    sensors: tuple[Sensor, ...]  # The target first.

    @cached_property
    def patience(self) -> Integers:
        return per_channel(self.sensors, "patience")

    @cached_property
    def planned(self) -> Flags:
        return per_channel(self.sensors, "planned")

    @cached_property
    def screen(self) -> Screen:
        return screen_for(self.sensors)

    def span_behind(self, cells: int) -> int:
        """How much of a log's end gives its last `cells`, with enough before to judge them by."""
        return min((cells + 8) * self.step + self.screen.context, 100 * LONGEST_DURATION)

    def believed(self, readings: Readings, hindsight: Hindsight, report: Report) -> Readings:
        """Without the faults. Raw readings are judged, since a mean would hide one."""
        times, values, held = readings

        def place_of(row: int) -> str:
            return f"at {self.clock.spell(times[row])}"

        return Readings(times, self.screen.clean(times, values, hindsight, report, place_of), held)

    def time_of(self, ticks: Any) -> Any:
        return ticks * self.step + self.phase

    def tick_of(self, times: Any) -> Any:
        """The cell that holds each time."""
        return -((self.phase - times) // self.step)

    def spell(self, tick: int) -> str:
        return self.clock.spell(self.time_of(int(tick)))

    def last_whole_tick(self, readings: Readings) -> int:
        """The last cell that time has passed, or in which no more of the target is due."""
        passed = self.tick_of(int(readings.times[-1]) + 1) - 1
        read = readings.times[~np.isnan(readings.values[:, 0])]
        if readings.held[0] or not len(read):
            return int(passed)
        return int(max(passed, self.tick_of(int(read[-1]) + self.spacing) - 1))

    def average(self, readings: Readings) -> Cells:
        times, values, held = readings
        row_ticks = self.tick_of(times)
        if not held.any() and values.size <= MOST_CELLS and (np.diff(row_ticks) == 1).all():
            return Cells(row_ticks, values.copy())  # It is on the grid already.
        ticks = self._with_gaps(np.unique(row_ticks), bool(held.any()), len(held))
        cell = np.searchsorted(ticks, row_ticks)
        means = np.empty((len(ticks), len(held)))
        for channel in np.flatnonzero(~held):
            means[:, channel] = _means(cell, values[:, channel], len(ticks))
        if held.any():
            # A state is looked up several times a cell, so that it counts for as long as it lasted.
            pace = max(self.spacing, self.step // _MOST_LOOKS)
            looks = self.step // pace
            moments = (
                self.time_of(ticks)[:, None] - pace * np.arange(looks, dtype=np.int64)
            ).ravel()
            row = np.searchsorted(times, moments, "right") - 1
            live = np.flatnonzero((row >= 0) & (moments - times[row] <= _LONGEST_SILENCE))
            for channel in np.flatnonzero(held):
                means[:, channel] = _means(live // looks, values[row[live], channel], len(ticks))
        return Cells(ticks, means)

    def rows(self, readings: Readings) -> Rows:
        """All the whole cells, bridged."""
        return self.bridge(self.average(readings).within(-np.inf, self.last_whole_tick(readings)))

    def _with_gaps(self, ticks: Integers, held: bool, channels: int) -> Integers:
        """`ticks`, each followed by as much of the gap after it as anything could bridge."""
        reach = int(self.patience.max()) + 2 + held * (_LONGEST_SILENCE // self.step + 1)
        runs = np.minimum(np.diff(ticks, append=ticks[-1] + 1), reach)
        total = int(runs.sum())
        if total * channels > MOST_CELLS:
            raise ValueError(
                f"{total:,} steps of {channels:,} inputs are over the limit of {MOST_CELLS:,} "
                "cells; choose a longer step or fewer inputs"
            )
        firsts = np.repeat(ticks - (np.cumsum(runs) - runs), runs.astype(np.intp))
        return np.asarray(firsts + np.arange(total))

    def bridge(self, cells: Cells) -> Rows:
        """Carry each reading forward. The target's short gaps become straight lines once they end.

        That looks ahead only from inside such a gap, where `Rows.origins` starts no forecast.
        """
        ticks, means = cells
        read = ~np.isnan(means)
        if read.all():
            return Rows(ticks, means.copy(), np.zeros(means.shape, np.int64), read, read[:, 0])
        last = np.maximum.accumulate(np.where(read, np.arange(len(ticks))[:, None], -1))
        ages = np.where(last < 0, np.iinfo(np.int64).max, ticks[:, None] - ticks[last])
        values = np.take_along_axis(means, np.maximum(last, 0), axis=0)
        settled, known = read[:, 0].copy(), np.flatnonzero(read[:, 0])
        if len(known):
            inside = known[0] + np.flatnonzero(~settled[known[0] : known[-1]])
            gaps = ticks[known[np.searchsorted(known, inside)]] - ticks[last[inside, 0]] - 1
            short = inside[gaps <= self.patience[0]]
            values[short, 0], settled[short] = np.interp(short, known, means[known, 0]), True
        return Rows(ticks, values, ages, ages <= self.patience, settled)


def _means(cell: Indices, values: Floats, cells: int) -> Floats:
    read = ~np.isnan(values)
    counts = np.bincount(cell[read], minlength=cells)
    return np.bincount(cell[read], values[read], cells) / np.where(counts, counts, np.nan)
