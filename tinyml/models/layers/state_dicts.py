"""Weights under PyTorch's names: what they say about a layer, and whether they all fit it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tinyml.runtime.arrays import FLOAT32, FLOAT64, Floats, FloatType, as_floats, require_finite

_FIRST = "weight_ih_l0"


class Found(NamedTuple):
    tensors: dict[str, Floats]
    sizes: tuple[int, int, int, bool]  # Inputs, hidden units, layers, bidirectional.
    dtype: FloatType


def names(layers: int, bidirectional: bool) -> list[str]:
    return [
        f"{tensor}_l{layer}{direction}"
        for layer in range(layers)
        for direction in ("", "_reverse")[: 1 + bidirectional]
        for tensor in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    ]


def read(weights: Any, prefix: str, gates: int) -> Found:
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must map names to arrays, got {type(weights).__name__}")
    keys = [str(key) for key in weights]
    if prefix and prefix + _FIRST not in keys and f"{prefix}.{_FIRST}" in keys:
        prefix += "."
    if prefix + _FIRST not in keys:
        hints = [f"prefix={key.removesuffix(_FIRST)!r}" for key in keys if key.endswith(_FIRST)]
        hint = f": try {' or '.join(hints)}" if hints else ""
        raise ValueError(f"there is no tensor named {prefix + _FIRST!r}{hint}")

    given = {str(key)[len(prefix) :]: key for key in weights if str(key).startswith(prefix)}
    layers = sum(bool(re.fullmatch(r"weight_ih_l\d+", name)) for name in given)
    bidirectional = f"{_FIRST}_reverse" in given
    wanted = names(layers, bidirectional)
    if not any(name.startswith("bias") for name in given):  # PyTorch's bias=False.
        wanted = [name for name in wanted if not name.startswith("bias")]
    if unused := sorted(given.keys() - set(wanted)):
        raise ValueError(f"this layer has no use for {', '.join(prefix + n for n in unused)}")
    if missing := [name for name in wanted if name not in given]:
        raise ValueError(f"missing tensors: {', '.join(prefix + name for name in missing)}")

    tensors = {name: as_floats(weights[given[name]], prefix + name) for name in wanted}
    first, recurrent = tensors[_FIRST], tensors["weight_hh_l0"]
    if first.ndim != 2 or recurrent.ndim != 2 or len(recurrent) != gates * recurrent.shape[1]:
        raise ValueError(
            f"{prefix}{_FIRST} and {prefix}weight_hh_l0 must have shapes ({gates}·H, D) and "
            f"({gates}·H, H), got {first.shape} and {recurrent.shape}; "
            "an LSTM has 4 gates and a GRU 3"
        )
    dtype = FLOAT32 if all(tensor.dtype == FLOAT32 for tensor in tensors.values()) else FLOAT64
    return Found(tensors, (first.shape[1], recurrent.shape[1], layers, bidirectional), dtype)


def copy_into(views: dict[str, Floats], tensors: dict[str, Floats], prefix: str) -> None:
    for name, tensor in tensors.items():
        view, label = views[name], prefix + name
        if tensor.shape != view.shape:
            raise ValueError(f"{label} must have shape {view.shape}, got {tensor.shape}")
        require_finite(tensor, label)
        view[...] = as_floats(tensor, label, view.dtype)


def from_gates(gates: Mapping[str, Any]) -> dict[str, Floats]:
    """One layer's tensors from each gate's (Wx, Wh, b), given in PyTorch's order."""
    checked: list[list[Floats]] = []
    for gate, parts in gates.items():
        if not isinstance(parts, tuple | list) or len(parts) != 3:
            raise TypeError(f"{gate} must be (Wx, Wh, b)")
        labels = [f"{gate}'s {part}" for part in ("Wx", "Wh", "b")]
        arrays = [as_floats(part, label) for part, label in zip(parts, labels, strict=True)]
        checked.append(arrays)
        if (first := checked[0][0]).ndim != 2:
            raise ValueError(f"{labels[0]} must have shape (D, H), got {first.shape}")
        hidden = first.shape[1]
        shapes = first.shape, (hidden, hidden), (hidden,)
        for array, label, shape in zip(arrays, labels, shapes, strict=True):
            if array.shape != shape:
                raise ValueError(f"{label} must have shape {shape}, got {array.shape}")
            require_finite(array, label)
    wx, wh, bias = (np.hstack(part).T for part in zip(*checked, strict=True))
    return dict(zip(names(1, False), (wx, wh, bias, np.zeros_like(bias)), strict=True))
