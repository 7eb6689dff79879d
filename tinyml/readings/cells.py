"""A caller's cells, of any type, as a column of numbers or of labels."""

from __future__ import annotations

import math
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from tinyml.readings.faults import without_placeholders
from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.report import Report, quoted
from tinyml.readings.spellings import STATES, is_missing, is_number, read_number
from tinyml.readings.units import convert, unit_spelt
from tinyml.runtime.arrays import Floats

Column: TypeAlias = "Floats | Labelled"

# Identifiers have more spellings than this, and comparing their meanings would take seconds.
_MOST_COMPARED = 20_000
# Databases give decimals.
_NUMBER = (int, float, np.number, Decimal)


def as_column(cells: Any) -> Column | None:
    """Numbers, labels, or None for a column of times."""
    if isinstance(cells, Labelled):
        return cells
    if not hasattr(cells, "dtype"):
        cells = np.fromiter(cells, object, len(cells))
    if cells.dtype.kind in "Mm":
        return None
    if hasattr(cells, "cat") and len(cells.cat.categories) > _MOST_COMPARED:
        return Labelled(
            cells.cat.codes.to_numpy(np.intp), list(map(str, cells.cat.categories.tolist()))
        )
    if cells.dtype == object and all(isinstance(c, _NUMBER) or _is_absent(c) for c in cells):
        cells = np.array([_as_float(cell) for cell in cells], np.float64)
    if cells.dtype.kind not in "biuf":
        return labelled(cells)
    return np.asarray(cells if cells.dtype == np.float64 else cells.astype(np.float64))


def is_one_value(cells: Any) -> bool:
    """Whether a dict's entry is one cell, and no column of them."""
    return isinstance(cells, str) or not hasattr(cells, "__len__") or getattr(cells, "ndim", 1) == 0


def _as_float(cell: Any) -> float:
    try:
        return math.nan if _is_absent(cell) else float(cell)
    except OverflowError:
        return math.inf


def _is_absent(cell: object) -> bool:
    """None, or pandas' NA, which is known by name so that pandas need not be there."""
    return cell is None or type(cell).__name__ == "NAType"


def numbers_in(name: str, column: Column, report: Report) -> tuple[Floats, str]:
    """A column that must be numeric, and the unit in its cells, if any.

    Callers' text may still be numbers, states or gaps.
    """
    about, unit = report.about(quoted(name)), ""
    if not isinstance(column, Labelled):
        return without_placeholders(column, about), unit
    numbers = np.full(len(column.names) + 1, np.nan)
    for place, text in enumerate(column.names):
        value, own_unit = number_in(name, text, report)
        unit = unit or own_unit
        if (converted := convert(value, own_unit or unit, unit)) is None:
            raise about.error(f"it mixes the units {unit} and {own_unit}")
        numbers[place] = converted
    return without_placeholders(numbers[column.codes], about), unit


def holds_numbers(column: Labelled) -> bool:
    """Whether text, as from `csv.DictReader`, is measurements, and would be so in a file."""
    return len(column.names) > 2 and all(is_number(n) or is_missing(n) for n in column.names)


def number_in(name: str, text: str, report: Report) -> tuple[float, str]:
    """One cell of the column `name` as a number, and its unit, if it has one."""
    if is_missing(text):
        return math.nan, ""
    with suppress(ValueError):
        return float(STATES.get(text.casefold(), text)), ""
    point, comma, unit = read_number(text)
    if math.isnan(point) and math.isnan(comma):
        raise report.error(f"{quoted(name)} should hold numbers, but has {quoted(text)}")
    if "," in text and abs(point) > abs(comma):
        raise report.error(f"{quoted(name)}: {quoted(text)} could be {point:g} or {comma:g}")
    return comma if math.isnan(point) else point, unit_spelt(unit)
