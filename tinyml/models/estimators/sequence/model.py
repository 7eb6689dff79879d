"""The layers of a sequence estimator, and the network that they make."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tinyml.models.layers.batches import Batch
from tinyml.models.layers.convolution import Conv1D
from tinyml.models.layers.dense import Dense, Rescale
from tinyml.models.layers.masking import Masking
from tinyml.models.layers.network import Layer, Network
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.reshaping import LastStep
from tinyml.models.layers.residual import Residual, leaves
from tinyml.models.layers.sequences import StepsError
from tinyml.models.training.chain import Chain, is_trainable, precision_of, require_trainable
from tinyml.runtime.arrays import Floats, FloatType, as_floats
from tinyml.runtime.model_file.fields import Fields

# Overlapping windows go through a network in parts, since its first layer makes a copy.
_NUMBERS_PER_PART, _LEAST_ROWS_PER_PART = 2**17, 288


@dataclass(frozen=True)
class SequenceModel:
    """From raw readings to normalised targets, or to logits.

    `linear_path` reads what the first layer gives, and is added to what the last one gives.
    `output`, `window` and `initial_state` are as a `Network` takes them. `one_length` says that
    every training sequence had `window` steps.
    """

    layers: tuple[Layer, ...]
    output: str
    window: int | str | None
    initial_state: tuple[Any, ...] | None = None
    linear_path: Conv1D | None = None
    one_length: bool = False

    @classmethod
    def of(cls, network: Network, layers: list[Layer]) -> Self:
        """A network with `layers` for its own. It may be one that `with_ending` made."""
        path: Conv1D | None = None
        if len(layers) == 2 and isinstance(layers[0], Rescale) and isinstance(layers[1], Residual):
            match _unpicked(layers[1].shortcut, network.output):
                case [Conv1D(activation="linear") as path]:
                    layers = [layers[0], *_unpicked(layers[1].layers, network.output)]
        states = network.initial_state
        given = states if any(state is not None for state in states) else None
        return cls(tuple(layers), network.output, network._window, given, path)

    @property
    def every_step(self) -> bool:
        return self.output == "sequence"

    @property
    def input_size(self) -> int:
        return getattr(self.layers[0], "input_size", None) or self.network.input_size

    @property
    def output_size(self) -> int:
        return getattr(self.layers[-1], "output_size", None) or self.network.output_size

    @property
    def scaling(self) -> Floats:
        """The means and the factors of a model whose first layer normalises."""
        first: Any = self.layers[0]
        return np.array([first.mean, first.factor])

    def with_scaling(self, scaling: Floats) -> Self:
        return replace(self, layers=(normaliser(scaling), *self.layers[1:]))

    def with_head_times(self, factor: float) -> Self:
        """For a model whose last layer is dense and linear."""
        head: Any = self.layers[-1]
        scaled = Dense.from_weights(factor * head.weight, factor * head.bias, dtype=head.dtype)
        return replace(self, layers=(*self.layers[:-1], scaled))

    def quantized(self, precision: str) -> Self:
        network = self.network.quantize(precision)
        return replace(self.of(network, list(network.layers)), one_length=self.one_length)

    def fitted_to(self, batch: Batch) -> Self:
        """With the window of a first fit on these sequences."""
        shortest, longest = length_range(batch)
        return replace(self, window=longest, one_length=shortest == longest)

    def also_fitted_to(self, batch: Batch) -> Self:
        if self.window is None:
            return self
        new = self.fitted_to(batch)
        if isinstance(self.window, str):  # It was unknown.
            return new
        one_length = self.one_length and new.one_length and new.window == self.window
        return replace(self, window=max(self.window, length_range(batch)[1]), one_length=one_length)

    def require_within_window(self, batch: Batch) -> None:
        """A cell that always ran so many steps may count them, and go astray after the last."""
        longest, window = length_range(batch)[1], self.window
        if self.one_length and isinstance(window, int) and longest > window:
            raise StepsError(
                f"the model was trained on exactly {window} steps and may be far off on more, got "
                f"{longest}: give it the latest, X[:, -{window}:], or use to_network().predict to "
                "run them all"
            )

    @cached_property
    def network(self) -> Network:
        return self.with_ending()

    def with_ending(self, *ending: Layer) -> Network:
        """The network, followed by more layers."""
        layers = self.layers
        if self.linear_path:
            layers = layers[0], Residual(layers[1:], [self.linear_path])
        return self._network_of((*layers, *ending))

    def _network_of(self, layers: tuple[Layer, ...]) -> Network:
        return Network(layers, self.output, window=self.window, initial_state=self.initial_state)

    def baseline(self, batch: Batch) -> Floats | None:
        """The linear path's outputs, as (rows, steps or 1, outputs)."""
        if self.linear_path is None:
            return None
        outputs = predict(Network([self.layers[0], self.linear_path], self.output), batch)
        return outputs if self.every_step else outputs[:, None]

    @property
    def _only_masks(self) -> bool:
        """Whether the first layer is Masking, and leaving its steps out does the same."""
        first, *rest = self.layers
        return (
            isinstance(first, Masking)
            and self.output == "final"
            and all(map(is_trainable, rest))
            and any(isinstance(layer, Recurrent) for layer in rest)
        )

    def _front_size(self, freeze: int) -> int:
        """Frozen layers that the trainer cannot run are run once, beforehand."""
        if self._only_masks:
            return 1
        require_trainable(self.layers, freeze)
        return 0 if all(map(is_trainable, self.layers)) else freeze

    def chain(self, freeze: int) -> Chain:
        front = self._front_size(freeze)
        if front and self.initial_state and not self._only_masks:
            raise ValueError("a network with these layers trains only from the zero state")
        return Chain(self.layers[front:], self.output, max(freeze - front, 0), self.initial_state)

    def chain_inputs(self, batch: Batch, freeze: int) -> Batch:
        size = self._front_size(freeze)
        if not size:
            return batch
        front, rest = self.layers[:size], self.layers[size:]
        if self._only_masks and isinstance(front[0], Masking):
            return _without_steps_of(front[0].value, batch, precision_of(rest))
        if not (self.every_step or any(isinstance(layer, Recurrent) for layer in rest)):
            features = predict(Network(front, self.output), batch)
            return Batch(features[:, None], None, None, None, True, batch.name)
        if any(isinstance(layer, Masking) for layer in front):
            raise ValueError(
                "this network cannot train behind Masking: make it without that layer, and give "
                "lengths"
            )
        features = predict(Network(front, "sequence"), batch)
        if features.shape[1] != len(batch.x) and (self.every_step or batch.lengths is not None):
            raise ValueError(
                "the frozen layers change the number of steps, so rows must have one length "
                "and one target"
            )
        return Batch(features, batch.lengths, None, None, True, batch.name)

    def trained(self, chain: Chain) -> Self:
        layers = chain.layers()
        return replace(self, layers=(*self.layers[: -len(layers)], *layers))

    def to_fields(self) -> dict[str, Any]:
        return {
            "network": self._network_of(self.layers),
            "linear_path": self.linear_path,
            "one_length": self.one_length,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        network = fields.take("network", Network)
        model = cls.of(network, list(network.layers))
        model = replace(model, one_length=fields.take("one_length", bool))
        if (path := fields.take("linear_path", Conv1D | None)) is not None:
            model = replace(model, linear_path=path)
        model.network  # noqa: B018 (it checks that the layers fit together)
        return model


def _unpicked(branch: tuple[Layer, ...], output: str) -> list[Layer]:
    """Without the `LastStep` of an import, where the network would take that step anyway."""
    two_way = any(getattr(layer, "bidirectional", False) for layer in leaves(branch))
    return [
        layer
        for layer in branch
        if not (isinstance(layer, LastStep) and output == "final" and (layer.final or not two_way))
    ]


def _without_steps_of(value: float, batch: Batch, dtype: FloatType) -> Batch:
    x = as_floats(batch.given, batch.name, dtype)
    kept = (x != dtype.type(value)).any(axis=2)
    if batch.lengths is not None:
        kept &= np.arange(x.shape[1]) < batch.lengths[:, None]
    kept_first = np.take_along_axis(x, (~kept).argsort(axis=1, kind="stable")[..., None], axis=1)
    return Batch(kept_first, kept.sum(axis=1), None, None, True, batch.name)


def length_range(batch: Batch) -> tuple[int, int]:
    """The steps of its shortest and of its longest sequence."""
    if batch.lengths is None:
        return len(batch.x), len(batch.x)
    return int(batch.lengths.min()), max(int(batch.lengths.max()), 1)


def normaliser(scaling: Floats) -> Rescale:
    return Rescale(scaling.shape[1], mean=scaling[0], factor=scaling[1])


def predict(network: Network, batch: Batch) -> Floats:
    x, lengths = batch.given, batch.lengths
    size = max(_NUMBERS_PER_PART // x[0].size, _LEAST_ROWS_PER_PART)
    parts = (slice(start, start + size) for start in range(0, batch.rows, size))
    try:
        results = [network.predict(x[it], None if lengths is None else lengths[it]) for it in parts]
    except StepsError:
        raise
    except ValueError:
        raise batch.not_finite_error() from None
    joined: Floats = results[0] if len(results) == 1 else np.concatenate(results)
    return joined
