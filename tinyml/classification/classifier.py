"""TableClassifier: softmax regression on a table's named columns, of numbers or of text."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.classification.inputs import (
    CategoryInput,
    Input,
    NumberInput,
    feature_matrix,
    learn_input,
)
from tinyml.models.estimators.exceptions import NotFittedError
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.cells import Column, as_column
from tinyml.readings.labels import Labelled, labelled, meaning
from tinyml.readings.names import find_column
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.usable import reason_to_leave_out
from tinyml.runtime.arrays import Floats
from tinyml.runtime.model_file.fields import Fields, Savable

MAX_CLASSES = 1000


class Drivers(NamedTuple):
    """`effects[class, feature]`: the log-odds that one standard deviation more adds."""

    classes: list[str]
    features: list[str]
    effects: Floats


class TableClassifier(Savable):
    """Picks the label in the column `target` from a table's other columns.

    A table is a file's path, a DataFrame, or a dict of columns or of one row's values. Dicts need
    NumPy alone. Columns are matched by name, and labels are text, as typed.

    inputs: the columns to use. By default all but times, row numbers, identifiers and constants.
    C: as in `SoftmaxRegression`.

    A missing number takes the training median, and a missing or new category the training mix.
    After `fit`, `classes_` holds the labels and `report_` what was chosen and left out.
    """

    _kind = "TableClassifier"

    def __init__(self, target: str, *, inputs: Sequence[str] | None = None, C: float = 1.0) -> None:
        self.target, self.C = target, C
        self.inputs = [inputs] if isinstance(inputs, str) else inputs

    def __repr__(self) -> str:
        return f"TableClassifier({self.target!r})"

    def fit(self, table: Any) -> Self:
        """Learn from the rows that have a label."""
        report = Report()
        if isinstance(table, str | os.PathLike):
            from tinyml.classification.files import training_table

            table = training_table(table, self.target, {}, report)
        self.learn(*self.choose_columns(table, report), report)
        self.report_ = report.lines
        report.warn()
        return self

    def predict_proba(self, table: Any) -> Floats:
        """Each row's probabilities, in the order of `classes_`."""
        self._require_fitted()
        report = Report()
        if isinstance(table, str | os.PathLike):
            from tinyml.classification.files import model_columns

            table = model_columns(table, self.encoders_, None, {}, report)
        probabilities = self.probabilities(table, report)
        report.warn()
        return probabilities

    def predict(self, table: Any) -> NDArray[np.object_]:
        """The most probable label of each row."""
        best = self.predict_proba(table).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def drivers(self) -> Drivers:
        """What makes each class likelier or less likely than the others."""
        self._require_fitted()
        effects = self.estimator_.coef_ * self.spreads_
        if len(self.classes_) == 2:
            effects = np.vstack([-effects, effects])
        features = [feature for each in self.encoders_ for feature in each.features]
        return Drivers(self.classes_.tolist(), features, effects)

    # The steps of `fit` and `predict`, for the commands, which collect one report over several.

    def choose_columns(self, table: Any, report: Report) -> tuple[str, Labelled, dict[str, Column]]:
        """The target's name in `table`, its labels and the input columns, for all rows."""
        cells = _by_name(table)
        target = find_column(self.target, cells, report.source)
        chosen = [find_column(name, cells, report.source) for name in self.inputs or ()]
        if target in chosen:
            raise report.error(f"{quoted(target)} is the target, so it cannot be an input")
        times = [n for n in getattr(table, "attrs", {}).get("time", ()) if n.lower() != "hour"]
        columns: dict[str, Column] = {}
        left_out = defaultdict(list)
        for name in chosen or [name for name in cells if name != target]:
            column = as_column(cells[name])
            if column is None and chosen:
                raise report.error(f"{quoted(name)} holds times, which cannot be an input")
            reason = "times" if name in times else reason_to_leave_out(name, column)
            if column is None or (reason and not chosen):
                left_out[reason].append(name)
            else:
                columns[name] = column
        for reason, names in left_out.items():
            report.note(f"left out {listed(names)}: {reason}")
        if not columns:
            raise report.error(f"no column but {quoted(target)} is usable; name some with --inputs")
        report.note(f"{count(len(columns), 'input')}: {listed(columns, 20)}")
        return target, labelled(cells[target], report.about(quoted(target))), columns

    def learn(
        self, target: str, labels: Labelled, columns: dict[str, Column], report: Report
    ) -> Self:
        if unlabelled := int((labels.codes < 0).sum()):
            report.caution(f"left out {count(unlabelled, 'row')} with no {quoted(target)}")
            rows = labels.codes >= 0
            labels, columns = labels[rows], {name: cells[rows] for name, cells in columns.items()}
        labels = labelled(labels)
        classes = len(labels.names)
        if classes < 2:
            found = f"only {listed(labels.names)}" if classes else "no labels"
            raise report.error(f"{quoted(target)} has {found}; at least two classes are needed")
        if _is_measurement(labels):
            raise report.error(
                f"{quoted(target)} has {classes:,} different values in {len(labels):,} rows, like "
                f"a measurement; group them into steps, with at most {MAX_CLASSES:,} classes"
            )
        encoders = [learn_input(name, column) for name, column in columns.items()]
        matrix = feature_matrix(encoders, columns, report)
        if not matrix.shape[1]:
            raise report.error("no category of the inputs has enough rows to learn from")
        self.estimator_ = SoftmaxRegression(self.C).fit(matrix, labels.codes)
        self.target_, self.encoders_ = target, encoders
        self.classes_, self.class_counts_ = np.array(labels.names, object), labels.counts()
        self.spreads_ = np.array([_spread(feature) for feature in matrix.T])
        return self

    def probabilities(self, table: Any, report: Report) -> Floats:
        columns = input_columns(table, (each.name for each in self.encoders_), report)
        return self.estimator_.predict_proba(feature_matrix(self.encoders_, columns, report))

    def _require_fitted(self) -> None:
        if not hasattr(self, "estimator_"):
            raise NotFittedError("this TableClassifier is not fitted yet: call fit first")

    def _to_fields(self) -> dict[str, Any]:
        self._require_fitted()
        return {
            "target": self.target_,
            "chosen_inputs": None if self.inputs is None else list(self.inputs),
            "C": float(self.C),
            "inputs": [asdict(each) for each in self.encoders_],
            "classes": self.classes_.tolist(),
            "class_counts": self.class_counts_.tolist(),
            "coef": self.estimator_.coef_,
            "intercept": self.estimator_.intercept_,
            "spreads": self.spreads_,
        }

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        inputs = fields.take("chosen_inputs", list | None)
        model = cls(fields.take("target", str), inputs=inputs, C=fields.take("C", float))
        model.target_ = model.target
        model.encoders_ = [_saved_input(Fields(each)) for each in fields.items("inputs", dict)]
        model.classes_ = np.array(fields.items("classes", str), object)
        model.class_counts_ = np.array(fields.items("class_counts", int), np.intp)
        classes, width = len(model.classes_), sum(len(each.features) for each in model.encoders_)
        if classes < 2 or not width or len(model.class_counts_) != classes:
            raise ValueError("its classes or inputs are incomplete")
        rows = 1 if classes == 2 else classes
        model.spreads_ = fields.floats("spreads", width).astype(np.float64)
        model.estimator_ = estimator = SoftmaxRegression(model.C)
        estimator.coef_ = fields.floats("coef", rows, width)
        estimator.intercept_ = fields.floats("intercept", rows)
        estimator.classes_, estimator.n_features_in_ = np.arange(classes), width
        return model

    def _summary(self) -> dict[str, object]:
        return {
            "model": "TableClassifier",
            "target": self.target_,
            "classes": self.classes_.tolist(),
            "inputs": [each.name for each in self.encoders_],
            "training rows": int(self.class_counts_.sum()),
        }


