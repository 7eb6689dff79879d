"""The LSTM, GRU and RNN nodes."""

from __future__ import annotations

import numpy as np

from tinyml.conversion.cells import ONNX_GATES, recurrent_layer
from tinyml.conversion.onnx_import import steps
from tinyml.conversion.onnx_import.nodes import Node
from tinyml.conversion.onnx_import.stepwise import alike_along
from tinyml.conversion.onnx_import.tensors import LENGTHS, Tensor
from tinyml.conversion.onnx_import.trace import (
    AS_COMPUTED,
    FINAL_C,
    FINAL_H,
    GivenState,
    Trace,
    parts_of,
)
from tinyml.conversion.refusals import ConversionError, about
from tinyml.conversion.stages import Stage
from tinyml.models.layers.recurrent import Variant
from tinyml.runtime.arrays import Floats, as_floats


def recurrent(node: Node, trace: Trace) -> list[Tensor]:
    lstm, gates = node.kind == "LSTM", ONNX_GATES[node.kind]
    batch_first = node.require("layout", 0, 1)
    x = _sequence(node, batch_first, trace)
    direction = node.require("direction", "forward", "reverse", "bidirectional")
    count = 1 + (direction == "bidirectional")
    inputs, weights = _tensor(node, 1, "W"), _tensor(node, 2, "R")
    hidden = node.require("hidden_size", weights.shape[-1])
    rows = len(gates) * hidden
    biases = (
        _tensor(node, 3, "B") if node.optional(3) else np.zeros((count, 2 * rows), inputs.dtype)
    )
    shapes = inputs.shape[:-1], weights.shape, biases.shape
    if shapes != ((count, rows), (count, rows, hidden), (count, 2 * rows)):
        raise ConversionError("the shapes of W, R and B do not fit its hidden_size and direction")
    if lstm:
        node.require("input_forget", 0)
        if node.optional(7) and _tensor(node, 7, "P").any():
            raise ConversionError("peepholes (the input P) are not supported")
    _note_lengths(node.optional(4), trace)

    source, inputs = trace.weighted(inputs.reshape(count * rows, -1), x)
    directions = [
        [own, weights[n], *biases[n].reshape(2, -1)]
        for n, own in enumerate(np.split(inputs, count))
    ]
    firsts = [node.optional(n) for n in (5, 6)[: 1 + lstm]]
    start = np.array([_start(it, n, (count, hidden), batch_first) for n, it in enumerate(firsts)])
    if direction == "reverse":  # The second half of a bidirectional layer.
        directions.insert(0, [np.zeros_like(tensor) for tensor in directions[0]])
        start = np.concatenate([np.zeros_like(start), start], 1)
    layer = recurrent_layer(node.kind, gates, directions, _variant(node, count))
    computed = {n: it for n, it in enumerate(firsts) if it is not None and it.signal}
    if any(trace.stages[parts_of(it.cells)[0][0]].parent for it in computed.values()):
        earlier = _source_of(firsts, trace)
        stage = source.after(earlier).then(layer, earlier)
    else:
        stage = source.then(layer, start)
        trace.given_states += [GivenState(trace.read(it), stage, n) for n, it in computed.items()]

    def result(moment: int, *axes: str) -> Tensor:
        sizes = iter((count, hidden))
        shape = [1 if label else next(sizes) for label in axes]
        return Tensor(trace.identities(stage, moment)[-count * hidden :].reshape(shape), axes, True)

    state_axes = ("B", "", "") if batch_first else ("", "B", "")
    return [
        result(AS_COMPUTED, *(("B", "T", "", "") if batch_first else ("T", "", "B", ""))),
        *(result(moment, *state_axes) for moment in (FINAL_H, FINAL_C)[: 1 + lstm]),
    ]


def _sequence(node: Node, batch_first: int, trace: Trace) -> Tensor:
    x, first = node[0], node.optional(5)
    steps_axis, batch_axis = (1, 0) if batch_first else (0, 1)
    if x.cells.ndim != 3 or not (x.signal or (first and first.signal)):
        raise ConversionError("its X is not a sequence made from the input")
    if not x.signal and first:  # A decoder that runs on its encoder's state alone.
        count, values = trace.shape(x)[steps_axis], alike_along(x, ("B", "T", "")).ravel()
        stage = trace.read(first).stage.selected(np.full(len(values), -1)).rescaled(offset=values)
        x = Tensor(
            trace.identities(stage)[None, None],
            ("B", "", "") if batch_first else ("", "B", ""),
            True,
        )
        x = steps.repeated(x, steps_axis, count, trace)
    x = steps.folded(x, steps_axis, trace)
    shape = trace.shape(x)
    for axis, label in ((batch_axis, "B"), (2, "")):
        if x.axes[axis] != label:
            if shape[axis] != 1 or trace.sizes.get(label, 1) != 1:
                trace.progress = -1  # Almost surely the guess is wrong, and not the graph.
                raise ConversionError("a recurrent layer that runs across rows is not supported")
            trace.doubts += 1
    return x


