"""The weights of a sequence estimator, and its outputs."""

from __future__ import annotations

from copy import copy
from typing import Any, Self

import numpy as np

from tinyml._native import recurrent as native
from tinyml.models.layers.batches import Batch
from tinyml.models.layers.dense import Dense, Rescale
from tinyml.models.layers.network_plan import Layer
from tinyml.models.layers.recurrent import LSTM, Recurrent
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields
from tinyml.runtime.threads import threads_for


class SequenceModel:
    """`weight @ h + bias`, where h is the last layer's final h on `(x - offset) * factor`.

    `scaling` is (offset, factor). Only a `Trainer` changes the weights, and only in its own copy.
    """

    def __init__(self, layer: Recurrent[Any], weight: Floats, bias: Floats, scaling: Floats):
        self.layer, self.scaling, self.outputs = layer, scaling, len(bias)
        self.head = np.zeros(native.head_size(layer.output_size, self.outputs), layer.dtype)
        self.weight, self.bias = self._split_head(self.head)
        self.weight[...], self.bias[...] = weight, bias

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

    def _split_head(self, head: Floats) -> tuple[Floats, Floats]:
        weights = self.outputs * self.layer.output_size
        return head[:weights].reshape(self.outputs, -1), head[weights : weights + self.outputs]

    def tensors(self, flat: Floats) -> list[Floats]:
        """Views of a vector laid out as the stack's parameters and then the head."""
        like = self.layer._stack.parameters
        matrix, head = flat[: like.size].reshape(like.shape), flat[like.size :]
        return [*self.layer._tensors(matrix).values(), *self._split_head(head)]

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

    def kernel_arguments(
        self, batch: Batch
    ) -> tuple[native.Stack, Floats, Indices | None, Floats, Floats, int]:
        return self.layer._stack, batch.x, batch.lengths, self.scaling, self.head, self.outputs

    def threads(self, batch: Batch, rows: int, pieces: int, passes: int = 1) -> int:
        steps = rows * batch.total_steps // max(batch.rows, 1)
        return threads_for(passes * steps * self.layer._size, pieces)

    def predict(
        self, batch: Batch, rows: Indices | None = None, probabilities: bool = False
    ) -> Floats:
        """The outputs, or their softmax, for every row or for `rows`."""
        out = np.empty((batch.rows, self.outputs), self.layer.dtype)
        job = native.Prediction(*self.kernel_arguments(batch), out, probabilities)
        count = batch.rows if rows is None else len(rows)
        threads = self.threads(batch, count, count)
        job.visit(batch.order if rows is None else batch.longest_first(rows), threads)
        batch.run(job, threads)
        return out if rows is None else out[rows]
