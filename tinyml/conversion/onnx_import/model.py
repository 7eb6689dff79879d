"""`tinyml.from_onnx`."""

from __future__ import annotations

import json
import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyml.conversion.onnx_import import folding, moves, stepwise, windows
from tinyml.conversion.onnx_import.nodes import Node, OnnxFile, needed, numpy_type
from tinyml.conversion.onnx_import.outputs import Assembly
from tinyml.conversion.onnx_import.recurrent import recurrent
from tinyml.conversion.onnx_import.tensors import LENGTHS, Size, Tensor, constant
from tinyml.conversion.onnx_import.trace import Trace
from tinyml.conversion.refusals import ConversionError, about, listing, read_source, refusal
from tinyml.conversion.stages import Stage
from tinyml.models.layers.network import Network

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import NodeProto, ValueInfoProto

MOST_NODES = 20_000

# A graph does not say which axis of its input is which, so each of these is tried.
_GUESSES: dict[int, list[tuple[str, ...]]] = {
    2: [("B", ""), ("T", ""), ("B", "T")],
    3: [("B", "T", ""), ("T", "B", ""), ("B", "", "T")],
}
_RECURRENT = "LSTM", "GRU", "RNN"
Operation = Callable[[Node, Trace], Tensor | list[Tensor]]
_ALWAYS: dict[str, Operation] = {**moves.OPERATIONS, "Cast": folding.cast, "CastLike": folding.cast}
_ALWAYS |= dict.fromkeys(_RECURRENT, recurrent)
_ON_SIGNALS = {**stepwise.OPERATIONS, **windows.OPERATIONS, **_ALWAYS}
_ON_CONSTANTS = {**folding.OPERATIONS, **_ALWAYS}


def from_onnx(
    path: str | os.PathLike[str],
    *,
    outputs: Sequence[str] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
) -> Network:
    """The chain of layers in an ONNX file. Anything else is refused by name.

    `predict` takes the graph's input, and gives its output, or a tuple if it has several. `outputs`
    chooses among those. `fixed` gives other inputs a value for good, as in `fixed={"h0": 0}`;
    initial states need none.
    """
    content = read_source(path)
    with about(os.fspath(path)), np.errstate(all="ignore"):
        file = OnnxFile(content, os.fspath(path))
        offered = [it.name for it in file.graph.output]
        chosen = [outputs] if isinstance(outputs, str) else list(outputs or offered)
        _require_among(chosen, offered, "output")
        _require_among(list(fixed or {}), [it.name for it in file.graph.input], "input")
        nodes = needed(file.graph, chosen)[0]
        if len(nodes) > MOST_NODES:
            raise ConversionError(f"it has {len(nodes):,} nodes; the limit is {MOST_NODES:,}")
        unknown = [it for it in nodes if _kind(it) not in (*_ON_SIGNALS, *_ON_CONSTANTS, "If")]
        obstacles = [f"{_named(it)}: the operator is not supported" for it in unknown]
        try:
            network = _Graph(file, chosen, fixed or {}).network()
            if not unknown:
                return network
        except ConversionError as error:
            obstacles += [] if str(error) in obstacles else [str(error)]
        kinds = ", ".join(dict.fromkeys(map(_kind, unknown)))
        reason = f"it has operators that are not supported: {kinds}" if kinds else obstacles[0]
        raise refusal(reason, _contents(file, nodes, obstacles))


def _contents(file: OnnxFile, nodes: list[NodeProto], obstacles: list[str]) -> dict[str, object]:
    takes = [
        f"{it.name} ({', '.join(str(size or '?') for size in _declared_shape(it))})"
        for it in file.graph.input
        if it.name not in file.stored
    ]
    layers, computed = [], {it.name for it in file.graph.input} - set(file.stored)
    for node in nodes:
        if computed.intersection(node.input) and node.op_type != "Shape":
            computed.update(node.output)
            if node.op_type not in (*moves.OPERATIONS, "Cast"):
                weights = (file.stored[it].cells for it in node.input if it in file.stored)
                sizes = [f"{it.name}={it.i}" for it in node.attribute if it.name == "hidden_size"]
                sizes += [
                    f"weights {it.shape}" for it in weights if it.ndim and it.dtype.kind == "f"
                ]
                layers.append(", ".join([f"{_kind(node)} {node.name!r}", *sizes]))
    return listing(f"ONNX, opset {file.opset}", takes, layers, obstacles)


