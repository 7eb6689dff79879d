"""The values of a file's time columns, by the grammar or by the user's format."""

import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.clock import DAY, HOUR, SECOND
from tinyml.readings.names import words
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.tables.options import Options
from tinyml.tables.parsing import decoded
from tinyml.tables.sheet import Sheet, is_empty
from tinyml.tables.times import numeric, sequence
from tinyml.tables.times.columns import TimeColumns, am_and_pm, form_of_clock
from tinyml.tables.times.stamps import ANY_YEAR, NO_TIME, Order, Stamps, parse_stamps, usual_shape
from tinyml.tables.times.zones import resolve_abbreviations
from tinyml.tables.values import Cells

_PLAIN_FORMAT = re.compile(
    r"%([dmyY])[-/. ]%([dm])(?:[-/. ]%([dmyY]))?(?:[ T]+%[HI]:%M(?::%S)?(?: ?%p)?)?"
)
_END_OF_DAY = r"(?<![\d:])24:00"
_PERIOD = r"\d:\d\d.* (-|–|to) .*\d:\d\d"
_YEAR_2000 = 946_684_800 * SECOND
_SECONDS_IN = {r"ms|millis\w*": 0.001, "min(ute)?s?": 60, "h|hrs?|hours?": 3600, "days?": 86400}
_MICROSECOND = timedelta(microseconds=1)


def read_stamps(sheet: Sheet, times: TimeColumns, options: Options, order: Order | None) -> Stamps:
    used, report = times.used, sheet.report.about(listed(times.used))
    used = used[:-1] if times.has_am_pm else used
    if times.form == "elapsed" and options.start:
        stamps = _since(options.start, used[0], sheet.columns[used[0]], report)
    elif times.form == "day of year":
        stamps = numeric.stamps_from_day_of_year(sheet.columns[used[0]], sheet.columns[used[1]])
        stamps = stamps.at(_read_clock(sheet, used[2:], report)) if used[2:] else stamps
    elif times.form != "stamps":
        stamps = numeric.stamps_from_parts([sheet.columns[n] for n in used], times.form != "parts")
    else:
        stamps = _written(sheet, used, options.time_format, order, report)
    if times.has_am_pm:
        _to_24_hours(stamps, sheet.columns[times.used[-1]])
    sequence.refuse_periods(stamps, report)
    sequence.settle_half_days(stamps, report)
    resolve_abbreviations(stamps, options.timezone, report)

    known: slice | NDArray[np.bool_] = slice(None)
    if stamps.wall.min() == NO_TIME:
        known = stamps.wall != NO_TIME
        unread = ~known & ~is_empty(sheet.columns[used[0]])
        if not known.any() or unread.sum() > max(3, 0.05 * len(unread)):
            row = int(unread.argmax())
            cell = " ".join(_spelt(sheet.columns[name])[row] for name in used)
            if re.search(_PERIOD, cell):
                raise report.error(f"{quoted(cell)} is a period; keep only one end of each")
            raise report.error(
                f"cannot read {quoted(cell)} on line {sheet.lines[row]} as a time; name the column "
                "with --time and its form with --time-format, as in '%d/%m/%Y %H:%M'"
            )
        rows, line = count(int((~known).sum()), "row"), sheet.lines[known.argmin()]
        report.caution(f"{rows} with no readable time, the first on line {line}")
    wall = stamps.wall[known]
    if stamps.yearless:
        wall = sequence.in_year(wall, options.year, report)
    if not sequence.runs_on(wall):
        # A format speaks of a workbook's date cells only if it starts with the year.
        if not options.time_format or (sheet.day_zero and options.time_format[:2] != "%Y"):
            wall = sequence.swap_back(wall, bool(sheet.day_zero), report)
        wall = sequence.end_days_at_midnight(wall, report)
    stamps.wall[known] = wall
    return stamps


def _to_24_hours(stamps: Stamps, halves: Cells) -> None:
    (is_am, is_pm), hours = am_and_pm(halves), stamps.wall % DAY // HOUR
    known = stamps.wall != NO_TIME
    stamps.wall[known & is_am & (hours == 12)] -= 12 * HOUR
    stamps.wall[known & is_pm & (hours < 12)] += 12 * HOUR
    stamps.wall[~(is_am | is_pm)] = NO_TIME


