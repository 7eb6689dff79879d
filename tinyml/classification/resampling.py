"""A log whose sensors report at their own times, as whole rows at an even pace.

A step is a change by the next row. Where each reading has a row of its own, the next row may be a
second away, and where the set-point is logged on change, it is never seen to hold.
"""

from __future__ import annotations

import numpy as np

from tinyml.classification.pace import is_faster, rounded_pace, usual_interval, usual_phase
from tinyml.classification.table import NO_TIME, Table, values_of
from tinyml.readings.cells import Column, as_column
from tinyml.readings.clock import SECOND, Integers, spell_duration
from tinyml.readings.labels import Labelled
from tinyml.readings.report import Report, count, quoted
from tinyml.runtime.arrays import Indices

# When all sensors are logged on change, a longer silence of them all is the logger's outage.
_MOST_SILENT_ROWS = 6
# Rows are whole if one sensor is in this share of them. Others may be slower.
_WHOLE_SHARE = 2 / 3


def resampled(table: Table, set_point: str, pace: int | None, report: Report) -> Table:
    """Rows with each sensor's last reading since the row before, or its state if that is held.

    A `pace` of None is found from the sensors. Whole rows that come no faster stay as they are.
    """
    if table.times is None or table.is_resampled or not (table.times != NO_TIME).any():
        return table
    timed = np.flatnonzero(table.times != NO_TIME)
    timed = timed[np.argsort(table.times[timed], kind="stable")]
    times, held = table.times[timed], set(table.held)
    given = {n: as_column(c) for n, c in table.columns.items() if n not in table.time_names}
    columns = {name: column[timed] for name, column in given.items() if column is not None}
    set_point = table.find(set_point) if table.has(set_point) else ""
    if set_point in columns.keys() - held and _is_logged_on_change(columns[set_point]):
        report.caution(f"{quoted(set_point)} seems to be logged on change, so each value holds")
        rows = _reporting_rows(columns[set_point], is_held=False)
        columns[set_point] = _latest(columns[set_point], rows, times, times, None)
        held.add(set_point)
    reports = {name: _reporting_rows(column, name in held) for name, column in columns.items()}
    is_whole = not held and max(map(len, reports.values()), default=0) > _WHOLE_SHARE * len(times)
    if is_whole and not (pace and is_faster(times, pace)):
        return table
    # A switch or a set-point that is logged on change says nothing of the logger's pace.
    settings = {name for name in held & columns.keys() if _has_few_states(columns[name])}
    sensors = [name for name, rows in reports.items() if len(rows) > 1]
    if not (sensors := [n for n in sensors if n not in settings | {set_point}] or sensors):
        return table
    reported = [times[reports[name]] for name in sensors]
    pace, silent_rows = pace or _pace_of(reported), _MOST_SILENT_ROWS * held.issuperset(sensors)
    ends = _row_times(times, np.concatenate(reported), pace, silent_rows)
    if np.array_equal(ends, times) and held == set(table.held):
        return table
    table.report_in(report).note(
        f"gathered the readings into {count(len(ends), 'row')}, {spell_duration(pace)} apart"
    )
    gathered = {
        name: _latest(column, reports[name], times, ends, None if name in held else pace)
        for name, column in columns.items()
    }
    return table._replace(columns=gathered, times=ends, time_names=(), held=held, is_resampled=True)


def _is_logged_on_change(set_point: Column) -> bool:
    """Whether most rows lack it, and it hardly ever repeats itself, as one that is polled does."""
    values = values_of(set_point)
    read = values[~np.isnan(values)]
    return 1 < len(read) < len(values) / 2 and float(np.mean(read[1:] == read[:-1])) < 0.2


def _reporting_rows(column: Column, is_held: bool) -> Indices:
    """The rows with a reading. A held state is repeated in the rows between its changes."""
    values = values_of(column)
    is_read = ~np.isnan(values)
    if not is_held:
        return np.flatnonzero(is_read)
    is_same = (values[1:] == values[:-1]) | ~(is_read[1:] | is_read[:-1])
    return np.flatnonzero(np.append(True, ~is_same))


def _has_few_states(column: Column) -> bool:
    return isinstance(column, Labelled) or len(np.unique(column[~np.isnan(column)])) <= 5


def _pace_of(sensors: list[Integers]) -> int:
    """That of the middle sensor, so that one fast meter does not set it."""
    paces = sorted(usual_interval(np.diff(times)) for times in sensors)
    pace, is_even = paces[(len(paces) - 1) // 2]
    return rounded_pace(max(round(pace / SECOND), 1) * SECOND, is_even)


def _row_times(times: Integers, reported: Integers, pace: int, silent_rows: int) -> Integers:
    """Rows fall just after the sensors' usual round of reports, and never in an outage."""
    middle = usual_phase(reported, pace)

    def delays(stamps: Integers) -> Integers:
        return (stamps - middle + pace // 2) % pace - pace // 2

    # A set-point that is stamped a moment after the sensors belongs to their round.
    latest = np.quantile(delays(reported), 0.99) + pace / 50
    phase = middle + int(np.extract(delays(times) <= latest, delays(times)).max())
    ticks = np.unique(-((phase - reported) // pace))
    if silent_rows:
        ticks = np.unique(np.minimum(ticks[:, None] + np.arange(silent_rows + 1), ticks[-1]))
    return np.asarray(phase + ticks * pace)


def _latest(
    column: Column, rows: Indices, times: Integers, ends: Integers, within: int | None
) -> Column:
    """At each of `ends`, the last reading in `rows`, unless it is older than `within`."""
    if not len(rows):  # The column is empty.
        return column[np.zeros(len(ends), np.intp)]
    last = times[rows].searchsorted(ends, "right") - 1
    is_current = last >= 0
    if within is not None:
        is_current &= ends - times[rows[last]] < within
    latest = column[rows[last]]
    if isinstance(latest, Labelled):
        return Labelled(np.where(is_current, latest.codes, -1), latest.names)
    return np.where(is_current, latest, np.nan)
