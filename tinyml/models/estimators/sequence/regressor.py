"""Numbers from sequences."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tinyml.models.estimators.base import Regressor
from tinyml.models.estimators.sequence.estimator import SequenceEstimator
from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.estimators.sequence.scaling import (
    standard_scaling,
    unit_scaling,
    with_new_columns,
)
from tinyml.models.estimators.sequence.trainer import Objective
from tinyml.models.layers.batches import Batch
from tinyml.models.layers.dense import Rescale
from tinyml.models.layers.network import Network
from tinyml.runtime.arrays import (
    FLOAT64,
    Floats,
    Indices,
    as_floats,
    one_of,
    real_number,
    require_finite,
)
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TargetCoding(NamedTuple):
    scaling: Floats
    is_vector: bool  # `y` was (N,), so predictions are.

    @property
    def deviation(self) -> Floats:
        factor = self.scaling[1]
        deviation: Floats = np.divide(1, factor, out=np.zeros_like(factor), where=factor > 0)
        return deviation


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceRegressor(SequenceEstimator, Regressor):  # type: ignore[misc]
    """An LSTM or GRU that predicts y, (N,) or (N, K), from X, (N, T, D), both in raw units.

    `loss` is "squared" (the mean), "absolute" (the median) or "quantile" (that `quantile`).
    """

    _kind = "SequenceRegressor"

    loss: str = "squared"
    quantile: float = 0.5

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Floats:
        outputs, coding = self._outputs(X, lengths), self._coding
        predicted: Floats = outputs * coding.deviation + coding.scaling[0]
        return predicted[:, 0] if coding.is_vector else predicted

    def partial_fit(self, X: ArrayLike, y: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """One epoch on these rows, at `learning_rate`. The first call fixes the normalisation."""
        fitted = self.__sklearn_is_fitted__()
        batch = self._batch(X, lengths, self._model if fitted else None)
        rows = np.arange(batch.rows, dtype=np.intp)
        if not fitted:
            return self._partial_fit(batch, y, *self._learn_coding(y, batch.rows, rows))
        targets = _as_batch(_checked(y, batch.rows, self._model.outputs))
        scaling = with_new_columns(self._coding.scaling, targets, rows)
        return self._partial_fit(
            batch, y, self._coding._replace(scaling=scaling), self._model.outputs
        )

    def to_network(self) -> Network:
        """A network that takes raw X and gives the predictions, always as (N, K). It can stream."""
        self._require_fitted()
        factor, offset = self._coding.deviation, self._coding.scaling[0]
        return Network([*self._model.layers(), Rescale(len(offset), factor=factor, offset=offset)])

    def _objective(self) -> Objective:
        loss = one_of(self.loss, "loss", ("squared", "absolute", "quantile"))
        quantile = real_number(self.quantile, "quantile", 1e-6, below=1)
        if quantile != 0.5 and loss != "quantile":
            raise ValueError(f"quantile={quantile} needs loss='quantile'")
        return Objective(loss, quantile)

    def _held_out(self, y: Any, rows: int, fraction: float) -> np.ndarray[Any, np.dtype[np.bool_]]:
        # Windows cut from one series overlap, so random rows would have near twins in training.
        return np.arange(rows) >= rows - int(rows * fraction)

    def _learn_coding(self, y: Any, rows: int, training: Indices) -> tuple[TargetCoding, int]:
        matrix = _checked(y, rows, None)
        outputs = matrix.shape[1]
        scaling = (
            standard_scaling(_as_batch(matrix), training)
            if self.standardize
            else unit_scaling(outputs)
        )
        return TargetCoding(scaling, np.ndim(y) == 1), outputs

    def _targets(self, y: Any, rows: int, coding: TargetCoding, model: SequenceModel) -> Floats:
        offset, factor = coding.scaling
        scaled = (_checked(y, rows, model.outputs) - offset) * factor
        return np.ascontiguousarray(as_floats(scaled, "y", model.layer.dtype))

    def _to_fields(self) -> dict[str, Any]:
        fields, (scaling, is_vector) = super()._to_fields(), self._coding
        return fields | {"target_scaling": scaling, "target_is_vector": is_vector}

    def _coding_from(self, fields: Fields, outputs: int) -> TargetCoding:
        scaling = fields.floats("target_scaling", 2, outputs)
        return TargetCoding(scaling, fields.take("target_is_vector", bool))


def _checked(y: Any, rows: int, outputs: int | None) -> Floats:
    array = as_floats(y, "y", FLOAT64)
    matrix = array[:, None] if array.ndim == 1 else array
    if matrix.ndim != 2 or matrix.shape != (rows, outputs or matrix.shape[1] or 1):
        raise ValueError(
            f"y must have shape ({rows},) or ({rows}, {outputs or 'K'}), got {array.shape}"
        )
    require_finite(array, "y")
    return matrix


def _as_batch(matrix: Floats) -> Batch:
    return Batch(matrix[None], None, None, None, False, "y")
