"""From an importer's stages to a network, in which neighbours that make one layer are one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage, summed, within
from tinyml.models.layers import state_dicts
from tinyml.models.layers.convolution import Conv1D
from tinyml.models.layers.dense import Dense, Rescale, Stepwise
from tinyml.models.layers.masking import Masking
from tinyml.models.layers.network import Layer, Network
from tinyml.models.layers.network.predictor import UNKNOWN
from tinyml.models.layers.network.states import state_columns
from tinyml.models.layers.recurrent import LSTM, Recurrent
from tinyml.models.layers.reshaping import LastStep, Repeat, Reshape, Slice1D
from tinyml.models.layers.residual import PerStep, Residual, leaves
from tinyml.runtime.arrays import Indices


class Chain:
    """The layers from an input to `end`."""

    def __init__(self, end: Stage) -> None:
        self.source, *stages = end.since(None)
        self._end = end
        self._stacks: list[list[Stage]] = []  # The stages in each recurrent layer, in order.
        # A state that is handed on must stay a layer's whole state.
        handing = (it for it in within(stages) if isinstance(it.start, Stage))
        self._unstackable = {stage for it in handing for stage in (it, it.start)}
        self.layers = self._layers(stages)
        if not any(layer.dtype is not None for layer in leaves(self.layers)):
            self.layers.append(Rescale(end.width, dtype=end.dtype))  # It says the width and type.

    @property
    def recurrent_stages(self) -> list[Stage]:
        return [stage for stack in self._stacks for stage in stack]

    def state_columns(self, stage: Stage) -> list[Indices]:
        """(h and c, directions·H) among the network's states, for each time that it is computed."""
        stages = self.recurrent_stages
        columns = state_columns([it.layer for it in stages])
        found = (own for it, own in zip(stages, columns, strict=True) if it is stage)
        return [own.reshape(-1, stage.width) for own in found]

    @property
    def is_stepwise(self) -> bool:
        return all(isinstance(it, LastStep) or _is_stepwise(it) for it in self.layers)

    def usual_window(self, gives_states: bool) -> int | str | None:
        """For a model that does not carry its state from call to call."""
        if self.is_stepwise and not self.source.has_steps:
            return None
        if isinstance(self.source.steps, int) or not self.source.has_steps:
            return self.source.steps or 1
        # One answer for a whole sequence is learned from sequences that end.
        return UNKNOWN if self._stacks and not (self._end.has_steps or gives_states) else None

    def network(self, window: int | str | None, batch_first: bool = True) -> Network:
        layers, output = _with_implicit_picks(self.layers)
        return Network(
            layers,
            "sequence" if self._end.has_steps else output,
            window=window,
            batch_first=batch_first,
            initial_state=[self._start(stack) for stack in self._stacks],
        )

    def _start(self, stack: list[Stage]) -> Any:
        first = stack[0]
        if isinstance(first.start, Stage):
            earlier = self._stacks[: self._stacks.index(stack)]
            if [first.start] not in earlier:
                raise ConversionError("a state from another branch is not supported")
            return earlier.index([first.start])
        layer = first.layer
        zeros = np.zeros((layer._state_parts, 1 + layer.bidirectional, layer.hidden_size))
        starts = [it.start if isinstance(it.start, np.ndarray) else zeros for it in stack]
        state = np.concatenate(starts, 1)
        return state if isinstance(layer, LSTM) else state[0]

    def _layers(self, stages: list[Stage]) -> list[Any]:
        layers: list[Any] = []
        for stage in stages:
            if stage.obstacle:
                raise ConversionError(stage.obstacle)
            if stage.branches:
                body, shortcut = (self._branch(it, stage.parent) for it in stage.branches)
                if not (body or shortcut):
                    layers.append(Rescale(stage.width, factor=2.0, dtype=stage.dtype))
                else:
                    layers.append(Residual(body, shortcut) if body else Residual(shortcut))
            elif isinstance(stage.layer, Recurrent):
                if layers and isinstance(layers[-1], list) and self._stack_together(stage):
                    layers[-1].append(stage)
                else:
                    self._stacks.append([stage])
                    layers.append(self._stacks[-1])
            elif layers and (both := _fused(layers[-1], stage.layer)) is not None:
                layers[-1:] = both
            else:
                layers.append(stage.layer)
        return [_stacked(it) if isinstance(it, list) else it for it in layers]

    def _branch(self, end: Stage, fork: Stage | None) -> list[Any]:
        stages = end.since(fork)
        if fork and stages and getattr(stages[0].layer, "final", False):
            # Inside a block, only the sequence is left of the bidirectional layer before it.
            if any(isinstance(it.layer, Masking) for it in fork.since(None)):
                raise ConversionError("a branch from a masked bidirectional layer is not supported")
            forward = np.arange(fork.width) < fork.width // 2
            ends = (
                fork.at_step(-1).rescaled(factor=forward),
                fork.at_step(0).rescaled(factor=~forward),
            )
            stages[0] = summed(*ends)
        return self._layers(stages)

    def _stack_together(self, stage: Stage) -> bool:
        before = self._stacks[-1][-1]
        same = "_kind", "hidden_size", "bidirectional", "dtype", "variant"
        return not self._unstackable & {before, stage} and all(
            getattr(before.layer, name) == getattr(stage.layer, name) for name in same
        )


