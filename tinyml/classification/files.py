"""Users' files as tables, for training a classifier or for a fitted one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyml.runtime.extras import needs

with needs("tables"):
    import pandas as pd

from tinyml.classification.table import Table, as_table, times_of
from tinyml.readings.report import Report, collected_cautions, quoted
from tinyml.runtime.arrays import Floats
from tinyml.tables.options import Options
from tinyml.tables.sheet import Sheet, read_sheet
from tinyml.tables.sources import FilePath
from tinyml.tables.table import row_times, typed_table
from tinyml.tables.times.stamps import AmbiguousDateError, Order
from tinyml.tables.times.zones import time_index
from tinyml.tables.values import read_categories


class MissingColumn(ValueError):
    """A file's header lacks a name. It may still be a sensor in the file's rows."""


def training_table(
    path: FilePath, text: Sequence[str], needs_times: bool, options: dict[str, Any], report: Report
) -> Table:
    """As `read_table`. Unless it `needs_times`, these only have to put the rows in order."""
    settings = Options.given(**options)
    sheet = read_sheet(path, settings, report, text=text)

    def typed(order: Order | None) -> Table:
        return as_table(typed_table(sheet, settings, text, order), False)

    try:
        return typed(None)
    except AmbiguousDateError:
        if needs_times:
            raise
        notes, sheet.report = sheet.report, Report(source=sheet.report.source)
        month_first = typed(Order("mdy", is_binding=False))
        sheet.report = notes
        day_first = typed(Order("dmy", is_binding=False))
        if not np.array_equal(_ranks(month_first), _ranks(day_first)):
            raise
        sheet.report.caution("its dates are taken to be day first; if not, give --time-format")
        return day_first


def log_table(paths: Sequence[FilePath], options: dict[str, Any], report: Report) -> Table:
    """As `read_log`: for sensors in several files, or with a row for each reading."""
    from tinyml.tables.log import read_log  # Here, as a plain table need not wait for it.

    with collected_cautions() as cautions:
        log = read_log(paths, **dict[str, Any](options, warn=True))
    for line in log.attrs["report"]:
        (report.caution if line in cautions else report.note)(line)
    return as_table(log, True)


def _ranks(table: Table) -> Any:
    return () if table.times is None else np.unique(table.times, return_inverse=True)[1]


def model_table(
    path: FilePath,
    numbers: Sequence[str],
    text: Sequence[str],
    options: dict[str, Any],
    report: Report,
    *,
    needs_times: bool = False,
    keep_empty: bool = False,
) -> Table:
    """Only a model's columns, typed as it needs them, and the times if they can be read."""
    settings = Options.given(**options)
    names = [*numbers, *text]
    sheet = read_sheet(path, settings, report, text=text, expected=names, keep_empty=keep_empty)
    columns: dict[str, Any] = {}
    for name in names:
        try:
            found = sheet.find(name)
        except ValueError as error:
            raise MissingColumn(*error.args) from None
        if found not in columns:
            about = sheet.report.about(quoted(found))
            is_text = name in text
            cells = read_categories(sheet.cells(found), about) if is_text else sheet.values(found)
            columns[found] = pd.Series(cells, copy=False)
    timed = as_table(_times(sheet, settings, needs_times), False, sheet.report.source)
    units = {name: unit for name, unit in sheet.units.items() if unit}
    return timed._replace(columns=columns, units=units, aliases=sheet.aliases)


def _times(sheet: Sheet, settings: Options, is_needed: bool) -> dict[str, Any]:
    try:
        times = row_times(sheet, settings)
    except ValueError as error:
        if is_needed or settings.time:
            raise
        sheet.report.caution(f"each row is taken alone, as the times are unclear: {error}")
        times = None
    return {} if times is None else {"time": times}


def resampled_times(tables: Sequence[Table]) -> pd.DatetimeIndex | None:
    """Rows that were gathered from a log's readings are known only by their times."""
    if not any(table.is_resampled for table in tables):
        return None
    times = np.concatenate([times_of(table, "a log") for table in tables])
    return time_index(times, tables[0].clock.zone).rename("time")


def as_frame(columns: dict[str, Any], index: Any) -> pd.DataFrame:
    """Text keeps the type `object`, in which a label of None stays None."""
    series = {name: pd.Series(cells, index, cells.dtype) for name, cells in columns.items()}
    return pd.DataFrame(series)


def prediction_table(
    target: str,
    classes: Sequence[str],
    probabilities: Floats,
    decisions: dict[str, Any] | None = None,
    times: pd.DatetimeIndex | None = None,
) -> pd.DataFrame:
    """Any times, the label under the target's name, each class's probability, and any reasons."""
    table = pd.DataFrame(probabilities, columns=[f"p({label})" for label in classes])
    labels = np.array(classes, object)[probabilities.argmax(axis=1)]
    if decisions:
        labels = decisions["label"]
        table["confidence"], table["reason"] = decisions["confidence"], decisions["reason"]
    table.insert(0, target, pd.Series(labels, dtype=object), allow_duplicates=True)
    if times is not None:
        table.insert(0, "time", times, allow_duplicates=True)
    return table
