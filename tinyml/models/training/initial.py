"""The weights that training starts from."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml.models.layers.dense import Dense
from tinyml.models.layers.recurrent import LSTM, Recurrent


def lengthen_memories(new_layer: Recurrent[Any], steps: int, rng: np.random.Generator) -> None:
    """Give half of a layer's units memories of up to `steps`, before anything else has seen it.

    With PyTorch's biases every unit forgets half its state at each step, and what happened
    50 steps back leaves no gradient (Tallec and Ollivier's chrono initialisation). The other
    half stay quick, which suits forecasts.
    """
    size = new_layer.hidden_size
    for name, bias in new_layer._tensors().items():
        if name.startswith("bias_ih"):
            # The second gate keeps the state: an LSTM's forget gate, a GRU's update gate.
            keep = rng.uniform(0, np.log(max(steps - 1, 1)), size // 2)
            bias[size : size + len(keep)] = keep
            if isinstance(new_layer, LSTM):
                bias[: len(keep)] = -keep
    new_layer._stack.pack()


def new_head(layer: Recurrent[Any], outputs: int, rng: np.random.Generator) -> Dense:
    """A linear layer to follow `layer`, with PyTorch's weights and no bias."""
    bound = layer.output_size**-0.5
    weight = rng.uniform(-bound, bound, (outputs, layer.output_size))
    return Dense.from_weights(weight, dtype=layer.dtype)
