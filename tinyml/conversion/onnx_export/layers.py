"""Each layer as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml.conversion.cells import ONNX_GATES, PYTORCH_GATES, reordered
from tinyml.conversion.onnx_export.graph import (
    BY_ROW,
    BY_STEP,
    CHANNELS_FIRST,
    VECTOR,
    Graph,
    Value,
)
from tinyml.conversion.onnx_import.stepwise import ACTIVATIONS
from tinyml.conversion.walk import Writer
from tinyml.models.layers.network.operations import Operation
from tinyml.models.layers.network.signature import BATCH, FEATURES, STEPS
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.sliding import Sliding

_OPERATORS = {name: operator for operator, (name, _) in ACTIVATIONS.items()}
_OPERATORS |= {"softmax": "Softmax", "log_softmax": "LogSoftmax"}
_INT32, _INT64, _BOOL = 6, 7, 9  # Of ONNX's TensorProto.
_FAR = 2**63 - 1

# Given an operation and one of its stacked layers, the names of that layer's first h and c.
FirstState = Callable[[Operation, int], list[str]]


class OnnxWriter(Writer[Value]):
    """With `carries`, a convolution's past readings are an input and an output too."""

    def __init__(self, graph: Graph, x: Value, first_state: FirstState, carries: bool) -> None:
        self._graph, self._node = graph, graph.node
        self._input, self._first_state, self._carries = x, first_state, carries
        self._kept = ""  # (T, B, 1): 1 at the steps that a Masking layer has kept, and else 0.
        # For each recurrent layer and each that it stacks, the final h and c: (directions, B, H).
        self.finals: list[list[list[str]]] = []
        self.pasts: list[tuple[str, list[Any], str]] = []  # As `Graph.add_output` takes them.

    def _features_last(self, x: Value) -> Value:
        return x if x.axes[-1] == FEATURES else Value(self._graph.arranged(x, BY_ROW), BY_ROW)

    def _activated(self, x: Value, layer: Any) -> Value:
        match layer.activation:
            case "linear":
                return x
            case "relu6":
                name = self._node("Clip", x.name, 0.0, 6.0)
            case "silu":
                name = self._node("Mul", x.name, self._node("Sigmoid", x.name))
            case "gelu" | "gelu_tanh":
                name = self._node("Gelu", x.name, approximate=layer.activation[5:] or "none")
            case "softmax" | "log_softmax":
                name = self._node(_OPERATORS[layer.activation], x.name, axis=x.axes.index(FEATURES))
            case _:
                name = self._node(_OPERATORS[layer.activation], x.name, alpha=layer.alpha)
        return x._replace(name=name)

    def dense(self, operation: Operation, x: Value) -> Value:
        layer, x = operation.layer, self._features_last(x)
        name = self._node("Add", self._node("MatMul", x.name, layer.weight.T), layer.bias)
        return self._activated(x._replace(name=name), layer)

    def rescale(self, operation: Operation, x: Value) -> Value:
        layer, shape = operation.layer, (-1, 1) if x.axes == CHANNELS_FIRST else (-1,)
        steps = ("Sub", layer.mean, 0), ("Mul", layer.factor, 1), ("Add", layer.offset, 0)
        for operator, values, neutral in steps:
            if (values != neutral).any():
                x = x._replace(name=self._node(operator, x.name, values.reshape(shape)))
        return self._activated(x, layer)

    def layer_norm(self, operation: Operation, x: Value) -> Value:
        layer, x = operation.layer, self._features_last(x)
        arguments = x.name, layer.weight, layer.bias
        return x._replace(name=self._node("LayerNormalization", *arguments, epsilon=layer.epsilon))

    def select(self, operation: Operation, x: Value) -> Value:
        columns, axis = operation.layer.columns.tolist(), x.axes.index(FEATURES)
        return x._replace(name=self._node("Gather", x.name, columns, axis=axis))

    def sort(self, operation: Operation, x: Value) -> Value:
        size, x = operation.layer.group_size, self._features_last(x)
        kept = [0] * (len(x.axes) - 1)
        groups = self._node("Reshape", x.name, [*kept, operation.inputs // size, size])
        rising, _ = self._graph.several("TopK", 2, groups, [size], largest=0)
        return x._replace(name=self._node("Reshape", rising, [*kept, operation.inputs]))

    def convolution(self, operation: Operation, x: Value) -> Value:
        layer = operation.layer
        sliding = layer._sliding
        if self._carries and sliding.span > 1:
            x, sliding = self._after_past(x, operation), sliding._replace(padding=(0, 0))
        name = self._graph.arranged(x, CHANNELS_FIRST)
        if sliding.replicates and sliding.padding != (0, 0):
            before, after = sliding.padding
            name = self._node("Pad", name, [0, 0, before, 0, 0, after], mode="edge")
            sliding = sliding._replace(padding=(0, 0))
        arguments = name, layer.weight, layer.bias
        name = self._node("Conv", *arguments, dilations=[sliding.dilation], **_window(sliding))
        return self._activated(Value(name, CHANNELS_FIRST), layer)

    def _after_past(self, x: Value, operation: Operation) -> Value:
        """Where the first step is replicated, a past has one more feature: 0 until it is real."""
        node, sliding, width = self._node, operation.layer._sliding, operation.inputs
        steps, number = sliding.span - 1, len(self.pasts) + 1
        shape = [steps, BATCH, width + sliding.replicates]
        self._graph.add_input(past := f"past0_{number}", shape)
        name = self._graph.arranged(x, BY_STEP)
        if sliding.replicates:
            is_real = node("Cast", node("Slice", past, [width], [_FAR], [2]), to=_BOOL)
            readings, first = node("Slice", past, [0], [width], [2]), node("Gather", name, [0])
            past = node("Where", is_real, readings, first)
        joined = node("Concat", past, name, axis=0)
        latest = node("Slice", joined, [-steps], [_FAR], [0])
        if sliding.replicates:
            latest = node("Pad", latest, [0, 0, 0, 0, 0, 1], 1.0)
        self.pasts.append((f"past_{number}", shape, latest))
        return Value(joined, BY_STEP)

    def pool(self, operation: Operation, x: Value) -> Value:
        layer, node = operation.layer, self._node
        if layer.size is None and layer.kind == "average" and operation.masked:
            kept = node("Cast", self._kept, to=self._graph.float_code)
            total = node("Mul", self._graph.arranged(x, BY_STEP), kept)
            total, count = (node("ReduceSum", it, [0], keepdims=0) for it in (total, kept))
            return Value(node("Div", total, node("Max", count, 1.0)), VECTOR)
        operator = "MaxPool" if layer.kind == "max" else "AveragePool"
        name = self._graph.arranged(x, CHANNELS_FIRST)
        if layer.size is None:
            return Value(node("Squeeze", node(f"Global{operator}", name), [2]), VECTOR)
        return Value(node(operator, name, **_window(layer._sliding)), CHANNELS_FIRST)

    def masking(self, operation: Operation, x: Value) -> Value:
        node, name = self._node, self._graph.arranged(x, BY_STEP)
        differs = node("Cast", node("Not", node("Equal", name, operation.layer.value)), to=_INT64)
        kept = node("Cast", node("ReduceSum", differs, [2]), to=_BOOL)
        self._kept = node("Cast", kept, to=_INT64)
        return Value(node("Where", kept, name, 0.0), BY_STEP)

    def last_step(self, operation: Operation, x: Value) -> Value:
        if STEPS in x.axes:
            name = self._node("Gather", x.name, -1, axis=x.axes.index(STEPS))
            x = Value(name, tuple(axis for axis in x.axes if axis != STEPS))
        return Value(self._graph.arranged(x, VECTOR), VECTOR)

    def slice_steps(self, operation: Operation, x: Value) -> Value:
        start, stop, step = operation.layer.start, operation.layer.stop, operation.layer.step
        start = (0 if step > 0 else -1) if start is None else start
        stop = (_FAR if step > 0 else -_FAR) if stop is None else stop
        axis = x.axes.index(STEPS)
        return x._replace(name=self._node("Slice", x.name, [start], [stop], [axis], [step]))

    def repeat(self, operation: Operation, x: Value) -> Value:
        steps = operation.layer.steps
        count = self._graph.size(self._input, STEPS) if steps is None else [steps]
        counts = self._node("Concat", count, [1, 1], axis=0)
        return Value(self._node("Tile", self._graph.arranged(x, BY_STEP), counts), BY_STEP)

    def flatten(self, operation: Operation, x: Value) -> Value:
        name = self._graph.arranged(x, BY_ROW)
        return Value(self._node("Reshape", name, [0, operation.outputs]), VECTOR)

    def reshape(self, operation: Operation, x: Value) -> Value:
        shape = [0, operation.layer.steps, operation.outputs]
        return Value(self._node("Reshape", x.name, shape), BY_ROW)

    def add(self, operation: Operation, body: Value, shortcut: Value) -> Value:
        other = self._graph.arranged(shortcut, body.axes)
        return body._replace(name=self._node("Add", body.name, other))

    def recurrent(self, operation: Operation, x: Value) -> Value:
        layer, node, name = operation.layer, self._node, self._graph.arranged(x, BY_STEP)
        kind, count, lengths = layer._kind, 1 + layer.bidirectional, ""
        if operation.masked:
            name, lengths = self._kept_first(name)
        gates = PYTORCH_GATES[kind], ONNX_GATES[kind]
        tensors = [reordered(tensor, *gates) for tensor in layer._tensors().values()]
        finals = []
        for number in range(layer.num_layers):
            own = tensors[4 * count * number :][: 4 * count]
            inputs, weights, *biases = (np.array(own[n::4]) for n in range(4))
            firsts = self._first_state(operation, number)
            arguments = [name, inputs, weights, np.hstack(biases)]
            arguments += [lengths, *firsts] if lengths or firsts else []
            y, *state = self._graph.several(
                kind, 1 + layer._state_parts, *arguments, **_attributes(layer)
            )
            if lengths and firsts:  # Runtimes give a row without steps a state of zeros.
                any_step = node("Unsqueeze", node("Cast", lengths, to=_BOOL), [1])
                state = [node("Where", any_step, *it) for it in zip(state, firsts, strict=True)]
            finals.append(state)
            if layer.bidirectional:
                name = node("Reshape", self._graph.transposed(y, [0, 2, 1, 3]), [0, 0, -1])
            else:
                name = node("Squeeze", y, [1])
        self.finals.append(finals)
        if not operation.gives_steps:
            return Value(by_row(self._graph, finals[-1][0]), VECTOR)
        if operation.masked:
            name = self._put_back(name, not layer.bidirectional)
        return Value(name, BY_STEP)

    def _at_steps(self, x: str, steps: str) -> str:
        """`steps` is (T, B, 1)."""
        places = self._node("Expand", steps, self._node("Shape", x))
        return self._node("GatherElements", x, places, axis=0)

    def _kept_first(self, x: str) -> tuple[str, str]:
        """Each row's kept steps and then its others, and how many are kept."""
        steps = self._graph.size(Value(x, BY_STEP), STEPS)
        _, order = self._graph.several("TopK", 2, self._kept, steps, axis=0)  # Ties stay in order.
        lengths = self._node("ReduceSum", self._kept, [0, 2], keepdims=0)
        return self._at_steps(x, order), self._node("Cast", lengths, to=_INT32)

    def _put_back(self, y: str, hold: bool) -> str:
        node = self._node
        so_far = node("CumSum", self._kept, 0)
        shown = node("Cast", so_far if hold else self._kept, to=_BOOL)
        return node("Where", shown, self._at_steps(y, node("Sub", so_far, 1)), 0.0)


def by_row(graph: Graph, state: str) -> str:
    """(directions, B, H) as (B, directions·H)."""
    return graph.node("Reshape", graph.transposed(state, [1, 0, 2]), [0, -1])


def _window(sliding: Sliding) -> dict[str, Any]:
    attributes: dict[str, Any] = {"kernel_shape": [sliding.size], "strides": [sliding.stride]}
    if sliding.padding == "same":
        return attributes | {"auto_pad": "SAME_UPPER"}
    return attributes | {"pads": list(sliding.padding)}


def _attributes(layer: Recurrent[Any]) -> dict[str, Any]:
    reset_before, slope, activation = layer.variant
    count = 1 + layer.bidirectional
    attributes: dict[str, Any] = {
        "hidden_size": layer.hidden_size,
        "direction": "bidirectional" if layer.bidirectional else "forward",
    }
    if layer._kind == "GRU":
        attributes["linear_before_reset"] = int(not reset_before)
    if slope or activation != "tanh":
        squash = {"tanh": "Tanh", "relu": "Relu", "linear": "Affine"}[activation]
        names = ["HardSigmoid" if slope else "Sigmoid", *[squash] * layer._state_parts] * count
        lines = {"HardSigmoid": (float(slope), 0.5), "Affine": (1.0, 0.0)}
        attributes["activations"] = names
        if used := [lines[name] for name in names if name in lines]:
            attributes["activation_alpha"], attributes["activation_beta"] = zip(*used, strict=True)
    return attributes
