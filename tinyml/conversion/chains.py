"""From other programs' weights to layers, and from many small layers to a few."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyml.models.layers import state_dicts
from tinyml.models.layers.dense import Dense, Rescale, Stepwise
from tinyml.models.layers.network import Layer, Network
from tinyml.models.layers.recurrent import GRU, LSTM, Recurrent, Variant
from tinyml.runtime.arrays import Floats

CELLS: dict[str, type[Recurrent[Any]]] = {"LSTM": LSTM, "GRU": GRU}
# A letter a gate. The candidate is g.
PYTORCH_GATES = {"LSTM": "ifgo", "GRU": "rzg"}
KERAS_GATES = {"LSTM": "ifgo", "GRU": "zrg"}
ONNX_GATES = {"LSTM": "iofg", "GRU": "zrg"}


class Link(NamedTuple):
    layer: Layer
    start: Floats | None = None  # A recurrent layer's (h and c, layers·directions, H).


def reordered(tensor: Floats, given: str, wanted: str) -> Floats:
    gates = dict(zip(given, np.split(tensor, len(given)), strict=True))
    return np.concatenate([gates[gate] for gate in wanted])


def recurrent_layer(
    cell: str, gates: str, directions: Sequence[Sequence[Floats]], variant: Variant
) -> Recurrent[Any]:
    """From each direction's input weights, recurrent weights and two biases, gates first."""
    tensors = (reordered(it, gates, PYTORCH_GATES[cell]) for part in directions for it in part)
    weights = dict(zip(state_dicts.names(1, len(directions) == 2), tensors, strict=True))
    return CELLS[cell].from_state_dict(weights, batch_first=True, variant=variant)


def network_of(links: Sequence[Link], output: str, batch_first: bool = True) -> Network:
    """A network in which neighbours that make one layer are one."""
    groups: list[list[Link]] = []
    for link in links:
        before = groups[-1][-1].layer if groups else None
        if before and _stack_together(before, link.layer):
            groups[-1].append(link)
        elif before and (both := _fused(before, link.layer)):
            groups[-1] = [Link(both)]
        else:
            groups.append([link])
    joined = [_stacked(group) if len(group) > 1 else group[0] for group in groups]
    starts = [
        start if start is None or isinstance(layer, LSTM) else start[0]
        for layer, start in joined
        if isinstance(layer, Recurrent)
    ]
    layers = [link.layer for link in joined]
    return Network(layers, output, batch_first=batch_first, initial_state=starts)


def _stack_together(first: Layer, second: Layer) -> bool:
    same = "_kind", "hidden_size", "bidirectional", "dtype", "variant"
    return (
        isinstance(first, Recurrent)
        and isinstance(second, Recurrent)
        and all(getattr(first, name) == getattr(second, name) for name in same)
    )


def _stacked(links: list[Link]) -> Link:
    layers: list[Any] = [link.layer for link in links]
    first = layers[0]
    names = state_dicts.names(len(layers), first.bidirectional)
    tensors = (tensor for layer in layers for tensor in layer._tensors().values())
    weights = dict(zip(names, tensors, strict=True))
    zeros = np.zeros((first._state_parts, 1 + first.bidirectional, first.hidden_size))
    return Link(
        first.from_state_dict(weights, batch_first=True, variant=first.variant),
        np.concatenate([zeros if link.start is None else link.start for link in links], 1),
    )


def _steps_used(layer: Stepwise) -> list[int]:
    """Which of subtracting, multiplying, adding and activating a layer does."""
    if isinstance(layer, Dense):
        used = [False, True, layer.bias.any()]
    else:
        assert isinstance(layer, Rescale)
        used = [layer.mean.any(), (layer.factor != 1).any(), layer.offset.any()]
    return [step for step, does in enumerate([*used, layer.activation != "linear"]) if does]


def _fused(first: Layer, second: Layer) -> Stepwise | None:
    """One layer that does the very operations of two, so that not even the rounding differs."""
    if not isinstance(first, Dense | Rescale) or not isinstance(second, Rescale):
        return None
    if not (steps := _steps_used(second)):
        return first
    if first.dtype != second.dtype or max(_steps_used(first), default=-1) >= steps[0]:
        return None
    options: dict[str, Any] = {"activation": second.activation, "alpha": second.alpha}
    if isinstance(first, Dense):
        return Dense.from_weights(first.weight, first.bias + second.offset, **options)
    return Rescale(
        first.input_size,
        mean=first.mean + second.mean,
        factor=first.factor * second.factor,
        offset=first.offset + second.offset,
        dtype=first.dtype,
        **options,
    )
