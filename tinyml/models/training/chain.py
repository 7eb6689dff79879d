"""A network's weights as the one vector that the training kernels change, and the way back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyml._native import training as native
from tinyml.models.layers.dense import Dense, Rescale
from tinyml.models.layers.network import Layer
from tinyml.models.layers.recurrent import Recurrent
from tinyml.runtime.arrays import FLOAT32, FLOAT64, Floats, FloatType, Indices


class Chain:
    """A copy of `layers`, of which the first `freeze` keep their weights. So does any Rescale.

    `output` and `initial_state` mean what they do for a `Network`.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        output: str = "final",
        freeze: int = 0,
        initial_state: Sequence[Any] | None = None,
    ) -> None:
        self._layers: list[Any] = list(layers)
        self.every_step = output == "sequence"
        require_trainable(layers, freeze)
        if not all(map(is_trainable, layers)):
            raise ValueError("a chain runs only LSTM, GRU, Dense and Rescale layers")
        weighted = [n for n, layer in enumerate(layers) if not isinstance(layer, Rescale)]
        self._trained = [n for n in weighted if n >= freeze]
        self.dtype = precision_of(layers)
        self.native = self._stages(output, freeze, initial_state)
        # A stack's layers are a stage each, and their matrices together are the stack's.
        places = iter(self.native.finish())
        self._places: dict[int, tuple[slice, int]] = {}
        for n in weighted:
            own = [next(places) for _ in range(getattr(layers[n], "num_layers", 1))]
            self._places[n] = slice(own[0][0], own[-1][1]), own[0][2]
            self._copy_in(n)
        self.native.pack()
        self.size = len(self.parameters)

    def _stages(self, output: str, freeze: int, states: Sequence[Any] | None) -> native.Chain:
        layers, first = self._layers, self._layers[0]
        recurrent = [n for n, layer in enumerate(layers) if isinstance(layer, Recurrent)]
        # The kernels normalise in float64 as they read, so raw readings lose no precision.
        scaling = np.array([np.zeros(first.input_size), np.ones(first.input_size)])
        absorbed = 0  # The layers that `scaling` stands for.
        if isinstance(first, Rescale) and first.activation == "linear" and not first.offset.any():
            scaling[0], scaling[1], absorbed = first.mean, first.factor, 1
        most_stages = 1 + sum(getattr(layer, "num_layers", 1) for layer in layers)
        chain = native.Chain(scaling, self.dtype, most_stages)
        if not recurrent and not self.every_step:
            chain.add_last_step()
        for n, layer in enumerate(layers[absorbed:], absorbed):
            if isinstance(layer, Recurrent):
                state = states[recurrent.index(n)] if states else None
                picks = output if n == recurrent[-1] else "sequence"
                self._add_stack(chain, layer, state, picks, n >= freeze)
            elif isinstance(layer, Dense):
                chain.add_dense(layer.output_size, layer.activation, layer.alpha or 0, n >= freeze)
            elif isinstance(layer, Rescale):
                table = np.array([layer.mean, layer.factor, layer.offset], self.dtype)
                chain.add_rescale(table, layer.activation, layer.alpha or 0)
        return chain

    def _add_stack(
        self, chain: native.Chain, stack: Recurrent[Any], state: Any, output: str, trained: bool
    ) -> None:
        if output == "last" and not stack.bidirectional:
            output = "final"
        size, count = stack.hidden_size, stack.num_layers
        for number in range(count):
            first = None
            if state is not None:
                parts = np.array(state, self.dtype).reshape(stack._state_parts, count, -1, size)
                first = np.ascontiguousarray(parts[:, number]).reshape(-1, 1, size)
            final = output == "final" and number == count - 1
            chain.add_recurrent(
                stack._kind, size, stack.bidirectional, *stack.variant, first, final, trained
            )
        if output == "last":
            chain.add_last_step()

    @property
    def parameters(self) -> Floats:
        """Every weight, with the kernels' padding. Call `native.pack` after changing it."""
        return self.native.parameters

    def _matrix(self, number: int, vector: Floats) -> Floats:
        place, stride = self._places[number]
        return vector[place].reshape(-1, stride)

    def _copy_in(self, number: int) -> None:
        layer, matrix = self._layers[number], self._matrix(number, self.parameters)
        if isinstance(layer, Dense):
            matrix[:-1, : layer.output_size] = layer.weight.T
            matrix[-1, : layer.output_size] = layer.bias
        else:
            columns = layer._gates * layer.hidden_size
            matrix[:, :columns] = layer._stack.parameters[:, :columns]

    def _tensors(self, number: int, vector: Floats) -> dict[str, Floats]:
        """One layer's views of a vector that is laid out as `parameters`."""
        layer, matrix = self._layers[number], self._matrix(number, vector)
        if isinstance(layer, Recurrent):
            return layer._tensors(matrix)
        return {
            "weight": matrix[:-1, : layer.output_size].T,
            "bias": matrix[-1, : layer.output_size],
        }

    def trained_places(self) -> Indices:
        """Where `parameters` has each trained weight, in the order of the layers' state dicts."""
        places: Any = np.arange(self.size)
        views = [view for n in self._trained for view in self._tensors(n, places).values()]
        return np.concatenate(views, axis=None, dtype=np.intp)

    def layers(self) -> list[Layer]:
        """New layers with the current weights. Those that are not trained are the originals."""
        layers = self._layers.copy()
        for n in self._trained:
            old, tensors = layers[n], self._tensors(n, self.parameters)
            if isinstance(old, Dense):
                weight, bias = tensors.values()
                layers[n] = Dense.from_weights(
                    weight, bias, old.activation, alpha=old.alpha, dtype=old.dtype
                )
            else:
                options = {"batch_first": old.batch_first, "variant": old.variant}
                layers[n] = old.from_state_dict(tensors, dtype=old.dtype, **options)
        return layers


def precision_of(layers: Sequence[Layer]) -> FloatType:
    """The widest of the layers that have weights to train."""
    weighted = (it for it in layers if isinstance(it, Recurrent | Dense))
    return FLOAT64 if any(layer.dtype == FLOAT64 for layer in weighted) else FLOAT32


def is_trainable(layer: Layer) -> bool:
    """Whether a chain can take gradients through it."""
    quantised = getattr(layer, "quantization", None) is not None
    return isinstance(layer, Recurrent | Dense | Rescale) and not quantised


def require_trainable(layers: Sequence[Layer], freeze: int) -> None:
    last = max((n for n, layer in enumerate(layers, 1) if not is_trainable(layer)), default=0)
    if last > freeze:
        raise ValueError(
            f"layer {last} is {layers[last - 1]}, but only LSTM, GRU and Dense layers in full "
            f"precision train: freeze={last} keeps it and all before it"
        )
    if all(isinstance(layer, Rescale) for layer in layers[freeze:]):
        raise ValueError(f"freeze={freeze} leaves no layer to train")
