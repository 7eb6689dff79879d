"""Which columns hold a file's times, and their values."""

import dataclasses
import re
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.workflows.tables.clock_numbers import clock_form, read_clock, spell_clock
from tinyml.workflows.tables.names import find_column, words
from tinyml.workflows.tables.report import Report, listed, quoted
from tinyml.workflows.tables.sheet import Options, Sheet, is_empty
from tinyml.workflows.tables.stamp_grammar import Shape, shape_of
from tinyml.workflows.tables.stamps import (
    DAY,
    NO_TIME,
    ORDERS,
    SECOND,
    Micros,
    Order,
    Stamps,
    clock_from_parts,
    parse_stamps,
    stamps_from_parts,
)
from tinyml.workflows.tables.zones import resolve_abbreviations, zone_in_name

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
_SERIAL_OF_1970 = 25569  # Spreadsheets count days from 30 December 1899.
_EPOCH_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
_PLAIN_FORMAT = re.compile(r"%([dmyY])[-/.]%([dm])[-/.]%([dyY])(?:[ T]%[HI]:%M(?::%S)?(?: ?%p)?)?")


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
    counted = [name for name in named if _number_form(_numbers(sheet, name, 500))]
    if not (dates or counted or options.time):
        counted = [name for name in numbers[:2] if _looks_like_epoch(sheet.columns[name])]
    candidates = [name for name in sheet.columns if name in dates or name in counted]

    def with_clock(name: str) -> list[str]:
        shape = shapes.get(name)
        if shape and shape.has_clock and not _all_midnight(sheet.columns[name]):
            return [name]
        if name in counted and _number_form(_numbers(sheet, name, 500)) in _EPOCH_UNITS:
            return [name]
        position = list(sheet.columns).index
        nearest = sorted(clocks, key=lambda clock: abs(position(clock) - position(name) - 0.1))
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
            name = dates[0]
        used = _calendar_parts(sheet, name) or with_clock(name)
    elif candidates:
        used = max(map(with_clock, candidates), key=merit)
    elif options.time_format and named:
        used = with_clock(named[0])
    elif not (used := _calendar_parts(sheet, None)):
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


def read_stamps(sheet: Sheet, used: list[str], options: Options, order: Order | None) -> Stamps:
    report = sheet.report.about(listed(used))
    if used == _calendar_parts(sheet, None):
        stamps = stamps_from_parts([_numbers(sheet, name) for name in used])
    elif options.time_format:
        stamps = _with_format(sheet, used, options.time_format, report)
    else:
        stamps = _by_grammar(sheet, used, order, report)
    resolve_abbreviations(stamps, options.timezone, report)
    if stamps.wall.min() != NO_TIME:
        return stamps
    unread = (stamps.wall == NO_TIME) & ~is_empty(sheet.columns[used[0]])
    if (stamps.wall == NO_TIME).all() or unread.sum() > max(3, 0.05 * len(unread)):
        row = int(unread.argmax())
        cell = " ".join(_spelt(sheet, name)[row] for name in used)
        raise report.error(
            f"cannot read {quoted(cell)} on line {sheet.lines[row]} as a time; name the column "
            "with --time and its form with --time-format, as in '%d/%m/%Y %H:%M'"
        )
    return stamps


def _read_clock(sheet: Sheet, names: list[str], report: Report) -> Stamps:
    """The time of day, from the columns beside a date."""
    cells = sheet.columns[names[0]]
    if cells.dtype.kind != "f":
        return parse_stamps(cells, report, dated=False)
    if form := _form_of_clock(sheet, names[0]):
        report.note(f"read {quoted(names[0])} as {form}")
        return Stamps(read_clock(cells, form))
    return Stamps(clock_from_parts([sheet.columns[name] for name in names]))


