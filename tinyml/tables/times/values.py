"""The values of a file's time columns, by the grammar or by the user's format."""

import dataclasses
import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import words
from tinyml.readings.report import Report, listed, quoted
from tinyml.tables.options import Options
from tinyml.tables.parsing import decoded
from tinyml.tables.sheet import Sheet, is_empty
from tinyml.tables.times import sequence
from tinyml.tables.times.columns import TimeColumns, column_numbers, form_of_clock, usual_shape
from tinyml.tables.times.numeric import (
    EPOCH_UNITS,
    number_form,
    read_clock,
    spell_clock,
    stamps_from_numbers,
)
from tinyml.tables.times.stamps import (
    ANY_YEAR,
    DAY,
    HOUR,
    MINUTE,
    NO_TIME,
    SECOND,
    Micros,
    Order,
    Stamps,
    clock_from_parts,
    parse_stamps,
    stamps_from_parts,
)
from tinyml.tables.times.zones import resolve_abbreviations
from tinyml.tables.values import Cells

_PLAIN_FORMAT = re.compile(
    r"%([dmyY])[-/. ]%([dm])(?:[-/. ]%([dmyY]))?(?:[ T]+%[HI]:%M(?::%S)?(?: ?%p)?)?"
)
_END_OF_DAY = r"(?<![\d:])24:00"
_ELAPSED_UNITS = {
    "ms|millis\\w*": ("milliseconds", SECOND // 1000), "min\\w*": ("minutes", MINUTE),
    "h|hrs?|hours?": ("hours", HOUR), "d|days?": ("days", DAY), "": ("seconds", SECOND),
}  # fmt: skip


def read_stamps(sheet: Sheet, times: TimeColumns, options: Options, order: Order | None) -> Stamps:
    used, report = times.used, sheet.report.about(listed(times.used))
    if times.form == "elapsed" and options.start:
        stamps = _since(options.start, sheet, used[0], report)
    elif times.form == "parts":
        parts = [column_numbers(sheet, name) for name in used]
        years = [] if np.nanmax(parts[0], initial=0) > 12 else [np.full(len(parts[0]), ANY_YEAR)]
        stamps = stamps_from_parts([*years, *parts])
        stamps.yearless = bool(years)
    elif options.time_format:
        stamps = _with_format(sheet, used, options.time_format, report)
    else:
        stamps = _by_grammar(sheet, used, order, report)
    if _are_periods(stamps):
        raise report.error("these are periods, such as 07:00-07:30; keep only one end of each")
    sequence.settle_half_days(stamps, report)
    resolve_abbreviations(stamps, options.timezone, report)

    known: slice | NDArray[np.bool_] = slice(None)
    if stamps.wall.min() == NO_TIME:
        known = stamps.wall != NO_TIME
        unread = ~known & ~is_empty(sheet.columns[used[0]])
        if not known.any() or unread.sum() > max(3, 0.05 * len(unread)):
            row = int(unread.argmax())
            cell = " ".join(_spelt(sheet.columns[name])[row] for name in used)
            raise report.error(
                f"cannot read {quoted(cell)} on line {sheet.lines[row]} as a time; name the column "
                "with --time and its form with --time-format, as in '%d/%m/%Y %H:%M'"
            )
    wall = stamps.wall[known]
    if stamps.yearless:
        if options.year is None:
            raise report.error("the dates have no year; give it with --year (year= in Python)")
        wall = sequence.in_year(wall, options.year, report)
    if not sequence.runs_on(wall):
        # A format speaks of a workbook's date cells only if it starts with the year.
        if not options.time_format or (sheet.day_zero and options.time_format[:2] != "%Y"):
            wall = sequence.swap_back(wall, bool(sheet.day_zero), report)
        wall = sequence.end_days_at_midnight(wall, report)
    stamps.wall[known] = wall
    return stamps


def _since(start: datetime, sheet: Sheet, name: str, report: Report) -> Stamps:
    """From numbers that count from `start`, or from a clock that has no date."""
    zero = (start.replace(tzinfo=None) - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    if sheet.columns[name].dtype.kind == "S":
        elapsed = parse_stamps(sheet.columns[name], report, dated=False).wall
        known = elapsed != NO_TIME
        elapsed[known] += DAY * np.cumsum(np.diff(elapsed[known], prepend=0) < -DAY // 2)
        if elapsed[0] // MINUTE == zero % DAY // MINUTE:  # It is the time of day at the start.
            zero -= zero % DAY
    else:
        spelt = re.findall("[a-z]+", words(name))
        unit, size = next(
            found
            for pattern, found in _ELAPSED_UNITS.items()
            if any(re.fullmatch(pattern, word) for word in [*spelt, ""])
        )
        numbers = column_numbers(sheet, name)
        known = np.abs(numbers) < 200 * 365 * DAY / size
        elapsed = np.rint(np.where(known, numbers, 0) * size).astype(np.int64)
        report.note(f"read as {unit} since {start}")
    offset = start.utcoffset()
    offsets = None if offset is None else np.full(len(known), offset // timedelta(microseconds=1))
    return Stamps(np.where(known, zero + elapsed, NO_TIME), offsets)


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
        stamps = stamps_from_numbers(numbers, form, sheet.day_zero)
        if clock:
            stamps.wall = _on_days(stamps.wall, clock)
    else:
        stamps = parse_stamps(
            _as_bytes(cells), report, dated=True, clock=clock.wall if clock else None, order=order
        )
    if clock:
        return dataclasses.replace(
            clock, wall=stamps.wall, order=stamps.order, yearless=stamps.yearless
        )
    return stamps


def _with_format(sheet: Sheet, used: list[str], time_format: str, report: Report) -> Stamps:
    """The user's `strptime` format.

    Where it is a numeric date and a plain clock, it only settles the order of day and month. One
    option then serves several files, and rows with and without seconds.
    """
    if date := _PLAIN_FORMAT.fullmatch(time_format):
        order = "".join(part or "y" for part in date.groups()).lower()
        if set(order) == set("dmy") and usual_shape(_as_bytes(sheet.columns[used[0]][:500])):
            return _by_grammar(sheet, used, Order(order, is_binding=True), report)
    if used[1:] and not re.search("%[HIRTXc]", time_format):  # It describes the date alone.
        days = _with_format(sheet, used[:1], time_format, report)
        clock = _read_clock(sheet, used[1:], report)
        return dataclasses.replace(clock, wall=_on_days(days.wall, clock), yearless=days.yearless)
    texts = pd.Series(_spelt(sheet.columns[used[0]]))
    for name in used[1:]:
        form = form_of_clock(sheet, name)
        cells = spell_clock(sheet.columns[name], form) if form else _spelt(sheet.columns[name])
        texts += " " + pd.Series(cells)
    # `strptime` knows no 24:00, and would take a missing year for 1900.
    ends_day = texts.str.contains(_END_OF_DAY).to_numpy() & ("%H:" in time_format)
    texts[ends_day] = texts[ends_day].str.replace(_END_OF_DAY, "00:00", regex=True)
    yearless = "%" in time_format and not re.search("%[YyGcxDF]", time_format)
    full_format, texts = (
        ("%Y " + time_format, f"{ANY_YEAR} " + texts) if yearless else (time_format, texts)
    )
    zoned = "%z" in time_format.lower()
    try:
        times = pd.to_datetime(texts, format=full_format, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise report.error(f"--time-format {quoted(time_format)}: {error}") from None
    wall = times.dt.tz_localize(None).to_numpy("datetime64[us]").view(np.int64).copy()
    known = wall != NO_TIME
    wall[known & ends_day] += DAY
    if not zoned:
        return Stamps(wall, yearless=yearless)
    sample = texts[known].iloc[:: len(texts) // 50 + 1]
    offsets = {pd.to_datetime(text, format=full_format).utcoffset() for text in sample}
    offset = int(offsets.pop().total_seconds()) * SECOND if len(offsets) == 1 else 0
    return Stamps(wall + known * offset, np.full(len(wall), offset), yearless=yearless)


def _read_clock(sheet: Sheet, names: list[str], report: Report) -> Stamps:
    """The time of day, from the columns beside a date."""
    cells = sheet.columns[names[0]]
    if cells.dtype.kind != "f":
        return parse_stamps(_as_bytes(cells), report, dated=False)
    if form := form_of_clock(sheet, names[0]):
        report.note(f"read {quoted(names[0])} as {form}")
        return Stamps(read_clock(cells, form))
    return Stamps(clock_from_parts([sheet.columns[name] for name in names]))


def _on_days(days: Micros, clock: Stamps) -> Micros:
    known = (days != NO_TIME) & (clock.wall != NO_TIME)
    return np.where(known, days // DAY * DAY + clock.wall, NO_TIME)


def _spelt(cells: Cells) -> list[str]:
    return [c.strip() if isinstance(c, str) else f"{c:.15g}" for c in decoded(cells).tolist()]


def _as_bytes(cells: Cells) -> NDArray[np.bytes_]:
    is_bytes = cells.dtype.kind == "S"
    return np.asarray(cells if is_bytes else [cell.encode()[:80] for cell in _spelt(cells)])