def _since(start: datetime, name: str, cells: Cells, report: Report) -> Stamps:
    """From numbers that count from `start`, or from a clock that has no date."""
    zero = (start.replace(tzinfo=None) - datetime(1970, 1, 1)) // _MICROSECOND
    if cells.dtype.kind == "S":
        elapsed = parse_stamps(cells, report, None, None).wall
        known = elapsed != NO_TIME
        elapsed[known] += DAY * np.cumsum(np.diff(elapsed[known], prepend=0) < -DAY // 2)
        if 0 <= int(elapsed[0]) - zero % DAY < 60 * SECOND:  # It is the time of day at the start.
            zero -= zero % DAY
    else:
        size = next((s for u, s in _SECONDS_IN.items() if re.search(rf"\b({u})\b", words(name))), 1)
        report.note(f"counts units of {size:,} s from {start}")
        known = np.abs(seconds := numeric.as_numbers(cells) * size) < 7e9
        elapsed = np.rint(np.where(known, seconds, 0) * SECOND).astype(np.int64)
    stamps = Stamps(np.where(known, zero + elapsed, NO_TIME))
    if (offset := start.utcoffset()) is not None:
        stamps.set_offset(slice(None), offset // _MICROSECOND)
    return stamps


def _written(
    sheet: Sheet, used: list[str], time_format: str | None, order: Order | None, report: Report
) -> Stamps:
    """From a date in text or numbers, and the time of day in it or in further columns.

    A format that is a numeric date and a plain clock only settles the order of day and month. One
    option then serves several files, and rows with and without seconds.
    """
    cells = sheet.columns[used[0]]
    if plain := _PLAIN_FORMAT.fullmatch(time_format or ""):
        parts = "".join(part or "y" for part in plain.groups()).lower()
        if set(parts) == set("dmy") and usual_shape(_as_bytes(cells[:500])):
            time_format, order = None, Order(parts, is_binding=True)
    if time_format and re.search("%[HIRTXc]", time_format):
        texts = pd.Series(_spelt(cells))
        for name in used[1:]:
            texts += " " + pd.Series(_spelt(sheet.columns[name], name if len(used) == 2 else ""))
        return _by_format(texts, time_format, report)
    clock = _read_clock(sheet, used[1:], report) if used[1:] else None
    if clock and (blank := is_empty(cells)).mean() > 0.4:
        report.note("a row with no date takes that of the row above")
        cells = cells[np.maximum.accumulate(np.where(blank, 0, np.arange(len(cells))))]
    if time_format:
        dates = _by_format(pd.Series(_spelt(cells)), time_format, report)
    elif cells.dtype.kind != "S" and (form := numeric.number_form(cells)):
        report.note(f"read as {form}{' since 1970' if form in numeric.EPOCH_UNITS else ''}")
        dates = numeric.stamps_from_numbers(numeric.as_numbers(cells), form, sheet.day_zero)
        if form in numeric.EPOCH_UNITS and dates.wall.max() < _YEAR_2000:
            report.caution(
                f"as {form} since 1970, these are all before 2000; if they count seconds from "
                "another year, give it with --start, as in '2001-01-01 00:00Z'"
            )
    elif (shape := usual_shape(cells := _as_bytes(cells))) and not shape.has_date:
        raise report.error("has no dates; give the first with --start (start= in Python)")
    else:
        dates = parse_stamps(cells, report, order, clock)
    return dates.at(clock) if clock else dates


def _by_format(texts: "pd.Series[str]", time_format: str, report: Report) -> Stamps:
    """`strptime` knows no 24:00, and would take a missing year for 1900."""
    ends_day = texts.str.contains(_END_OF_DAY).to_numpy() & ("%H:" in time_format)
    texts[ends_day] = texts[ends_day].str.replace(_END_OF_DAY, "00:00", regex=True)
    form, zoned = time_format, "%z" in time_format.lower()
    if yearless := "%" in form and not re.search("%[YyGcxDF]", form):
        form, texts = f"%Y {form}", f"{ANY_YEAR} " + texts
    try:
        times = pd.to_datetime(texts, format=form, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise report.error(f"--time-format {quoted(time_format)}: {error}") from None
    wall = times.dt.tz_localize(None).to_numpy("datetime64[us]").view(np.int64).copy()
    stamps, known = Stamps(wall, yearless=yearless), wall != NO_TIME
    wall[known & ends_day] += DAY
    if zoned:  # One offset is kept, and several are UTC.
        sample = texts[known].iloc[:: len(texts) // 50 + 1]
        offsets = {pd.to_datetime(text, format=form).utcoffset() for text in sample}
        offset = offsets.pop() // _MICROSECOND if len(offsets) == 1 else 0
        stamps.set_offset(slice(None), offset)
        wall[known] += offset
    return stamps


def _read_clock(sheet: Sheet, names: list[str], report: Report) -> Stamps:
    """The time of day, from the columns beside a date."""
    cells = sheet.columns[names[0]]
    if cells.dtype.kind != "f":
        return parse_stamps(_as_bytes(cells), report, None, None)
    if form := form_of_clock(names[0], cells):
        report.note(f"read {quoted(names[0])} as {form}")
        return Stamps(numeric.read_clock(cells, form))
    return Stamps(numeric.clock_from_parts([sheet.columns[name] for name in names]))


def _spelt(cells: Cells, name: str = "") -> list[str]:
    """The cells as text. A clock gets back the zeros that reading it as a number took away."""
    style = numeric.DIGITS.get(name and (form_of_clock(name, cells) or ""), [".15g"])[0]
    return [c.strip() if isinstance(c, str) else f"{c:{style}}" for c in decoded(cells).tolist()]


def _as_bytes(cells: Cells) -> Cells:
    return cells if cells.dtype.kind == "S" else np.array([c.encode()[:80] for c in _spelt(cells)])
