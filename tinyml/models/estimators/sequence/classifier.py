"""Classes from sequences."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyml.models.estimators.base import Classifier, accuracy
from tinyml.models.estimators.sequence.estimator import SequenceEstimator
from tinyml.models.estimators.sequence.inputs import Labelled, ragged_items
from tinyml.models.estimators.sequence.linear_path.lags import Lagged
from tinyml.models.estimators.sequence.linear_path.logits import fit_softmax
from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.estimators.targets import Labels, as_labels, encode_labels, weights_of_classes
from tinyml.models.layers.dense import Dense, Rescale
from tinyml.models.layers.network import Layer, Network
from tinyml.models.training.trainer import Loss
from tinyml.runtime.arrays import Floats
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceClassifier(SequenceEstimator, Classifier):
    """An LSTM or GRU with a softmax head, which gives each row of X, (N, T, D), a label.

    If y is (N, T), it labels every step. `class_weight` is None, "balanced" or a dict.
    """

    _kind, _target_axes = "SequenceClassifier", 0

    class_weight: str | Mapping[Any, float] | None = None

    def decision_function(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Floats:
        """Each class's logit; for two classes, as in scikit-learn, their difference."""
        logits, places = self._outputs(X, lengths, ended=False)
        if logits.shape[-1] == 2:
            logits = logits[..., 1] - logits[..., 0]
        scores: Floats = places.like(X, logits)
        return scores

    def predict_proba(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Floats:
        """Each class's probability, in the order of `classes_`."""
        outputs, places = self._outputs(X, lengths)
        probabilities: Floats = places.like(X, outputs)
        return probabilities

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Labels:
        logits, places = self._outputs(X, lengths, ended=False)
        labels: Labels = places.like(X, self.classes_[logits.argmax(axis=-1)])
        return labels

    def score(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """The share of right labels."""
        logits, places = self._outputs(X, lengths, ended=False)
        predicted = self.classes_[places.flatten(logits, "y").argmax(axis=1)]
        return accuracy(places.flatten(y, "y"), predicted, places.weights(sample_weight))

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch on these rows, at `learning_rate`.

        The first call fixes the normalisation and the classes: give `classes` if its `y` lacks any.
        """
        if isinstance(self.class_weight, str):
            raise ValueError(
                "partial_fit sees too few rows to balance: give class_weight as a dict"
            )
        fitted = self.__sklearn_is_fitted__()
        data = self._labelled(X, y, lengths, sample_weight, self._model if fitted else None)
        named = None if classes is None else _classes_of(classes, np.size(classes))
        if not fitted:
            return self._partial_fit(data, *self._start(data, named))
        if named is not None and not np.array_equal(named, self.classes_):
            raise ValueError(f"classes must stay {self.classes_.tolist()}, got {named.tolist()}")
        return self._partial_fit(data, self._model, self.classes_, self._seed)

    def _keep(self, model: SequenceModel, coding: Labels, *rest: Any) -> None:
        super()._keep(model, coding, *rest)
        self.classes_ = coding

    def _loss(self, coding: Labels) -> Loss:
        return Loss("cross_entropy")

    def _has_every_step(self, y: Any) -> bool:
        every_step = super()._has_every_step(y)
        if every_step and self.output == "auto" and self.network is None and not ragged_items(y):
            marks = np.asarray(y)
            if np.isin(marks, (0, 1)).all() and (np.count_nonzero(marks, axis=1) == 1).all():
                raise ValueError(
                    "y looks one-hot: give y.argmax(axis=1), or set output='sequence' if it does "
                    "have a label for every step"
                )
        return every_step

    def _held_out(self, data: Labelled, fraction: float) -> np.ndarray[Any, np.dtype[np.bool_]]:
        """The last rows of each class."""
        if data.places.every_step:
            return super()._held_out(data, fraction)
        codes = encode_labels(as_labels(data.y, data.places.count))[1][data.rows]
        counts, held = np.bincount(codes), np.empty(len(codes), bool)
        first_held = counts.cumsum() - (counts * fraction).astype(int)
        held[codes.argsort(kind="stable")] = np.arange(len(codes)) >= first_held.repeat(counts)
        return held

    def _new_coding(self, data: Labelled, named: Labels | None) -> tuple[Labels, int]:
        classes = _classes_of(data.y, data.places.count) if named is None else named
        return classes, len(classes)

    def _adopt(
        self, network: Network, data: Labelled, named: Labels | None
    ) -> tuple[SequenceModel, Labels]:
        """Outputs follow the sorted labels. Labels from 0 up number them, and may skip some."""
        outputs = max(network.output_size, 2)
        classes = encode_labels(as_labels(data.y, data.places.count))[0] if named is None else named
        if classes.dtype.kind in "iu" and classes[0] >= 0 and classes[-1] < outputs:
            classes = np.arange(outputs).astype(classes.dtype)
        if len(classes) != outputs:
            raise ValueError(f"the network tells {outputs} classes apart, but y has {len(classes)}")
        return SequenceModel.of(network, _up_to_logits(network)), classes

    def _targets(self, data: Labelled, coding: Labels) -> tuple[Floats, Floats | None]:
        present, codes = encode_labels(as_labels(data.y, data.places.count))
        places = {label: place for place, label in enumerate(coding.tolist())}
        if unknown := [label for label in present.tolist() if label not in places]:
            raise ValueError(f"y has the label {unknown[0]!r}, but the classes are {list(places)}")
        found, weights = np.array([places[it] for it in present.tolist()])[codes], data.weights
        if self.class_weight is not None:
            totals = np.bincount(found, weights, len(coding))
            factors = weights_of_classes(self.class_weight, coding, np.where(totals, totals, 1.0))
            weights = factors[found] * (1 if weights is None else weights)
        return found[:, None].astype(np.float64), weights

    def _add_linear_path(
        self,
        model: SequenceModel,
        coding: Labels,
        training: Lagged,
        held: Lagged,
        refit: bool,
    ) -> tuple[SequenceModel, Labels]:
        path = fit_softmax(training, held, len(coding), refit)
        return path.added_to(model, training.padding_mode) if path else model, coding

    def _ended(self, model: SequenceModel, coding: Labels) -> Network:
        last: Any = model.layers[-1]
        if model.linear_path or not isinstance(last, Dense) or last.quantization:
            return model.with_ending(Rescale(len(coding), activation="softmax", dtype=last.dtype))
        head = Dense.from_weights(last.weight, last.bias, "softmax")
        return replace(model, layers=(*model.layers[:-1], head)).network

    def _to_fields(self) -> dict[str, Any]:
        return super()._to_fields() | {"classes": self.classes_}

    def _coding_from(self, fields: Fields, outputs: int) -> Labels:
        return fields.array("classes", outputs)


def _classes_of(y: Any, rows: int) -> Labels:
    classes = encode_labels(as_labels(y, rows))[0]
    if len(classes) < 2:
        raise ValueError(f"a classifier needs at least 2 classes, got only {classes.tolist()}")
    return classes


def _up_to_logits(network: Network) -> list[Layer]:
    """Its layers, without the activation that makes probabilities."""
    *layers, last = network.layers
    activation = getattr(last, "activation", "linear")
    binary = network.output_size == 1
    if activation not in (
        ("linear", "sigmoid") if binary else ("linear", "softmax", "log_softmax")
    ):
        raise ValueError(
            f"a classifier's network ends in softmax, one sigmoid or logits, not in {last}"
        )
    if isinstance(last, Dense):
        layers.append(Dense.from_weights(last.weight, last.bias))
    elif not isinstance(last, Rescale):
        layers.append(last)
    elif last.mean.any() or last.offset.any() or (last.factor != 1).any():
        scaling: Any = {"mean": last.mean, "factor": last.factor, "offset": last.offset}
        layers.append(Rescale(last.input_size, **scaling, dtype=last.dtype))
    if binary:
        head = layers.pop()
        if not isinstance(head, Dense) or head.activation != "linear":
            raise ValueError(f"a network with one logit must end in a dense layer, not in {head}")
        # The softmax of -z/2 and z/2 is the sigmoid of z.
        weight, bias = (np.concatenate([-it, it]) / 2 for it in (head.weight, head.bias))
        layers.append(Dense.from_weights(weight, bias))
    return layers
