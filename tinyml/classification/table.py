"""A table: named columns of cells, with each row's time if it has one. Rows keep their order."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from tinyml.readings.cells import Column, is_one_value
from tinyml.readings.clock import Clock, Integers, instants_of
from tinyml.readings.labels import Labelled
from tinyml.readings.names import find_column, match_column, words
from tinyml.readings.report import Report, quoted
from tinyml.runtime.arrays import Floats

NO_TIME = np.iinfo(np.int64).min  # NumPy's NaT. Such rows sort first.
_TIME_NAMES = ("time", "timestamp", "datetime", "date time", "time stamp", "date")
# As seconds since 1970 this is 1973. A smaller "time" is an hour or a duration, and so an input.
_EARLIEST_SECONDS = 1e8


class Table(NamedTuple):
    columns: Mapping[str, Any]
    times: Integers | None = None
    clock: Clock = Clock(None)
    time_names: Sequence[str] = ()  # The columns that gave the times.
    units: Mapping[str, str] = {}
    aliases: Mapping[str, str] = {}  # Other names of columns, such as a logger's `Ch_1`.
    held: Collection[str] = ()  # The columns from a log of changes.
    source: str = ""  # What a message about the table starts with.
    is_resampled: bool = False  # Whether its rows were gathered from readings at their own times.

    def has(self, name: str) -> bool:
        return any(match_column(name, names) for names in (self.columns, self.aliases))

    def find(self, name: str) -> str:
        """The column that a user means by `name`."""
        if name in self.columns:
            return name
        alias = match_column(name, self.aliases)
        return self.aliases[alias] if alias else find_column(name, self.columns, self.source)

    def rows(self, rows: Any) -> Table:
        """For columns that are arrays or labels already."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return self._replace(
            columns=columns, times=None if self.times is None else self.times[rows]
        )

    def report_in(self, report: Report) -> Report:
        """`report`, with the table's source before each line."""
        return report.about(self.source.removesuffix(": ")) if self.source else report


def as_table(cells: Any, needs_times: bool, source: str = "") -> Table:
    """From a DataFrame, or a dict of columns or of one row's values."""
    if isinstance(cells, Table):
        return cells
    if not hasattr(cells, "items"):
        raise TypeError(f"a table is a path, a DataFrame or a dict, not {type(cells).__name__}")
    columns = {str(name): [each] if is_one_value(each) else each for name, each in cells.items()}
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError("the table's columns differ in length")
    if len(columns) < len(cells.keys()):
        raise ValueError("two of the table's columns have the same name")
    about = getattr(cells, "attrs", {})
    table = Table(
        columns,
        units=about.get("units", {}),
        aliases=about.get("aliases", {}),
        held=about.get("held") or (),
        source=source,
    )
    names = [name for name in about.get("time", ()) if name in columns]
    index: Any = cells.index if hasattr(cells, "columns") else None
    if not names and _holds_times(index):
        stamps = index
    elif names := names or _time_column(columns, needs_times):
        stamps = columns[names[0]]
    else:
        return table
    try:
        clock, times = _instants(stamps, quoted(names[0]) if names else "the index")
    except ValueError as error:
        if needs_times:
            raise ValueError(f"{error}. tinyml.read_table reads other spellings") from None
        return table
    if 2 * np.count_nonzero(times == NO_TIME) > len(times):
        return table._replace(time_names=names)
    return table._replace(times=times, clock=clock, time_names=names)


def _holds_times(cells: Any) -> bool:
    if getattr(getattr(cells, "dtype", None), "kind", "") == "M":
        return True
    first = cells[0] if isinstance(cells, list | tuple) and cells else None
    return isinstance(first, datetime | np.datetime64)


def _time_column(columns: Mapping[str, Any], needs_times: bool) -> list[str]:
    """A column that is named for the time, or else the first that holds times."""
    named = [name for wanted in _TIME_NAMES for name in columns if words(name) == wanted]
    typed = [name for name in [*named, *columns] if _holds_times(columns[name])]
    for name in typed or named:
        first = next(iter(columns[name]), None)
        is_small = isinstance(first, int | float | np.number) and first < _EARLIEST_SECONDS
        if needs_times or not is_small:
            return [name]
    return []


def _instants(stamps: Any, what: str) -> tuple[Clock, Integers]:
    if (zone := getattr(getattr(stamps, "dtype", None), "tz", None)) is not None:
        return Clock.of(zone), stamps.to_numpy("datetime64[us]").view(np.int64)
    stamps = np.asarray(stamps)
    if stamps.dtype.kind == "M":
        return Clock(None), stamps.astype("datetime64[us]").view(np.int64)
    if stamps.dtype.kind in "iuf":
        known = ~np.isnan(stamps)
    else:
        known = np.array(
            [str(cell) not in ("", "None", "nan", "NaT", "<NA>") for cell in stamps], bool
        )
    clock, times = Clock(None), np.full(len(stamps), NO_TIME)
    if known.any():
        clock, times[known] = instants_of(stamps[known], what)
    return clock, times


def values_of(column: Column) -> Floats:
    """The numbers, or the labels' codes, with NaN where a cell is empty."""
    if isinstance(column, Labelled):
        return np.where(column.codes < 0, np.nan, column.codes)
    return column


def times_of(table: Table, why: str) -> Integers:
    if table.times is None:
        raise ValueError(
            f"{table.source}{why} needs each row's time: a column of times (--time names it), "
            'a DatetimeIndex, or "time" in a dict'
        )
    return table.times


def place_of(row: int, times: Integers | None, clock: Clock) -> str:
    """Where a row is, for a message."""
    if times is None:
        return f"in row {row + 1:,}"
    return "in a row with no time" if times[row] == NO_TIME else f"at {clock.spell(times[row])}"
