"""Times that are written as plain numbers: whole instants, and times of day beside a date."""

import re

import numpy as np
import pandas as pd

from tinyml.readings.clock import DAY, SECOND
from tinyml.tables.cell_units import Numbers
from tinyml.tables.times.stamps import ANY_YEAR, NO_TIME, Micros, Stamps, join
from tinyml.tables.values import Cells

# Spreadsheets count days from 30 December 1899, or if a workbook says so from 1 January 1904.
_DAYS_TO_1970, _DAYS_TO_1970_FROM_1904 = 25569, 24107
EPOCH_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}

# As 2403011230. Read as epoch seconds, these would be from 2033 on.
_SHORT_DATE_AND_CLOCK = r"[23]\d(0\d|1[012])[0-3]\d[012]\d[0-5]\d"

HOURS, DAY_FRACTIONS = "hours", "fractions of a day"
# For each form made of a clock's digits: how it is printed, and the factor that makes it HHMMSS.
DIGITS = {"HHMM": ("04.0f", 100), "HHMMSS": ("06.0f", 1), "HH.MM": ("05.2f", 10_000)}


def as_numbers(cells: Cells) -> Numbers:
    if cells.dtype.kind != "f":
        cells = np.asarray(pd.to_numeric(np.asarray(cells), errors="coerce"), np.float64)
    return np.asarray(np.where(np.isinf(cells), np.nan, cells) if np.isinf(cells).any() else cells)


def clock_from_parts(parts: list[Numbers]) -> Micros:
    """From a column of hours, and any of minutes and seconds."""
    seconds = sum(np.clip(part, -1e6, 1e6) * 60 ** (2 - at) for at, part in enumerate(parts))
    time = np.rint(seconds * SECOND)
    return np.where((time >= 0) & (time <= DAY), time, NO_TIME).astype(np.int64)


def stamps_from_parts(parts: list[Numbers], yearless: bool = False) -> Stamps:
    """From columns of year, month and day, and any of hour, minute and second."""
    parts = [np.full(len(parts[0]), ANY_YEAR), *parts] if yearless else parts
    year, month, day = (np.where(np.abs(part) < 1e4, part, -1e4).astype(int) for part in parts[:3])
    time = clock_from_parts(parts[3:]) if parts[3:] else 0
    return Stamps(join(year, month, day, time), yearless=yearless)


def stamps_from_day_of_year(years: Numbers, days: Numbers) -> Stamps:
    """1 January is day 1. A fraction is the time of day."""
    ones = np.ones(len(years))
    starts, ends = (stamps_from_parts([years + n, ones, ones]).wall for n in (0, 1))
    into = np.rint((np.nan_to_num(days).clip(0, 400) - 1) * 86400).astype(np.int64) * SECOND
    is_real = (starts != NO_TIME) & (into >= 0) & (starts + into < ends)
    return Stamps(np.where(is_real, starts + into, NO_TIME))


def number_form(cells: Cells) -> str | None:
    """How numbers of this size would stand for times between 1980 and 2100."""
    known = as_numbers(cells[:: len(cells) // 500 + 1])
    if not len(known := known[np.isfinite(known)]):
        return None
    low, usual = np.sort(known)[[(len(known) - 1) // 10, (len(known) - 1) // 2]]
    if 29221 <= low <= usual < 62000:  # Seconds since the start or since midnight begin lower.
        # Or they step evenly, by a number of days that no calendar has.
        steps = np.abs(np.diff(as_numbers(cells[:20])))
        is_counter = len(steps) > 2 and steps.min() == steps.max() > 1 and steps[0] % 7
        return None if is_counter else "a spreadsheet's day numbers"
    if re.fullmatch(r"(19[89]|20\d)\d(0\d|1[012])[0-3]\d([012]\d([0-5]\d){0,2})?", f"{usual:.15g}"):
        # Ten digits are also epoch seconds, but from 2032 on.
        return "year, month, day and time without separators"
    if all(re.fullmatch(_SHORT_DATE_AND_CLOCK, f"{n:.15g}") for n in known[known >= low][:50]):
        return None  # The order of its parts is open.
    return next((unit for unit, n in EPOCH_UNITS.items() if 3.2e8 <= usual / n < 4.1e9), None)


def stamps_from_numbers(numbers: Numbers, form: str, day_zero: int | None) -> Stamps:
    numbers = np.clip(numbers, -1e20, 1e20)  # Beyond every time in any unit, short of overflow.
    if form.startswith("year"):
        places = len(f"{np.nanmedian(numbers):.0f}")
        parts = [numbers // 10 ** (places - end) for end in range(4, places + 1, 2)]
        return stamps_from_parts([parts[0], *(part % 100 for part in parts[1:])])
    if form in EPOCH_UNITS:
        micros = numbers * (SECOND / EPOCH_UNITS[form])
    else:  # Day numbers are often saved with few decimals, so they are good to a second at best.
        days = numbers - (_DAYS_TO_1970_FROM_1904 if day_zero == 1904 else _DAYS_TO_1970)
        micros = np.rint(days * 86400) * SECOND
    micros[~((micros > -7e15) & (micros < 7e15))] = NO_TIME
    wall = np.rint(micros, out=micros).astype(np.int64)
    return Stamps(wall, np.zeros(len(wall), np.int64) if form in EPOCH_UNITS else None)


def clock_form(numbers: Numbers) -> str | None:
    """The form in which every one of the numbers is a time of day, if there is one."""
    known = np.unique(numbers[np.isfinite(numbers)])
    if len(known) < 2 or known[0] < 0:
        return None
    if known[-1] <= 1 and (known % 1).any():
        forms = [DAY_FRACTIONS]
    elif known[-1] <= 24:
        # Whole and half hours alone: 7.5 is then half past seven, and not 7:50.
        forms = ["HH.MM", HOURS] if (known % 0.5).any() else [HOURS]
    else:
        forms = ["HHMM", "HHMMSS"] if known[-1] >= 100 and not (known % 1).any() else []
    return next((form for form in forms if (read_clock(known, form) != NO_TIME).all()), None)


def read_clock(numbers: Numbers, form: str) -> Micros:
    if form in DIGITS:
        digits = np.rint(np.clip(numbers, -1, 1e6) * DIGITS[form][1])
        hour, minute, second = digits // 10_000, digits // 100 % 100, digits % 100
        real = (minute < 60) & (second < 60) & ((second == 0) | (form == "HHMMSS"))
        return clock_from_parts([np.where(real, hour, np.nan), minute, second])
    # Fractions are often saved with few decimals, so they are good to a second at best.
    seconds = np.rint(np.clip(numbers, -1, 25) * (3600 if form == HOURS else 86400))
    return clock_from_parts([seconds / 3600])
