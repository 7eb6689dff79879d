"""An ONNX file's graph and stored tensors, and one node as an operation sees it."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tinyml.conversion.onnx_import.tensors import Array, Tensor, constant
from tinyml.conversion.refusals import ConversionError, require_within_limit, room_for
from tinyml.runtime.extras import needs

with needs("convert"):
    import onnx

_REQUIRED: Any = object()


class OnnxFile:
    def __init__(self, content: bytes, path: str) -> None:
        self._folder, self._bytes_read = os.path.dirname(os.path.abspath(path)), 0
        model = onnx.ModelProto.FromString(content)
        versions = [it.version for it in model.opset_import if it.domain in ("", "ai.onnx")]
        if not (versions and model.graph.output):
            raise ConversionError("it is not an ONNX model, or it is truncated")
        self.graph, self.opset = model.graph, versions[0]
        self.producer = model.producer_name
        self.properties = {it.key: it.value for it in model.metadata_props}
        newest = onnx.defs.onnx_opset_version()
        if not 7 <= self.opset <= newest:
            raise ConversionError(f"opset {self.opset} is not supported: 7 to {newest} are")
        self.stored = self.initializers(self.graph)

    def room(self) -> int:
        """For the tensors that the graph computes from the weights read so far."""
        return room_for(self._bytes_read)

    def drops_a_slice(self) -> bool:
        """PyTorch leaves out one that keeps all of its example, but still names it in its notes."""
        notes = [
            it.value
            for node in self.graph.node
            for it in getattr(node, "metadata_props", ())  # Since onnx 1.16.
            if it.key == "pkg.torch.onnx.fx_node"
        ]
        named = " ".join([*notes, *(f"%{it.name}" for it in self.graph.output)] if notes else [])
        kept = {note.partition(" ")[0] for note in notes}
        return not kept.issuperset(re.findall(r"%slice(?:_\d+)?\b", named))

    def initializers(self, graph: onnx.GraphProto) -> dict[str, Tensor]:
        if graph.sparse_initializer:
            raise ConversionError("sparse_initializer is not supported")
        return {it.name: constant(self.array(it)) for it in graph.initializer}

    def array(self, tensor: onnx.TensorProto) -> Array:
        size = math.prod(tensor.dims) * numpy_type(tensor.data_type).itemsize
        self._bytes_read += abs(size)
        require_within_limit(self._bytes_read, "the weights")
        if onnx.external_data_helper.uses_external_data(tensor):
            place = {entry.key: entry.value for entry in tensor.external_data}
            if int(place.get("length", size)) != size:
                raise ConversionError(f"the stored length of {tensor.name!r} is not its size")
            if "length" not in place:  # It would be read to the end of its file.
                tensor.external_data.add(key="length", value=str(size))
            try:  # The onnx package refuses a place outside the model's folder.
                onnx.external_data_helper.load_external_data_for_tensor(tensor, self._folder)
            except (OSError, onnx.checker.ValidationError) as error:
                name = place.get("location")
                raise ConversionError(f"its weights need {name!r} beside it: {error}") from None
            tensor.data_location = onnx.TensorProto.DEFAULT
        return onnx.numpy_helper.to_array(tensor).astype(numpy_type(tensor.data_type), copy=False)


def numpy_type(code: int) -> np.dtype[Any]:
    """Half precision is widened, since nothing here computes in it."""
    name = onnx.TensorProto.DataType.Name(code)
    if name in ("FLOAT16", "BFLOAT16"):
        return np.dtype(np.float32)
    if (dtype := onnx.helper.tensor_dtype_to_np_dtype(code)).kind not in "biuf" or "8E" in name:
        raise ConversionError(f"the type {name} is not supported")
    return np.dtype(dtype)


def needed(graph: onnx.GraphProto, outputs: Iterable[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that `outputs` depend on, in order, and every name that they read."""
    names, nodes = set(outputs), []
    for node in reversed(graph.node):
        if names.intersection(filter(None, node.output)):
            nodes.append(node)
            names.update(_reads(node))
    return nodes[::-1], names


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


class Node:
    """An attribute that the operation never reads is refused."""

    def __init__(self, proto: onnx.NodeProto, inputs: list[Tensor | None], file: OnnxFile) -> None:
        self.kind, self.file, self.output_count = proto.op_type, file, len(proto.output)
        self._inputs = inputs
        self.unread = {it.name: onnx.helper.get_attribute_value(it) for it in proto.attribute}

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self._inputs if tensor is not None]

    def optional(self, position: int) -> Tensor | None:
        return self._inputs[position] if position < len(self._inputs) else None

    def __getitem__(self, position: int) -> Tensor:
        if (tensor := self.optional(position)) is None:
            raise ConversionError(f"its input {position} is missing")
        return tensor

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        if default is _REQUIRED and name not in self.unread:
            raise ConversionError(f"its attribute {name} is missing")
        value = self.unread.pop(name, default)
        return value.decode() if isinstance(value, bytes) else value

    def require(self, name: str, *allowed: Any) -> Any:
        """An attribute that must be one of `allowed`, of which the first is its default."""
        if (value := self.attribute(name, allowed[0])) not in allowed:
            raise ConversionError(f"{name}={value!r} is not supported")
        return value

    def extents(self, name: str, position: int) -> list[Any] | None:
        """A list that older opsets give as an attribute and newer ones as an input."""
        if (tensor := self.optional(position)) is not None:
            return tensor.extents()
        return list(self.attribute(name)) if name in self.unread else None
