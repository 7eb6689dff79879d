"""Which columns hold a file's times."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import words
from tinyml.tables.options import Options
from tinyml.tables.sheet import Sheet, is_empty
from tinyml.tables.times.numeric import EPOCH_UNITS, as_numbers, clock_form, number_form
from tinyml.tables.times.stamps import Texts, usual_shape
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
_DAY_OF_YEAR_NAME = re.compile(r"doy|day of (the )?year|(j|y|julian ?)day|julian( date)?")


class TimeColumns(NamedTuple):
    used: list[str]  # one column, a date and a time of day, or year, month, day and so on
    others: list[str]  # further columns of times
    form: Literal["stamps", "parts", "yearless parts", "day of year", "elapsed"] = "stamps"
    has_am_pm: bool = False  # as the last of `used`


def find_time_columns(sheet: Sheet, options: Options, needed: bool = False) -> TimeColumns | None:
    """Unless times are `needed` or the user gives their year, dates with no year are mere text."""
    if (times := _find(sheet, options, needed)) is None:
        return None
    names = list(sheet.columns)
    for name in names[names.index(times.used[-1]) + 1 :][:1]:
        cells = sheet.columns[name]
        if cells.dtype.kind == "O" and all(np.any(am_and_pm(cells[:500]), axis=0)):
            return times._replace(used=[*times.used, name], has_am_pm=True)
    return times


def am_and_pm(cells: Cells) -> list[NDArray[np.bool_]]:
    """Which cells say AM, and which PM."""
    codes, spellings = pd.factorize(cells)
    plain = np.array([*(words(str(text)).replace(" ", "") for text in spellings), ""])
    return [(plain == half)[codes] for half in ("am", "pm")]


def _find(sheet: Sheet, options: Options, needed: bool) -> TimeColumns | None:
    cells, chosen = sheet.columns, options.time and sheet.find(options.time)
    shapes = {name: usual_shape(cells[name]) for name in cells if cells[name].dtype.kind == "S"}
    any_date = bool(needed or options.year or chosen)
    dates = [name for name, s in shapes.items() if s and (s.has_year or (s.has_date and any_date))]
    is_dated = dates and (not chosen or chosen in shapes)
    if options.start and not is_dated and (name := chosen or elapsed_column(sheet)):
        return TimeColumns([name], dates, "elapsed")
    clocks = [name for name, shape in shapes.items() if shape and not shape.has_date]
    clocks += [name for name in cells if _are_strange_clocks(cells[name])]
    clocks = [name for name in clocks if not _DURATION_NAME.search(words(name))]
    numbers = [name for name in cells if cells[name].dtype.kind == "f"]
    named = [name for name in cells if name not in shapes and _names_time(name)]
    counted = [name for name in named if number_form(cells[name])]
    if not (dates or counted or chosen):
        counted = [name for name in numbers[:3] if _looks_like_epoch(cells[name])]
    candidates = [name for name in cells if name in dates or name in counted]

    def with_clock(name: str, clock: str | None = None) -> list[str]:
        shape = shapes.get(name)
        is_whole = shape and "hour" in shape.spans and not _all_midnight(cells[name])
        is_epoch = name in counted and number_form(cells[name]) in EPOCH_UNITS
        if is_whole or is_epoch or name in clocks:
            return [name]
        return [name, clock] if clock else [name, *_clock_beside(sheet, name, clocks)]

    def merit(used: list[str]) -> tuple[float, bool]:
        """The time of a row differs from row to row. With a zone it is better still."""
        head = zip(*(cells[name][:2000].tolist() for name in used), strict=True)
        shape = shapes.get(used[0])
        return len({r for r in head if r[0] == r[0]}), not shape or bool(shape.zone or shape.sign)

    for first in range(1 + any_date):
        parts = _named_parts(sheet, first)
        if len(parts) >= 3 and (chosen == parts[0] or not (chosen or candidates)):
            return TimeColumns(parts, candidates, "yearless parts" if first else "parts")
    if (parts := _year_and_day(sheet)) and (chosen in parts or not (chosen or candidates)):
        clock = _clock_beside(sheet, parts[1], clocks)
        return TimeColumns(parts + clock, candidates, "day of year")
    if chosen:
        is_clock = chosen in clocks or (chosen in numbers and not number_form(cells[chosen]))
        used = with_clock(dates[0], chosen) if dates and is_clock else []
        used = used if chosen in used else with_clock(chosen)
    elif candidates or (options.time_format and named):
        used = max(map(with_clock, candidates or named[:1]), key=merit)
    else:
        return None
    return TimeColumns(used, [name for name in candidates if name not in used])


def elapsed_column(sheet: Sheet) -> str | None:
    """The column that counts time from some start: a clock, or rising numbers."""
    found = []
    for name, cells in sheet.columns.items():
        steps = np.diff(as_numbers(cells[:500])) if cells.dtype.kind == "f" else np.zeros(0)
        if cells.dtype.kind == "S" or (steps > 0).sum() > 20 * (steps < 0).sum():
            found.append(name)
    named = (name for name in found if _names_time(name) or _ELAPSED_NAME.search(words(name)))
    return next(named, found[0] if found else None)


def form_of_clock(name: str, cells: Cells) -> str | None:
    is_hours = words(name) in _PART_NAMES[3].split()
    return clock_form(cells) if cells.dtype.kind == "f" and not is_hours else None


def _names_time(name: str) -> bool:
    return bool(_TIME_NAME.search(words(name))) and not _DURATION_NAME.search(words(name))


def _clock_beside(sheet: Sheet, date: str, clocks: list[str]) -> list[str]:
    """The columns with a date's own time of day, and no reading such as the time of sunrise."""
    days, position = np.asarray(sheet.columns[date]), list(sheet.columns).index
    same_day = (days[1:] == days[:-1]) | is_empty(days[1:])
    clocks = sorted(clocks, key=lambda clock: abs(position(clock) - position(date) - 0.1))
    for name in clocks:
        changes = same_day & (sheet.columns[name][1:] != sheet.columns[name][:-1])
        if _names_time(name) or _CLOCK_NAME.fullmatch(words(name)) or changes.any():
            return [name]
    if parts := _named_parts(sheet, 3):
        return parts
    # Numbers called "time" are a clock, and no duration, if they run through each day.
    for name, cells in sheet.columns.items():
        if name != date and _CLOCK_NAME.fullmatch(words(name)) and form_of_clock(name, cells):
            steps = np.diff(as_numbers(cells))[same_day]
            fewer, more = sorted([(steps > 0).sum(), (steps < 0).sum()])
            if more > 10 * (fewer + 1):
                return [name]
    return clocks if len(clocks) == 1 and abs(position(clocks[0]) - position(date)) == 1 else []


