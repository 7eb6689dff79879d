"""The rows of users' files, for training a classifier or for a fitted one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.runtime.extras import needs

with needs("tables"):
    import pandas as pd

from tinyml.classification.classifier import TableClassifier, input_columns
from tinyml.classification.inputs import CategoryInput, Input, NumberInput
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.cells import numbers_in
from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.names import find_column
from tinyml.readings.report import Report, listed, quoted
from tinyml.runtime.arrays import Floats
from tinyml.tables.sheet import Options, read_sheet
from tinyml.tables.sources import FilePath
from tinyml.tables.table import typed_table
from tinyml.tables.times.stamps import AmbiguousDateError, Order
from tinyml.tables.values import read_categories


def training_table(
    path: FilePath, target: str, options: dict[str, Any], report: Report
) -> pd.DataFrame:
    """As `read_table`, but times only have to put the rows in order."""
    settings = Options.given(**options)
    sheet = read_sheet(path, settings, report, text=[target])
    try:
        return typed_table(sheet, settings, [target])
    except AmbiguousDateError:
        tables = []
        for order, notes in (("mdy", Report(source=sheet.report.source)), ("dmy", sheet.report)):
            sheet.report = notes
            tables.append(typed_table(sheet, settings, [target], Order(order, is_binding=False)))
        if (
            not pd.Series(row_times(tables[0]))
            .rank()
            .equals(pd.Series(row_times(tables[1])).rank())
        ):
            raise
        return tables[1]


def row_times(table: pd.DataFrame) -> NDArray[np.datetime64] | None:
    if not table.attrs["time"]:
        return None
    return np.asarray(pd.to_datetime(table[table.attrs["time"][0]], utc=True).dt.tz_localize(None))


def model_columns(
    path: FilePath,
    inputs: Sequence[Input],
    target: str | None,
    options: dict[str, Any],
    report: Report,
) -> pd.DataFrame:
    """A model's columns under its own names and types, with a row for each row of the file."""
    names = [each.name for each in inputs]
    text = [each.name for each in inputs if isinstance(each, CategoryInput)]
    text += [target] if target else []
    settings = Options.given(**options)
    sheet = read_sheet(path, settings, report, text=text, expected=names, keep_empty=not target)
    columns = {}
    sources: dict[str, str] = {}
    for name in dict.fromkeys(names + text):
        found = find_column(name, sheet.columns, sheet.report.source)
        if sources.setdefault(found, name) != name:
            raise sheet.report.error(
                f"{quoted(found)} cannot be both {listed([sources[found], name])}"
            )
        if found != name:
            sheet.report.note(f"took {quoted(found)} for {quoted(name)}")
        about = sheet.report.about(quoted(found))
        columns[name] = (
            read_categories(sheet.cells(found), about) if name in text else sheet.values(found)
        )
    return pd.DataFrame(columns, copy=False)


def apply_to_files(
    model: TableClassifier | SoftmaxRegression,
    paths: Sequence[FilePath],
    target: str | None,
    options: dict[str, Any],
    report: Report,
) -> tuple[Floats, Labelled]:
    """The probabilities for the rows of all files, and their labels if `target` is given."""
    if isinstance(model, TableClassifier):
        inputs = model.encoders_
    elif hasattr(model, "feature_names_in_"):
        inputs = [NumberInput(name, np.nan, False) for name in model.feature_names_in_]
    else:
        raise ValueError(
            "this SoftmaxRegression has no column names to match; fit it to a DataFrame, "
            "or use it from Python through tinyml.load"
        )
    parts, labels = [], []
    for path in paths:
        table, about = model_columns(path, inputs, target, options, report), report.about(str(path))
        if isinstance(model, TableClassifier):
            parts.append(model.probabilities(table, about))
        else:
            parts.append(model.predict_proba(_complete_matrix(table, inputs, about)))
        labels += [table[target].astype(object)] if target else []
    return np.concatenate(parts), labelled(pd.concat(labels) if labels else [])


def _complete_matrix(table: pd.DataFrame, inputs: Sequence[Input], report: Report) -> Floats:
    columns = input_columns(table, (each.name for each in inputs), report)
    matrix = np.column_stack(
        [numbers_in(name, cells, report)[0] for name, cells in columns.items()]
    )
    for row, column in np.argwhere(np.isnan(matrix))[:1]:
        raise report.error(
            f"{quoted(inputs[column].name)} is missing in row {row + 1}, "
            "and a SoftmaxRegression has no rule for that; a model from 'tinyml classify' has"
        )
    return matrix


def class_names(model: TableClassifier | SoftmaxRegression) -> list[str]:
    return [str(label) for label in model.classes_]


def prediction_table(target: str, classes: Sequence[str], probabilities: Floats) -> pd.DataFrame:
    """The likeliest label under the target's name, then each class's probability."""
    table = pd.DataFrame(probabilities, columns=[f"p({label})" for label in classes])
    best = np.array(classes, object)[probabilities.argmax(axis=1)]
    table.insert(0, target, pd.Series(best, dtype=object), allow_duplicates=True)
    return table
