"""A network's layers with everything that they leave implicit spelled out.

Running, streaming and every export read these operations, so the rules for where a sequence ends
and how far a mask reaches stand only here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import count
from typing import Any, NamedTuple

from tinyml.models.layers.convolution import Conv1D
from tinyml.models.layers.dense import Stepwise
from tinyml.models.layers.masking import Masking
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.reshaping import Flatten, LastStep, Reshape, Slice1D
from tinyml.models.layers.residual import Layer, PerStep, Residual


class Operation(NamedTuple):
    """A layer in its place. What is not a sequence is one vector for each row.

    A recurrent layer that gives no steps gives each direction's final output. `LastStep` is then
    always the plain last step.
    """

    layer: Any
    inputs: int
    outputs: int
    takes_steps: bool
    gives_steps: bool
    masked: bool  # Whether a Masking layer's marks reach it.
    number: int = -1  # A recurrent layer's place among the network's.
    body: tuple[Operation, ...] = ()  # A residual block's two branches.
    shortcut: tuple[Operation, ...] = ()

    @property
    def is_stepwise(self) -> bool:
        """Whether it treats each step alone, and so takes a vector as well."""
        if isinstance(self.layer, Residual):
            return all(inner.is_stepwise for inner in self.body + self.shortcut)
        return isinstance(self.layer, PerStep)

    @property
    def keeps_steps(self) -> bool:
        """Whether each step of its output belongs to the same step of its input."""
        if isinstance(self.layer, Residual):
            return all(inner.keeps_steps for inner in self.body + self.shortcut)
        if isinstance(self.layer, Conv1D):
            return self.layer._sliding.keeps_length
        if isinstance(self.layer, Slice1D):
            return (self.layer.start, self.layer.stop, self.layer.step) == (None, None, 1)
        return self.is_stepwise or (
            self.gives_steps and isinstance(self.layer, Recurrent | Masking)
        )

    @property
    def gives_marks(self) -> bool:
        if isinstance(self.layer, Residual):
            return self.masked and all(inner.gives_marks for inner in self.body + self.shortcut)
        if isinstance(self.layer, Masking):
            return True
        return self.masked and self.keeps_steps and not isinstance(self.layer, Conv1D | Slice1D)


Operations = tuple[Operation, ...]


def operations_of(layers: Sequence[Layer], output: str) -> Operations:
    """A network's input is a sequence: rows of a table are sequences of one step."""
    if (width := _input_width(layers)) is None or width.denominator != 1:
        raise ValueError("the layers do not say how many features the network takes")
    start = _passing(int(width), True, False)
    operations = _resolved(layers, start, count())
    if output != "sequence":
        return _ended(operations, start, output == "final")
    if not operations[-1].gives_steps:
        raise ValueError("output is 'sequence', but the layers leave one vector for each row")
    return operations


def flattened(operations: Operations) -> Iterator[Operation]:
    """In order, with each residual block replaced by its body and then its shortcut."""
    for operation in operations:
        if isinstance(operation.layer, Residual):
            yield from flattened(operation.body + operation.shortcut)
        else:
            yield operation


def _input_width(layers: Sequence[Layer]) -> Fraction | None:
    growth = Fraction(1)
    for layer in layers:
        if isinstance(layer, Residual):
            known = _input_width(layer.layers) or _input_width(layer.shortcut)
        else:
            known = Fraction(layer.input_size) if layer.input_size else None
        if known:
            return known / growth
        if isinstance(layer, Flatten):
            growth *= layer.steps
        elif isinstance(layer, Reshape):
            growth /= layer.steps
    return None


def _passing(width: int, has_steps: bool, masked: bool) -> Operation:
    """Stands for whatever comes before a chain."""
    return Operation(Masking() if masked else None, width, width, has_steps, has_steps, False)


def _resolved(layers: Sequence[Layer], start: Operation, numbers: Iterator[int]) -> Operations:
    operations: Operations = ()
    for layer in layers:
        if isinstance(layer, LastStep) or not getattr(layer, "_takes_steps", True):
            operations = _ended(operations, start, getattr(layer, "final", True))
        if not isinstance(layer, LastStep):
            operations += (_placed(layer, operations[-1] if operations else start, numbers),)
    return operations


def _placed(layer: Layer, before: Operation, numbers: Iterator[int]) -> Operation:
    width, has_steps = before.outputs, before.gives_steps
    operation = Operation(layer, width, width, has_steps, has_steps, before.gives_marks)
    if isinstance(layer, Residual):
        return _with_branches(operation, layer, numbers)
    if layer.input_size not in (None, width):
        source = "the layers before it give" if before.layer is None else f"{before.layer} gives"
        raise ValueError(
            f"{source} {width} features, but {layer} after it takes {layer.input_size}"
        )
    if not (has_steps or operation.is_stepwise or not getattr(layer, "_takes_steps", True)):
        raise ValueError(f"{layer} takes a sequence, but gets a vector: put a Repeat before it")
    if isinstance(layer, Recurrent):
        return operation._replace(outputs=layer.output_size, number=next(numbers))
    if isinstance(layer, Stepwise):
        return operation._replace(outputs=layer.output_size)
    gives_steps = has_steps if operation.is_stepwise else layer._gives_steps
    return operation._replace(outputs=layer._width_after(width), gives_steps=gives_steps)


def _with_branches(block: Operation, layer: Residual, numbers: Iterator[int]) -> Operation:
    start = _passing(block.inputs, block.takes_steps, block.masked)
    body, shortcut = (_resolved(it, start, numbers) for it in (layer.layers, layer.shortcut))
    one, other = (body or (start,))[-1], (shortcut or (start,))[-1]
    if one.outputs != other.outputs:
        raise ValueError(
            f"a residual block's layers give {one.outputs} features, but its shortcut gives "
            f"{other.outputs}"
        )
    gives_steps = one.gives_steps and other.gives_steps
    if not gives_steps:
        body, shortcut = _ended(body, start, True), _ended(shortcut, start, True)
    return block._replace(
        outputs=one.outputs, gives_steps=gives_steps, body=body, shortcut=shortcut
    )


def _ended(operations: Operations, start: Operation, final: bool) -> Operations:
    """The chain up to its last step, which is picked as early as it can be."""
    if not (operations or (start,))[-1].gives_steps:
        return operations
    cut = len(operations)
    while cut and operations[cut - 1].is_stepwise:
        cut -= 1
    head = tuple(map(_on_a_vector, operations[cut:]))
    last = operations[cut - 1] if cut else start
    if isinstance(last.layer, Recurrent) and (final or not last.layer.bidirectional):
        return (*operations[: cut - 1], last._replace(gives_steps=False), *head)
    if isinstance(last.layer, Residual):
        inner = _passing(last.inputs, last.takes_steps, last.masked)
        body, shortcut = _ended(last.body, inner, final), _ended(last.shortcut, inner, final)
        block = last._replace(gives_steps=False, body=body, shortcut=shortcut)
        return (*operations[: cut - 1], block, *head)
    pick = Operation(LastStep(), last.outputs, last.outputs, True, False, last.gives_marks)
    return (*operations[:cut], pick, *head)


def _on_a_vector(operation: Operation) -> Operation:
    return operation._replace(
        takes_steps=False,
        gives_steps=False,
        masked=False,
        body=tuple(map(_on_a_vector, operation.body)),
        shortcut=tuple(map(_on_a_vector, operation.shortcut)),
    )
