"""`tinyml.from_onnx`."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyml.conversion.onnx_import import folding, moves, stepwise
from tinyml.conversion.onnx_import.nodes import Node, OnnxFile, needed, numpy_type
from tinyml.conversion.onnx_import.outputs import assemble
from tinyml.conversion.onnx_import.recurrent import recurrent
from tinyml.conversion.onnx_import.tensors import LENGTHS, Extent, Size, Tensor, constant
from tinyml.conversion.onnx_import.trace import Trace
from tinyml.conversion.refusals import ConversionError, about, read_source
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
Operation = Callable[[Node, Trace], Tensor | list[Tensor]]
_ALWAYS: dict[str, Operation] = {**moves.OPERATIONS, "Cast": folding.cast, "CastLike": folding.cast}
_ALWAYS |= {"LSTM": recurrent, "GRU": recurrent}
_ON_SIGNALS = {**stepwise.OPERATIONS, **_ALWAYS}
_ON_CONSTANTS = {**folding.OPERATIONS, **_ALWAYS}


def from_onnx(
    path: str | os.PathLike[str],
    *,
    outputs: Sequence[str] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
) -> Network:
    """The chain of LSTM, GRU and dense layers in an ONNX file. Anything else is refused by name.

    `predict` takes the graph's input, at any batch size and length, and gives its output, or a
    tuple if it has several. `outputs` chooses among those. `fixed` gives other inputs a value for
    good, as in `fixed={"h0": 0}`.
    """
    content = read_source(path)
    with about(os.fspath(path)), np.errstate(all="ignore"):
        file = OnnxFile(content, os.fspath(path))
        offered = [it.name for it in file.graph.output]
        chosen = [outputs] if isinstance(outputs, str) else list(outputs or offered)
        _require_among(chosen, offered, "output")
        _require_among(list(fixed or {}), [it.name for it in file.graph.input], "input")
        return _Graph(file, chosen, fixed or {}).network()


def _require_among(names: list[str], known: list[str], what: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ConversionError(f"it has no {what} {unknown[0]!r}; it has {', '.join(known)}")


def _declared_shape(info: ValueInfoProto) -> list[int | None]:
    return [it.dim_value if it.dim_value > 0 else None for it in info.type.tensor_type.shape.dim]


class _Graph:
    def __init__(self, file: OnnxFile, outputs: list[str], fixed: Mapping[str, Any]) -> None:
        self.file, self.outputs = file, outputs
        self.nodes, names = needed(file.graph, outputs)
        if len(self.nodes) > MOST_NODES:
            raise ConversionError(f"it has {len(self.nodes):,} nodes; the limit is {MOST_NODES:,}")
        known = {*_ON_SIGNALS, *_ON_CONSTANTS, "If"}
        if unknown := [kind for kind in map(_kind, self.nodes) if kind not in known]:
            listed = ", ".join(dict.fromkeys(unknown))
            raise ConversionError(f"it has operators that are not supported: {listed}")
        inputs = [it for it in file.graph.input if it.name in names]
        self.fixed = [(it, fixed[it.name]) for it in inputs if it.name in fixed]
        free = [it for it in inputs if it.name not in fixed and it.name not in file.stored]
        self.lengths = [it.name for it in free if _is_lengths(it)][:1]
        free = [it for it in free if it.name not in self.lengths]
        if len(free) != 1:
            raise ConversionError(
                f"it has the inputs {[it.name for it in free]}, and a network takes one: give the "
                "others values with fixed=, or start its states from zero with --zero"
            )
        self.input = free[0]

    def network(self) -> Network:
        shape = _declared_shape(self.input)
        dtype = numpy_type(self.input.type.tensor_type.elem_type)
        found: list[tuple[int, Network]] = []
        failures: list[tuple[int, str]] = []  # An error itself would keep its tensors alive.
        for axes in _GUESSES.get(len(shape), []) if dtype.kind == "f" else []:
            given = dict(zip(axes, shape, strict=True))
            if (width := given.get("", 1)) is None:
                continue
            sizes: dict[str, Extent] = {it: given.get(it, 1) or Size(it) for it in "BT"}
            trace = Trace(sizes, width, dtype, self.file.room)
            try:
                network = self._attempt(trace, axes)
            except ConversionError as error:
                failures.append((trace.progress, str(error)))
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
        trace.spend([2 * trace.stages[0].width])
        cells = trace.stages[0].identities().reshape([1 if label else -1 for label in axes])
        values = self.file.stored | {self.input.name: Tensor(cells, axes, True)}
        values |= {name: Tensor(np.array([LENGTHS]), ("B",)) for name in self.lengths}
        for info, value in self.fixed:
            with about(f"the input {info.name!r}"):
                tensor = constant(np.asarray(value, numpy_type(info.type.tensor_type.elem_type)))
                # One value serves every row, so an axis of open size is the batch.
                shape = [size or trace.sizes["B"] for size in _declared_shape(info)]
                values[info.name] = moves.expanded(tensor, shape, trace)
        self._run(self.nodes, values, trace)
        trace.progress += 1
        return assemble(trace, axes, {name: _value(values, name) for name in self.outputs})

    def _run(
        self, nodes: list[NodeProto], values: MutableMapping[str, Tensor], trace: Trace
    ) -> None:
        for proto in nodes:
            with about(
                f"node {proto.name or ', '.join(filter(None, proto.output))!r} ({_kind(proto)})"
            ):
                inputs = [_value(values, name) if name else None for name in proto.input]
                node = Node(proto, inputs, self.file)
                table = _ON_SIGNALS if any(it.signal for it in node.inputs) else _ON_CONSTANTS
                if _kind(proto) == "If":
                    results: Tensor | list[Tensor] = self._branch(node, values, trace)
                elif _kind(proto) in table:
                    results = table[node.kind](node, trace)
                else:
                    raise ConversionError("this use of the operator is not supported")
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


def _is_lengths(info: ValueInfoProto) -> bool:
    whole = numpy_type(info.type.tensor_type.elem_type).kind in "iu"
    return whole and len(_declared_shape(info)) == 1


def _value(values: Mapping[str, Tensor], name: str) -> Tensor:
    if name not in values:
        raise ConversionError(f"nothing supported gives {name!r}")
    return values[name]
