"""What a given network must be like for an estimator to fine-tune it."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml.models.layers.network import Network


def require_output_for_each_step(network: Network, steps: int) -> None:
    no_rows = np.zeros((steps, 0, network.input_size), network.dtype)
    if (given := len(network._plan.run(no_rows, None, network._starts)[0])) != steps:
        raise ValueError(
            f"the network turns {steps} steps into {given}, but training needs one output for each "
            "sequence or for each of its steps: train a Network of its layers without those that "
            "change the number of steps, with a sample_weight of 0 at steps that have no target"
        )


def require_plain(network: Any) -> Network:
    """One array in and the last layer's output out, though an import's axes may be in any order."""
    if not isinstance(network, Network):
        raise TypeError(f"network must be a tinyml.Network, not {type(network).__name__}")
    output, *others = network.signature.outputs
    whole = output.is_in_order and output.columns.size == network.output_size
    chained = any(isinstance(state, int) for state in network.initial_state)
    if others or output.of_states or not whole or network.signature.state_inputs or chained:
        raise ValueError(
            "only a network whose one output is its last layer's can be trained, and not one "
            "that takes, gives or passes on states"
        )
    return network
