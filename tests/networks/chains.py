"""Networks with every kind of layer, and the plain loops that they must agree with."""

import numpy as np
from recurrent import plain_recurrent

import tinyml
from tinyml import (
    Conv1D,
    Flatten,
    LastStep,
    LayerNorm,
    Masking,
    Pool1D,
    Repeat,
    Rescale,
    Reshape,
    Residual,
    Select,
    Slice1D,
    Sort,
)

STEPS = 12


def lstm(inputs, hidden, *more, **options):
    return tinyml.LSTM(inputs, hidden, *more, random_state=inputs, **options)


def gru(inputs, hidden, *more, **options):
    return tinyml.GRU(inputs, hidden, *more, random_state=inputs, **options)


def dense(inputs, outputs, *more):
    return tinyml.Dense(inputs, outputs, *more, random_state=inputs)


def conv(inputs, outputs, size, *more, **options):
    return Conv1D(inputs, outputs, size, *more, random_state=size, **options)


def norm(size):
    return LayerNorm(size, weight=np.linspace(0.5, 2, size), bias=np.linspace(-1, 1, size))


TWO_WAY = {"bidirectional": True}
CAUSAL = {"padding": "causal"}
REPLICATE = {"padding_mode": "replicate"}
# Each takes three features.
CHAINS = {
    "stack": ([Rescale(3, mean=1), gru(3, 5), dense(5, 4, "tanh"), lstm(4, 7, 2)], "final"),
    "every step": ([lstm(3, 5), norm(5), gru(5, 4), dense(4, 2)], "sequence"),
    "two-way": ([lstm(3, 4, **TWO_WAY), dense(8, 2)], "sequence"),
    "convolved": (
        [conv(3, 20, 3, "relu"), Rescale(20, factor=2), Pool1D("max", 2), lstm(20, 4)],
        "final",
    ),
    "strided": (
        [
            conv(3, 5, 4, stride=2, padding="same"),
            Pool1D("average", 3, stride=2, padding="same"),
            conv(5, 2, 2, "tanh", dilation=2, padding=(1, 2)),
        ],
        "sequence",
    ),
    "replicated": (
        [conv(3, 4, 3, stride=2, padding=(3, 4), **REPLICATE), Sort(4, 2)],
        "sequence",
    ),
    "narrow": ([conv(3, 2, 3, "relu", stride=2, padding=1), Rescale(2, mean=[1, 2])], "sequence"),
    "dilated blocks": (
        [
            Residual([conv(3, 6, 3, "relu", **CAUSAL)], [dense(3, 6)]),
            Residual([conv(6, 6, 2, "tanh", dilation=4, **CAUSAL), norm(6)]),
            dense(6, 2),
        ],
        "last",
    ),
    "causal front": ([conv(3, 4, 3, "relu", **CAUSAL), gru(4, 5)], "final"),
    "linear path": (
        [
            Rescale(3, factor=2),
            Residual([lstm(3, 5), dense(5, 6)], [conv(3, 6, 4, **CAUSAL, **REPLICATE)]),
            Sort(6, 3),
        ],
        "final",
    ),
    "two-way block": ([Residual([gru(3, 2, **TWO_WAY), dense(4, 3)]), dense(3, 2)], "final"),
    "stacked blocks": ([gru(3, 19), Residual([lstm(19, 19)]), norm(19), gru(19, 2)], "final"),
    "average": ([gru(3, 5), Pool1D("average"), Residual([dense(5, 5, "tanh")])], "final"),
    "maximum": ([Pool1D("max", 3, stride=1, padding=1), gru(3, 5), Pool1D("max")], "final"),
    "autoencoder": ([lstm(3, 2, **TWO_WAY), dense(4, 2), Repeat(5), gru(2, 3)], "sequence"),
    "open autoencoder": ([gru(3, 2, **TWO_WAY), LastStep(), Repeat(None), gru(4, 3)], "sequence"),
    "last steps": ([Slice1D(step=-1), gru(3, 5), Slice1D(-3), Select(5, [4, 0])], "sequence"),
    "flattened": ([gru(3, 2), Flatten(STEPS), dense(2 * STEPS, 6), Reshape(3)], "sequence"),
    "masked": ([Masking(), lstm(3, 4, 2), dense(4, 4), gru(4, 2)], "sequence"),
    "masked two-way": ([Masking(), gru(3, 4, **TWO_WAY), lstm(8, 2, **TWO_WAY)], "sequence"),
    "masked average": ([Masking(), gru(3, 4), Pool1D("average")], "final"),
}