def input_columns(table: Any, names: Iterable[str], report: Report) -> dict[str, Column]:
    cells, columns = _by_name(table), {}
    for name in names:
        column = as_column(
            cells[name if name in cells else find_column(name, cells, report.source)]
        )
        if column is None:
            raise report.error(f"{quoted(name)} holds times, which cannot be an input")
        columns[name] = column
    return columns


def _is_measurement(labels: Labelled) -> bool:
    """Too many classes for their rows, or more fractions than steps of 0.1 from -2 to +2 have."""
    classes = len(labels.names)
    if classes > min(MAX_CLASSES, max(20, len(labels) / 2)):
        return True
    sizes = [meaning(name)[0] for name in labels.names]
    is_thin = sum(map(bool, sizes)) > 50 and len(labels) < 10 * classes
    return is_thin or sum(size % 1 > 0 for size in sizes) > 50


def _by_name(table: Any) -> dict[str, Any]:
    if not hasattr(table, "items"):
        raise TypeError(f"a table is a path, a DataFrame or a dict, not {type(table).__name__}")
    columns = {
        str(name): cells if isinstance(cells, Labelled) or np.ndim(cells) else [cells]
        for name, cells in table.items()
    }
    if len({len(cells) for cells in columns.values()}) > 1:
        raise ValueError("the table's columns differ in length")
    if len(columns) < len(table.keys()):
        raise ValueError("two of the table's columns have the same name")
    return columns


def _saved_input(fields: Fields) -> Input:
    name = fields.take("name", str)
    if "median" in fields.unread:
        return NumberInput(name, fields.take("median", float), fields.take("flags_missing", bool))
    categories, shares = fields.items("categories", str), fields.items("shares", float)
    if len(categories) != len(shares):
        raise ValueError(f"the categories of {name!r} do not match their shares")
    return CategoryInput(name, categories, shares)


def _spread(feature: Floats) -> float:
    """The standard deviation, without overflow."""
    size = float(np.abs(feature).max()) or 1.0
    return float((feature / size).std()) * size
