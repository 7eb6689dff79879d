"""Activations and layer normalisation that an exporter has spelled out in arithmetic.

Each exporter, and each of its versions, has its own spelling. So arithmetic that is no layer is
kept as a formula, and evaluated on probes until it equals one. One that never does is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from tinyml.conversion.onnx_import.tensors import Array
from tinyml.conversion.onnx_import.trace import Trace
from tinyml.conversion.stages import Stage, fork_of, within
from tinyml.models.layers.dense import Dense, Rescale
from tinyml.models.layers.normalization import LayerNorm
from tinyml.models.layers.reshaping import Select

_ACTIVATIONS = "gelu", "gelu_tanh", "silu", "softsign", "softplus", "elu", "selu", "relu"
_LONGEST_FORMULA = 48  # Stages.
# An exporter's constants are float32, so its formula is no closer than this to the true function.
_TOLERANCE = 2e-6


def formula(function: Callable[..., Array], operands: list[Stage], trace: Trace) -> Stage:
    """`function` takes a matrix for each operand, which all have one width."""
    fork = operands[0]
    for operand in operands:
        fork = fork_of(fork, operand)
    why = "multiplying two branches, or such arithmetic, is supported only"
    stage = fork.child(
        obstacle=f"{trace.node}: {why} within an activation or a layer normalisation",
        width=operands[0].width,
        has_steps=operands[0].has_steps,
        steps=operands[0].steps,
    )
    trace.formulas[stage] = function, operands
    return recognised(stage, trace) if len(operands) > 1 else stage


def recognised(stage: Stage, trace: Trace) -> Stage:
    """A stage without a formula that gives the same, or else this one."""
    if not any(it.obstacle for it in within([stage])):
        return stage
    # A normalisation's branches part after its mean is taken off, or before.
    for base in stage.since(None)[-3:-1][::-1]:
        if base.width == stage.width and not base.obstacle:
            with suppress(ValueError):  # Something on the way is not stepwise.
                for found in _candidates(stage, base, trace):
                    if _agree(stage, found, base, trace):
                        return found
    return stage


def _candidates(stage: Stage, base: Stage, trace: Trace) -> Iterator[Stage]:
    # PyTorch's softplus is a choice between the formula and, where they are equal, its input.
    _, operands = trace.formulas.get(stage, (None, []))
    yield from (it for it in operands if not any(s.obstacle for s in within(it.since(base))))
    large = _evaluate(stage, base, np.full((1, base.width), 30.0), trace)
    for name in _ACTIVATIONS:
        plain = base.rescaled(activation=name)
        # GELU's half may come last.
        yield plain.rescaled(factor=2.0) if np.allclose(large, 60) else plain
    if base.width > 1:
        yield base.then(_fitted_normalisation(stage, base, trace))


def _fitted_normalisation(stage: Stage, base: Stage, trace: Trace) -> LayerNorm:
    """The only one that it can be: a constant row gives the bias, and a huge one the weight."""
    row = np.where(np.arange(base.width) % 2, 1.0, -1.0)
    row, small = (row - row.mean()) / row.std(), 1e-3
    bias, huge, tiny = _evaluate(stage, base, np.outer([0, 1e6, small], row), trace)
    weight = (huge - bias) / row
    clearest = np.abs(weight).argmax()
    shrinking = (tiny - bias)[clearest] / (huge - bias)[clearest]
    epsilon = float(f"{small**2 * (shrinking**-2 - 1):.6g}")
    return LayerNorm(base.width, weight=weight, bias=bias, epsilon=epsilon, dtype=base.dtype)


def _agree(stage: Stage, other: Stage, base: Stage, trace: Trace) -> bool:
    """On rows of every size from a ten-thousandth to a million."""
    rows = max(2048 // base.width, 64)
    trace.spend([base.width])
    sizes = np.logspace(-4, 6, rows)[:, None]
    probes = sizes * np.random.default_rng(0).uniform(-2, 2, (rows, base.width))
    one, two = (_evaluate(it, base, probes, trace) for it in (stage, other))
    tolerance = _TOLERANCE * (10 if isinstance(other.layer, LayerNorm) else 1)
    return bool(np.allclose(one, two, tolerance, tolerance))


def _evaluate(stage: Stage, base: Stage, x: Array, trace: Trace) -> Array:
    known: dict[Stage, Any] = {base: x}

    def value(stage: Stage) -> Any:
        if stage not in known:
            if stage.parent is None or stage.order < base.order or len(known) > _LONGEST_FORMULA:
                raise ValueError
            known[stage] = None  # It counts from now, which also bounds the depth.
            if stage in trace.formulas:
                function, operands = trace.formulas[stage]
                known[stage] = function(*map(value, operands))
            elif stage.branches:
                known[stage] = value(stage.branches[0]) + value(stage.branches[1])
            else:
                known[stage] = _applied(stage.layer, value(stage.parent))
        return known[stage]

    return np.asarray(value(stage), float)


def _applied(layer: Any, x: Array) -> Any:
    if isinstance(layer, Select):
        return x[:, layer.columns]
    if isinstance(layer, LayerNorm):
        deviation = np.sqrt(x.var(1, keepdims=True) + layer.epsilon)
        return (x - x.mean(1, keepdims=True)) / deviation * layer.weight + layer.bias
    if isinstance(layer, Dense):
        x = x @ layer.weight.T + layer.bias
    elif isinstance(layer, Rescale):
        x = (x - layer.mean) * layer.factor + layer.offset
    else:
        raise ValueError
    if layer.activation in ("linear", "exponential"):  # An overflow may be in a branch not taken.
        return x if layer.activation == "linear" else np.exp(x)
    return Rescale(x.shape[1], activation=layer.activation, alpha=layer.alpha)(x)
