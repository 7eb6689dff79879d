"""From a finished trace and the graph's outputs to a Network."""

from __future__ import annotations

import numpy as np

from tinyml.conversion.chains import Chain
from tinyml.conversion.onnx_import.steps import folded, spread, unflattened
from tinyml.conversion.onnx_import.tensors import Tensor
from tinyml.conversion.onnx_import.trace import FINAL_C, Trace, parts_of
from tinyml.conversion.refusals import ConversionError, about
from tinyml.conversion.stages import Stage
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.operations import flattened
from tinyml.models.layers.network.signature import BATCH, FEATURES, STEPS, Output, Signature
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.reshaping import LastStep

_NAMES = {"B": BATCH, "T": STEPS, "": FEATURES}


class Assembly:
    """The chain that gives the graph's outputs, and their shapes."""

    def __init__(self, trace: Trace, outputs: dict[str, Tensor]) -> None:
        for name, tensor in outputs.items():
            if not tensor.signal:
                raise ConversionError(f"the output {name!r} does not depend on the input")
            if set(tensor.axes) - set(_NAMES):
                outputs = outputs | {name: _by_row(name, tensor, trace)}
        self._trace = trace
        results = {name: it for name, it in outputs.items() if not self._is_state(it, outputs)}
        end, described = self._result(results) if results else (self._latest(outputs), {})
        self.chain = Chain(end)
        if self.chain.source is not trace.source:
            raise ConversionError("the result does not come from the graph's first input")
        self.outputs = [
            described.get(name) or self._state(name, it) for name, it in outputs.items()
        ]

    def _is_state(self, tensor: Tensor, outputs: dict[str, Tensor]) -> bool:
        stages, moments, _ = parts_of(tensor.cells)
        final = self._trace.in_final_state(tensor)
        sole_result = len(outputs) == len(set(stages)) == 1 and final.all()
        return not sole_result and bool((final | (moments == FINAL_C)).all())

    def _latest(self, outputs: dict[str, Tensor]) -> Stage:
        number = max(parts_of(tensor.cells)[0].max() for tensor in outputs.values())
        return self._trace.stages[int(number)].last(final=True)

    def _result(self, results: dict[str, Tensor]) -> tuple[Stage, dict[str, Output]]:
        """A network has one result, so several lie side by side in it."""
        trace = self._trace
        steps = {trace.steps_in(it) if "T" in it.axes else None for it in results.values()}
        if len(steps) > 1:
            with about(f"the outputs {', '.join(map(repr, results))} (choose with --outputs)"):
                results = {name: spread(it, trace, "joining") for name, it in results.items()}
        elif len(results) == 1:
            results = {name: _as_sequence(it, trace) for name, it in results.items()}
        every = Tensor(np.concatenate([it.cells.ravel() for it in results.values()]), ("",), True)
        with about(f"the output {', '.join(map(repr, results))}"):
            end = trace.whole(every)
        if not any("T" in it.axes for it in results.values()):
            trace.needs_its_length |= end.has_steps
            end = end.last()  # Of sequences that have one step.
        described, first = {}, 0
        for name, (cells, labels, _) in results.items():
            axes = tuple(_NAMES[it if end.has_steps else it.replace("T", "")] for it in labels)
            columns = first + np.arange(cells.size).reshape(cells.shape)
            described[name], first = Output(name, False, axes, columns), first + cells.size
        return end, described

    def _state(self, name: str, tensor: Tensor) -> Output:
        numbers, moments, columns = parts_of(tensor.cells)
        found = np.empty(len(columns), int)
        for number in np.unique(numbers):
            places, own = self.chain.state_columns(self._trace.stages[number]), numbers == number
            if not places:
                raise ConversionError(
                    f"the output {name!r} is on another branch than the others: choose among them "
                    "with outputs= (--outputs)"
                )
            found[own] = places[0][(moments[own] == FINAL_C).astype(int), columns[own]]
        axes = tuple(_NAMES[label.replace("T", "")] for label in tensor.axes)
        return Output(name, True, axes, found.reshape(tensor.cells.shape))

    def state_input(self, name: str, tensor: Tensor) -> Output:
        source, places = self._trace.read(tensor).stage, []
        for (origin, columns), stage, part in self._trace.given_states:
            if origin is source:
                # A reversed layer is the second half of a bidirectional one.
                uses = self.chain.state_columns(stage)
                places += [np.stack([columns, it[part][-len(columns) :]]) for it in uses]
        own, found = np.concatenate(places, 1) if places else np.empty((2, 0), int)
        if sorted(own) != list(range(source.width)):
            raise ConversionError(
                f"each number in the input {name!r} must start exactly one unit's state: give it a "
                "value with fixed=, or --zero"
            )
        axes = tuple(_NAMES[label] for label in tensor.axes)
        return Output(name, True, axes, found[own.argsort()].reshape(tensor.cells.shape))

    def network(
        self,
        axes: tuple[str, ...],
        state_inputs: list[Output],
        window: int | str | None,
        only_steps: int | None,
    ) -> Network:
        trace = self._trace
        signature = Signature(
            tuple(_NAMES[it] for it in axes), self.outputs, state_inputs, only_steps
        )
        network = self.chain.network(window, signature.batch_first)
        if True in trace.uses_lengths:
            # ONNX runs such nodes over the padding, and a network does not.
            inner = flattened(network._operations)
            moves = (it for it in inner if not isinstance(it.layer, Recurrent | LastStep))
            if (
                False in trace.uses_lengths
                or trace.picks_a_step
                or not all(it.is_stepwise for it in moves)
            ):
                raise ConversionError(
                    "sequence_lens is not supported beside nodes that read the padding"
                )
        if state_inputs or only_steps or _form(signature) != _form(network.signature):
            network._adopt(signature)
        return network


def _by_row(name: str, tensor: Tensor, trace: Trace) -> Tensor:
    if trace.steps_in(tensor) != 1:
        raise ConversionError(f"the output {name!r} has the batch and the steps on one axis")
    return tensor._replace(axes=tuple(label[:1].replace("T", "B") for label in tensor.axes))


def _as_sequence(tensor: Tensor, trace: Trace) -> Tensor:
    """With its steps back, if they were only spread out on the way."""
    for axis, size in enumerate(() if "T" in tensor.axes else tensor.cells.shape):
        rows = np.moveaxis(tensor.cells, axis, 0).reshape(size, -1)
        if size > 1 and unflattened(Tensor(rows, ("", ""), True), trace):
            return folded(tensor, axis, trace)
    return tensor


def _form(signature: Signature) -> object:
    return signature.input_axes, [(it.of_states, it.axes) for it in signature.outputs]
