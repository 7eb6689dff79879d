"""A label to act on, or the reason for holding back."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tinyml.classification.fitted import Fitted, Predictions
from tinyml.readings.labels import labelled
from tinyml.readings.report import quoted


class Decision(NamedTuple):
    label: Any
    confidence: float  # The likeliest label's probability. 0 without an input that matters.
    reason: str  # Why the label is the fallback. Empty if it is the model's own.


class Policy:
    """When to hold back, and with what. `classes` are the labels in the caller's own type."""

    def __init__(
        self, fitted: Fitted, classes: np.ndarray[Any, Any], min_confidence: float, otherwise: Any
    ) -> None:
        is_number = isinstance(min_confidence, int | float | np.integer | np.floating)
        if not (is_number and 0 <= min_confidence <= 1):
            raise ValueError(f"min_confidence must be from 0 to 1, got {min_confidence!r}")
        self._fitted, self._classes = fitted, classes.astype(object)
        self.min_confidence = min_confidence
        self.otherwise = fitted.no_change if otherwise is None else otherwise
        # `0` and `0.0` mean the class `0`. Any other label, such as "ask", is given as it is.
        if (place := labelled([self.otherwise]).codes_in(fitted.classes)[0]) >= 0:
            self.otherwise = self._classes[place]

    def decide(self, predictions: Predictions) -> dict[str, np.ndarray[Any, Any]]:
        """A column for each field of `Decision`."""
        probabilities, missing, implausible, lacks_time = predictions
        labels, confidence = self._classes[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        reasons = np.full(len(labels), "", object)
        reasons[lacks_time], confidence[lacks_time] = "the time is missing", 0
        for place in np.flatnonzero(self._fitted.matters & missing.any(axis=0)).tolist():
            name, rows = quoted(self._fitted.recipe.inputs[place].name), missing[:, place]
            texts = np.array([f"{name} is missing", f"{name} is implausible"], object)
            reasons[rows & (reasons != "")] += "; "
            reasons[rows] += texts[implausible[rows, place].astype(np.intp)]
            confidence[rows] = 0
        is_unsure = (confidence < self.min_confidence) & (reasons == "")
        reasons[is_unsure] = f"the confidence is below {self.min_confidence:g}"
        labels[reasons != ""] = self.otherwise
        return {"label": labels, "confidence": confidence, "reason": reasons}
