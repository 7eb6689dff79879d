"""The LSTM and GRU nodes."""

from __future__ import annotations

import numpy as np

from tinyml.conversion.chains import ONNX_GATES, Link, recurrent_layer
from tinyml.conversion.onnx_import.nodes import Node
from tinyml.conversion.onnx_import.stepwise import alike_along
from tinyml.conversion.onnx_import.tensors import LENGTHS, Tensor
from tinyml.conversion.onnx_import.trace import AS_COMPUTED, FINAL_C, FINAL_H, Trace
from tinyml.conversion.refusals import ConversionError, about
from tinyml.models.layers.recurrent import Variant
from tinyml.runtime.arrays import Floats, as_floats


def recurrent(node: Node, trace: Trace) -> list[Tensor]:
    lstm, gates = node.kind == "LSTM", ONNX_GATES[node.kind]
    batch_first = node.require("layout", 0, 1)
    _require_axes(node[0], "BT" if batch_first else "TB", trace)
    reading = trace.read(node[0])
    if reading.output != "sequence":
        raise ConversionError("a recurrent layer after the last step was picked is not supported")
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

    directions = [
        [trace.widened(inputs[n], reading), weights[n], *biases[n].reshape(2, -1)]
        for n in range(count)
    ]
    start = np.array([_start(node, n, count, hidden, batch_first) for n in (5, 6)[: 1 + lstm]])
    if direction == "reverse":  # The second half of a bidirectional layer.
        directions.insert(0, [np.zeros_like(tensor) for tensor in directions[0]])
        start = np.concatenate([np.zeros_like(start), start], 1)
    layer = recurrent_layer(node.kind, gates, directions, _variant(node, count))
    stage = trace.add(reading, Link(layer, start))

    def result(moment: int, *axes: str) -> Tensor:
        sizes = iter((count, hidden))
        shape = [1 if label else next(sizes) for label in axes]
        return Tensor(stage.identities(moment)[-count * hidden :].reshape(shape), axes, True)

    state_axes = ("B", "", "") if batch_first else ("", "B", "")
    return [
        result(AS_COMPUTED, *(("B", "T", "", "") if batch_first else ("T", "", "B", ""))),
        *(result(moment, *state_axes) for moment in (FINAL_H, FINAL_C)[: 1 + lstm]),
    ]


def _require_axes(x: Tensor, wanted: str, trace: Trace) -> None:
    shape = trace.shape(x)
    if not x.signal or len(shape) != 3:
        raise ConversionError("its X is not a sequence made from the input")
    for axis, label in enumerate([*wanted, ""]):
        if x.axes[axis] != label:
            if shape[axis] != 1 or trace.sizes.get(label, 1) != 1:
                trace.progress = -1  # Almost surely the guess is wrong, and not the graph.
                raise ConversionError("a recurrent layer that runs across rows is not supported")
            trace.doubts += 1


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


def _start(node: Node, position: int, count: int, hidden: int, batch_first: bool) -> Floats:
    if (tensor := node.optional(position)) is None:
        return np.zeros((count, hidden))
    with about("initial_h" if position == 5 else "initial_c"):
        if tensor.signal:
            raise ConversionError("a state computed from the input is not supported")
        axes = ("B", "", "") if batch_first else ("", "B", "")
        values = alike_along(tensor, axes).squeeze(axes.index("B"))
        if values.shape != (count, hidden):
            raise ConversionError(f"it must have {count} × {hidden} numbers for each row")
        return values


def _variant(node: Node, count: int) -> Variant:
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
