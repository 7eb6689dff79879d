"""Readings that arrive one at a time, late, twice or from a wrong clock, as cells of a grid."""

import zlib
from typing import Any

import numpy as np

from tinyml.readings.clock import HOUR, Integers
from tinyml.readings.faults import Hindsight
from tinyml.readings.grid import Cells, Grid, Readings
from tinyml.readings.log import CONFIRMING_ROWS, rows_before_leap
from tinyml.readings.messages import NOT_GIVEN, MessageReader
from tinyml.readings.report import Report, listed
from tinyml.readings.sensors import per_channel
from tinyml.readings.wrong_clocks import LateRun, rows_before_refuted_leap
from tinyml.runtime.arrays import FLOAT64, Floats, as_floats

# The kinds of row in a stored state.
CELL, READING, IDENTITY, MEMORY = range(4)


class Feed:
    """Gives the cells that the whole log would, in memory that does not grow.

    It keeps the last `kept_cells` finished cells, and the raw readings since then. Those are still
    open: late readings can join them, and a jump among them can be confirmed.
    """

    _finished: Cells
    _times: Integers  # The first open row belongs to the last finished cell, and gives held states.
    _values: Floats  # NOT_GIVEN where a held channel keeps its state.
    _memory: Floats  # The screen's, of the readings before the open ones.

    def __init__(self, grid: Grid, kept_cells: int) -> None:
        self.grid, self._kept_cells = grid, kept_cells
        self._held, self._messages = per_channel(grid.sensors, "held"), MessageReader(grid.sensors)
        # Long enough for each sensor to confirm a jump.
        paces = [s.limits.pace for s in grid.sensors if np.isfinite(s.limits.jump)]
        self._open_for = max(grid.step, min(4 * int(max(paces, default=0)), 12 * HOUR))
        self._longest_pause = max(self._open_for, int(grid.patience.max()) * grid.step)
        self.reset()

    def reset(self) -> None:
        self._times, self._values = np.empty(0, np.int64), np.empty((0, len(self._held)))
        self._finished = Cells(self._times, self._values)
        self._memory = self.grid.screen.blank_memory()
        self._late = LateRun()

    def add(self, timestamp: Any, readings: Any, report: Report) -> None:
        time = self.grid.clock.instant(timestamp, "the timestamp")
        row = self._messages.read(readings, report)
        if self._is_too_late(time, report):
            return
        kept = rows_before_refuted_leap(
            self._times, time, self._longest_pause, self.grid.clock, report
        )
        self._times, self._values = self._times[:kept], self._values[:kept]
        place = self._insert(time, row)
        values = self._states()
        verdicts = self.grid.screen.judge(self._times, values, self._memory.copy())
        self._messages.report_faults(
            row, verdicts[place], self.grid.screen, self.grid.clock, time, report
        )
        self._finish_cells(values, verdicts)

    def held_back(self) -> str | None:
        """Why the latest readings are not believed yet, if they are not."""
        if (rows := rows_before_leap(self._times)) == len(self._times):
            return None
        before, after = map(self.grid.clock.spell, self._times[rows - 1 : rows + 1])
        return f"the time leapt from {before} to {after}; later readings have yet to confirm that"

    def cells(self) -> tuple[Cells, int] | None:
        """All cells, and the tick of the last whole one. None before the first reading."""
        if not len(self._times):
            return None
        values = self._states()
        readings = self._believed(
            values, self.grid.screen.judge(self._times, values, self._memory.copy())
        )
        return self._cells(readings), self.grid.last_whole_tick(readings)

    def _states(self) -> Floats:
        """The open rows, with each held state repeated until it changes."""
        if not self._held.any():
            return self._values
        rows = np.arange(len(self._times))[:, None]
        source = np.maximum.accumulate(np.where(self._values == NOT_GIVEN, 0, rows))
        values = np.take_along_axis(self._values, source, axis=0)
        return np.where(values == NOT_GIVEN, np.nan, values)

    def _believed(self, values: Floats, verdicts: Any) -> Readings:
        believed = np.where(Hindsight.JUMPS.faults(verdicts), np.nan, values)
        return Readings(self._times, believed, self._held)

    def _cells(self, readings: Readings) -> Cells:
        ticks, values = self._finished
        new = self.grid.average(readings).within(ticks[-1] + 1 if len(ticks) else -np.inf, np.inf)
        return Cells(np.append(ticks, new.ticks), np.vstack([values, new.values]))

    def _insert(self, time: int, row: Floats) -> int:
        place = int(self._times.searchsorted(time))
        times, values = self._times, self._values
        if place < len(times) and times[place] == time:
            is_new = np.where(self._held, row != NOT_GIVEN, ~np.isnan(row))
            values[place, is_new] = row[is_new]
        else:
            self._times = np.concatenate([times[:place], [time], times[place:]])
            self._values = np.concatenate([values[:place], row[None], values[place:]])
        return place

    def _finish_cells(self, values: Floats, verdicts: Any) -> None:
        """Time counts as passed only once several readings say so."""
        if len(self._times) <= CONFIRMING_ROWS:
            return
        last = self.grid.tick_of(int(self._times[-CONFIRMING_ROWS]) - self._open_for) - 1
        closing = int(self._times.searchsorted(self.grid.time_of(last), "right")) - 1
        if closing < 1:
            return
        cells = self._cells(self._believed(values, verdicts)).within(-np.inf, last)
        self._finished = Cells(cells.ticks[-self._kept_cells :], cells.values[-self._kept_cells :])
        self.grid.screen.judge(self._times[:closing], values[:closing], self._memory)
        self._times = self._times[closing:]
        self._values = np.concatenate([values[closing, None], self._values[closing + 1 :]])

    def _is_too_late(self, time: int, report: Report) -> bool:
        """Whether its cell is finished. Enough such readings show that the clock was set back."""
        grid, late, (ticks, values) = self.grid, self._late, self._finished
        if not len(ticks) or grid.tick_of(time) > ticks[-1]:
            late.clear()
            return False
        if not late:
            report.caution(
                f"leaving out readings from {grid.clock.spell(time)}: those up to "
                f"{grid.spell(ticks[-1])} are closed"
            )
        late.add(time)
        history = grid.time_of(ticks[~np.isnan(values).all(axis=1)])
        if not (late.is_confirmed and late.outweighs(history, grid.step)):
            return True
        report.caution(f"the clock was set back to {grid.clock.spell(time)}; going on from there")
        earlier = self._finished.within(-np.inf, grid.tick_of(late.first) - 1)
        self.reset()
        self._finished = earlier
        return False

    @property
    def identity(self) -> int:
        """Equal for grids whose cells mean the same, as after a refit."""
        grid = self.grid
        sensors = [(each.name, each.unit, each.categories, each.held) for each in grid.sensors]
        meaning = grid.step, grid.phase, grid.clock.zone is None, sensors
        return zlib.crc32(ascii(meaning).encode())

    def state(self) -> Floats:
        """One array. A row is its kind, a time or a number, and a value for each channel."""
        ticks, cells = self._finished
        parts = {
            CELL: (self.grid.time_of(ticks), cells),
            READING: (self._times, self._values),
            IDENTITY: ([self.identity], np.zeros((1, len(self._held)))),
            MEMORY: (np.arange(self._memory.shape[1]), self._memory.T),
        }
        return np.vstack(
            [np.column_stack([np.full(len(at), kind), at, v]) for kind, (at, v) in parts.items()]
        )

    def restore(self, state: Any) -> None:
        array, grid = as_floats(state, "state", FLOAT64), self.grid
        refusal = ValueError(
            "this is not the state of a stream with this forecaster's step and inputs "
            f"({listed(sensor.name for sensor in grid.sensors)})"
        )
        if array.shape[1:] != (2 + len(self._held),) or not (np.abs(array[:, :2]) < 2**60).all():
            raise refusal
        cells, rows, identity, memory = (array[array[:, 0] == kind] for kind in range(4))
        ends, times = cells[:, 1].astype(np.int64), rows[:, 1].astype(np.int64)
        ticks = grid.tick_of(ends)
        if (
            len(cells) + len(rows) + len(identity) + len(memory) != len(array)
            or identity[:, 1].tolist() != [self.identity]
            or memory[:, 1].tolist() != list(range(self._memory.shape[1]))
            or np.isinf(cells).any()
            or (np.isinf(rows[:, 2:]) & ~(self._held & (rows[:, 2:] == NOT_GIVEN))).any()
            or (grid.time_of(ticks) != ends).any()
            or (np.diff(ticks) <= 0).any()
            or (np.diff(times) <= 0).any()
            or (len(ends) and not (len(times) and ends[-1] < times[-1]))
        ):
            raise refusal
        self.reset()
        self._finished = Cells(ticks, cells[:, 2:])
        self._times, self._values = times, rows[:, 2:].copy()
        self._memory = memory[:, 2:].T.copy()
