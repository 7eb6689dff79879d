"""The values of a file's time columns, by the grammar or by the user's format."""

import dataclasses
import re

import numpy as np
import pandas as pd

from tinyml.readings.report import Report, listed, quoted
from tinyml.tables.sheet import Options, Sheet, is_empty
from tinyml.tables.times.columns import calendar_parts, column_numbers, form_of_clock
from tinyml.tables.times.numeric import (
    EPOCH_UNITS,
    number_form,
    read_clock,
    spell_clock,
    stamps_from_numbers,
)
from tinyml.tables.times.stamps import (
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
from tinyml.tables.times.zones import resolve_abbreviations

_PLAIN_FORMAT = re.compile(r"%([dmyY])[-/.]%([dm])[-/.]%([dyY])(?:[ T]%[HI]:%M(?::%S)?(?: ?%p)?)?")


def read_stamps(sheet: Sheet, used: list[str], options: Options, order: Order | None) -> Stamps:
    report = sheet.report.about(listed(used))
    if used == calendar_parts(sheet, None):
        stamps = stamps_from_parts([column_numbers(sheet, name) for name in used])
    elif options.time_format:
        stamps = _with_format(sheet, used, options.time_format, report)
    else:
        stamps = _by_grammar(sheet, used, order, report)
    if _are_periods(stamps):
        raise report.error("these are periods, such as 07:00-07:30; keep only one end of each")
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


def _are_periods(stamps: Stamps) -> bool:
    """The end of `07:00-07:30` reads like an offset from UTC, but moves on with the clock."""
    if stamps.offsets is None:
        return False
    wall, offsets = stamps.wall[:200], stamps.offsets[:200]
    known = (wall != NO_TIME) & (offsets != NO_TIME)
    lengths = (-offsets[known] - wall[known]) % DAY
    return len(np.unique(offsets[known])) > 2 and len(np.unique(lengths)) == 1


def _by_grammar(sheet: Sheet, used: list[str], order: Order | None, report: Report) -> Stamps:
    clock = _read_clock(sheet, used[1:], report) if used[1:] else None
    cells = sheet.columns[used[0]]
    if clock and (blank := is_empty(cells)).mean() > 0.4:
        report.note("a row with no date takes that of the row above")
        cells = cells[np.maximum.accumulate(np.where(blank, 0, np.arange(len(cells))))]
    if cells.dtype.kind != "S" and (form := number_form(numbers := column_numbers(sheet, used[0]))):
        report.note(f"read as {form}{' since 1970' if form in EPOCH_UNITS else ''}")
        stamps = stamps_from_numbers(numbers, form)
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
    if "%" in time_format and not re.search("%[YyGcxDF]", time_format):  # It would be 1900.
        raise report.error(f"--time-format {quoted(time_format)} has no year, and times need one")
    if used[1:] and not re.search("%[HIRTXc]", time_format):  # It describes the date alone.
        days = _with_format(sheet, used[:1], time_format, report).wall
        clock = _read_clock(sheet, used[1:], report)
        return dataclasses.replace(clock, wall=_on_days(days, clock))
    texts = pd.Series(_spelt(sheet, used[0]))
    for name in used[1:]:
        form = form_of_clock(sheet, name)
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


def _read_clock(sheet: Sheet, names: list[str], report: Report) -> Stamps:
    """The time of day, from the columns beside a date."""
    cells = sheet.columns[names[0]]
    if cells.dtype.kind != "f":
        return parse_stamps(cells, report, dated=False)
    if form := form_of_clock(sheet, names[0]):
        report.note(f"read {quoted(names[0])} as {form}")
        return Stamps(read_clock(cells, form))
    return Stamps(clock_from_parts([sheet.columns[name] for name in names]))


def _on_days(days: Micros, clock: Stamps) -> Micros:
    known = (days != NO_TIME) & (clock.wall != NO_TIME)
    return np.where(known, days // DAY * DAY + clock.wall, NO_TIME)


def _spelt(sheet: Sheet, name: str) -> list[str]:
    cells = sheet.cells(name).tolist()
    return [cell.strip() if isinstance(cell, str) else f"{cell:.15g}" for cell in cells]
