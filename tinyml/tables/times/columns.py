"""Which columns hold a file's times."""

import dataclasses
import re
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import find_column, words
from tinyml.tables.sheet import Options, Sheet, is_empty
from tinyml.tables.times.grammar import Shape, shape_of
from tinyml.tables.times.numeric import EPOCH_UNITS, clock_form, number_form
from tinyml.tables.times.zones import zone_in_name

_TIME_NAME = re.compile(
    r"\b(date ?times?|time ?stamps?|dates?|epoch|unix ?time|ts|datum|zeitstempel|fecha|created"
    r"|changed|updated|yyyymmdd\w*)\b|时间$|日期"
    r"|^(\w+ )?(times?|zeit|dt|t|utc|unix)( ?[(\[].*| [mun]?s| utc)?$"
)
_DURATION_NAME = re.compile(r"\b(run|up|on|elapsed|operating|cycle|total) ?time|运行")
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

    @property
    def stated_zone(self) -> tzinfo | None:
        return next(filter(None, map(zone_in_name, self.used)), None)


def find_time_columns(sheet: Sheet, options: Options) -> TimeColumns | None:
    shapes = {name: _usual_shape(c) for name, c in sheet.columns.items() if c.dtype.kind == "S"}
    dates = [name for name, shape in shapes.items() if shape and shape.has_date]
    clocks = [name for name, shape in shapes.items() if shape and not shape.has_date]
    clocks = [name for name in clocks if not _DURATION_NAME.search(words(name))]
    numbers = [name for name, cells in sheet.columns.items() if cells.dtype.kind == "f"]
    named = [name for name in sheet.columns if name not in shapes and _names_time(name)]
    counted = [name for name in named if number_form(column_numbers(sheet, name, 500))]
    if not (dates or counted or options.time):
        counted = [name for name in numbers[:2] if _looks_like_epoch(sheet.columns[name])]
    candidates = [name for name in sheet.columns if name in dates or name in counted]

    def with_clock(name: str, chosen: str | None = None) -> list[str]:
        shape = shapes.get(name)
        if shape and shape.has_clock and not _all_midnight(sheet.columns[name]):
            return [name]
        if name in counted and number_form(column_numbers(sheet, name, 500)) in EPOCH_UNITS:
            return [name]
        if chosen:
            return [name, chosen]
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

    if options.time:
        name = find_column(options.time, sheet.columns, sheet.report.source)
        if dates and name in [*clocks, *_numeric_clock(sheet, dates[0])]:
            used = with_clock(dates[0], name)
        else:
            used = calendar_parts(sheet, name) or with_clock(name)
    elif candidates:
        used = max(map(with_clock, candidates), key=merit)
    elif options.time_format and named:
        used = with_clock(named[0])
    elif not (used := calendar_parts(sheet, None)):
        return None
    return TimeColumns(used, [name for name in candidates if name not in used])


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


def _usual_shape(cells: NDArray[np.bytes_]) -> Shape | None:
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
    """Without a telling name, only steadily rising times since 2010 count."""
    numbers = numbers[:2000][np.isfinite(numbers[:2000])]
    form, steps = number_form(numbers), np.diff(numbers)
    if form not in EPOCH_UNITS or len(steps) < 3 or not (steps > 0).all():
        return False
    usual = np.median(steps)
    steady = (np.abs(steps - usual) <= 0.1 * usual).mean() > 0.8
    return bool(steady and usual > 1 and 1.26e9 < numbers[0] / EPOCH_UNITS[form] < 2.2e9)


def calendar_parts(sheet: Sheet, first: str | None) -> list[str]:
    """Columns named year, month, day and so on, as far as they go."""
    used = _named_parts(sheet, _PART_NAMES)
    return used if len(used) >= 3 and first in (None, used[0]) else []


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
