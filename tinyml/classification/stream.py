"""Decisions on rows that arrive one at a time, with NumPy alone."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from tinyml.classification.decisions import Decision, Policy
from tinyml.classification.fitted import Fitted, Predictions
from tinyml.classification.recipe import Rows
from tinyml.readings.clock import HOUR, Clock, instants_of
from tinyml.readings.faults import Hindsight
from tinyml.readings.log import rows_before_leap
from tinyml.readings.messages import NOT_GIVEN, MessageReader
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.sensors import screen_for
from tinyml.readings.wrong_clocks import LateRun, rows_before_refuted_leap
from tinyml.runtime.arrays import FLOAT64, Floats, as_floats

_OPEN_ROWS = 16  # A late row can still take its place among so many.
# The kinds of row in a stored state.
_CELL, _OPEN, _IDENTITY, _MEMORY = range(4)


class DecisionStream:
    """Gives each row what `decide` gives it in the log so far, in memory that does not grow.

    The latest rows are kept as they came. Older ones are kept as the cells of the history.
    """

    _cells: Floats
    _open: Floats
    probabilities: Floats | None  # The last row's, as from `predict_proba`.

    def __init__(self, fitted: Fitted, policy: Policy) -> None:
        self._fitted, self._policy, self._recipe = fitted, policy, fitted.recipe
        self._sensors = [each.sensor for each in fitted.recipe.inputs]
        self._messages = MessageReader(self._sensors)
        self._message_screen = screen_for(self._sensors)
        self._widths = np.array([sensor.width for sensor in self._sensors])
        self._ends = self._widths.cumsum()
        self.reset()

    def reset(self) -> None:
        """Forget all rows."""
        width = len(self._sensors)
        self._cell_times, self._cells = np.empty(0, np.int64), np.empty((0, width))
        self._times, self._open = np.empty(0, np.int64), np.empty((0, width))
        self._memory = self._recipe.screen.blank_memory()  # Of the rows before the open ones.
        self._late = LateRun()
        self._was_missing = np.zeros(width, bool)
        self.probabilities = None

    def update(self, timestamp: Any, readings: Any) -> Decision:
        """The decision on a dict of readings. An input that it lacks is missing.

        `timestamp` is a datetime, a datetime64, ISO 8601 text or seconds since 1970.
        """
        report, doubt = Report(), ""
        clock, time = self._instant(timestamp)
        row = self._read(readings, report)
        if self._recipe.is_series and not self._is_too_late(time, clock, report):
            longest_pause = max(HOUR, _OPEN_ROWS * (self._recipe.pace or 0))
            kept = rows_before_refuted_leap(self._times, time, longest_pause, clock, report)
            self._times, self._open = self._times[:kept], self._open[:kept]
            predictions, verdicts = self._add(time, row)
            if rows_before_leap(self._times) <= self._times.searchsorted(time):
                doubt = "the time leapt ahead, and later rows have yet to confirm that"
            self._close_rows()
        else:
            predictions, verdicts = self._alone(time, row)
            doubt = "the row came too late for its history"
        by_channel = row.repeat(self._widths), verdicts.repeat(self._widths)
        self._messages.report_faults(*by_channel, self._message_screen, clock, time, report)
        self._report_missing(predictions, clock.spell(time), report)
        self.probabilities = predictions.probabilities[0]
        report.warn()
        if doubt and self._recipe.needs_times:
            return Decision(self._policy.otherwise, 0.0, doubt)
        label, confidence, reason = (
            column[0] for column in self._policy.decide(predictions).values()
        )
        return Decision(label, float(confidence), reason)

    def _instant(self, timestamp: Any) -> tuple[Clock, int]:
        """Only the time of day needs the zone of training."""
        history = self._recipe.history
        known = self._recipe.clock if history and history.uses_clock else None
        clock, times = instants_of([timestamp], "the timestamp", known)
        return clock, int(times[0])

    def _read(self, readings: Any, report: Report) -> Floats:
        """One number for each input, from a message's flag for each category."""
        channels = self._messages.read(readings, report)
        row: Floats = channels[self._ends - 1]
        for place, (sensor, end) in enumerate(zip(self._sensors, self._ends, strict=True)):
            flags = channels[end - sensor.width : end]
            if row[place] == NOT_GIVEN:
                row[place] = self._open[-1, place] if len(self._open) else np.nan
            elif sensor.categories:
                row[place] = flags.argmax() if flags.max() == 1 else np.nan
        return row

    def _alone(self, time: int, row: Floats) -> tuple[Predictions, Any]:
        verdicts = self._recipe.screen.judge(None, row[None])
        believed = Rows(np.array([time], np.int64), _believed(row[None], verdicts))
        return self._fitted.answer(believed, row[None]), verdicts[0]

    def _add(self, time: int, row: Floats) -> tuple[Predictions, Any]:
        place = int(self._times.searchsorted(time, "right"))
        self._times = np.concatenate([self._times[:place], [time], self._times[place:]])
        self._open = np.concatenate([self._open[:place], row[None], self._open[place:]])
        times, readings = self._times[: place + 1], self._open[: place + 1]
        verdicts = self._recipe.screen.judge(times, readings, self._memory.copy())
        believed = Rows(
            np.concatenate([self._cell_times, times]),
            np.concatenate([self._cells, _believed(readings, verdicts)]),
        )
        return self._fitted.answer(believed, row[None], slice(-1, None)), verdicts[-1]

    def _close_rows(self) -> None:
        if len(self._times) <= _OPEN_ROWS:
            return
        time, row = self._times[:1], self._open[:1]
        self._times, self._open = self._times[1:], self._open[1:]
        row = _believed(row, self._recipe.screen.judge(time, row, self._memory))
        if (history := self._recipe.history) is None:
            return
        ages = history.ticks(time) - history.ticks(self._cell_times)
        if len(ages) and ages[-1] == 0:
            row = np.where(np.isnan(row), self._cells[-1], row)
        kept = (ages > 0) & (ages <= history.reach(self._recipe.inputs))
        self._cell_times = np.concatenate([self._cell_times[kept], time])
        self._cells = np.concatenate([self._cells[kept], row])

    def _is_too_late(self, time: int, clock: Clock, report: Report) -> bool:
        """Whether later rows are closed. Several such in a row show that the clock was set back.

        A plant cannot wait, as a forecast can, until those rows outweigh the history.
        """
        first_open = self._times[0] if len(self._times) else time
        has_closed = not np.isnan(self._memory).all() or len(self._cells) > 0
        if time >= first_open or not has_closed:
            self._late.clear()
            return False
        if not self._late:
            report.caution(
                f"the row from {clock.spell(time)} is taken alone: those before "
                f"{clock.spell(first_open)} are closed"
            )
        self._late.add(time)
        if not self._late.is_confirmed:
            return True
        report.caution(f"the clock was set back to {clock.spell(time)}; going on from there")
        earlier = self._cell_times < self._late.first
        cells = self._cell_times[earlier], self._cells[earlier]
        self.reset()
        self._cell_times, self._cells = cells
        return False

    def _report_missing(self, predictions: Predictions, when: str, report: Report) -> None:
        """An input is reported when it goes missing, and not again while it stays so."""
        missing = predictions.missing[0]
        for place in np.flatnonzero(missing & ~self._was_missing & ~predictions.implausible[0]):
            report.caution(f"{quoted(self._sensors[place].name)} is missing, or new, at {when}")
        self._was_missing = missing

    @property
    def _identity(self) -> int:
        """Equal for models whose rows mean the same, as after a refit."""
        sensors = [(each.name, each.unit, each.categories) for each in self._sensors]
        return zlib.crc32(ascii((self._fitted.target, sensors)).encode())

    @property
    def state(self) -> Floats:
        """One array, to store and to assign back after a restart."""
        parts: dict[int, tuple[Any, Any]] = {
            _CELL: (self._cell_times, self._cells),
            _OPEN: (self._times, self._open),
            _IDENTITY: ([self._identity], np.zeros((1, len(self._sensors)))),
            _MEMORY: (np.arange(self._memory.shape[1]), self._memory.T),
        }
        return np.vstack(
            [np.column_stack([np.full(len(at), kind), at, v]) for kind, (at, v) in parts.items()]
        )

    @state.setter
    def state(self, state: Any) -> None:
        array = as_floats(state, "state", FLOAT64)
        refusal = ValueError(
            "this is not the state of a stream with this classifier's target and inputs "
            f"({listed(sensor.name for sensor in self._sensors)})"
        )
        if array.shape[1:] != (2 + len(self._sensors),) or not (np.abs(array[:, :2]) < 2**60).all():
            raise refusal
        cells, rows, identity, memory = (array[array[:, 0] == kind] for kind in range(4))
        if (
            len(cells) + len(rows) + len(identity) + len(memory) != len(array)
            or identity[:, 1].tolist() != [self._identity]
            or memory[:, 1].tolist() != list(range(self._memory.shape[1]))
            or np.isinf(cells).any()
            or np.isinf(rows).any()
            or len(rows) > _OPEN_ROWS
            or (len(cells) and not len(rows))
            or (np.diff(np.append(cells[:, 1], rows[:, 1])) < 0).any()
        ):
            raise refusal
        self.reset()
        self._cell_times, self._cells = cells[:, 1].astype(np.int64), cells[:, 2:]
        self._times, self._open = rows[:, 1].astype(np.int64), rows[:, 2:]
        self._memory = memory[:, 2:].T.copy()


def _believed(readings: Floats, verdicts: Any) -> Floats:
    return np.where(Hindsight.NONE.faults(verdicts), np.nan, readings)
