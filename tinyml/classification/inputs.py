"""Which columns of a table are inputs, and how each becomes numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.classification.labels import Labelled, labelled
from tinyml.tables.names import counts_rows, names_identifier
from tinyml.tables.report import Report, count, listed, quoted
from tinyml.tables.spellings import STATES, is_missing

Numbers = NDArray[np.float64]
Column = Numbers | Labelled

MAX_CATEGORIES = 200
MAX_FEATURE_CELLS = 500_000_000
# Identifiers have more spellings than this, and comparing their meanings would take seconds.
_MOST_COMPARED = 20_000
# A category, or a number's absence, needs this many rows before anything is learnt from it.
_FEWEST_ROWS = 3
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


def reason_to_leave_out(name: str, column: Column | None) -> str | None:
    """Why a column that the user did not ask for is no input."""
    if column is None:
        return "times"
    is_text = isinstance(column, Labelled)
    known = (
        column.codes[column.codes >= 0]
        if isinstance(column, Labelled)
        else column[~np.isnan(column)]
    )
    if not len(known) or known.min() == known.max():
        return "one value" if len(known) else "empty"
    if not is_text and _numbers_rows(known):
        return "row numbers"
    if is_text or (names_identifier(name) and not _is_measured(known)):
        distinct = len(np.unique(known))
        if names_identifier(name) and distinct > min(len(known) / 2, 20):
            return "identifiers"
        if distinct > max(len(known) / 2, 10) or distinct == len(known) > 3:
            return "text that rarely repeats"
    return None


def _numbers_rows(numbers: NDArray[Any]) -> bool:
    """Whether they count up from the start or from a high serial number, perhaps with gaps."""
    low, high = numbers.min(), numbers.max()
    if len(numbers) < 8 or not (low in (0, 1) or low > 999) or high / 2 - low / 2 > len(numbers):
        return False
    if low <= 1 and counts_rows(np.sort(numbers)):
        return True  # The rows were shuffled, or sorted by something else.
    steps = np.diff(numbers) * np.sign(numbers[-1] - numbers[0])
    return bool((steps >= 1).all()) and not _is_measured(numbers)


def _is_measured(numbers: NDArray[Any]) -> bool:
    return bool((numbers % 1 > 0).any())


@dataclass
class NumberInput:
    """A missing cell takes the training median. If that is common, it is a feature too."""

    name: str
    median: float
    flags_missing: bool

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"][: 1 + self.flags_missing]

    def encode(self, column: Column, out: Numbers, report: Report) -> None:
        numbers = numbers_in(self.name, column, report)
        missing = np.isnan(numbers)
        out[:, 0] = np.where(missing, self.median, numbers)
        out[:, 1:] = missing[:, None]
        if gaps := int(missing.sum()):
            taken = f"taken as the training median, {self.median:.6g}"
            report.caution(f"{quoted(self.name)}: {count(gaps, 'missing cell')} {taken}")


@dataclass
class CategoryInput:
    """A feature for each category. A missing or unknown one counts as the training mix."""

    name: str
    categories: list[str]
    shares: list[float]

    @property
    def features(self) -> list[str]:
        return [f"{self.name} = {category}" for category in self.categories]

    def encode(self, column: Column, out: Numbers, report: Report) -> None:
        labels = column if isinstance(column, Labelled) else labelled(column.tolist())
        codes = labels.codes_in(self.categories)
        for place, share in enumerate(self.shares):
            out[:, place] = np.where(codes < 0, share, codes == place)
        if gaps := int((codes < 0).sum()):
            new = [labels.names[code] for code in np.unique(labels.codes[codes < 0]) if code >= 0]
            which = f"missing, rare or new ({listed(new, 3)})" if new else "missing"
            report.caution(
                f"{quoted(self.name)}: {count(gaps, 'cell')} {which}, taken as the training mix"
            )


Input = NumberInput | CategoryInput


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


def learn_input(name: str, column: Column) -> Input:
    if not isinstance(column, Labelled):
        known = column[~np.isnan(column)]
        # The numbers of a few machines are names, and have no order.
        if not (names_identifier(name) and len(np.unique(known)) <= 20 and not _is_measured(known)):
            median = float(np.median(known)) if len(known) else 0.0
            return NumberInput(name, median, len(column) - len(known) >= _FEWEST_ROWS)
        column = labelled(column.tolist())
    counts = column.counts()
    kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_CATEGORIES])
    kept = kept[counts[kept] >= (_FEWEST_ROWS if len(column) > 50 else 1)]
    shares = counts[kept] / counts[kept].sum()
    return CategoryInput(name, [column.names[code] for code in kept], shares.tolist())


def feature_matrix(inputs: list[Input], columns: Mapping[str, Column], report: Report) -> Numbers:
    widths = [len(each.features) for each in inputs]
    rows = len(columns[inputs[0].name])
    if rows * sum(widths) > MAX_FEATURE_CELLS:
        raise report.error(
            f"{rows:,} rows of {sum(widths):,} features are over the limit of "
            f"{MAX_FEATURE_CELLS:,} cells; each category is a feature, so choose fewer --inputs"
        )
    matrix = np.empty((rows, sum(widths)), order="F")
    for each, out in zip(inputs, np.split(matrix, np.cumsum(widths)[:-1], axis=1), strict=True):
        each.encode(columns[each.name], out, report)
    return matrix
