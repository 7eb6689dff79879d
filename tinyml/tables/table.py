"""`read_table`: a file's rows as they stand, with each column given its type."""

import dataclasses
from collections.abc import Collection
from datetime import date, tzinfo
from typing import Any

import numpy as np

from tinyml.runtime.extras import needs

with needs("tables"):
    import pandas as pd

from tinyml.readings.report import Report, count, listed, quoted
from tinyml.tables.options import Options
from tinyml.tables.sheet import Sheet, read_sheet
from tinyml.tables.sources import FilePath
from tinyml.tables.times.columns import TimeColumns, find_time_columns
from tinyml.tables.times.instants import Clock, TimedSheet
from tinyml.tables.times.stamps import Order
from tinyml.tables.times.values import read_stamps
from tinyml.tables.times.zones import time_index
from tinyml.tables.values import read_categories


def read_table(
    path: FilePath,
    *,
    encoding: str | None = None,
    text: Collection[str] = (),
    time: str | None = None,
    timezone: str | tzinfo | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    year: int | None = None,
    start: str | date | None = None,
    warn: bool = True,
) -> pd.DataFrame:
    """Read delimited text (also gzipped) or an .xlsx workbook, with its rows in their order.

    Numbers and on/off states become floats, times datetimes and other text categories.
    Columns named in `text` are categories as typed, so that `+0.5` stays `+0.5`.
    The other options and `attrs` are those of `read_log`. `attrs["time"]` names the columns that
    give each row's time; the first of them holds it whole.
    """
    options = Options.given(time, timezone, time_format, encoding, decimal, sheet, year, start)
    text = [text] if isinstance(text, str) else text
    report = Report()
    cells = read_sheet(path, options, report, text=text)
    return report.attach(typed_table(cells, options, text), warn)


def typed_table(
    sheet: Sheet, options: Options, text: Collection[str], order: Order | None = None
) -> pd.DataFrame:
    as_typed = set(map(sheet.find, text))
    times = find_time_columns(sheet, options)
    times = None if times and as_typed & set(times.used) else times
    columns: dict[str, Any] = {}
    if times:
        columns[times.used[0]] = _time_column(sheet, times, options, order)
        if len(times.used) > 1:
            sheet.report.note(f"{quoted(times.used[0])} holds the time from {listed(times.used)}")
        for name in times.others:
            try:
                plain = dataclasses.replace(options, time_format=None)
                columns[name] = _time_column(sheet, TimeColumns([name], []), plain, order)
            except ValueError as error:
                sheet.report.caution(f"not read as times: {error}")
    for name in sheet.columns:
        if name in as_typed:
            columns[name] = read_categories(sheet.cells(name), sheet.report.about(quoted(name)))
        elif name not in columns:
            columns[name] = sheet.values(name)
    table = pd.DataFrame({name: columns[name] for name in sheet.columns}, copy=False)
    units = {name: unit for name, unit in sheet.units.items() if unit}
    table.attrs.update(time=times.used if times else [], units=units, aliases=dict(sheet.aliases))
    note_columns(table, sheet.report)
    return table


def row_times(sheet: Sheet, options: Options, order: Order | None = None) -> Any:
    """Each row's time as a DatetimeIndex, or None if the sheet has none."""
    times = find_time_columns(sheet, options)
    return _time_column(sheet, times, options, order) if times else None


def note_columns(frame: pd.DataFrame, report: Report) -> None:
    """Say which columns are text, and where cells are missing."""
    if text := [name for name, dtype in frame.dtypes.items() if dtype == "category"]:
        report.note(f"read as text: {listed(text)}")
    gaps = [(name, np.count_nonzero(pd.isna(column.array))) for name, column in frame.items()]
    if gaps := [(name, number) for name, number in gaps if number]:
        shown = ", ".join(f"{number:,} in {quoted(name)}" for name, number in gaps[:8])
        more = f" and some in {count(len(gaps) - 8, 'more column')}" if len(gaps) > 8 else ""
        report.note(f"missing cells: {shown}{more}")


def _time_column(sheet: Sheet, times: TimeColumns, options: Options, order: Order | None) -> Any:
    file = TimedSheet(sheet, times, read_stamps(sheet, times, options, order))
    clock = Clock([file], options.timezone)
    return time_index(clock.instants(file, np.zeros(len(sheet.lines), np.intp)), clock.zone)
