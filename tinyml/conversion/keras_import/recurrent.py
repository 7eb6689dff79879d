"""Keras's recurrent layers, cells and their wrappers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml.conversion.cells import KERAS_GATES, recurrent_layer
from tinyml.conversion.keras_import.calls import (
    Call,
    State,
    as_stage,
    flat,
)
from tinyml.conversion.keras_import.settings import class_of
from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage
from tinyml.models.layers.dense import Dense
from tinyml.models.layers.recurrent import Variant

_CELLS = {"LSTM": "LSTM", "GRU": "GRU", "SimpleRNN": "RNN"}
_CELLS |= {f"{name}Cell": cell for name, cell in _CELLS.items()}


def one_way(call: Call) -> list[Any]:
    """A layer with a cell of its own, or an `RNN` around one or a stack."""
    x, firsts = _inputs(call)
    whole, gives_states = _manner(call, x, False)
    if call.settings.take("go_backwards"):
        x = call.unmasked(x).sliced(None, None, -1)
    cells = _cells(call) if call.settings.kind == "RNN" else [call]
    states: list[State] = []
    for cell in cells:
        x = _stage(x, [cell], firsts[len(states) :])
        states += _states(x)
    _require_all_used(firsts, states)
    y = call.translation.after_wrapper(x) if whole else x.last(final=True)
    return [y, *(states if gives_states else [])]


def bidirectional(call: Call) -> list[Any]:
    x, firsts = _inputs(call)
    forward = call.settings.take("layer")
    # Unless it is given, Keras makes the second from the first.
    backward = call.settings.take("backward_layer") or forward | {
        "config": forward["config"] | {"go_backwards": True}
    }
    halves = [
        _cell(call, entry, call.weights.of_part(f"{direction}_layer"))
        for direction, entry in (("forward", forward), ("backward", backward))
    ]
    halves[0].settings.require("go_backwards", False)
    if halves[1].settings.take("go_backwards") is not True:
        raise ConversionError("a backward_layer without go_backwards is not supported")
    mode = call.settings.take("merge_mode", "concat")
    if mode not in ("concat", "sum", "ave"):
        raise ConversionError(f"merge_mode={mode!r} is not supported")
    (whole, gives_states), other = (_manner(half, x, True) for half in halves)
    if other != (whole, gives_states):
        raise ConversionError("a backward_layer unlike the forward one is not supported")
    stage = _stage(x, halves, firsts)
    _require_all_used(firsts, states := _states(stage))
    y = call.translation.after_wrapper(stage) if whole else stage.last(final=True)
    if mode != "concat":
        half = np.eye(y.width // 2, dtype=y.dtype) / (2 if mode == "ave" else 1)
        y = y.then(Dense.from_weights(np.hstack([half, half])))
    return [y, *(states if gives_states else [])]


def _inputs(call: Call) -> tuple[Stage, list[Any]]:
    """Keras 2 lists the initial states after the sequence."""
    x, *firsts = flat(call.arguments)
    firsts += flat(call.options.pop("initial_state", None) or [])
    return call.translation.masked_alike(as_stage(x)), firsts


def _manner(call: Call, x: Stage, two_way: bool) -> tuple[bool, bool]:
    """Whether the layer gives every step, and its states."""
    settings = call.settings
    call.translation.stateful.add(bool(settings.take("stateful")))
    whole = bool(settings.take("return_sequences"))
    if (
        settings.take("zero_output_for_mask")
        and whole
        and not two_way
        and call.translation.masking_of(x)
    ):
        raise ConversionError("zero_output_for_mask=True is not supported")
    return whole, bool(settings.take("return_state"))


def _cell(call: Call, entry: dict[str, Any], weights: Any) -> Call:
    if class_of(entry) not in _CELLS:
        raise ConversionError(f"{class_of(entry)} is not supported")
    return call.inner(entry, weights)


def _cells(call: Call) -> list[Call]:
    entry, weights = call.settings.take("cell"), call.weights.of_part("cell")
    if class_of(entry) != "StackedRNNCells":
        return [_cell(call, entry, weights)]
    stack = call.inner(entry, weights).settings
    cells = stack.take("cells")
    stack.finish()
    return [_cell(call, it, weights.of_member("cells", cells, n)) for n, it in enumerate(cells)]


def _form(call: Call) -> tuple[str, int, Variant]:
    settings, cell = call.settings, _CELLS[call.settings.kind]
    gate = settings.take("recurrent_activation", "sigmoid" if cell == "RNN" else None)
    if gate not in ("sigmoid", "hard_sigmoid"):
        raise ConversionError(f"recurrent_activation={gate!r} is not supported")
    if (squash := settings.take("activation")) not in ("tanh", "relu", "linear", None):
        raise ConversionError(f"activation={squash!r} is not supported")
    variant = Variant(
        cell == "GRU" and not settings.take("reset_after"),
        call.translation.hard_slope if gate == "hard_sigmoid" else 0.0,
        squash or "linear",
    )
    return cell, settings.take("units"), variant


def _stage(x: Stage, directions: list[Call], firsts: list[Any]) -> Stage:
    forms = [_form(call) for call in directions]
    if forms[0] != forms[-1]:
        raise ConversionError("a backward_layer unlike the forward one is not supported")
    cell, units, variant = forms[0]
    columns, tensors = len(KERAS_GATES[cell]) * units, []
    for call in directions:
        kernel = call.weight("kernel", (x.width, columns))
        recurrent = call.weight("recurrent_kernel", (units, columns))
        biases = np.zeros((2, columns), call.settings.dtype)
        if cell != "GRU" or variant.reset_before:
            biases[0] = 0 if (bias := call.bias(columns)) is None else bias
        elif call.settings.take("use_bias", True):
            biases = call.weight("bias", (2, columns))
        tensors.append([kernel.T, recurrent.T, *biases])
        call.settings.finish()
    layer = recurrent_layer(cell, KERAS_GATES[cell], tensors, variant)
    firsts = firsts[: layer._state_parts * len(directions)]
    if all(isinstance(it, Stage) and it.parent is None and not it.has_steps for it in firsts):
        stage = x.then(layer)
        directions[0].translation.given_states += zip(firsts, _states(stage), strict=False)
        return stage
    earlier = _source_of(firsts)
    return x.after(earlier).then(layer, earlier)


def _states(stage: Stage) -> list[State]:
    """In Keras's order."""
    parts, directions = range(stage.layer._state_parts), range(1 + stage.layer.bidirectional)
    return [State(stage, part, direction) for direction in directions for part in parts]


def _source_of(firsts: list[Any]) -> Stage:
    """The layer whose final states these are."""
    first = firsts[0]
    if isinstance(first, Stage) and first.parent and first is first.parent.last(final=True):
        # A one-way layer's output is its h.
        firsts = [State(first.parent, 0, 0), *firsts[1:]]
    source = firsts[0].stage if isinstance(firsts[0], State) else None
    if source is None or not hasattr(source.layer, "_state_parts") or firsts != _states(source):
        raise ConversionError(
            "initial_state is supported only as inputs of the model, or as the whole final state "
            "of an earlier layer"
        )
    return source


def _require_all_used(firsts: list[Any], states: list[State]) -> None:
    if firsts and len(firsts) != len(states):
        raise ConversionError(f"it has {len(states)} states, but is given {len(firsts)}")


LAYERS: dict[str, Callable[[Call], list[Any]]] = {
    **dict.fromkeys(("GRU", "LSTM", "RNN", "SimpleRNN"), one_way),
    "Bidirectional": bidirectional,
}
