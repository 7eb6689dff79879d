"""A time of day that is written as a plain number, in a column beside the date."""

import numpy as np
from numpy.typing import NDArray

from tinyml.workflows.tables.stamps import NO_TIME, Micros, clock_from_parts

Numbers = NDArray[np.float64]

HOURS, DAY_FRACTIONS = "hours", "fractions of a day"
# For each form made of a clock's digits: how it is printed, and the factor that makes it HHMMSS.
_DIGITS = {"HHMM": ("04.0f", 100), "HHMMSS": ("06.0f", 1), "HH.MM": ("05.2f", 10_000)}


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
    if form in _DIGITS:
        digits = np.rint(np.clip(numbers, -1, 1e6) * _DIGITS[form][1])
        hour, minute, second = digits // 10_000, digits // 100 % 100, digits % 100
        real = (minute < 60) & (second < 60) & ((second == 0) | (form == "HHMMSS"))
        return clock_from_parts([np.where(real, hour, np.nan), minute, second])
    # Fractions are often saved with few decimals, so they are good to a second at best.
    seconds = np.rint(np.clip(numbers, -1, 25) * (3600 if form == HOURS else 86400))
    return clock_from_parts([seconds / 3600])


def spell_clock(numbers: Numbers, form: str) -> list[str]:
    """With the zeros that reading them as numbers took away."""
    style = _DIGITS[form][0] if form in _DIGITS else ".15g"
    return [format(number, style) for number in numbers.tolist()]