def _tensor(node: Node, position: int, name: str) -> Floats:
    with about(name):
        return as_floats(node[position].numbers(), name)


def _note_lengths(lengths: Tensor | None, trace: Trace) -> None:
    given = [] if lengths is None else lengths.cells.ravel().tolist()
    if given != [LENGTHS] and any(
        (lengths and lengths.signal) or it != trace.sizes["T"] for it in given
    ):
        raise ConversionError("sequence_lens is supported only as an input of the graph")
    trace.uses_lengths.add(given == [LENGTHS])


def _start(tensor: Tensor | None, part: int, shape: tuple[int, int], batch_first: int) -> Floats:
    """Zeros, unless it is a constant."""
    if tensor is None:
        return np.zeros(shape)
    with about(("initial_h", "initial_c")[part]):
        axes = ("B", "", "") if batch_first else ("", "B", "")
        values = tensor.cells if tensor.signal else alike_along(tensor, axes)
        misplaced = tensor.signal and any(tensor.axes[n] for n in range(3) if not axes[n])
        if misplaced or np.squeeze(values, axes.index("B")).shape != shape:
            raise ConversionError(f"it must have {shape[0]} × {shape[1]} numbers for each row")
        return np.zeros(shape) if tensor.signal else values.reshape(shape)


def _source_of(firsts: list[Tensor | None], trace: Trace) -> Stage:
    """The layer whose final states these are."""
    cells = [it.cells.ravel() for it in firsts if it is not None and it.signal]
    stage = trace.stages[int(parts_of(cells[0])[0][0])]
    finals = [trace.identities(stage, moment) for moment in (FINAL_H, FINAL_C)[: len(firsts)]]
    if len(cells) != len(finals) or not all(map(np.array_equal, cells, finals)):
        raise ConversionError(
            "initial_h: a state computed from the input is supported only as the whole final state "
            "of an earlier layer"
        )
    return stage


def _variant(node: Node, count: int) -> Variant:
    if node.kind == "RNN":
        given = node.attribute("activations", [b"Tanh"])[:count]
        if (kinds := {name.decode().lower() for name in given}) not in ({"tanh"}, {"relu"}):
            raise ConversionError(f"activations={sorted(kinds)} is not supported")
        return Variant(activation=kinds.pop())
    usual = [b"Sigmoid", b"Tanh", b"Tanh"][: 2 + (node.kind == "LSTM")]
    names = [name.decode() for name in node.attribute("activations", usual * count)]
    # Each list has an entry for each function that takes one.
    alphas = iter(node.attribute("activation_alpha", []))
    betas = iter(node.attribute("activation_beta", []))
    functions: list[str | float] = []
    for name in names:
        if name.lower() == "hardsigmoid":
            slope, middle = next(alphas, 0.2), next(betas, 0.5)
            functions.append(slope if slope and middle == 0.5 else "")
        elif name.lower() == "affine":
            functions.append("linear" if (next(alphas, 1), next(betas, 0)) == (1, 0) else "")
        else:
            functions.append(name.lower())
    gate, squash = functions[:2]
    if (
        functions != [gate, squash, squash][: len(usual)] * count
        or (isinstance(gate, str) and gate != "sigmoid")
        or squash not in ("tanh", "relu", "linear")
    ):
        raise ConversionError(f"activations={names} is not supported")
    # Runtimes disagree on a list that has entries for the other functions too.
    if any(name.lower() in ("hardsigmoid", "affine") for name in names) and [*alphas, *betas]:
        raise ConversionError("spare entries in activation_alpha or activation_beta are ambiguous")
    reset_before = node.kind == "GRU" and not node.attribute("linear_before_reset", 0)
    return Variant(reset_before, 0.0 if isinstance(gate, str) else gate, str(squash))
