"""The weights of a sequence estimator, and its outputs."""

from __future__ import annotations

from copy import copy
from typing import Any, Self

import numpy as np

from tinyml.models.layers.batches import Batch
from tinyml.models.layers.dense import Dense, Rescale
from tinyml.models.layers.network import Layer, Network
from tinyml.models.layers.recurrent import LSTM, Recurrent
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields


class SequenceModel:
    """`weight @ h + bias`, where h is the last layer's final h on `(x - offset) * factor`.

    `scaling` is (offset, factor). Only a `Trainer` changes the weights, and only in its own copy.
    """

    def __init__(self, layer: Recurrent[Any], weight: Floats, bias: Floats, scaling: Floats):
        self.layer, self.scaling, self.outputs = layer, scaling, len(bias)
        self.weight, self.bias = (
            np.array(weight, layer.dtype, order="C"),
            np.array(bias, layer.dtype),
        )

    @classmethod
    def start(
        cls,
        layer: Recurrent[Any],
        outputs: int,
        scaling: Floats,
        steps: int,
        rng: np.random.Generator,
    ) -> Self:
        """A new model on a new layer, half of whose units start with memories of up to `steps`.

        With PyTorch's biases every unit forgets half its state at each step, and what happened
        50 steps back leaves no gradient (Tallec and Ollivier's chrono initialisation). The other
        half stay quick, which suits forecasts.
        """
        size = layer.hidden_size
        for name, bias in layer._tensors().items():
            if name.startswith("bias_ih"):
                # The second gate keeps the state: an LSTM's forget gate, a GRU's update gate.
                keep = rng.uniform(0, np.log(max(steps - 1, 1)), size // 2)
                bias[size : size + len(keep)] = keep
                if isinstance(layer, LSTM):
                    bias[: len(keep)] = -keep
        layer._stack.pack()
        bound = layer.output_size**-0.5
        weight = rng.uniform(-bound, bound, (outputs, layer.output_size))
        return cls(layer, weight, np.zeros(outputs), scaling)

    def copy(self) -> Self:
        return type(self)(copy(self.layer), self.weight, self.bias, self.scaling)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.layer, self.weight, self.bias, self.scaling)

    def layers(self, activation: str = "linear") -> list[Layer]:
        """The same model, for a `Network`."""
        offset, factor = self.scaling
        head = Dense.from_weights(self.weight, self.bias, activation)
        return [Rescale(len(offset), mean=offset, factor=factor), self.layer, head]

    def to_fields(self) -> dict[str, Any]:
        return {
            "layer": self.layer,
            "head_weight": self.weight,
            "head_bias": self.bias,
            "input_scaling": self.scaling,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        layer = fields.take("layer", Recurrent)
        weight = fields.floats("head_weight", None, layer.output_size)
        scaling = np.ascontiguousarray(fields.floats("input_scaling", 2, layer.input_size), float)
        return cls(layer, weight, fields.floats("head_bias", len(weight)), scaling)

    @property
    def size(self) -> int:
        return sum(
            tensor.size for tensor in [*self.layer._tensors().values(), self.weight, self.bias]
        )

    def threads(self, batch: Batch, rows: int, pieces: int, passes: int = 1) -> int:
        return pieces

    def predict(
        self, batch: Batch, rows: Indices | None = None, probabilities: bool = False
    ) -> Floats:
        network = Network(self.layers("softmax" if probabilities else "linear"))
        x, lengths, size = batch.given, batch.lengths, max(2**17 // batch.given[0].size, 144)
        parts = (slice(at, at + size) for at in range(0, batch.rows, size))
        out: Floats = np.concatenate(
            [network.predict(x[it], None if lengths is None else lengths[it]) for it in parts]
        )
        return out if rows is None else out[rows]
