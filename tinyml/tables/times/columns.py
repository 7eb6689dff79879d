"""Which columns hold a file's times."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import words
from tinyml.readings.report import listed
from tinyml.tables.options import Options
from tinyml.tables.parsing import joined
from tinyml.tables.sheet import Sheet, is_empty
from tinyml.tables.times.grammar import Shape, shape_of
from tinyml.tables.times.numeric import EPOCH_UNITS, clock_form, number_form
from tinyml.tables.values import Cells

_TIME_NAME = re.compile(
    r"\b(date ?times?|time ?stamps?|dates?|epoch|unix ?time|ts|datum|zeitstempel|fecha|created"
    r"|changed|updated|yyyymmdd\w*)\b|时间$|日期"
    r"|^(\w+ )?(times?|zeit|dt|t|utc|unix)( ?[(\[].*| [mun]?s| utc)?$"
)
_DURATION_NAME = re.compile(r"\b(run|up|on|elapsed|operating|cycle|total) ?time|运行")
_ELAPSED_NAME = re.compile(r"\b(elapsed|seconds|secs?|millis|minutes|hours|\w*time)\b")
_CLOCK_NAME = re.compile(
    r"(time( of day)?|(uhr)?zeit|heure|hora|hhmm(ss)?|hr ?mn|时间)( ?[(\[].*)?"
)
_PART_NAMES = (
    "year yyyy yr jahr 年", "month mm mo monat 月", "day dd dy tag 日", "hour hh hr stunde 时",
    "minute min mn 分", "second sec ss 秒",
)  # fmt: skip


@dataclass
class TimeColumns:
    used: list[str]  # one column, a date and a time of day, or year, month, day and so on
    others: list[str]  # further columns of times
    form: Literal["stamps", "parts", "elapsed"] = "stamps"


def find_time_columns(sheet: Sheet, options: Options, needed: bool = False) -> TimeColumns | None:
    """Unless times are `needed` or the user gives their year, dates with no year are mere text."""
    chosen = options.time and sheet.find(options.time)
    shapes = {name: usual_shape(c) for name, c in sheet.columns.items() if c.dtype.kind == "S"}
    takes_yearless = bool(needed or options.year or chosen)
    dates = [n for n, s in shapes.items() if s and (s.has_year or (s.has_date and takes_yearless))]
    clocks = [name for name, shape in shapes.items() if shape and not shape.has_date]
    is_dated = dates and (not chosen or chosen in shapes)
    if options.start and not is_dated and (name := chosen or elapsed_column(sheet)):
        return TimeColumns([name], dates, "elapsed")
    clocks += [name for name, cells in sheet.columns.items() if _are_strange_clocks(cells)]
    clocks = [name for name in clocks if not _DURATION_NAME.search(words(name))]
    numbers = [name for name, cells in sheet.columns.items() if cells.dtype.kind == "f"]
    named = [name for name in sheet.columns if name not in shapes and _names_time(name)]
    counted = [name for name in named if number_form(column_numbers(sheet, name, 500))]
    if not (dates or counted or chosen):
        counted = [name for name in numbers[:3] if _looks_like_epoch(sheet.columns[name])]
    candidates = [name for name in sheet.columns if name in dates or name in counted]
    parts = _named_parts(sheet, _PART_NAMES) or _named_parts(sheet, _PART_NAMES[1:])
    has_calendar = len(parts) >= 3 and (takes_yearless or words(parts[0]) in _PART_NAMES[0].split())

    def with_clock(name: str, chosen: str | None = None) -> list[str]:
        shape = shapes.get(name)
        if shape and shape.has_clock and not _all_midnight(sheet.columns[name]):
            return [name]
        if name in counted and number_form(column_numbers(sheet, name, 500)) in EPOCH_UNITS:
            return [name]
        if chosen or name in clocks:
            return [name, chosen] if chosen else [name]
        position = list(sheet.columns).index
        own = [clock for clock in clocks if _is_clock_of(sheet, name, clock, len(clocks) == 1)]
        nearest = sorted(own, key=lambda clock: abs(position(clock) - position(name) - 0.1))
        return [name, *(nearest[:1] or _clock_parts(sheet) or _numeric_clock(sheet, name))]

    def merit(used: list[str]) -> tuple[float, bool]:
        """The time of a row differs from row to row. With a zone it is better still."""
        head = zip(*(sheet.columns[name][:2000].tolist() for name in used), strict=True)
        shape = shapes.get(used[0])
        distinct = len({row for row in head if row[0] == row[0]})
        return distinct, bool(shape.zone or shape.sign) if shape else True

    if has_calendar and (chosen == parts[0] or not (chosen or candidates)):
        return TimeColumns(parts, candidates, "parts")
    if chosen and dates and (chosen in clocks or (chosen in numbers and chosen not in counted)):
        used = with_clock(dates[0], chosen)
        used = used if chosen in used else [chosen]
    elif chosen:
        used = with_clock(chosen)
    elif candidates:
        used = max(map(with_clock, candidates), key=merit)
    elif options.time_format and named:
        used = with_clock(named[0])
    else:
        return None
    return TimeColumns(used, [name for name in candidates if name not in used])


def elapsed_column(sheet: Sheet) -> str | None:
    """The column that counts time from some start: a clock, or rising numbers."""
    found = []
    for name, cells in sheet.columns.items():
        steps = np.diff(cells[:500]) if cells.dtype.kind == "f" else np.zeros(0)
        if cells.dtype.kind == "S" or (steps > 0).sum() > 20 * (steps < 0).sum():
            found.append(name)
    named = (name for name in found if _names_time(name) or _ELAPSED_NAME.search(words(name)))
    return next(named, found[0] if found else None)


def clocks_across(sheet: Sheet, times: TimeColumns) -> tuple[Sheet, TimeColumns]:
    """A row for each day and a column for each time of day, as a row for each reading."""
    shapes = {name: shape_of(name) for name in sheet.columns}
    across = [name for name, shape in shapes.items() if shape and not shape.has_date]
    if len(across) < 4 or len(times.used) > 1:
        return sheet, times
    sheet.report.note(f"each of {listed(across, 3)} is a time of day")
    cells, days = joined(tuple(sheet.columns.pop(name) for name in across)), len(sheet.lines)
    sheet.keep(np.repeat(np.arange(days), len(across)))
    sheet.columns["time of day"] = np.tile([name.encode() for name in across], days)
    sheet.columns["value"] = cells[np.arange(len(cells)).reshape(-1, days).T.ravel()]
    sheet.decimals["value"], sheet.units["value"] = sheet.decimals[across[0]], ""
    return sheet, TimeColumns([*times.used, "time of day"], times.others)


def side_by_side(sheet: Sheet, times: TimeColumns) -> list[tuple[Sheet, TimeColumns]]:
    """The tables in a sheet: one, unless sensors each have their own times, as `time,a,time,b`."""
    names, count = list(sheet.columns), len(times.used + times.others)
    width = len(names) // count
    starts = names[::width]
    if count < 2 or len(times.used) > 1 or width < 2 or set(starts) != {*times.used, *times.others}:
        return [(sheet, times)]
    tables = []
    for position, start in enumerate(starts):
        own = {name: sheet.columns[name] for name in names[position * width :][:width]}
        table = dataclasses.replace(sheet, columns=own)
        table.keep(~np.all([is_empty(cells) for cells in own.values()], axis=0))
        tables.append((table, TimeColumns([start], [])))
    return tables


def _names_time(name: str) -> bool:
    spelling = words(name)
    return bool(_TIME_NAME.search(spelling)) and not _DURATION_NAME.search(spelling)


def _is_clock_of(sheet: Sheet, date: str, clock: str, is_alone: bool) -> bool:
    """Whether a time of day is the row's own, and no reading such as the time of sunrise."""
    if _names_time(clock) or _CLOCK_NAME.fullmatch(words(clock)):
        return True
    days, cells = sheet.columns[date], sheet.columns[clock]
    same_day = (days[1:] == days[:-1]) | is_empty(days[1:])
    if (same_day & (cells[1:] != cells[:-1])).any():
        return True
    position = list(sheet.columns).index
    is_beside = abs(position(clock) - position(date)) == 1
    return is_alone and is_beside and not (_clock_parts(sheet) or _numeric_clock(sheet, date))


