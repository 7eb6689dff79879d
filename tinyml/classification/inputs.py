"""How each input column becomes features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tinyml.readings.cells import Column, numbers_in
from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.names import names_identifier
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.usable import is_measured
from tinyml.runtime.arrays import Floats

MAX_CATEGORIES = 200
MAX_FEATURE_CELLS = 500_000_000
# A category, or a number's absence, needs this many rows before anything is learnt from it.
_FEWEST_ROWS = 3


@dataclass
class NumberInput:
    """A missing cell takes the training median. If that is common, it is a feature too."""

    name: str
    median: float
    flags_missing: bool

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"][: 1 + self.flags_missing]

    def encode(self, column: Column, out: Floats, report: Report) -> None:
        numbers, _ = numbers_in(self.name, column, report)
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

    def encode(self, column: Column, out: Floats, report: Report) -> None:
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


def learn_input(name: str, column: Column) -> Input:
    if not isinstance(column, Labelled):
        known = column[np.isfinite(column)]
        # The numbers of a few machines are names, and have no order.
        if not (names_identifier(name) and len(np.unique(known)) <= 20 and not is_measured(known)):
            median = float(np.median(known)) if len(known) else 0.0
            return NumberInput(name, median, len(column) - len(known) >= _FEWEST_ROWS)
        column = labelled(column.tolist())
    counts = column.counts()
    kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_CATEGORIES])
    kept = kept[counts[kept] >= (_FEWEST_ROWS if len(column) > 50 else 1)]
    shares = counts[kept] / counts[kept].sum()
    return CategoryInput(name, [column.names[code] for code in kept], shares.tolist())


def feature_matrix(inputs: list[Input], columns: Mapping[str, Column], report: Report) -> Floats:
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
