"""How well a classifier does on rows that it has not seen, beside what takes no model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tinyml.classification.examples import MAX_CLASSES
from tinyml.classification.step_labels import step_sizes
from tinyml.classification.table import NO_TIME
from tinyml.readings.clock import Integers
from tinyml.readings.labels import Codes, Labelled
from tinyml.readings.report import Report, listed, quoted
from tinyml.runtime.arrays import Floats

THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
# Stated and true chances that differ by more than this, on average, get a word in the verdict.
_POOR_CALIBRATION = 0.1


class Outcomes(NamedTuple):
    """For each scored row. Labels are places in one list."""

    truth: Codes
    predicted: Codes
    confidence: Floats
    is_complete: np.ndarray[Any, np.dtype[np.bool_]]  # Whether it has the inputs that matter.
    previous: Codes  # The last label before its time. -1 for none.


@dataclass
class Scores:
    labels: list[str]
    folds: list[Outcomes]
    commonest: str  # In training.
    rows_scored: str  # Which rows, in words.

    @cached_property
    def _all(self) -> Outcomes:
        return Outcomes(*map(np.concatenate, zip(*self.folds, strict=True)))

    @cached_property
    def confusion(self) -> Codes:
        """Rows by true label, columns by predicted."""
        size = len(self.labels)
        pairs = self._all.truth * size + self._all.predicted
        return np.bincount(pairs, minlength=size**2).reshape(size, size)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def fold_accuracies(self) -> list[float]:
        return [float(np.mean(fold.truth == fold.predicted)) for fold in self.folds]

    @property
    def fold_balanced_accuracies(self) -> list[float]:
        return [_balanced(fold.truth, fold.predicted) for fold in self.folds]

    @property
    def recall(self) -> dict[str, float]:
        """For each class that has rows, the share of them that were found."""
        rows, found = self.confusion.sum(axis=1), self.confusion.diagonal()
        return {self.labels[at]: float(found[at] / rows[at]) for at in np.flatnonzero(rows)}

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return _balanced(self._all.truth, self._all.predicted)

    @property
    def baselines(self) -> dict[str, tuple[float, float]]:
        """The accuracy and balanced accuracy of the `commonest` and the `previous` label."""
        truth, previous = self._all.truth, self._all.previous
        commonest = np.full(len(truth), self.labels.index(self.commonest))
        guesses = {"commonest": commonest}
        if (previous >= 0).any():
            guesses["previous"] = np.where(previous < 0, commonest, previous)
        return {
            name: (float(np.mean(g == truth)), _balanced(truth, g)) for name, g in guesses.items()
        }

    @cached_property
    def step_errors(self) -> dict[str, float] | None:
        """If the labels are steps: the mean error in steps, and how many go the wrong way."""
        if (sizes := step_sizes(self.labels)) is None:
            return None
        truth, predicted = self._all.truth, self._all.predicted
        places = np.unique(sizes, return_inverse=True)[1]
        real = int(np.count_nonzero(sizes[truth]))
        wrong_way = int(np.count_nonzero(sizes[truth] * sizes[predicted] < 0))
        return {
            "mean_error": float(np.abs(places[truth] - places[predicted]).mean()),
            "real_steps": real,
            "wrong_way": wrong_way,
            "wrong_way_share": wrong_way / max(real, 1),
        }

    @cached_property
    def calibration(self) -> list[dict[str, float]]:
        """For each tenth of the scale of confidence that has rows, how often those are right."""
        confidence, right = self._all.confidence, self._all.truth == self._all.predicted
        tenths = np.minimum(10 * confidence, 9).astype(np.intp)
        rows, stated, true = (np.bincount(tenths, x) for x in (None, confidence, right))
        return [
            {"rows": n, "confidence": float(stated[at] / n), "accuracy": float(true[at] / n)}
            for at, n in enumerate(rows.tolist())
            if n
        ]

    @property
    def calibration_error(self) -> float:
        """The mean distance between the confidence and the accuracy, over those tenths."""
        gaps = (x["rows"] * abs(x["confidence"] - x["accuracy"]) for x in self.calibration)
        return sum(gaps) / len(self._all.truth)

    @property
    def holding_back(self) -> list[dict[str, float]]:
        """For each `min_confidence`, the share of rows that get decided, and how those fare."""
        truth, predicted, confidence, is_complete, _ = self._all
        table = []
        for threshold in THRESHOLDS:
            if (decided := is_complete & (confidence >= threshold)).any():
                accuracy = float(np.mean(truth[decided] == predicted[decided]))
                share = float(decided.mean())
                table.append({"min_confidence": threshold, "decided": share, "accuracy": accuracy})
        return table

    @property
    def verdict(self) -> str:
        names = {
            "commonest": f"always choosing {self.commonest}",
            "previous": "repeating the previous label",
        }
        best, (accuracy, balanced) = max(self.baselines.items(), key=lambda item: item[1])
        lead = 100 * (self.accuracy - accuracy)
        if lead > 0:
            verdict = f"The model beats {names[best]}, the best baseline, by {lead:.1f} points."
            # Two standard errors of the difference, even with rows taken as independent.
            if lead / 100 < 2 * np.sqrt(self._disagreement(best) / len(self._all.truth)):
                verdict += " So small a lead may be chance."
        else:
            outcome = "wins" if lead else "ties"
            verdict = f"A baseline {outcome}: the model does no better than {names[best]}."
            if self.balanced_accuracy > max(each for _, each in self.baselines.values()):
                shares = f"{self.balanced_accuracy:.1%} to {balanced:.1%}"
                verdict += f" It does lead in balanced accuracy, {shares}."
        if self.calibration_error > max(_POOR_CALIBRATION, 2 / np.sqrt(len(self._all.truth))):
            verdict += " Its confidence is not to be relied on."
        return verdict

    def _disagreement(self, baseline: str) -> float:
        """The share of rows that only one of the model and the baseline gets right."""
        truth, predicted, _, _, previous = self._all
        guess = previous if baseline == "previous" else self.labels.index(self.commonest)
        return float(np.mean((truth == predicted) != (truth == guess)))

    def as_dict(self) -> dict[str, Any]:
        return {
            "rows": int(self.confusion.sum()),
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "baseline_accuracy": self.baselines["commonest"][0],
            "commonest_class": self.commonest,
            "previous_label_accuracy": self.baselines.get("previous", [None])[0],
            "fold_accuracies": self.fold_accuracies,
            "fold_balanced_accuracies": self.fold_balanced_accuracies,
            "classes": self.labels,
            "confusion": self.confusion.tolist(),
            "recall": self.recall,
            "step_errors": self.step_errors,
            "calibration_error": self.calibration_error,
            "calibration": self.calibration,
            "holding_back": self.holding_back,
            "verdict": self.verdict,
        }

    def __repr__(self) -> str:
        return f"<accuracy {self.accuracy:.1%} on {self.rows_scored}. {self.verdict}>"


def _balanced(truth: Codes, predicted: Codes) -> float:
    rows, found = np.bincount(truth), np.bincount(truth, truth == predicted)
    return float(np.mean(found[rows > 0] / rows[rows > 0]))


def all_labels(classes: Sequence[str], truth: Labelled, report: Report) -> list[str]:
    """The model's classes, then any that only the scored rows have."""
    unknown = truth.codes[(truth.codes >= 0) & (truth.codes_in(classes) < 0)]
    new = [truth.names[code] for code in np.unique(unknown)]
    if len(new) > MAX_CLASSES:
        raise report.error(
            f"over {MAX_CLASSES:,} labels are not the model's, such as {quoted(new[0])}"
        )
    if new:
        report.caution(f"rows labelled {listed(new)} count as wrong: the model has no such class")
    return [*classes, *new]


def previous_labels(codes: Codes, times: Integers | None) -> Codes:
    """For each row, the last label from an earlier time."""
    if times is None:
        return np.full(len(codes), -1)
    known = np.flatnonzero((codes >= 0) & (times != NO_TIME))
    known = known[np.argsort(times[known], kind="stable")]
    return np.append(-1, codes[known])[times[known].searchsorted(times)]