def _are_strange_clocks(cells: Cells) -> bool:
    """Whether text holds times of day in a form that only a `--time-format` could read."""
    pattern = r"\D{0,12}\d\d?(:|h ?)\d\d.{0,20}"
    return cells.dtype.kind == "O" and all(re.fullmatch(pattern, str(cell)) for cell in cells[:20])


def _all_midnight(cells: Texts) -> bool:
    sample = [*cells[:50], *cells[:: len(cells) // 50 + 1]]
    return all(re.search(rb"[ T](0?0:00(:00)?|12:00(:00)? AM)$|^$", cell) for cell in sample)


def _looks_like_epoch(cells: Cells) -> bool:
    """Without a telling name, only steadily moving times since 2010 count."""
    numbers = cells[:2000][np.isfinite(cells[:2000])]
    form, steps = number_form(numbers), np.diff(numbers)
    if form not in EPOCH_UNITS or len(steps := steps[steps != 0]) < 3:
        return False
    usual = np.median(steps)
    steady = (np.abs(steps - usual) <= 0.1 * abs(usual)).mean() > 0.8
    return bool(steady and abs(usual) > 1 and 1.26e9 < numbers[0] / EPOCH_UNITS[form] < 2.2e9)


def _year_and_day(sheet: Sheet) -> list[str]:
    """The columns of the year and of its day. One that is only named `day` must pass 31."""
    year, day = _named_parts(sheet, 0)[:1], _named_parts(sheet, 2)[:1]
    for name, cells in sheet.columns.items() if year else ():
        is_named = _DAY_OF_YEAR_NAME.fullmatch(words(name)) and cells.dtype.kind == "f"
        if is_named or (name in day and (cells > 31).any()):
            return [*year, name]
    return []


def _named_parts(sheet: Sheet, first: int) -> list[str]:
    """Columns named year, month, day and so on, from the part `first` as far as they go."""
    by_name = {words(name): name for name, c in sheet.columns.items() if c.dtype.kind == "f"}
    minutes = np.nan_to_num(sheet.columns[by_name["min"]]) if "min" in by_name else 0
    if "max" in by_name or not np.isin(minutes, np.arange(61)).all():
        by_name.pop("min", None)  # It is a minimum.
    used = []
    for spellings in _PART_NAMES[first:]:
        if not (names := [by_name[word] for word in spellings.split() if word in by_name]):
            break
        used.append(names[0])
    return used