def _are_strange_clocks(cells: Cells) -> bool:
    """Whether text holds times of day in a form that only a `--time-format` could read."""
    if cells.dtype.kind != "O":
        return False
    return all(re.fullmatch(r"\D{0,12}\d\d?(:|h ?)\d\d.{0,20}", str(cell)) for cell in cells[:20])


def usual_shape(cells: NDArray[np.bytes_]) -> Shape | None:
    """The fullest shape in a sample: a workbook writes midnight as a date alone."""
    sample = [*cells[:50], *cells[:: len(cells) // 50 + 1]]
    shapes = filter(None, (shape_of(cell.decode(errors="replace")) for cell in sample))
    return max(shapes, key=lambda shape: (shape.has_date, len(shape.spans)), default=None)


def _all_midnight(cells: NDArray[np.bytes_]) -> bool:
    sample = [*cells[:50], *cells[:: len(cells) // 50 + 1]]
    return all(re.search(rb"[ T](0?0:00(:00)?|12:00(:00)? AM)$|^$", cell) for cell in sample)


def column_numbers(sheet: Sheet, name: str, most: int | None = None) -> NDArray[np.float64]:
    cells = sheet.columns[name]
    cells = cells[:: len(cells) // most + 1] if most else cells
    numbers = cells
    if cells.dtype.kind != "f":
        numbers = np.asarray(pd.to_numeric(np.asarray(cells), errors="coerce"), np.float64)
    return np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers


def _looks_like_epoch(numbers: NDArray[np.float64]) -> bool:
    """Without a telling name, only steadily moving times since 2010 count."""
    numbers = numbers[:2000][np.isfinite(numbers[:2000])]
    form, steps = number_form(numbers), np.diff(numbers)
    if form not in EPOCH_UNITS or len(steps) < 3:
        return False
    usual = np.median(steps)
    steady = (np.abs(steps - usual) <= 0.1 * abs(usual)).mean() > 0.8
    return bool(steady and abs(usual) > 1 and 1.26e9 < numbers[0] / EPOCH_UNITS[form] < 2.2e9)


def _clock_parts(sheet: Sheet) -> list[str]:
    return _named_parts(sheet, _PART_NAMES[3:])


def _named_parts(sheet: Sheet, parts: tuple[str, ...]) -> list[str]:
    by_name = {words(name): name for name in sheet.columns}
    if "min" in by_name and ("max" in by_name or not _are_minutes(sheet, by_name["min"])):
        del by_name["min"]  # It is a minimum.
    used = []
    for spellings in parts:
        name = next((by_name[word] for word in spellings.split() if word in by_name), None)
        if name is None or sheet.columns[name].dtype.kind != "f":
            break
        used.append(name)
    return used


def _are_minutes(sheet: Sheet, name: str) -> bool:
    numbers = column_numbers(sheet, name, 500)
    return bool(np.isin(numbers[~np.isnan(numbers)], np.arange(61)).all())


def form_of_clock(sheet: Sheet, name: str) -> str | None:
    cells = sheet.columns[name]
    is_named = cells.dtype.kind == "f" and _CLOCK_NAME.fullmatch(words(name))
    return clock_form(cells) if is_named else None


def _numeric_clock(sheet: Sheet, date: str) -> list[str]:
    """Numbers called "time" are a clock, and no duration, if they run through each day."""
    for name in sheet.columns:
        if name != date and form_of_clock(sheet, name):
            days = np.asarray(sheet.columns[date])
            steps = np.diff(column_numbers(sheet, name))[days[1:] == days[:-1]]
            fewer, more = sorted([(steps > 0).sum(), (steps < 0).sum()])
            if more > 10 * (fewer + 1):
                return [name]
    return []
