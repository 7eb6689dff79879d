"""Numbers of one column in one unit, where cells or files give them in several."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.report import Report, listed
from tinyml.readings.spellings import known_unit
from tinyml.readings.units import convert

Numbers = NDArray[np.floating[Any]]

# Dashboards shorten 1010 to `1.01 K`.
_MAGNITUDES = {"K": 1e3, "mil": 1e6, "bil": 1e9}
_TEMPERATURE_NAME = re.compile(
    r"temp|kelvin|delta|diff|Δ|(?<![a-z])d?t(?![a-z])|super ?heat|sub ?cool|approach|spreiz",
    re.IGNORECASE,
)


def in_one_unit(
    numbers: Numbers, units: NDArray[np.object_], stated: str, name: str, report: Report
) -> str | None:
    """Convert `numbers` in place from their `units`, and return the unit, or None if none fits all.

    `stated` is the header's unit. A number with no unit of its own is left as it is.
    """
    found = [unit for unit in dict.fromkeys(units) if unit]
    for suffix in [unit for unit in found if unit in _MAGNITUDES]:
        shortened, bare = numbers[units == suffix], numbers[(units == "") & ~np.isnan(numbers)]
        if suffix == "K" and (stated == "K" or _is_kelvin(shortened, bare, found, name)):
            continue
        numbers[units == suffix] = _rounded(shortened * _MAGNITUDES[suffix])
        found.remove(suffix)
        tell = report.note if len(bare) else report.caution
        tell(f"read {suffix!r} after a number as times {_MAGNITUDES[suffix]:,.0f}")
    if not found:
        return stated
    # The first that has no prefix, as `W` beside `kW`.
    rank = {unit: unit[0] in "kMGmµh" and len(unit) > 1 for unit in found}.__getitem__
    target = stated if convert(0.0, found[0], stated) is not None else min(found, key=rank)
    if any(convert(0.0, unit, target) is None for unit in found):
        return None
    if others := [unit for unit in found if unit != target]:
        report.note(f"converted {listed(others)} to {target!r}")
    for unit in others:
        numbers[units == unit] = converted(numbers[units == unit], unit, target)
    return target


def by_unit_column(
    numbers: Numbers, labels: pd.Categorical, stated: str, report: Report
) -> tuple[Numbers, str]:
    """The numbers in one unit, where another column `labels` each row. There, `K` is kelvin."""
    symbols = np.array([*(known_unit(label) or label for label in labels.categories), ""], object)
    numbers, units = numbers.copy(), np.where(np.isnan(numbers), "", symbols[labels.codes])
    if (unit := in_one_unit(numbers, units, stated, "kelvin", report)) is None:
        raise report.error(f"has rows in the units {listed(sorted({*units} - {''}))}; keep one")
    return numbers, unit


def converted(numbers: Numbers, source: str, target: str) -> Numbers:
    return numbers if source == target else _rounded(convert(numbers, source, target))


def _rounded(numbers: Numbers) -> Numbers:
    """So that 1.01 kW is 1010 W to the last bit."""
    return np.where(np.abs(numbers) < 1e8, numbers.clip(-1e8, 1e8).round(7), numbers)


def _is_kelvin(marked: Numbers, bare: Numbers, units: list[str], name: str) -> bool:
    """Thousands run from 1 to 999, beside bare numbers that are under a thousand."""
    sizes = np.abs(marked)
    if sizes.min() < 1 or sizes.max() > 1000 or {"°C", "°F"}.intersection(units):
        return True
    if len(bare):
        return bool(bare.min() / 1.2 <= np.median(marked) <= bare.max() * 1.2 < 500)
    return bool(_TEMPERATURE_NAME.search(name) or 200 < sizes.min() <= sizes.max() < 500)
