"""Other programs' recurrent weights as layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyml.models.layers import state_dicts
from tinyml.models.layers.recurrent import GRU, LSTM, Recurrent, Variant
from tinyml.runtime.arrays import Floats

# A letter a gate. The candidate is g, which is all that a plain RNN has.
PYTORCH_GATES = {"LSTM": "ifgo", "GRU": "rzg", "RNN": "g"}
KERAS_GATES = {"LSTM": "ifgo", "GRU": "zrg", "RNN": "g"}
ONNX_GATES = {"LSTM": "iofg", "GRU": "zrg", "RNN": "g"}
# Hard-sigmoid gates of slope 1 are exactly open and exactly shut at these biases.
_OPEN, _SHUT = 1.0, -1.0


def reordered(tensor: Floats, given: str, wanted: str) -> Floats:
    gates = dict(zip(given, np.split(tensor, len(given)), strict=True))
    return np.concatenate([gates[gate] for gate in wanted])


def recurrent_layer(
    cell: str, gates: str, directions: Sequence[Sequence[Floats]], variant: Variant
) -> Recurrent[Any]:
    """From each direction's input weights, recurrent weights and two biases, gates first."""
    if cell == "RNN":
        directions = [_as_gru(*tensors) for tensors in directions]
        return recurrent_layer("GRU", "rzg", directions, Variant(False, 1.0, variant.activation))
    tensors = (reordered(it, gates, PYTORCH_GATES[cell]) for part in directions for it in part)
    weights = dict(zip(state_dicts.names(1, len(directions) == 2), tensors, strict=True))
    kind = LSTM if cell == "LSTM" else GRU
    return kind.from_state_dict(weights, batch_first=True, variant=variant)


def _as_gru(*tensors: Floats) -> list[Floats]:
    """A plain RNN is a GRU whose reset gate is always open and whose update gate is always shut."""
    gru = [np.concatenate([np.zeros_like(it), np.zeros_like(it), it]) for it in tensors]
    reset, update, _ = np.split(gru[2], 3)
    reset[...], update[...] = _OPEN, _SHUT
    return gru
