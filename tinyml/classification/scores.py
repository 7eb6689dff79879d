"""How well a classifier does on rows that it has not seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.classification.classifier import MAX_CLASSES, TableClassifier
from tinyml.readings.cells import Column
from tinyml.readings.labels import Codes, Labelled
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.runtime.arrays import Floats

HELD_OUT = 0.2
_FEWEST_ROWS = 10


@dataclass
class Scores:
    labels: list[str]  # the model's classes, then any that only the scored rows have
    confusion: Codes  # rows by true label, columns by predicted
    commonest: str
    rows_scored: str  # which rows, in words

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def baseline_accuracy(self) -> float:
        """That of always choosing the commonest class."""
        right = self.confusion[self.labels.index(self.commonest)].sum()
        return float(right / self.confusion.sum())

    def as_dict(self) -> dict[str, Any]:
        return {
            "rows": int(self.confusion.sum()),
            "accuracy": self.accuracy,
            "baseline_accuracy": self.baseline_accuracy,
            "commonest_class": self.commonest,
            "classes": self.labels,
            "confusion": self.confusion.tolist(),
        }


def score(
    truth: Labelled,
    probabilities: Floats,
    classes: list[str],
    commonest: str | None,
    report: Report,
) -> Scores:
    """`commonest` is the training rows' commonest class. Without it, that of `truth` serves."""
    known = truth.codes >= 0
    if not known.any():
        raise report.error("no row has a label to score against")
    if not known.all():
        report.caution(f"left out {count(int((~known).sum()), 'row')} with no label")
    truth, predicted = truth[known], probabilities[known].argmax(axis=1)
    new = [truth.names[code] for code in np.unique(truth.codes[truth.codes_in(classes) < 0])]
    if len(new) > MAX_CLASSES:
        raise report.error(
            f"over {MAX_CLASSES:,} labels are not the model's, such as {quoted(new[0])}"
        )
    if new:
        report.caution(f"rows labelled {listed(new)} count as wrong: the model has no such class")
    labels = classes + new
    pairs = truth.codes_in(labels) * len(labels) + predicted
    confusion = np.bincount(pairs, minlength=len(labels) ** 2).reshape(len(labels), -1)
    commonest = commonest or labels[confusion.sum(axis=1).argmax()]
    return Scores(labels, confusion, commonest, count(len(truth), "row"))


def commonest_class(model: TableClassifier) -> str:
    return str(model.classes_[model.class_counts_.argmax()])


def held_out_scores(
    model: TableClassifier,
    labels: Labelled,
    columns: dict[str, Column],
    times: NDArray[np.datetime64] | None,
    report: Report,
) -> Scores | None:
    """Train a model like `model` without a fifth of the rows, and score it on those."""
    labelled = labels.codes >= 0
    latest = None if times is None else _latest(times, labelled)
    held = _some_of_each_class(labels) if latest is None else latest
    rest = labelled & ~held
    if labelled.sum() < _FEWEST_ROWS or not held.any():
        report.caution("there are too few rows to hold some out, so accuracy is not measured")
        return None
    trial = TableClassifier(model.target_, C=model.C)
    try:
        trial.learn(model.target_, labels[rest], _rows(columns, rest), Report())
    except ValueError as error:
        report.caution(f"accuracy is not measured: without the held-out rows, {error}")
        return None
    probabilities = trial.probabilities(_rows(columns, held), Report())
    scores = score(
        labels[held], probabilities, trial.classes_.tolist(), commonest_class(trial), report
    )
    which = "chosen at random" if latest is None else "the latest"
    scores.rows_scored = f"{count(int(held.sum()), 'held-out row')}, {which}"
    return scores


def _rows(columns: dict[str, Column], rows: NDArray[np.bool_]) -> dict[str, Column]:
    return {name: column[rows] for name, column in columns.items()}


def _latest(times: NDArray[np.datetime64], labelled: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """Rows of one instant stay on one side. None if the times do not tell rows apart."""
    timed: NDArray[np.bool_] = labelled & ~np.isnat(times)
    ordered = np.sort(times[timed])
    if 2 * len(ordered) < labelled.sum() or ordered[0] == ordered[-1]:
        return None
    start = ordered[int((1 - HELD_OUT) * len(ordered))]
    timed &= times > start if start == ordered[0] else times >= start
    return timed


def _some_of_each_class(labels: Labelled) -> NDArray[np.bool_]:
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels.codes[shuffled].astype(np.int16), kind="stable")]
    held = np.zeros(len(labels), bool)
    every = round(1 / HELD_OUT)
    held[by_class[labels.codes[by_class] >= 0][every - 1 :: every]] = True
    # A class's only row is needed for training.
    held &= labels.counts()[labels.codes] > 1
    return held
