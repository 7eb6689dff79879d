"""A caller's cells, of any type, as a column of numbers or of labels."""

from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.report import Report, quoted
from tinyml.readings.spellings import STATES, is_missing

Numbers = NDArray[np.float64]
Column = Numbers | Labelled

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
        cells = np.array([np.nan if _is_absent(cell) else cell for cell in cells], np.float64)
    return _as_numbers(cells) if cells.dtype.kind in "biuf" else labelled(cells)


def _is_absent(cell: object) -> bool:
    """None, or pandas' NA, which is known by name so that pandas need not be there."""
    return cell is None or type(cell).__name__ == "NAType"


def _as_numbers(cells: Any) -> Numbers:
    numbers = np.asarray(cells.astype(np.float64))
    return np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers


def numbers_in(name: str, column: Column, report: Report) -> Numbers:
    """A column that must be numeric. Callers' text may still be numbers, states or gaps."""
    if not isinstance(column, Labelled):
        return column
    numbers = np.full(len(column.names) + 1, np.nan)
    for place, text in enumerate(column.names):
        try:
            numbers[place] = (
                np.nan if is_missing(text) else float(STATES.get(text.casefold(), text))
            )
        except ValueError:
            raise report.error(
                f"{quoted(name)} should hold numbers, but has {quoted(text)}"
            ) from None
    return numbers[column.codes]
