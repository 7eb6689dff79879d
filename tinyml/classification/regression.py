"""A plain `SoftmaxRegression`, fitted to a DataFrame, applied to files. It judges no reading."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyml.classification.evaluation import labels_in, rows_with_labels
from tinyml.classification.files import model_table
from tinyml.classification.scores import Outcomes, Scores, all_labels, previous_labels
from tinyml.classification.table import Table
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.report import Report, count, quoted
from tinyml.readings.sensors import Sensor
from tinyml.runtime.arrays import Floats
from tinyml.tables.sources import FilePath


def read_files(
    model: SoftmaxRegression,
    paths: Sequence[FilePath],
    target: str | None,
    options: dict[str, Any],
    report: Report,
) -> list[Table]:
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(
            "this SoftmaxRegression has no column names to match; fit it to a DataFrame, "
            "or use it from Python through tinyml.load"
        )
    names, text = list(model.feature_names_in_), [target] if target else []
    return [model_table(path, names, text, options, report, keep_empty=not text) for path in paths]


def probabilities_of(model: SoftmaxRegression, tables: Sequence[Table], report: Report) -> Floats:
    parts, names = [], model.feature_names_in_
    for table in tables:
        about = table.report_in(report)
        matrix = np.hstack(
            [Sensor(n).encode(table.columns[table.find(n)], "", about) for n in names]
        )
        if np.isnan(matrix).any():
            row, column = np.argwhere(np.isnan(matrix))[0]
            raise about.error(
                f"{quoted(names[column])} is missing in row {row + 1}, "
                "and a SoftmaxRegression has no rule for that; a model from 'tinyml classify' has"
            )
        parts.append(model.predict_proba(matrix))
    return np.concatenate(parts)


def scores_of(
    model: SoftmaxRegression, tables: Sequence[Table], target: str, report: Report
) -> Scores:
    """It keeps no count of its classes, so the commonest is that of these rows."""
    truth = labels_in(tables, target)
    rows = rows_with_labels(truth, False, report)
    labels = all_labels([str(label) for label in model.classes_], truth, report)
    report.caution("the model has no record of its training rows, so they may be among these")
    codes, probabilities = truth.codes_in(labels), probabilities_of(model, tables, report)[rows]
    previous = previous_labels(codes, tables[0].times if len(tables) == 1 else None)
    best, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    outcomes = Outcomes(codes[rows], best, confidence, rows[rows], previous[rows])
    commonest = labels[np.bincount(codes[rows]).argmax()]
    return Scores(labels, [outcomes], commonest, count(len(best), "row"))
