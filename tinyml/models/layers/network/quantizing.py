"""A chain of layers with integer weights."""

from __future__ import annotations

from collections.abc import Sequence

from tinyml.models.layers.convolution import Conv1D
from tinyml.models.layers.dense import Dense, Rescale
from tinyml.models.layers.normalization import LayerNorm
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.residual import Layer, Residual
from tinyml.runtime.arrays import FLOAT32


def quantized(layers: Sequence[Layer], precision: str, bounded: bool = False) -> list[Layer]:
    """`bounded` says that the chain's input lies within ±1, and so cannot be in raw units."""
    done: list[Layer] = []
    for layer in layers:
        if isinstance(layer, Residual):
            branches = (quantized(it, precision, bounded) for it in (layer.layers, layer.shortcut))
            layer, bounded = Residual(*branches), False
        elif isinstance(layer, Recurrent):
            layer, bounded = layer._quantize(precision, bounded), layer.variant.activation == "tanh"
        elif isinstance(layer, Dense | Rescale):
            layer, bounded = layer._quantize(precision, bounded), _squashes(layer)
        elif isinstance(layer, Conv1D):
            dense = layer._dense._quantize(precision, bounded)
            layer, bounded = layer._with_dense(dense), _squashes(dense)
        elif isinstance(layer, LayerNorm):
            size, weight, bias = layer.input_size, layer.weight, layer.bias
            layer = LayerNorm(size, weight=weight, bias=bias, epsilon=layer.epsilon, dtype=FLOAT32)
            bounded = False
        done.append(layer)  # The other layers only move or average what they are given.
    return done


def _squashes(layer: Dense | Rescale) -> bool:
    return layer.activation in ("tanh", "sigmoid")
