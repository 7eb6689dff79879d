"""What SequenceRegressor and SequenceClassifier share: settings, and the course of a fit."""

from __future__ import annotations

import math
import sys
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tinyml.models.estimators.base import Estimator
from tinyml.models.estimators.sequence.epochs import SCHEDULES, Course
from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.estimators.sequence.scaling import (
    standard_scaling,
    unit_scaling,
    with_new_columns,
)
from tinyml.models.estimators.sequence.trainer import (
    DivergenceError,
    Examples,
    Momentum,
    Objective,
    Regularisation,
    Trainer,
    mean_loss,
)
from tinyml.models.layers.batches import Batch
from tinyml.models.layers.recurrent import GRU, LSTM, Recurrent
from tinyml.runtime.arrays import (
    Floats,
    Indices,
    as_floats,
    float_type,
    one_of,
    real_number,
    whole_number,
)
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike, DTypeLike

CELLS: dict[str, type[Recurrent[Any]]] = {"lstm": LSTM, "gru": GRU}

# A fit that ends this many times worse than it started has diverged, though nothing overflowed.
_DIVERGED = 25


class Epoch(NamedTuple):
    """What a `verbose` callable is given."""

    number: int
    loss: float
    validation_loss: float | None
    learning_rate: float

    def __str__(self) -> str:
        held = "" if self.validation_loss is None else f", validation {self.validation_loss:.4g}"
        return f"epoch {self.number}: loss {self.loss:.4g}{held}, rate {self.learning_rate:.3g}"


