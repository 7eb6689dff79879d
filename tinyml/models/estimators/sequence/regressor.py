"""Numbers from sequences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tinyml.models.estimators.base import Regressor, r2_score
from tinyml.models.estimators.sequence.estimator import SequenceEstimator
from tinyml.models.estimators.sequence.inputs import Labelled
from tinyml.models.estimators.sequence.linear_path.lags import Lagged, LinearPath
from tinyml.models.estimators.sequence.linear_path.ridge import deviation_of, fit_ridge
from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.estimators.sequence.scaling import (
    standard_scaling,
    unit_scaling,
    with_new_columns,
)
from tinyml.models.layers.batches import Batch
from tinyml.models.layers.dense import Rescale
from tinyml.models.layers.network import Network
from tinyml.models.layers.reshaping import Sort
from tinyml.models.training.trainer import Loss
from tinyml.runtime.arrays import FLOAT64, Floats, as_floats, one_of, real_number, require_finite
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# A residual below this share of the target's deviation is float32's rounding, not a signal.
_LEAST_RESIDUAL = 1e-3


class TargetCoding(NamedTuple):
    scaling: Floats  # Each target's offset, then its factor.
    is_scalar: bool  # A target was one number with no axis of its own.
    quantile_count: int | None = None  # Predictions have an axis of so many quantiles.

    @property
    def is_vector(self) -> bool:
        """Predictions lack the network's last axis."""
        return self.is_scalar and not self.quantile_count

    @property
    def per_target(self) -> int:
        return self.quantile_count or 1

    @property
    def targets(self) -> int:
        return int(self.scaling.shape[1])

    @property
    def deviation(self) -> Floats:
        factor = self.scaling[1]
        deviation: Floats = np.divide(1, factor, out=np.zeros_like(factor), where=factor > 0)
        return deviation


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceRegressor(SequenceEstimator, Regressor):
    """An LSTM or GRU that predicts y, (N,) or (N, K), from X, (N, T, D), both in raw units.

    y may also be (N, T, K), a target at every step. `loss` is "squared" (the mean), "absolute"
    (the median), "huber", or "quantile" (that `quantile`, or each of a list).
    """

    _kind, _target_axes = "SequenceRegressor", 1

    loss: str = "squared"
    quantile: float | Sequence[float] = 0.5
    huber_delta: float = 1.0

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Floats:
        """Shaped as y was, with a last axis added for a list of quantiles."""
        (outputs, places), coding = self._outputs(X, lengths), self._coding
        if coding.quantile_count:
            outputs = outputs.reshape(*outputs.shape[:-1], -1, coding.quantile_count)
        if coding.is_scalar:
            outputs = outputs.squeeze(1 + places.every_step)
        predicted: Floats = places.like(X, outputs)
        return predicted

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """R². For a list of quantiles, the share of a constant's pinball loss that is saved."""
        (outputs, places), coding = self._outputs(X, lengths), self._coding
        predicted, weights = places.flatten(outputs, "y"), places.weights(sample_weight)
        truth = _checked(Labelled(places, places.flatten(y, "y"), weights, places.rows), coding)
        if not coding.quantile_count:
            return r2_score(truth, predicted, weights)
        levels = np.array(self._loss(coding).quantiles)

        def pinball(quantiles: Floats) -> Floats:
            under = truth[..., None] - quantiles
            losses: Floats = np.maximum(levels * under, (levels - 1) * under).mean(axis=2)
            return np.asarray(np.average(losses, 0, weights))

        ours = pinball(predicted.reshape(*truth.shape, -1))
        constant = pinball(_quantiles_of(truth, levels, weights))
        return float(1 - np.divide(ours, constant, out=np.sign(ours), where=constant > 0).mean())

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch on these rows, at `learning_rate`. The first call fixes the normalisation."""
        if not self.__sklearn_is_fitted__():
            data = self._labelled(X, y, lengths, sample_weight, None)
            return self._partial_fit(data, *self._start(data))
        data, coding = self._labelled(X, y, lengths, sample_weight, self._model), self._coding
        targets = _as_batch(_checked(data, coding))
        scaling = with_new_columns(coding.scaling, targets, data.chosen_places)
        return self._partial_fit(data, self._model, coding._replace(scaling=scaling), self._seed)

    def _quantiles(self) -> tuple[tuple[float, ...], int | None]:
        """The levels, and their count if they came as a list."""
        listed: Any = self.quantile if np.ndim(self.quantile) == 1 else [self.quantile]
        levels = tuple(real_number(level, "quantile", 1e-6, below=1) for level in listed)
        if not levels or sorted(set(levels)) != list(levels):
            raise ValueError(f"quantile must list rising levels, got {self.quantile!r}")
        return levels, len(levels) if listed is self.quantile else None

    def _loss(self, coding: TargetCoding) -> Loss:
        name = one_of(self.loss, "loss", ("squared", "absolute", "huber", "quantile"))
        levels, count = self._quantiles()
        if (count or levels != (0.5,)) and name != "quantile":
            raise ValueError(f"quantile={self.quantile} needs loss='quantile'")
        if count != coding.quantile_count:
            raise ValueError("the number of quantiles has changed since the last fit: fit again")
        return Loss(name, levels, real_number(self.huber_delta, "huber_delta", 1e-30))

    def _new_coding(self, data: Labelled, named: None) -> tuple[TargetCoding, int]:
        matrix = _checked(data, None)
        scaling = unit_scaling(matrix.shape[1])
        if self.standardize:
            scaling = standard_scaling(_as_batch(matrix), data.chosen_places)
        coding = TargetCoding(scaling, np.ndim(data.y) == 1, self._quantiles()[1])
        return coding, coding.targets * coding.per_target

    def _adopt(
        self, network: Network, data: Labelled, named: None
    ) -> tuple[SequenceModel, TargetCoding]:
        (levels, count), layers = self._quantiles(), list(network.layers)
        targets, spare = divmod(network.output_size, len(levels))
        if spare or _checked(data, None).shape[1] != targets:
            each = f" with {count} quantiles each" if count else ""
            raise ValueError(
                f"the network has {network.output_size} outputs, but y has "
                f"{_checked(data, None).shape[1]} targets{each}"
            )
        if isinstance(layers[-1], Sort) and layers[-1].group_size == count:
            layers.pop()  # `_ended` puts it back.
        # A last layer that restores the targets' units lets the loss work in normalised ones.
        scaling, last = unit_scaling(targets), layers[-1]
        if isinstance(last, Rescale) and last.activation == "linear" and (last.factor > 0).all():
            each_output = np.array([last.offset - last.mean * last.factor, 1 / last.factor], float)
            each_target = each_output[:, :: len(levels)]
            if np.array_equal(each_target.repeat(len(levels), axis=1), each_output):
                scaling, layers = each_target, layers[:-1]
        coding = TargetCoding(scaling, np.ndim(data.y) == 1, count)
        return SequenceModel.of(network, layers), coding

    def _targets(self, data: Labelled, coding: TargetCoding) -> tuple[Floats, Floats | None]:
        offset, factor = coding.scaling
        return (_checked(data, coding) - offset) * factor, data.weights

    def _add_linear_path(
        self,
        model: SequenceModel,
        coding: TargetCoding,
        training: Lagged,
        held: Lagged,
        refit: bool,
    ) -> tuple[SequenceModel, TargetCoding]:
        loss = self._loss(coding)
        robust = loss.name != "squared"
        path = fit_ridge(training, held, robust, refit)
        if path is None:
            return model, coding
        # The network learns the residuals, so those are what gets normalised.
        residuals, unit = training.targets - training.outputs(path), np.ones(coding.targets)
        if self.standardize:
            unit = np.maximum(deviation_of(residuals, robust), _LEAST_RESIDUAL)
        weight, bias = (it.repeat(coding.per_target, axis=0) for it in path)
        if loss.name == "quantile":
            bias = bias + _quantiles_of(residuals, loss.quantiles, training.weights).ravel()
        per_output = unit.repeat(coding.per_target)
        scaled = LinearPath(weight / per_output[:, None, None], bias / per_output)
        scaling = np.array([coding.scaling[0], coding.scaling[1] / unit])
        return scaled.added_to(model, training.padding_mode), coding._replace(scaling=scaling)

    def _ended(self, model: SequenceModel, coding: TargetCoding) -> Network:
        offset, factor = np.repeat([coding.scaling[0], coding.deviation], coding.per_target, axis=1)
        in_units = Rescale(len(offset), factor=factor, offset=offset)
        if coding.per_target == 1:
            return model.with_ending(in_units)
        # Quantiles that cross are put in order, which never raises their loss.
        return model.with_ending(in_units, Sort(len(offset), coding.per_target))

    def _to_fields(self) -> dict[str, Any]:
        fields, (scaling, is_scalar, count) = super()._to_fields(), self._coding
        fields["parameters"]["quantile"] = np.asarray(self.quantile).tolist()
        return fields | {
            "target_scaling": scaling,
            "target_is_vector": is_scalar,
            "quantile_count": count,
        }

    def _coding_from(self, fields: Fields, outputs: int) -> TargetCoding:
        coding = TargetCoding(
            fields.floats("target_scaling", 2, None),
            fields.take("target_is_vector", bool),
            fields.take("quantile_count", int | None),
        )
        if coding.targets * coding.per_target != outputs or (
            coding.is_scalar and coding.targets > 1
        ):
            raise ValueError(f"the targets do not suit a network with {outputs} outputs")
        return coding


def _checked(data: Labelled, coding: TargetCoding | None) -> Floats:
    """`y` as (places, K)."""
    array, places = as_floats(data.y, "y", FLOAT64), data.places
    matrix = array[:, None] if array.ndim == 1 else array
    targets = coding and coding.targets
    if matrix.ndim != 2 or matrix.shape != (places.count, targets or matrix.shape[1] or 1):
        if places.every_step:
            raise ValueError(
                f"y must have {targets or 'K'} numbers at each step, got {array.shape[1:]}"
            )
        rows = places.count
        raise ValueError(
            f"y must have shape ({rows},) or ({rows}, {targets or 'K'}), got {array.shape}"
        )
    require_finite(places.spread(matrix, 0) if places.every_step else array, "y")
    return matrix


def _quantiles_of(values: Floats, levels: ArrayLike, weights: Floats | None) -> Floats:
    """(columns, levels): the constants with the least weighted pinball loss."""
    order = values.argsort(axis=0)
    so_far = (np.ones(len(values)) if weights is None else weights)[order].cumsum(axis=0)
    places = [np.searchsorted(column / column[-1], levels) for column in so_far.T]
    return np.take_along_axis(np.take_along_axis(values, order, 0).T, np.array(places), 1)


def _as_batch(matrix: Floats) -> Batch:
    return Batch(matrix[None], None, None, None, False, "y")
