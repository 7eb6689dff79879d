"""What a stream would give for each reading of a whole series, at the speed of a batch."""

from __future__ import annotations

import numpy as np

from tinyml.models.layers.network.network import Network
from tinyml.models.layers.network.stream import streamed_operations
from tinyml.runtime.arrays import Floats, as_floats

_NUMBERS_AT_A_TIME = 2**22


def plain_outputs(network: Network, x: Floats) -> Floats:
    """The last layer's output, (N, K) or (N, T, K), for an input in the network's own shape."""
    if signature := network._signature:
        x = signature.arrange_input(x, network.input_size)
        x = x if signature.batch_first else x.swapaxes(0, 1)
        if signature.steps:
            signature.require_steps(x.shape[1], None)
    elif x.ndim == 3 and not network.batch_first:
        x = x.swapaxes(0, 1)
    elif x.ndim == 2 and not network._takes_rows:
        x = x[None]
    return np.asarray(network._with(signature=None, batch_first=True).predict(x))


def along_series(network: Network, x: Floats, window: int | None) -> tuple[int, Floats]:
    """The first reading of `x`, (T, D), that ends a whole window, and the outputs from there on.

    An output is NaN if its window, or without one its own reading, has a NaN.
    """
    if x.shape[1] != network.input_size:
        raise ValueError(f"the network takes {network.input_size} inputs, got {x.shape[1]}")
    x, missing = as_floats(x, "x", network.dtype), np.isnan(x).any(1)
    if window is None and not network._takes_rows:
        return 0, _carried(network, x)
    steps = window or 1
    if len(x) < steps:
        raise ValueError(f"the network needs a window of {steps} rows, but there are {len(x)}")
    gives_steps = streamed_operations(network)[-1].gives_steps
    output = "last" if network.output == "sequence" and not gives_steps else network.output
    plain = network._with(signature=None, batch_first=True, output=output)
    windows = np.lib.stride_tricks.sliding_window_view(x, steps, 0).swapaxes(1, 2)
    so_far = np.concatenate([[0], missing.cumsum()])
    whole = np.flatnonzero(so_far[steps:] == so_far[:-steps])
    parts = np.array_split(whole, 1 + len(whole) * windows[0].size // _NUMBERS_AT_A_TIME)
    found = np.concatenate([plain.predict(windows[part]) for part in parts])
    y = np.full((len(windows), *found.shape[1:]), np.nan, found.dtype)
    y[whole] = found
    return steps - 1, y


def _carried(network: Network, x: Floats) -> Floats:
    stream = network.stream(window=None)
    y = np.full((len(x), network.output_size), np.nan)
    for step in np.flatnonzero(~np.isnan(x).any(1)):
        y[step] = stream.step(x[step])
    return y