def _stacked(stages: list[Stage]) -> Any:
    first = stages[0].layer
    if len(stages) == 1:
        return first
    names = state_dicts.names(len(stages), first.bidirectional)
    tensors = (tensor for stage in stages for tensor in stage.layer._tensors().values())
    weights = dict(zip(names, tensors, strict=True))
    return first.from_state_dict(weights, batch_first=True, variant=first.variant)


def _is_stepwise(layer: Layer) -> bool:
    return all(isinstance(it, PerStep) for it in leaves([layer]))


def _with_implicit_picks(layers: Sequence[Layer]) -> tuple[list[Layer], str]:
    """Without each `LastStep` that a network would take anyway, and the network's `output`."""
    kept: list[Layer] = []
    output, two_way = "final", False
    for number, layer in enumerate(layers):
        if isinstance(layer, LastStep):
            final = layer.final or not two_way
            reader = next((it for it in layers[number + 1 :] if not _is_stepwise(it)), None)
            if reader is None:
                output = "final" if final else "last"
            if reader is None or (final and isinstance(reader, Repeat | Reshape)):
                continue
        if not _is_stepwise(layer):
            two_way = any(getattr(it, "bidirectional", False) for it in leaves([layer]))
        kept.append(layer)
    return kept, output


def _steps_used(layer: Stepwise) -> list[int]:
    """Which of subtracting, multiplying, adding and activating a layer does."""
    if isinstance(layer, Dense):
        used = [False, True, layer.bias.any()]
    else:
        assert isinstance(layer, Rescale)
        used = [layer.mean.any(), (layer.factor != 1).any(), layer.offset.any()]
    return [step for step, does in enumerate([*used, layer.activation != "linear"]) if does]


def _fused(first: Any, second: Any) -> list[Layer] | None:
    """What does the very operations of two layers, so that not even the rounding differs."""
    if isinstance(first, Conv1D):
        return _fused_convolution(first, second)
    if not isinstance(first, Dense | Rescale) or not isinstance(second, Rescale):
        return None
    if not (steps := _steps_used(second)):
        return [first]
    if first.dtype != second.dtype:
        return None
    if isinstance(first, Rescale) and steps == _steps_used(first) == [1]:
        return [] if (first.factor == 2).all() and (second.factor == 0.5).all() else None
    if max(_steps_used(first), default=-1) >= steps[0]:
        return None
    options: dict[str, Any] = {"activation": second.activation, "alpha": second.alpha}
    if isinstance(first, Dense):
        return [Dense.from_weights(first.weight, first.bias + second.offset, **options)]
    options |= {"mean": first.mean + second.mean, "factor": first.factor * second.factor}
    offset = first.offset + second.offset
    return [Rescale(first.input_size, offset=offset, dtype=first.dtype, **options)]


def _fused_convolution(first: Conv1D, second: Any) -> list[Layer] | None:
    if isinstance(second, Rescale):
        both: Any = _fused(first._dense, second)
        return both and [first._with_dense(both[0])]
    if first.stride != 1 or isinstance(first.padding, str):
        return None
    before, after = first.padding
    # PyTorch makes a causal convolution by padding both ends and cutting the last steps off.
    if isinstance(second, Slice1D) and not second.start and second.step == 1:
        if second.stop and -after <= second.stop < 0:
            sliding = first._sliding._replace(padding=(before, after + second.stop))
            return [first._with_dense(first._dense, sliding)]
    elif isinstance(second, Conv1D) and not isinstance(second.padding, str) and _only_pads(first):
        if second.padding != (0, 0) and second.padding_mode != first.padding_mode:
            return None
        padding = before + second.padding[0], after + second.padding[1]
        sliding = second._sliding._replace(padding=padding, replicates=first._sliding.replicates)
        return [second._with_dense(second._dense, sliding)]
    return None


def _only_pads(layer: Conv1D) -> bool:
    plain = _steps_used(layer._dense) == [1]
    return plain and np.array_equal(layer.weight, np.eye(layer.input_size)[..., None])