@dataclass(eq=False, repr=False)
class SequenceEstimator(Estimator):
    """A subclass turns its `y` into targets, and the model's outputs into predictions.

    docs/recurrent-networks.md describes the settings.
    """

    cell: str = "lstm"
    hidden_size: int = 32
    _: KW_ONLY
    num_layers: int = 1
    bidirectional: bool = False
    dropout: float = 0.0
    input_noise: float = 0.0
    batch_size: int = 64
    max_epochs: int = 200
    learning_rate: float = 0.005
    schedule: str = "plateau"
    weight_decay: float = 0.01
    clip_norm: float | None = 1.0
    early_stopping: bool = True
    validation_fraction: float = 0.15
    patience: int = 10
    tol: float = 1e-3
    standardize: bool = True
    shuffle: bool = True
    dtype: DTypeLike = "float64"
    random_state: Any = None
    verbose: bool | Callable[[Epoch], object] = False

    loss_curve_: list[float] = field(init=False)
    validation_loss_curve_: list[float] = field(init=False)
    best_epoch_: int = field(init=False)
    _model: SequenceModel = field(init=False)
    _momentum: Momentum | None = field(init=False)
    _seed: int = field(init=False)
    _coding: Any = field(init=False)  # How `y` becomes targets.

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _held_out(self, y: Any, rows: int, fraction: float) -> np.ndarray[Any, np.dtype[np.bool_]]:
        raise NotImplementedError

    def _learn_coding(self, y: Any, rows: int, training: Indices) -> tuple[Any, int]:
        """The coding, and the number of outputs."""
        raise NotImplementedError

    def _targets(self, y: Any, rows: int, coding: Any, model: SequenceModel) -> Any:
        raise NotImplementedError

    def _coding_from(self, fields: Fields, outputs: int) -> Any:
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        validation_data: tuple[Any, ...] | None = None,
    ) -> Self:
        """Train from new weights on X (N, T, D). `validation_data` is (X, y) or (X, y, lengths)."""
        batch = self._batch(X, lengths)
        fraction = real_number(self.validation_fraction, "validation_fraction", 0, below=1)
        held = self._held_out(
            y, batch.rows, fraction * (validation_data is None and self.early_stopping)
        )
        rows = np.flatnonzero(~held)
        coding, outputs = self._learn_coding(y, batch.rows, rows)
        model, seed = self._new_model(batch, rows, outputs)
        examples = Examples(batch, self._targets(y, batch.rows, coding, model), rows)

        validation = examples._replace(rows=np.flatnonzero(held)) if held.any() else None
        if validation_data is not None:
            if not isinstance(validation_data, tuple | list) or len(validation_data) not in (2, 3):
                raise TypeError("validation_data must be (X, y) or (X, y, lengths)")
            held_x, held_y, held_lengths = (*validation_data, None)[:3]
            batch = self._batch(held_x, held_lengths, model, "validation_data's X")
            targets = self._targets(held_y, batch.rows, coding, model)
            validation = Examples(batch, targets, np.arange(batch.rows, dtype=np.intp))

        model, epochs, best = self._train(model, examples, validation, seed)
        self._keep(model, coding, seed, None)
        self.loss_curve_, self.best_epoch_ = [epoch.loss for epoch in epochs], best
        self.validation_loss_curve_ = [
            epoch.validation_loss for epoch in epochs if epoch.validation_loss is not None
        ]
        return self

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """R² for a regressor, and the share of right labels for a classifier."""
        # `lengths` is third, as in `fit`, where scikit-learn's order would take it for weights.
        return float(super().score(X, y, sample_weight, lengths=lengths))  # type: ignore[misc]

    def _train(
        self, model: SequenceModel, examples: Examples, validation: Examples | None, seed: int
    ) -> tuple[SequenceModel, list[Epoch], int]:
        """The model to keep, every epoch's report, and the number of the kept one."""
        most, tol = whole_number(self.max_epochs, "max_epochs", 0), real_number(self.tol, "tol", 0)
        updates = math.ceil(len(examples.rows) / whole_number(self.batch_size, "batch_size"))
        course = self._course(one_of(self.schedule, "schedule", SCHEDULES), most, updates)
        trainer = self._trainer(model, examples, seed, None)
        kept, best, epochs = trainer.model, 0, list[Epoch]()
        while len(epochs) < most and not (self.early_stopping and course.is_over):
            first = len(epochs) * updates
            loss = self._run_epoch(trainer, examples.rows, course, first, [seed, len(epochs)])
            held = (
                None
                if validation is None
                else mean_loss(trainer.model, validation, self._objective())
            )
            epochs.append(Epoch(len(epochs) + 1, loss, held, course.rate(first)))
            self._report(epochs[-1])
            if course.is_best(loss if held is None else held, tol) and self.early_stopping:
                kept, best = trainer.model.copy(), len(epochs)
        best = best or len(epochs)
        final = epochs[best - 1].loss / _DIVERGED if best else 0
        if final > 1 and final > mean_loss(model, examples, self._objective()):
            raise DivergenceError
        return kept if self.early_stopping else trainer.model, epochs, best

    def _partial_fit(self, batch: Batch, y: Any, coding: Any, outputs: int) -> Self:
        rows, fitted = np.arange(batch.rows, dtype=np.intp), self.__sklearn_is_fitted__()
        if fitted:
            old, seed, momentum = self._model, self._seed, self._momentum
            scaling = with_new_columns(old.scaling, batch, rows)
            model = SequenceModel(old.layer, old.weight, old.bias, scaling)
        else:
            (model, seed), momentum = self._new_model(batch, rows, outputs), None
        curve = self.loss_curve_ if fitted else []
        examples = Examples(batch, self._targets(y, batch.rows, coding, model), rows)
        trainer = self._trainer(model, examples, seed, momentum)
        course = self._course("constant", 1, 1)
        loss = self._run_epoch(trainer, rows, course, 0, [seed, len(curve)])
        self._keep(trainer.model, coding, seed, trainer.momentum)
        curve.append(loss)
        self.loss_curve_, self.best_epoch_ = curve, len(curve)
        self.validation_loss_curve_ = self.validation_loss_curve_ if fitted else []
        self._report(Epoch(len(curve), loss, None, course.rate(0)))
        return self

    def _run_epoch(
        self, trainer: Trainer, rows: Indices, course: Course, first: int, seed: list[int]
    ) -> float:
        size = whole_number(self.batch_size, "batch_size")
        order = np.random.default_rng(seed).permutation(rows) if self.shuffle else rows
        starts = enumerate(range(0, len(rows), size), first)
        return sum(trainer.step(order[at : at + size], course.rate(n)) for n, at in starts) / len(
            rows
        )

    def _new_model(self, batch: Batch, rows: Indices, outputs: int) -> tuple[SequenceModel, int]:
        state = self.random_state
        rng = np.random.default_rng(state.randint(2**31) if hasattr(state, "randint") else state)
        steps, _, features = batch.x.shape
        layer = CELLS[one_of(self.cell, "cell", CELLS)](
            features,
            self.hidden_size,
            self.num_layers,
            bidirectional=self.bidirectional,
            batch_first=True,
            dtype=self.dtype,
            random_state=rng,
        )
        scaling = standard_scaling(batch, rows) if self.standardize else unit_scaling(features)
        longest = steps if batch.lengths is None else int(batch.lengths.max())
        return SequenceModel.start(layer, outputs, scaling, longest, rng), int(rng.integers(2**32))

    def _course(self, schedule: str, epochs: int, updates: int) -> Course:
        rate = real_number(self.learning_rate, "learning_rate", 0)
        return Course(schedule, rate, epochs, updates, whole_number(self.patience, "patience"))

    def _trainer(
        self, model: SequenceModel, examples: Examples, seed: int, momentum: Momentum | None
    ) -> Trainer:
        regularisation = Regularisation(
            real_number(self.weight_decay, "weight_decay", 0),
            math.inf if self.clip_norm is None else real_number(self.clip_norm, "clip_norm", 1e-30),
            real_number(self.dropout, "dropout", 0, below=1),
            real_number(self.input_noise, "input_noise", 0),
        )
        return Trainer(model, examples, self._objective(), regularisation, seed, momentum)

    def _report(self, epoch: Epoch) -> None:
        if callable(self.verbose):
            self.verbose(epoch)
        elif self.verbose:
            print(epoch, file=sys.stderr)

    def _keep(
        self, model: SequenceModel, coding: Any, seed: int, momentum: Momentum | None
    ) -> None:
        """Only now does the estimator change, so a fit that fails leaves the last one whole."""
        self._model, self._coding, self._seed, self._momentum = model, coding, seed, momentum
        self.n_features_in_ = model.layer.input_size

    def _batch(
        self, X: Any, lengths: Any, model: SequenceModel | None = None, name: str = "X"
    ) -> Batch:
        array = as_floats(X, name)
        if array.ndim != 3 or 0 in array.shape:
            raise ValueError(
                f"{name} must have shape (rows, steps, features) and not be empty, got "
                f"{array.shape}. X[None] is one sequence and X[:, :, None] one feature"
            )
        if model is not None:
            self._require_width(array.shape[2], model.layer.input_size)
        return Batch(array, lengths, None, None, True, name)

    def _outputs(self, X: Any, lengths: Any, probabilities: bool = False) -> Floats:
        self._require_fitted()
        model = self._model
        return model.predict(self._batch(X, lengths, model), None, probabilities)

    @property
    def layer_(self) -> Recurrent[Any]:
        """The trained layer. It reads normalised input."""
        self._require_fitted()
        return self._model.layer

    @property
    def n_iter_(self) -> int:
        self._require_fitted()
        return len(self.loss_curve_)

    def _to_fields(self) -> dict[str, Any]:
        fields = super()._to_fields()
        fields["parameters"] |= {
            "dtype": float_type(self.dtype).name,
            "verbose": self.verbose is True,
        }
        return (
            fields
            | self._model.to_fields()
            | {
                "seed": self._seed,
                "adamw_updates": self._momentum and self._momentum.updates,
                "adamw_moments": self._momentum and self._momentum.moments,
                "loss_curve": np.array(self.loss_curve_),
                "validation_loss_curve": np.array(self.validation_loss_curve_),
                "best_epoch": self.best_epoch_,
            }
        )

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        estimator, model = super()._from_fields(fields), SequenceModel.from_fields(fields)
        if (updates := fields.take("adamw_updates", int | None)) is None:
            momentum = fields.take("adamw_moments", type(None))
        else:
            momentum = Momentum(updates, fields.floats("adamw_moments", 2, model.size))
        coding = estimator._coding_from(fields, model.outputs)
        estimator._keep(model, coding, fields.take("seed", int), momentum)
        estimator.loss_curve_ = fields.array("loss_curve", None).tolist()
        estimator.validation_loss_curve_ = fields.array("validation_loss_curve", None).tolist()
        estimator.best_epoch_ = fields.take("best_epoch", int)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
