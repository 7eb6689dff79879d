"""What SequenceRegressor and SequenceClassifier share: the course of a fit."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tinyml.models.estimators.base import Estimator
from tinyml.models.estimators.sequence import evidence
from tinyml.models.estimators.sequence.given_networks import (
    require_output_for_each_step,
    require_plain,
)
from tinyml.models.estimators.sequence.inputs import Labelled, Places, as_batch, ragged_items
from tinyml.models.estimators.sequence.linear_path.lags import Lagged, padding_mode_for
from tinyml.models.estimators.sequence.model import SequenceModel, length_range, normaliser, predict
from tinyml.models.estimators.sequence.scaling import (
    standard_scaling,
    unit_scaling,
    with_new_columns,
)
from tinyml.models.estimators.sequence.settings import OF_NEW_NETWORKS, Settings
from tinyml.models.layers.batches import Batch
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.predictor import checked_window
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.training.chain import precision_of
from tinyml.models.training.examples import Examples
from tinyml.models.training.initial import lengthen_memories, new_head
from tinyml.models.training.loop import History, train
from tinyml.models.training.schedules import Schedule
from tinyml.models.training.trainer import DivergenceError, Loss, Momentum, Trainer
from tinyml.runtime.arrays import Floats, as_floats, float_type, one_of, real_number
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# A fit that ends this many times worse than it started has diverged, though nothing overflowed.
_DIVERGED = 25
# PyTorch's rate for AdamW. The usual one would shake trained weights out of their minimum.
_FINE_TUNING_RATE = 0.001


class SequenceEstimator(Settings, Estimator):
    """A subclass has a coding, which turns its `y` into targets, and outputs into predictions."""

    _target_axes: ClassVar[int]  # The most that one row's target has.

    loss_curve_: list[float]
    validation_loss_curve_: list[float]
    best_epoch_: int
    _model: SequenceModel
    _coding: Any
    _seed: int
    _momentum: Momentum | None
    _whole_network: Network | None

    def _loss(self, coding: Any) -> Loss:
        raise NotImplementedError

    def _held_out(self, data: Labelled, fraction: float) -> np.ndarray[Any, np.dtype[np.bool_]]:
        """Which of `data.rows` to validate on: the last ones.

        Windows cut from one series overlap, so random rows would have near twins in training.
        """
        rows = len(data.rows)
        return np.arange(rows) >= rows - int(rows * fraction)

    def _new_coding(self, data: Labelled, named: Any) -> tuple[Any, int]:
        """The coding for a new network, and the number of its outputs."""
        raise NotImplementedError

    def _adopt(self, network: Network, data: Labelled, named: Any) -> tuple[SequenceModel, Any]:
        """A given network, as a model and a coding."""
        raise NotImplementedError

    def _targets(self, data: Labelled, coding: Any) -> tuple[Floats, Floats | None]:
        """The coded targets, (places, K), and their weights."""
        raise NotImplementedError

    def _add_linear_path(
        self, model: SequenceModel, coding: Any, training: Lagged, held: Lagged, refit: bool
    ) -> tuple[SequenceModel, Any]:
        """A model that starts as the linear path alone, or the same one if that gains nothing."""
        raise NotImplementedError

    def _ended(self, model: SequenceModel, coding: Any) -> Network:
        """The model, with the layer that turns its outputs into predictions."""
        raise NotImplementedError

    def _coding_from(self, fields: Fields, outputs: int) -> Any:
        raise NotImplementedError

    @classmethod
    def from_network(cls, network: Network, *, freeze: int = 0, **settings: Any) -> Self:
        """An estimator whose every fit starts from `network`, and keeps `network.layers[:freeze]`.

        X and y are in the units that the network takes and gives. It is not changed itself.
        """
        if fixed := [name for name in settings if name in OF_NEW_NETWORKS]:
            raise TypeError(f"{fixed[0]} cannot be set, since the network has its own")
        settings = {"learning_rate": _FINE_TUNING_RATE} | settings
        estimator = cls(network=network, freeze=freeze, **settings)
        require_plain(network)
        return estimator

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        validation_data: tuple[Any, ...] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train on X: (N, T, D), or a list of (T, D) sequences.

        `validation_data` is (X, y), which `lengths` and then `sample_weight` may follow.
        """
        data = self._labelled(X, y, lengths, sample_weight, None)
        fraction = real_number(self.validation_fraction, "validation_fraction", 0, below=1)
        training, validation = data, None
        if validation_data is None and self.early_stopping:
            training, validation = data.split(self._held_out(data, fraction))
        model, coding, seed = self._start(training)
        if validation_data is not None:
            if not isinstance(validation_data, tuple | list) or not 2 <= len(validation_data) <= 4:
                raise TypeError("validation_data must be (X, y), then any lengths and weights")
            own_X, own_y, *rest = *validation_data, None, None
            validation = self._labelled(
                own_X, own_y, rest[0], rest[1], model, "validation_data's X"
            )

        if self._wants_linear_path(validation is not None):
            own, held = training, validation
            if held is None:
                own, held = data.split(self._held_out(data, fraction))
            if held is not None:
                mode = padding_mode_for(model, data.places.batch)
                earlier, later = (
                    Lagged(self._examples(it, model, coding), model, mode) for it in (own, held)
                )
                refit = validation_data is None
                model, coding = self._add_linear_path(model, coding, earlier, later, refit)

        model, history = self._train(model, coding, training, validation, seed)
        self._keep(model, coding, seed, None)
        self.loss_curve_, self.best_epoch_ = [it.loss for it in history.epochs], history.kept
        self.validation_loss_curve_ = [
            it.validation_loss for it in history.epochs if it.validation_loss is not None
        ]
        return self

    def _train(
        self,
        start: SequenceModel,
        coding: Any,
        training: Labelled,
        validation: Labelled | None,
        seed: int,
    ) -> tuple[SequenceModel, History]:
        examples, held = self._examples(training, start, coding), None
        if validation is not None and validation.places is training.places:
            held = examples.take(validation.rows)
        elif validation is not None:
            held = self._examples(validation, start, coding)
        trainer = self._trainer(start, coding, seed, None)
        schedule, patience = self._course(len(examples.rows))
        # Only a start that already predicts is worth keeping.
        may_keep_start = self.early_stopping and (start.linear_path or self.network)
        history = train(
            trainer,
            (self._in_order(examples, seed, epoch) for epoch in count()),
            schedule,
            self._batch_size(),
            validation=held,
            patience=patience,
            stop_early=self.early_stopping,
            loss_to_beat=trainer.mean_loss(held or examples) if may_keep_start else math.inf,
            report=self._report,
        )

        kept_loss = history.epochs[history.kept - 1].loss if history.epochs else 0
        if kept_loss > _DIVERGED:  # Only then is the start's loss worth a pass over the rows.
            start_loss = self._trainer(start, coding, seed, None).mean_loss(examples)
            if kept_loss > _DIVERGED * start_loss:
                raise DivergenceError
        model = start.trained(trainer.chain)
        if held and may_keep_start and self.network is None:
            # What a network adds to the linear path by chance does harm once the readings drift.
            stretches = [held.take(rows) for rows in evidence.stretches(held.rows)]
            before, after = (
                np.array([it.mean_loss(stretch) for stretch in stretches])
                for it in (self._trainer(start, coding, seed, None), trainer)
            )
            if not (trust := evidence.trust_in_gain(before, after)):
                return start, history._replace(kept=0)
            model = model.with_head_times(trust)
        return model, history

    def _partial_fit(self, data: Labelled, model: SequenceModel, coding: Any, seed: int) -> Self:
        fitted = self.__sklearn_is_fitted__()
        curve, momentum = (self.loss_curve_, self._momentum) if fitted else ([], None)
        batch = data.places.batch
        if fitted and self.network is None:
            model = model.with_scaling(with_new_columns(model.scaling, batch, data.rows))
        model = model.also_fitted_to(batch)
        trainer = self._trainer(model, coding, seed, momentum)
        examples = self._in_order(self._examples(data, model, coding), seed, len(curve))
        [epoch] = train(trainer, [examples], Schedule(self._rate()), self._batch_size()).epochs
        self._keep(model.trained(trainer.chain), coding, seed, trainer.momentum)
        curve.append(epoch.loss)
        self.loss_curve_, self.best_epoch_ = curve, len(curve)
        self.validation_loss_curve_ = self.validation_loss_curve_ if fitted else []
        self._report(epoch._replace(number=len(curve)))
        return self

    def _start(self, data: Labelled, named: Any = None) -> tuple[SequenceModel, Any, int]:
        """The model to train, its coding, and a seed. `named` is any classes that were given."""
        rng, batch = self._rng(), data.places.batch
        if self.network is not None:
            model, coding = self._adopt(require_plain(self.network), data, named)
            self._require_width(batch.x.shape[2], model.input_size)
            return model.fitted_to(batch), coding, int(rng.integers(2**32))
        coding, outputs = self._new_coding(data, named)
        features = batch.x.shape[2]
        layer = self._new_layer(features, rng)
        scaling = standard_scaling(batch, data.rows) if self.standardize else unit_scaling(features)
        lengthen_memories(layer, length_range(batch)[1], rng)
        layers = normaliser(scaling), layer, new_head(layer, outputs, rng)
        output = "sequence" if data.places.every_step else "final"
        model = SequenceModel(layers, output, None).fitted_to(batch)
        return model, coding, int(rng.integers(2**32))

    def _labelled(
        self,
        X: Any,
        y: Any,
        lengths: Any,
        sample_weight: Any,
        model: SequenceModel | None,
        name: str = "X",
    ) -> Labelled:
        batch = self._batch(X, lengths, model, name)
        places = Places(batch, model.every_step if model else self._has_every_step(y))
        if places.every_step and self.network is not None:
            self._require_width(batch.x.shape[2], self.network.input_size)
            require_output_for_each_step(self.network, len(batch.x))
        weights, with_weight = places.weights(sample_weight), places.rows
        if weights is not None:
            with_weight = with_weight[weights > 0]
        if not len(with_weight):
            raise ValueError(f"{name} has no steps to learn from")
        rows = np.unique(with_weight) if places.every_step else with_weight
        return Labelled(places, places.flatten(y, "y"), weights, rows)

    def _has_every_step(self, y: Any) -> bool:
        if self.network is not None:
            return require_plain(self.network).output == "sequence"
        output = one_of(self.output, "output", ("auto", "final", "sequence"))
        if output != "auto":
            return output == "sequence"
        if ragged_items(y) is not None:
            return True
        shape = np.shape(y)
        return len(shape) > 1 + self._target_axes and shape[1:] != (1,)

    def _examples(self, data: Labelled, model: SequenceModel, coding: Any) -> Examples:
        places, dtype = data.places, precision_of(model.layers)
        targets, weights = self._targets(data, coding)
        if weights is not None:
            if not weights.any():
                raise ValueError("the weights leave nothing to learn from")
            # With a mean of 1, their unit changes nothing. A target of no weight is missing.
            targets = np.where(weights[:, None] > 0, targets, np.nan)
            weights = weights / weights.max()
            weights = places.spread(weights[:, None] / weights[weights > 0].mean(), 0)
        return Examples(
            model.chain_inputs(places.batch, self._frozen_layers(model.layers)),
            places.spread(as_floats(targets, "y", dtype), np.nan),
            weights=weights,
            baseline=model.baseline(places.batch),
        ).take(data.rows)

    def _in_order(self, examples: Examples, seed: int, epoch: int) -> Examples:
        return examples.shuffled(np.random.default_rng([seed, epoch])) if self.shuffle else examples

    def _trainer(
        self, model: SequenceModel, coding: Any, seed: int, momentum: Momentum | None
    ) -> Trainer:
        chain = model.chain(self._frozen_layers(model.layers))
        if momentum and momentum.moments.shape[1] != len(chain.trained_places()):
            momentum = None  # Other layers are frozen now.
        return Trainer(chain, self._loss(coding), self._regularisation(), seed, momentum=momentum)

    def _keep(
        self, model: SequenceModel, coding: Any, seed: int, momentum: Momentum | None
    ) -> None:
        """Only now does the estimator change, so a fit that fails leaves the last one whole."""
        self._model, self._coding, self._seed, self._momentum = model, coding, seed, momentum
        self._whole_network, self.n_features_in_ = None, model.input_size

    def _batch(self, X: Any, lengths: Any, model: SequenceModel | None, name: str = "X") -> Batch:
        batch = as_batch(X, lengths, name)
        if model is not None:
            self._require_width(batch.x.shape[2], model.input_size)
        return batch

    def _outputs(self, X: Any, lengths: Any, ended: bool = True) -> tuple[Floats, Places]:
        """What the whole network gives, or the model before its ending."""
        self._require_fitted()
        model = self._model
        batch = self._batch(X, lengths, model)
        model.require_within_window(batch)
        network = self.to_network() if ended else model.network
        return predict(network, batch), Places(batch, model.every_step)

    def to_network(self) -> Network:
        """A network from raw X to the predictions or the probabilities, which knows its window."""
        self._require_fitted()
        self._whole_network = self._whole_network or self._ended(self._model, self._coding)
        return self._whole_network

    def quantize(self, precision: str) -> Self:
        """A copy that predicts with `Network.quantize`'s weights. `partial_fit` refuses it."""
        self._require_fitted()
        return self._with_model(self._model.quantized(precision), None)

    def _with_window(self, window: int | str | None) -> Self:
        model = replace(self._model, window=window if window is None else checked_window(window))
        return self._with_model(model, self._momentum)

    def _with_model(self, model: SequenceModel, momentum: Momentum | None) -> Self:
        other = copy.copy(self)
        other.loss_curve_ = list(self.loss_curve_)
        other._keep(model, self._coding, self._seed, momentum)
        return other

    @property
    def layer_(self) -> Recurrent[Any]:
        """The trained recurrent layer, or the last of them."""
        self._require_fitted()
        for layer in reversed(self._model.layers):
            if isinstance(layer, Recurrent):
                return layer
        raise AttributeError("this estimator's network has no recurrent layer")

    @property
    def window_(self) -> int | None:
        """The steps of the longest sequence that it was trained on, if that is known."""
        return self.to_network().window

    @property
    def n_iter_(self) -> int:
        self._require_fitted()
        return len(self.loss_curve_)

    def _summary(self) -> dict[str, object]:
        path = self._model.linear_path
        lines = super()._summary() | {"window": self._model.window}
        if path:
            lines["linear path"] = f"the last {path.kernel_size} steps"
        of_layers = self._model.network._summary().items()
        return lines | {name: text for name, text in of_layers if name.endswith("weights")}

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
            momentum = Momentum(updates, fields.floats("adamw_moments", 2, None))
        coding = estimator._coding_from(fields, model.output_size)
        estimator._keep(model, coding, fields.take("seed", int), momentum)
        estimator.loss_curve_ = fields.array("loss_curve", None).tolist()
        estimator.validation_loss_curve_ = fields.array("validation_loss_curve", None).tolist()
        estimator.best_epoch_ = fields.take("best_epoch", int)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
