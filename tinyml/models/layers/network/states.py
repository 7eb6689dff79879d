"""The states of a network's recurrent layers: by layer, and as the columns of one matrix.

The columns are every h, by layer and direction, and then every c.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyml.models.layers.batches import pack_state
from tinyml.models.layers.network.stages import Start
from tinyml.models.layers.recurrent import Recurrent
from tinyml.runtime.arrays import Floats, Indices

Layers = Sequence[Recurrent[Any]]


def state_columns(layers: Layers) -> list[Indices]:
    """For each layer, the columns of its packed state: (h and c × layers × directions, H)."""
    found: list[list[Indices]] = [[] for _ in layers]
    position = 0
    for part in (0, 1):
        for own, layer in zip(found, layers, strict=True):
            if part < layer._state_parts:
                size = layer._state_rows // layer._state_parts * layer.hidden_size
                own.append(np.arange(position, position + size).reshape(-1, layer.hidden_size))
                position += size
    return [np.concatenate(own) for own in found]


def as_matrix(states: list[Any]) -> Floats:
    """(B, columns), from each layer's state in its own form."""
    pairs = [state if type(state) is tuple else (state, ()) for state in states]
    return np.concatenate([row for part in (0, 1) for pair in pairs for row in pair[part]], 1)


def initial_starts(states: Sequence[Any] | None, layers: Layers) -> list[Start]:
    """From the constructor's `initial_state`."""
    if states is None:
        return [None] * len(layers)
    _require_one_each(states, layers, "initial_state")
    starts: list[Start] = []
    for state, layer in zip(states, layers, strict=True):
        if type(state) is int:
            form = "_state_rows", "_state_parts", "hidden_size"
            if not 0 <= state < len(starts) or any(
                getattr(layer, name) != getattr(layers[state], name) for name in form
            ):
                raise ValueError(f"{layer} can start only from an earlier layer with a like state")
        elif state is not None:
            packed = _packed(state, "initial_state", layer, None)
            state = packed if packed.any() else None
        starts.append(state)
    return starts


def given_starts(states: Any, layers: Layers, usual: list[Start], rows: int | None) -> list[Start]:
    """From a call's `state`, for `rows` rows or for one sequence. None keeps the usual one."""
    _require_one_each(states, layers, "state")
    return [
        start if state is None else _packed(state, "state", layer, rows)
        for state, layer, start in zip(states, layers, usual, strict=True)
    ]


def starts_with(
    values: Floats, columns: Indices, layers: Layers, usual: list[Start]
) -> list[Start]:
    """The usual starts, but for `values`, (B, ·), in these columns."""
    places, starts = state_columns(layers), list(usual)
    sources = np.full(sum(own.size for own in places), -1)
    sources[columns] = np.arange(len(columns))
    for number, (own, layer, start) in enumerate(zip(places, layers, usual, strict=True)):
        if (source := sources[own]).max() >= 0:
            others = start if isinstance(start, np.ndarray) else 0
            packed = np.where(source[:, None] >= 0, values[:, source].swapaxes(0, 1), others)
            starts[number] = np.ascontiguousarray(packed, layer.dtype)
    return starts


def _require_one_each(states: Any, layers: Layers, name: str) -> None:
    if not hasattr(states, "__len__") or len(states) != len(layers):
        raise ValueError(f"{name} needs an entry for each of {len(layers)} recurrent layers")


def _packed(state: Any, name: str, layer: Recurrent[Any], rows: int | None) -> Floats:
    shape = layer._state_rows, 1 if rows is None else rows, layer.hidden_size
    return pack_state(state, name, layer._state_parts, shape, rows is not None, layer.dtype)
