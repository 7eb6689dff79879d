"""Each layer as calls into include/."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml.conversion.c_export.matrices import layer_matrix
from tinyml.conversion.c_export.sequences import Rereading, Sequences, Value
from tinyml.conversion.c_export.spelling import as_float32, float_literal, is_too_coarse
from tinyml.conversion.c_export.states import Cell, States
from tinyml.conversion.cells import ONNX_GATES, PYTORCH_GATES, reordered
from tinyml.conversion.walk import Writer
from tinyml.models.layers.network.operations import Operation, flattened
from tinyml.models.layers.sequences import StepsError
from tinyml.models.layers.sliding import Sliding
from tinyml.runtime.arrays import FLOAT32

_NULL = "NULL"


class CWriter(Writer[Value]):
    def __init__(self, sequences: Sequences, states: States, x: Value) -> None:
        self._sequences, self._states, self._input = sequences, states, x
        self._header, self._body = sequences.header, sequences.body
        self._marks: Value | None = None
        self._count = 0

    def _begin(self, operation: Operation, kind: str) -> str:
        """Head a layer's statements, and give its name."""
        self._count += 1
        sizes = f"{operation.inputs} to {operation.outputs}"
        self._body.comment(f"{self._count}. {operation.layer._kind}, {sizes}")
        return f"{kind}{self._count}"

    def _marks_for(self, operation: Operation) -> Value | None:
        return self._marks if operation.masked else None

    def dense(self, operation: Operation, x: Value) -> Value:
        return self._dense(self._begin(operation, "dense"), operation.layer, x)

    def _dense(self, name: str, layer: Any, x: Value) -> Value:
        header, width = self._header, layer.output_size
        if layer.activation == "softmax" and layer.dtype != FLOAT32:
            _require_precise_scores(layer.bias)
        matrix = layer_matrix(header, f"{name}_weights", layer, "weight", layer.weight, slice(None))
        arguments = x, matrix, header.constant(f"{name}_bias", layer.bias), *_activation(layer)
        return x.computed(
            self._sequences.with_row("dense", name, "dense", width, *arguments), width
        )

    def rescale(self, operation: Operation, x: Value) -> Value:
        name, layer = self._begin(operation, "rescale"), operation.layer
        mean, factor = as_float32(layer.mean), layer.factor
        if layer.dtype != FLOAT32:
            _require_precise_inputs(mean, factor)
        offset = layer.offset + (mean - layer.mean) * factor  # What rounding took from the mean.
        table = self._header.constant(f"{name}_table", [mean, factor, offset])
        arguments = x, table, *_activation(layer)
        return x.computed(self._sequences.with_row("rescale", name, "rescale", x.width, *arguments))

    def layer_norm(self, operation: Operation, x: Value) -> Value:
        name, layer, kind = self._begin(operation, "norm"), operation.layer, "layer_norm"
        weight = self._header.constant(f"{name}_weight", layer.weight)
        bias = self._header.constant(f"{name}_bias", layer.bias)
        arguments = x, weight, bias, float_literal(layer.epsilon)
        return x.computed(self._sequences.with_row(kind, name, kind, x.width, *arguments))

    def select(self, operation: Operation, x: Value) -> Value:
        name = self._begin(operation, "select")
        return self._sequences.selected(name, x, operation.layer.columns)

    def sort(self, operation: Operation, x: Value) -> Value:
        name, size = self._begin(operation, "sort"), operation.layer.group_size
        return x.computed(self._sequences.with_row("sort", name, "sort", x.width, x, size))

    def convolution(self, operation: Operation, x: Value) -> Value:
        name, layer = self._begin(operation, "convolution"), operation.layer
        sliding = layer._sliding
        if self._states.carries and sliding.span > 1:
            zeros = np.zeros(sliding.span * x.width + sliding.replicates)
            past = self._states.member(f"{name}_past", zeros)
            maker = "replicated_past" if sliding.replicates else "past"
            held = self._body.make("array", f"{name}_past", maker, x, sliding.span, past)
            x = Value(held, x.width, sliding.span, Rereading.FREE)
            sliding = sliding._replace(padding=(0, 0))
        x, windows, y = self._slide(x, sliding)
        width = sliding.size * x.width
        rows = self._sequences.with_row("gather", f"{name}_windows", "gather", width, x, windows)
        return self._dense(name, layer._dense, y.computed(rows, width))

    def pool(self, operation: Operation, x: Value) -> Value:
        name, layer, marks = self._begin(operation, "pool"), operation.layer, None
        if layer.size is None:
            windows = f"tinyml_whole_window({x})"
            y = x.as_vector(name)._replace(rereading=Rereading.MANY_ROWS)
            marks = self._marks_for(operation) if layer.kind == "average" else None
        else:
            x, windows, y = self._slide(x, layer._sliding)
        arguments = x, windows, f"TINYML_{layer.kind.upper()}", marks or _NULL
        return y.computed(self._sequences.with_row("pool", name, "pool", x.width, *arguments))

    def _slide(self, x: Value, sliding: Sliding) -> tuple[Value, str, Value]:
        """What to read, the expression of the windows on it, and a handle on those."""
        size, stride, dilation, padding, replicates = sliding
        y = x._replace(steps=_count_windows(sliding, x.steps))
        if stride < sliding.span and x.rereading != Rereading.FREE:
            x = self._sequences.with_ring(x, sliding.span)
            y = y._replace(rereading=Rereading.MANY_ROWS)
        if isinstance(padding, str):
            return x, f"tinyml_same_windows({x}, {size}, {stride})", y
        numbers = ", ".join(map(str, (size, stride, dilation, *padding)))
        windows = f"tinyml_padded_windows({x}, {numbers})"
        return x, f"tinyml_replicating({windows})" if replicates else windows, y

    def masking(self, operation: Operation, x: Value) -> Value:
        name = self._begin(operation, "masking")
        x, value = self._sequences.in_any_order(x), operation.layer.value
        marks = self._body.make("marks", f"{name}_marks", "marks", x, float_literal(value))
        self._marks = x._replace(name=marks)
        return self._sequences.masked(name, x, self._marks) if value else x

    def last_step(self, operation: Operation, x: Value) -> Value:
        return self._sequences.last(x)

    def slice_steps(self, operation: Operation, x: Value) -> Value:
        name, layer = self._begin(operation, "slice"), operation.layer
        ends = "-INT32_MAX", "INT32_MAX"
        if layer.step < 0:
            x, ends = self._sequences.in_any_order(x), ends[::-1]
        bounds = (
            end if it is None else it
            for it, end in zip((layer.start, layer.stop), ends, strict=True)
        )
        name = self._body.make("slice", name, "slice", x, *bounds, layer.step)
        # A slice such as [-3:5] leaves more of a shorter sequence.
        lengths = range(x.steps + 1) if x.follows_input else [x.steps]
        return x._replace(name=name, steps=max(1, *map(layer._steps_after, lengths)))

    def repeat(self, operation: Operation, x: Value) -> Value:
        name, steps = self._begin(operation, "repeat"), operation.layer.steps
        x = self._sequences.with_ring(x, 1)
        name = self._body.make("slice", name, "repeat", x, steps or "input.out.steps")
        return Value(name, x.width, steps or self._input.steps, Rereading.FREE, not steps)

    def flatten(self, operation: Operation, x: Value) -> Value:
        name, width = self._begin(operation, "flatten"), operation.outputs
        arguments = x, operation.layer.steps
        name = self._sequences.with_row("reshape", name, "flattened", width, *arguments)
        return x.as_vector(name, width)

    def reshape(self, operation: Operation, x: Value) -> Value:
        name, steps = self._begin(operation, "reshape"), operation.layer.steps
        name = self._body.make("reshape", name, "cut", self._sequences.with_ring(x, 1), steps)
        return Value(name, operation.outputs, steps, Rereading.FREE)

    def fork(self, operation: Operation, x: Value) -> Value:
        """One branch may read ahead of the other by as much as its windows reach."""
        reach, stride = 1, 1
        for inner in flattened((operation,)):
            sliding = getattr(inner.layer, "_sliding", None)
            if sliding and not sliding.is_causal:
                reach, stride = reach + sliding.span * stride, stride * sliding.stride
        return self._sequences.with_ring(x, min(reach, x.steps))

    def add(self, operation: Operation, body: Value, shortcut: Value) -> Value:
        name = self._begin(operation, "sum")
        return self._sequences.pair(name, "sum", body, shortcut, body.width)

    def recurrent(self, operation: Operation, x: Value) -> Value:
        layer, sequences, marks = operation.layer, self._sequences, self._marks_for(operation)
        name = self._begin(operation, layer._kind.lower())
        for stacked in range(layer.num_layers):
            own = f"{name}_l{stacked}" if layer.num_layers > 1 else name
            cell = Cell(operation.number, stacked, 0)
            if not layer.bidirectional:
                x = self._direction(own, layer, cell, x, marks)
                continue
            x = sequences.in_any_order(x)
            ahead = self._direction(f"{own}_ahead", layer, cell, x, marks)
            backwards = sequences.reversed(x), marks and sequences.reversed(marks)
            back = self._direction(f"{own}_back", layer, cell._replace(direction=1), *backwards)
            if stacked == layer.num_layers - 1 and not operation.gives_steps:
                return sequences.joined(own, [sequences.last(ahead), sequences.last(back)])
            x = sequences.joined(own, [ahead, sequences.reversed(back)])
        if not operation.gives_steps:
            return sequences.last(x)
        if marks and layer.bidirectional:
            return sequences.masked(f"{name}_masked", x, marks)
        if marks and self._states.has_start(operation.number):
            # Before the first step that is kept, the output is zeros and not the starting state.
            leading = self._body.make("marks", f"{name}_leading", "leading_marks", marks)
            return sequences.masked(f"{name}_masked", x, marks._replace(name=leading))
        return x

    def _direction(self, name: str, layer: Any, cell: Cell, x: Value, marks: Value | None) -> Value:
        equations = self._equations(name, layer, f"_l{cell.stacked}" + "_reverse" * cell.direction)
        start, memory = self._states.start_and_memory(cell, name)
        scratch = self._body.scratch(4 * layer.hidden_size)
        arguments = x, equations, start or _NULL, marks or _NULL, memory, scratch
        name = self._body.make("recurrent", name, "recurrent", *arguments)
        self._states.record(cell, name)
        return x._replace(name=name, width=layer.hidden_size, rereading=Rereading.MANY_ROWS)

    def _equations(self, name: str, layer: Any, ending: str) -> str:
        """A pointer to the `tinyml_cell` of the tensors whose names have this ending."""
        header, kind, tensors, units = (
            self._header,
            layer._kind,
            layer._tensors(),
            layer.hidden_size,
        )
        rows = np.arange(layer._gates * units)
        rows = reordered(rows, PYTORCH_GATES[kind], ONNX_GATES[kind])

        def matrix(role: str, key: str, chosen: Any) -> str:
            key += ending
            return layer_matrix(header, f"{name}_{role}_weights", layer, key, tensors[key], chosen)

        reset_before, slope, squash = layer.variant
        gate = "tinyml_hard_sigmoid" if slope else "tinyml_sigmoid"
        activations = gate, float_literal(slope), f"tinyml_{squash}"
        bias, hidden_bias = (tensors[f"bias_{it}{ending}"][rows] for it in ("ih", "hh"))
        candidate_bias = _NULL
        if kind == "GRU" and not reset_before:
            candidate_bias = header.constant(f"{name}_candidate_bias", hidden_bias[-units:])
            hidden_bias[-units:] = 0
        inputs = (
            matrix("input", "weight_ih", rows),
            header.constant(f"{name}_bias", bias + hidden_bias),
        )
        if kind == "LSTM":
            hidden = matrix("hidden", "weight_hh", rows)
            return "&" + self._body.make(
                "cell", f"{name}_cell", "lstm", *inputs, hidden, *activations
            )
        gates = matrix("hidden", "weight_hh", rows[:-units])
        candidate = matrix("candidate", "weight_hh", rows[-units:]), candidate_bias
        gru = self._body.make(
            "gru", f"{name}_cell", "gru", *inputs, gates, *candidate, *activations
        )
        return f"&{gru}.cell"


def _activation(layer: Any) -> tuple[str, str]:
    return f"tinyml_{layer.activation}", float_literal(layer.alpha)


def _count_windows(sliding: Sliding, steps: int) -> int:
    try:
        return sliding.place(steps)[1]
    except StepsError:
        return 1


def _require_precise_inputs(mean: Any, factor: Any) -> None:
    if is_too_coarse(sizes := np.abs(mean * factor)):
        worst = int(sizes.argmax())
        raise ValueError(
            f"input {worst} varies by about {abs(1 / factor[worst]):.3g} around {mean[worst]:.7g}, "
            "which a C float is too coarse for: subtract an offset from it, and fit again"
        )


def _require_precise_scores(bias: Any) -> None:
    """On raw inputs, a large bias takes away what a large offset in one of them adds."""
    if is_too_coarse(np.abs(bias)):
        raise ValueError(
            "an input varies so little beside its size, as a timestamp does, that a C float is too "
            "coarse for it: subtract an offset from it, and fit again"
        )
