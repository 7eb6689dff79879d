"""`read_log`: sensor logs as one DataFrame, with a column a sensor."""

import os
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, tzinfo
from typing import Any

from tinyml.runtime.extras import needs

with needs("tables"):
    import pandas as pd

from tinyml.readings.report import Report, count, listed
from tinyml.tables.options import Options
from tinyml.tables.sensors.file_roles import name_sensors
from tinyml.tables.sensors.merging import merge
from tinyml.tables.sensors.series import Series, split_into_series
from tinyml.tables.sensors.shapes import timed_parts
from tinyml.tables.sheet import read_sheet
from tinyml.tables.sources import FilePath
from tinyml.tables.table import note_columns
from tinyml.tables.times.instants import Clock, read_times


def read_log(
    path_or_paths: FilePath | Iterable[FilePath],
    *,
    time: str | None = None,
    timezone: str | tzinfo | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    year: int | None = None,
    start: str | date | None = None,
    warn: bool = True,
) -> pd.DataFrame:
    """Read sensor logs into a DataFrame with a sorted, unique DatetimeIndex and a column a sensor.

    Files are delimited text (also gzipped) or .xlsx, with a column or a row for each sensor.
    Several files may be later periods of the same sensors, or other sensors.

    time: the column of times, if the one found is wrong.
    timezone: converts times that have a zone, and is the zone of those that have none.
    time_format: a `strptime` format. `%d/%m/%Y` alone settles the order of day and month.
    encoding, decimal, sheet: the text's encoding, its decimal mark, the workbook's sheet.
    year: the year in which dates that have none begin.
    start: the moment from which a column of elapsed seconds counts, as in `2024-01-31 08:00`.
    warn: whether what was left out is also given as a `ReadingWarning`.

    `attrs` has the `report` of what was chosen and left out, the columns' `units`, the `held`
    columns, whose values last until they change, and `aliases` from the header to a key above it.
    """
    options = Options.given(time, timezone, time_format, encoding, decimal, sheet, year, start)
    report = Report()
    groups, zone = _read_series(path_or_paths, options, None, report)
    return report.attach(_log(groups[""], zone, report), warn)


def read_logs_by(
    path_or_paths: FilePath | Iterable[FilePath], by: str, **options: Any
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """One log for each value of the column `by`, such as a room, and the report on the files.

    The options are those of `read_log`. Each log's own report is about its merging alone.
    """
    report = Report()
    groups, zone = _read_series(path_or_paths, Options.given(**options), by, report)
    logs = {}
    for group, found in groups.items():
        own = Report().about(group)
        logs[group] = own.attach(_log(found, zone, own), warn=False)
        report.lines += own.cautions
    report.note(f"{count(len(logs), 'log')}: {listed(logs)}")
    return logs, report.lines


def _read_series(
    paths: FilePath | Iterable[FilePath], options: Options, by: str | None, report: Report
) -> tuple[dict[str, list[Series]], tzinfo | None]:
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    if hasattr(paths, "read") or hasattr(paths, "columns"):
        raise TypeError(f"expected a path or a list of paths, not {type(paths).__name__}")
    sheets = (read_sheet(path, options, report, text=[by] if by else []) for path in paths)
    files = read_times([part for one in sheets for part in timed_parts(one, options, by)], options)
    if not files:
        raise ValueError("no file was given")
    clock = Clock(files, options.timezone)
    groups: dict[str, list[Series]] = defaultdict(list)
    for file in files:
        for series in split_into_series(file, clock, by):
            groups[series.group].append(series)
    if not groups:
        raise ValueError(f"{listed(file.sheet.path for file in files)}: found no readings")
    return groups, clock.zone


def _log(found: list[Series], zone: tzinfo | None, report: Report) -> pd.DataFrame:
    log = merge(name_sensors(found, report), zone, report)
    note_columns(log, report)
    log.attrs["aliases"] = {s.alias: s.name for s in found if s.alias and s.name in log}
    size = f"{count(len(log.columns), 'sensor')} at {count(len(log), 'time')}"
    report.note(f"{size}, from {log.index[0]} to {log.index[-1]}")
    return log
