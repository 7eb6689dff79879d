"""Classes from sequences."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyml.models.estimators.base import Classifier
from tinyml.models.estimators.sequence.estimator import SequenceEstimator
from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.estimators.sequence.trainer import Objective
from tinyml.models.estimators.targets import Codes, Labels, as_labels, encode_labels
from tinyml.models.layers.network import Network
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceClassifier(SequenceEstimator, Classifier):  # type: ignore[misc]
    """An LSTM or GRU with a softmax head, which gives each row of X, (N, T, D), a label."""

    _kind = "SequenceClassifier"

    def decision_function(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Floats:
        """Each class's logit; for two classes, as in scikit-learn, their difference."""
        logits = self._outputs(X, lengths)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        return self._outputs(X, lengths, probabilities=True)

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Labels:
        best = self._outputs(X, lengths).argmax(axis=1)
        labels: Labels = self.classes_[best]
        return labels

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """One epoch on these rows, at `learning_rate`.

        The first call fixes the normalisation and the classes: give `classes` if its `y` lacks any.
        """
        fitted = self.__sklearn_is_fitted__()
        batch = self._batch(X, lengths, self._model if fitted else None)
        named = None if classes is None else _classes_of(classes, np.size(classes))
        if fitted and named is not None and not np.array_equal(named, self.classes_):
            raise ValueError(f"classes must stay {self.classes_.tolist()}, got {named.tolist()}")
        known = self.classes_ if fitted else _classes_of(y, batch.rows) if named is None else named
        return self._partial_fit(batch, y, known, len(known))

    def to_network(self) -> Network:
        """A network that takes raw X and gives what `predict_proba` does. It can stream."""
        self._require_fitted()
        return Network(self._model.layers("softmax"))

    def _keep(self, model: SequenceModel, coding: Labels, *rest: Any) -> None:
        super()._keep(model, coding, *rest)
        self.classes_ = coding

    def _objective(self) -> Objective:
        return Objective("cross_entropy")

    def _held_out(self, y: Any, rows: int, fraction: float) -> np.ndarray[Any, np.dtype[np.bool_]]:
        """The last rows of each class."""
        codes = encode_labels(as_labels(y, rows))[1]
        counts, held = np.bincount(codes), np.empty(rows, bool)
        first_held = counts.cumsum() - (counts * fraction).astype(int)
        held[codes.argsort(kind="stable")] = np.arange(rows) >= first_held.repeat(counts)
        return held

    def _learn_coding(self, y: Any, rows: int, training: Indices) -> tuple[Labels, int]:
        classes = _classes_of(y, rows)
        return classes, len(classes)

    def _targets(self, y: Any, rows: int, coding: Labels, model: SequenceModel) -> Codes:
        present, codes = encode_labels(as_labels(y, rows))
        places = {label: place for place, label in enumerate(coding.tolist())}
        if unknown := [label for label in present.tolist() if label not in places]:
            raise ValueError(f"y has the label {unknown[0]!r}, but the classes are {list(places)}")
        found: Codes = np.array([places[label] for label in present.tolist()], np.int32)[codes]
        return found

    def _to_fields(self) -> dict[str, Any]:
        return super()._to_fields() | {"classes": self.classes_}

    def _coding_from(self, fields: Fields, outputs: int) -> Labels:
        return fields.array("classes", outputs)


def _classes_of(y: Any, rows: int) -> Labels:
    classes = encode_labels(as_labels(y, rows))[0]
    if len(classes) < 2:
        raise ValueError(f"a classifier needs at least 2 classes, got only {classes.tolist()}")
    return classes
