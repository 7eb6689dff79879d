"""Keras's merging layers, and the operators that a functional model may apply to its tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tinyml.conversion.keras_import.calls import Call, Mask, State, as_stage, flat
from tinyml.conversion.keras_import.settings import numbers
from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage, side_by_side, summed


def _branches(call: Call, values: list[Any]) -> list[Stage]:
    """Versions of Keras differ on what a join makes of masked steps."""
    return [call.unmasked(as_stage(it)) for it in values]


def arithmetic(call: Call, kind: str = "") -> Stage:
    kind = kind or call.settings.kind
    operands = flat(call.arguments) + [call.options.pop(it) for it in "xy" if it in call.options]
    constants = [it for it in operands if not isinstance(it, Stage | State)]
    if constants and len(operands) == 2 and kind != "Average":
        return _with_constant(call, kind, operands, constants[0])
    stages = _branches(call, operands)
    if kind in ("Multiply", "Divide"):
        raise ConversionError("multiplying two branches is not supported")
    if kind == "Subtract":
        return summed(stages[0], stages[1].rescaled(factor=-1.0))
    total = reduce(summed, stages)
    return total.rescaled(factor=1 / len(stages)) if kind == "Average" else total


def _with_constant(call: Call, kind: str, operands: list[Any], constant: Any) -> Stage:
    first = operands[0] is not constant
    (x,), values = _branches(call, [operands[0] if first else operands[1]]), numbers(constant)
    if kind == "Add":
        return x.rescaled(offset=values)
    if kind == "Subtract":
        return x.rescaled(mean=values, factor=1.0 if first else -1.0)
    if kind == "Divide" and not (first and values.all()):
        raise ConversionError("dividing by zero or by the input's values is not supported")
    return x.rescaled(factor=values if kind == "Multiply" else 1 / values)


def concatenate(call: Call) -> Stage:
    values = flat(call.arguments)
    halves = [State(getattr(values[0], "stage", None), 0, n) for n in (0, 1)]  # type: ignore[arg-type]
    stages = [halves[0].stage.last(final=True)] if values == halves else _branches(call, values)
    call.require_feature_axis(stages[0])
    return side_by_side(stages)


def _index(item: Any) -> Any:
    if isinstance(item, dict):
        if item.get("class_name") == "__ellipsis__":
            return ...
        bounds = item.get("config", item)
        item = slice(*(bounds.get(name) for name in ("start", "stop", "step")))
        if all(it is None or type(it) is int for it in (item.start, item.stop, item.step)):
            return item
    elif type(item) is int:
        return item
    raise ConversionError("only numbers and slices of numbers are supported as indices")


def get_item(call: Call) -> Stage:
    call.settings.take("function")
    key = call.options.pop("slice_spec") if "slice_spec" in call.options else call.arguments.pop()
    (x,), items = _branches(call, call.arguments), [_index(it) for it in flat(key)]
    place = items.index(...) if ... in items else len(items)
    given = [it for it in items if it is not ...]
    given[place:place] = [slice(None)] * (2 + x.has_steps - len(given))
    rows, *steps, features = given
    if rows != slice(None) or not isinstance(features, slice) or len(steps) != x.has_steps:
        raise ConversionError("picking a row of the batch, or one feature, is not supported")
    if steps and isinstance(step := steps[0], int):
        x = x.at_step(step)
    elif steps and step != slice(None):
        x = x.sliced(step.start, step.stop, step.step or 1)
    return x.selected(np.arange(x.width)[features])


_TENSORFLOW = {"add": "Add", "subtract": "Subtract", "multiply": "Multiply", "truediv": "Divide"}


def tensorflow_operator(call: Call) -> Stage:
    module, _, name = (function := call.settings.take("function")).rpartition(".")
    if module not in ("__operators__", "math") or name not in _TENSORFLOW:
        raise ConversionError(f"the function {function} is not supported")
    call.options.pop("name", None)
    return arithmetic(call, _TENSORFLOW[name])


def any_feature(call: Call) -> Mask:
    (differs,) = call.arguments
    call.settings.require("axis", -1)
    if not isinstance(differs, Mask):
        raise ConversionError("Any is supported only in a Masking layer's mask")
    return differs


LAYERS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(("Add", "Average", "Divide", "Multiply", "Subtract"), arithmetic),
    **dict.fromkeys(("GetItem", "SlicingOpLambda"), get_item),
    "Any": any_feature,
    "Concatenate": concatenate,
    "NotEqual": lambda call: Mask(*call.arguments),
    "TFOpLambda": tensorflow_operator,
    "TrueDivide": lambda call: arithmetic(call, "Divide"),
}