def network(name, **options):
    return tinyml.Network(*CHAINS[name], **options)


def readings(rows, steps=STEPS, seed=0):
    """About one step in four is all zeros, for the masks."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, steps, 3)) * (rng.random((rows, steps, 1)) > 0.25)


def by_hand(name, row):
    layers, output = CHAINS[name]
    y, final, _ = _chain(layers, row, np.ones(len(row), bool), len(row))
    return y if output == "sequence" or y.ndim == 1 else final if output == "final" else y[-1]


def _windows(x, size, stride, dilation, padding, filling):
    span = (size - 1) * dilation + 1
    if padding == "same":
        total = max((-(-len(x) // stride) - 1) * stride + span - len(x), 0)
        padding = total // 2, total - total // 2
    options = {"mode": "edge"} if filling == "replicate" else {"constant_values": filling}
    x = np.pad(x, (padding, (0, 0)), **options)
    return np.array([x[t : t + span : dilation] for t in range(0, len(x) - span + 1, stride)])


def _activated(x, layer):
    return {"linear": x, "relu": np.maximum(x, 0), "tanh": np.tanh(x)}[layer.activation]


def _stepwise(layer, x):
    if isinstance(layer, tinyml.Dense):
        return _activated(x @ layer.weight.T + layer.bias, layer)
    if isinstance(layer, Rescale):
        return (x - layer.mean) * layer.factor + layer.offset
    if isinstance(layer, Select):
        return x[..., layer.columns]
    if isinstance(layer, Sort):
        groups = np.split(x, layer.input_size // layer.group_size, -1)
        return np.concatenate([np.sort(it) for it in groups], -1)
    deviation = np.sqrt(x.var(-1, keepdims=True) + layer.epsilon)
    return (x - x.mean(-1, keepdims=True)) / deviation * layer.weight + layer.bias


def _recurrent(layer, x, kept):
    y = np.zeros((len(x), layer.output_size))
    if not kept.any():
        return y, y[-1]
    outputs, (h, _) = plain_recurrent.run(layer.state_dict(), x[kept][:, None])
    y[kept] = outputs[:, 0]
    for step in range(1, 0 if layer.bidirectional else len(x)):
        y[step] = y[step] if kept[step] else y[step - 1]
    return y, h[-1 - layer.bidirectional :].ravel()


def _chain(layers, x, kept, steps):
    """The output for one row, its final vector, and the steps that a mask keeps."""
    final = x if x.ndim == 1 else x[-1]
    for layer in layers:
        if isinstance(layer, tinyml.Dense | Rescale | Select | Sort | LayerNorm):
            x, final = _stepwise(layer, x), _stepwise(layer, final)
        elif isinstance(layer, tinyml.LSTM | tinyml.GRU):
            x, final = _recurrent(layer, x, kept)
        elif isinstance(layer, Residual):
            one, other = (_chain(it, x, kept, steps) for it in (layer.layers, layer.shortcut))
            x, final = one[0] + other[0], one[1] + other[1]
        elif isinstance(layer, Masking):
            kept = x.any(1)
        else:
            x = _along_steps(layer, x, final, kept, steps)
            final, kept = x if x.ndim == 1 else x[-1], np.ones(len(x), bool)
    return x, final, kept


def _along_steps(layer, x, final, kept, steps):
    match layer:
        case Conv1D():
            filling = 0 if layer.padding_mode == "zeros" else layer.padding_mode
            sliding = layer.kernel_size, layer.stride, layer.dilation, layer.padding
            windows = _windows(x, *sliding, filling)
            return _activated(np.einsum("tki,oik->to", windows, layer.weight) + layer.bias, layer)
        case Pool1D(size=None):
            return x.max(0) if layer.kind == "max" else x[kept].sum(0) / max(kept.sum(), 1)
        case Pool1D():
            windows = _windows(x, layer.size, layer.stride, 1, layer.padding, np.nan)
            return (np.nanmax if layer.kind == "max" else np.nanmean)(windows, 1)
        case Repeat():
            return np.array([final] * (layer.steps or steps))
        case Slice1D():
            return x[layer.start : layer.stop : layer.step]
        case Flatten():
            return x.ravel()
        case Reshape():
            return final.reshape(layer.steps, -1)
        case LastStep():
            return x[-1]