def _require_among(names: list[str], known: list[str], what: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ConversionError(f"it has no {what} {unknown[0]!r}; it has {', '.join(known)}")


def _declared_shape(info: ValueInfoProto) -> list[int | None]:
    return [it.dim_value if it.dim_value > 0 else None for it in info.type.tensor_type.shape.dim]


class _Graph:
    def __init__(self, file: OnnxFile, outputs: list[str], fixed: Mapping[str, Any]) -> None:
        self.file, self.outputs = file, outputs
        self.nodes, names = needed(file.graph, outputs)
        inputs = [it for it in file.graph.input if it.name in names]
        self.fixed = [(it, fixed[it.name]) for it in inputs if it.name in fixed]
        free = [it for it in inputs if it.name not in fixed and it.name not in file.stored]
        self.lengths = [it.name for it in free if _is_lengths(it)][:1]
        cells = [it.input for it in self.nodes if it.op_type in _RECURRENT]
        starts = needed(file.graph, [name for it in cells for name in it[5:7] if name])[1]
        starts -= needed(file.graph, [it[0] for it in cells[:1]])[1] | set(file.stored)
        self.is_stateful = any(it.name in starts for it in inputs)
        self.states = [it for it in free if it.name in starts and it.name not in self.lengths]
        free = [it for it in free if it.name not in {*self.lengths, *starts}]
        if len(free) != 1:
            raise ConversionError(
                f"it has the inputs {[it.name for it in free]}, and a network takes one and its "
                "states: give the others values with fixed=, or --zero"
            )
        self.input = free[0]

    def _guesses(self, shape: list[int | None]) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
        for axes in _GUESSES.get(len(shape), []):
            given = dict(zip(axes, shape, strict=True))
            if given.get("", 1) is not None:
                yield axes, {it: given.get(it, 1) or Size(it) for it in ("B", "T", "")}

    def network(self) -> Network:
        shape = _declared_shape(self.input)
        dtype = numpy_type(self.input.type.tensor_type.elem_type)
        guesses = list(self._guesses(shape)) if dtype.kind == "f" else []
        found: list[tuple[int, Network]] = []
        failures: list[tuple[int, str]] = []  # An error itself would keep its tensors alive.
        while guesses:
            axes, sizes = guesses.pop(0)
            trace = Trace({it: sizes[it] for it in "BT"}, sizes[""], dtype, self.file.room)
            try:
                network = self._attempt(trace, axes)
            except ConversionError as error:
                failures.append((trace.progress, str(error)))
                if trace.fits_one_row:
                    guesses.insert(0, (axes, sizes | {"B": 1}))
                continue
            if not trace.doubts:
                return network
            found.append((trace.doubts, network))
        if found:
            return min(found, key=lambda pair: pair[0])[1]
        if failures:  # The guess that got furthest was the right one.
            raise ConversionError(max(failures, key=lambda pair: pair[0])[1])
        raise ConversionError(
            f"the input {self.input.name!r} is {dtype} of shape {shape}, but must be floats with "
            "2 or 3 axes and a fixed number of features"
        )

    def _attempt(self, trace: Trace, axes: tuple[str, ...]) -> Network:
        cells = trace.identities(trace.source).reshape([1 if label else -1 for label in axes])
        states = {it.name: _state_input(it, trace) for it in self.states}
        values = self.file.stored | states | {self.input.name: Tensor(cells, axes, True)}
        values |= {name: Tensor(np.array([LENGTHS]), ("B",)) for name in self.lengths}
        for info, value in self.fixed:
            with about(f"the input {info.name!r}"):
                tensor = constant(np.asarray(value, numpy_type(info.type.tensor_type.elem_type)))
                # One value serves every row, so an axis of open size is the batch.
                shape = [size or trace.sizes["B"] for size in _declared_shape(info)]
                values[info.name] = moves.expanded(tensor, shape, trace)
        self._run(self.nodes, values, trace)
        trace.progress += 1
        try:
            assembly = Assembly(trace, {name: _value(values, name) for name in self.outputs})
            given = [assembly.state_input(name, tensor) for name, tensor in states.items()]
            window = self._window(assembly, axes)
            return assembly.network(axes, given, window, self._only_steps(assembly, trace, axes))
        except ValueError as error:  # A network's own refusal.
            raise ConversionError(str(error)) from None

    def _window(self, assembly: Assembly, axes: tuple[str, ...]) -> int | str | None:
        if self.is_stateful or ("T" not in axes and assembly.chain.is_stepwise):
            return None
        if self.file.producer == "tinyml" and "window" in self.file.properties:
            window: int | str | None = json.loads(self.file.properties["window"])
            return window
        return assembly.chain.usual_window(any(it.of_states for it in assembly.outputs))

    def _only_steps(self, assembly: Assembly, trace: Trace, axes: tuple[str, ...]) -> int | None:
        """The example's length, if the graph cannot be shown to mean the same at any other."""
        steps = trace.sizes["T"]
        if "T" not in axes or not isinstance(steps, int):
            return None
        # With one step, a loop over the steps leaves no trace. PyTorch's newer exporter, known by
        # its nodes' names, also drops a slice that then changes nothing.
        simplifies = any(it.name.startswith("node_") for it in self.nodes)
        unproven = steps == 1 and (
            simplifies or trace.doubts or not assembly.chain.recurrent_stages
        )
        return steps if trace.needs_its_length or unproven or self.file.drops_a_slice() else None

    def _run(
        self, nodes: list[NodeProto], values: MutableMapping[str, Tensor], trace: Trace
    ) -> None:
        for proto in nodes:
            trace.node = _named(proto)
            with about(trace.node):
                inputs = [_value(values, name) if name else None for name in proto.input]
                node = Node(proto, inputs, self.file)
                table = _ON_SIGNALS if any(it.signal for it in node.inputs) else _ON_CONSTANTS
                if _kind(proto) == "If":
                    results: Tensor | list[Tensor] = self._branch(node, values, trace)
                elif _kind(proto) in table:
                    results = table[node.kind](node, trace)
                else:
                    known = _kind(proto) in (*_ON_SIGNALS, *_ON_CONSTANTS)
                    raise ConversionError(f"{'this use of ' * known}the operator is not supported")
                if node.unread:
                    raise ConversionError(
                        f"the attribute {', '.join(node.unread)} is not supported"
                    )
                values.update(
                    zip(
                        proto.output,
                        [results] if isinstance(results, Tensor) else results,
                        strict=False,
                    )
                )
            trace.progress += 1

    def _branch(
        self, node: Node, values: MutableMapping[str, Tensor], trace: Trace
    ) -> list[Tensor]:
        """PyTorch's `squeeze(dim)` asks whether the size is 1, which is known here."""
        branches = node.attribute("else_branch"), node.attribute("then_branch")
        graph = branches[bool(node[0].numbers().item())]
        names, inner = (
            [it.name for it in graph.output],
            ChainMap(self.file.initializers(graph), values),
        )
        self._run(needed(graph, names)[0], inner, trace)
        return [_value(inner, name) for name in names]


def _kind(node: NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _named(node: NodeProto) -> str:
    return f"node {node.name or ', '.join(filter(None, node.output))!r} ({_kind(node)})"


def _state_input(info: ValueInfoProto, trace: Trace) -> Tensor:
    """Its batch is the axis of open size, or else the one before its units."""
    shape = _declared_shape(info)
    batch = shape.index(None) if None in shape else len(shape) - 2
    sizes = [1 if axis == batch else size or 0 for axis, size in enumerate(shape)]
    if batch < 0 or 0 in sizes or shape[batch] not in (None, trace.sizes["B"]):
        raise ConversionError(f"the state {info.name!r} has the shape {shape}, which does not fit")
    trace.spend(sizes)
    cells = trace.identities(Stage(int(np.prod(sizes)), trace.source.dtype, False)).reshape(sizes)
    return Tensor(cells, tuple("B" if axis == batch else "" for axis in range(len(shape))), True)


def _is_lengths(info: ValueInfoProto) -> bool:
    whole = numpy_type(info.type.tensor_type.elem_type).kind in "iu"
    return whole and len(_declared_shape(info)) == 1


def _value(values: Mapping[str, Tensor], name: str) -> Tensor:
    if name not in values:
        raise ConversionError(f"nothing supported gives {name!r}")
    return values[name]