def _on_days(days: Micros, clock: Stamps) -> Micros:
    known = (days != NO_TIME) & (clock.wall != NO_TIME)
    return np.where(known, days // DAY * DAY + clock.wall, NO_TIME)


def _by_grammar(sheet: Sheet, used: list[str], order: Order | None, report: Report) -> Stamps:
    clock = _read_clock(sheet, used[1:], report) if used[1:] else None
    cells = sheet.columns[used[0]]
    if clock and (blank := is_empty(cells)).mean() > 0.4:
        report.note("a row with no date takes that of the row above")
        cells = cells[np.maximum.accumulate(np.where(blank, 0, np.arange(len(cells))))]
    if cells.dtype.kind != "S" and (form := _number_form(numbers := _numbers(sheet, used[0]))):
        report.note(f"read as {form}{' since 1970' if form in _EPOCH_UNITS else ''}")
        stamps = _from_numbers(numbers, form)
        if clock:
            stamps.wall = _on_days(stamps.wall, clock)
    else:
        if cells.dtype.kind != "S":
            cells = np.array([cell.encode()[:80] for cell in _spelt(sheet, used[0])])
        stamps = parse_stamps(
            cells, report, dated=True, clock=clock.wall if clock else None, order=order
        )
    return dataclasses.replace(clock, wall=stamps.wall, order=stamps.order) if clock else stamps


def _with_format(sheet: Sheet, used: list[str], time_format: str, report: Report) -> Stamps:
    """The user's `strptime` format.

    Where it is a numeric date and a plain clock, it only settles the order of day and month. One
    option then serves several files, and rows with and without seconds.
    """
    if (date := _PLAIN_FORMAT.fullmatch(time_format)) and (
        name := "".join(date.groups()).lower()
    ) in ORDERS:
        return _by_grammar(sheet, used, Order(name, is_binding=True), report)
    if used[1:] and not re.search("%[HIRTXc]", time_format):  # It describes the date alone.
        days = _with_format(sheet, used[:1], time_format, report).wall
        clock = _read_clock(sheet, used[1:], report)
        return dataclasses.replace(clock, wall=_on_days(days, clock))
    texts = pd.Series(_spelt(sheet, used[0]))
    for name in used[1:]:
        form = _form_of_clock(sheet, name)
        cells = spell_clock(sheet.columns[name], form) if form else _spelt(sheet, name)
        texts += " " + pd.Series(cells)
    zoned = "%z" in time_format.lower()
    try:
        times = pd.to_datetime(texts, format=time_format, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise report.error(f"--time-format {quoted(time_format)}: {error}") from None
    wall = times.dt.tz_localize(None).to_numpy("datetime64[us]").view(np.int64).copy()
    if not zoned:
        return Stamps(wall)
    sample = texts[wall != NO_TIME].iloc[:: len(texts) // 50 + 1]
    offsets = {pd.to_datetime(text, format=time_format).utcoffset() for text in sample}
    offset = int(offsets.pop().total_seconds()) * SECOND if len(offsets) == 1 else 0
    return Stamps(np.where(wall == NO_TIME, wall, wall + offset), np.full(len(wall), offset))


def _spelt(sheet: Sheet, name: str) -> list[str]:
    cells = sheet.cells(name).tolist()
    return [cell.strip() if isinstance(cell, str) else f"{cell:.15g}" for cell in cells]


def _names_time(name: str) -> bool:
    spelling = words(name)
    return bool(_TIME_NAME.search(spelling)) and not _DURATION_NAME.search(spelling)


def _usual_shape(cells: NDArray[np.bytes_]) -> Shape | None:
    """The fullest shape in a sample: a workbook writes midnight as a date alone."""
    sample = [*cells[:50], *cells[:: len(cells) // 50 + 1]]
    shapes = filter(None, (shape_of(cell.decode(errors="replace")) for cell in sample))
    return max(shapes, key=lambda shape: (shape.has_date, len(shape.spans)), default=None)


def _all_midnight(cells: NDArray[np.bytes_]) -> bool:
    sample = [*cells[:50], *cells[:: len(cells) // 50 + 1]]
    return all(re.search(rb"[ T](0?0:00(:00)?|12:00(:00)? AM)$|^$", cell) for cell in sample)


def _numbers(sheet: Sheet, name: str, most: int | None = None) -> NDArray[np.float64]:
    cells = sheet.columns[name]
    cells = cells[:: len(cells) // most + 1] if most else cells
    numbers = cells
    if cells.dtype.kind != "f":
        numbers = np.asarray(pd.to_numeric(np.asarray(cells), errors="coerce"), np.float64)
    return np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers


def _number_form(numbers: NDArray[np.float64]) -> str | None:
    """How numbers of this size would stand for times between 1980 and 2100."""
    known = numbers[:: len(numbers) // 500 + 1]
    known = known[np.isfinite(known)]
    if not len(known):
        return None
    low, usual = np.quantile(known, [0.1, 0.5], method="lower")
    if 29221 <= low <= usual < 62000:  # Seconds since the start or since midnight begin lower.
        return "a spreadsheet's day numbers"
    if re.fullmatch(r"(19[89]|20\d)\d(0\d|1[012])[0-3]\d([012]\d([0-5]\d){0,2})?", f"{usual:.15g}"):
        # Ten digits are also epoch seconds, but from 2032 on.
        return "year, month, day and time without separators"
    return next((unit for unit, n in _EPOCH_UNITS.items() if 3.2e8 <= usual / n < 4.1e9), None)


def _looks_like_epoch(numbers: NDArray[np.float64]) -> bool:
    """Without a telling name, only steadily rising times since 2010 count."""
    numbers = numbers[:2000][np.isfinite(numbers[:2000])]
    form, steps = _number_form(numbers), np.diff(numbers)
    if form not in _EPOCH_UNITS or len(steps) < 3 or not (steps > 0).all():
        return False
    usual = np.median(steps)
    steady = (np.abs(steps - usual) <= 0.1 * usual).mean() > 0.8
    return bool(steady and usual > 1 and 1.26e9 < numbers[0] / _EPOCH_UNITS[form] < 2.2e9)


def _from_numbers(numbers: NDArray[np.float64], form: str) -> Stamps:
    numbers = np.clip(numbers, -1e20, 1e20)  # Beyond every time in any unit, short of overflow.
    if form.startswith("year"):
        places = len(f"{np.nanmedian(numbers):.0f}")
        parts = [numbers // 10 ** (places - end) for end in range(4, places + 1, 2)]
        return stamps_from_parts([parts[0], *(part % 100 for part in parts[1:])])
    if form in _EPOCH_UNITS:
        micros = numbers * (SECOND / _EPOCH_UNITS[form])
    else:  # Day numbers are often saved with few decimals, so they are good to a second at best.
        micros = np.rint((numbers - _SERIAL_OF_1970) * 86400) * SECOND
    micros[~((micros > -7e15) & (micros < 7e15))] = NO_TIME
    wall = np.rint(micros, out=micros).astype(np.int64)
    return Stamps(wall, np.zeros(len(wall), np.int64) if form in _EPOCH_UNITS else None)


def _calendar_parts(sheet: Sheet, first: str | None) -> list[str]:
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
    numbers = _numbers(sheet, name, 500)
    return bool(np.isin(numbers[~np.isnan(numbers)], np.arange(61)).all())


def _form_of_clock(sheet: Sheet, name: str) -> str | None:
    cells = sheet.columns[name]
    is_named = cells.dtype.kind == "f" and _CLOCK_NAME.fullmatch(words(name))
    return clock_form(cells) if is_named else None


def _numeric_clock(sheet: Sheet, date: str) -> list[str]:
    """Numbers called "time" are a clock, and no duration, if they run through each day."""
    for name in sheet.columns:
        if name != date and _form_of_clock(sheet, name):
            days = np.asarray(sheet.columns[date])
            steps = np.diff(_numbers(sheet, name))[days[1:] == days[:-1]]
            fewer, more = sorted([(steps > 0).sum(), (steps < 0).sum()])
            if more > 10 * (fewer + 1):
                return [name]
    return []
