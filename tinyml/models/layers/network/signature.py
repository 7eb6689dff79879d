"""The shapes that an imported network takes and gives, where they are not a Network's usual ones.

An axis is named "batch", "steps" or "features".
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyml.models.layers.sequences import StepsError
from tinyml.runtime.arrays import Floats, Indices, as_floats, require_finite
from tinyml.runtime.model_file.fields import Fields

BATCH, STEPS, FEATURES = USUAL_AXES = "batch", "steps", "features"


class Output(NamedTuple):
    """One array that `predict` gives: some columns of the last layer's output, or of the states.

    The states' columns are every final h, by layer and direction, and then every final c.
    `columns` has the array's shape, but for a size of 1 along the batch and the steps. An array
    with no batch axis gains a leading one for a batch of more than one.
    """

    name: str
    of_states: bool
    axes: tuple[str, ...]
    columns: Indices

    @property
    def inner_shape(self) -> tuple[int, ...]:
        return tuple(
            n for n, it in zip(self.columns.shape, self.axes, strict=True) if it == FEATURES
        )

    @property
    def is_in_order(self) -> bool:
        return np.array_equal(self.columns.ravel(), np.arange(self.columns.size))

    @property
    def order(self) -> list[int]:
        """The transposition from (batch, steps, *inner_shape), less any axis that is absent."""
        axes = sorted(range(len(self.axes)), key=lambda axis: USUAL_AXES.index(self.axes[axis]))
        return [axes.index(axis) for axis in range(len(axes))]


class Signature:
    """`state_inputs` describe further inputs, each some columns of the initial states, as an
    `Output` does. `steps` is the only length at which the source is right, if it has one."""

    def __init__(
        self,
        input_axes: tuple[str, ...],
        outputs: list[Output],
        state_inputs: Sequence[Output] = (),
        steps: int | None = None,
    ) -> None:
        self.input_axes, self.outputs = input_axes, outputs
        self.state_inputs, self.steps = list(state_inputs), steps
        if not all(it.of_states for it in state_inputs):
            raise ValueError("a network's further inputs are its states")
        for axes in (input_axes, *(it.axes for it in outputs + self.state_inputs)):
            if set(axes) - set(USUAL_AXES) or max(axes.count(BATCH), axes.count(STEPS)) > 1:
                raise ValueError(f"{axes} are not an array's axes")
        if input_axes.count(FEATURES) > 1 or not outputs:
            raise ValueError("a network has one axis of features in its input, and an output")
        self.wants_states = any(output.of_states for output in outputs)
        # The network runs in the input's order of batch and steps, so that it need not be copied.
        self.batch_first = input_axes != (STEPS, BATCH, FEATURES)
        wanted = USUAL_AXES if self.batch_first else input_axes
        self._input_order = [input_axes.index(axis) for axis in wanted if axis in input_axes]
        self._input_index = tuple(slice(None) if axis in input_axes else None for axis in wanted)
        self._plans = [
            (it, it.columns.ravel(), it.inner_shape, it.order, it.is_in_order) for it in outputs
        ]

    def require_fit(self, width: int, state_width: int, has_steps: bool) -> None:
        for name, of_states, axes, columns in self.outputs + self.state_inputs:
            if (
                columns.dtype.kind not in "iu"
                or not 0 <= columns.min() <= columns.max() < (state_width if of_states else width)
                or (STEPS in axes) != (has_steps and not of_states)
                or any(n != 1 for n, it in zip(columns.shape, axes, strict=True) if it != FEATURES)
            ):
                raise ValueError(f"the output {name!r} does not fit the network's layers")

    def require_steps(self, steps: int | None, lengths: Indices | None) -> None:
        if steps != self.steps or lengths is not None:
            got = "a carried state" if steps is None else steps if lengths is None else "fewer"
            raise StepsError(
                f"this model was exported for exactly {self.steps} step{'s' * (self.steps != 1)} "
                f"and may be wrong at any other length, got {got}: export it again at the length "
                "that you need, or with an open one"
            )

    def split_inputs(self, x: Any, state: Any) -> tuple[Any, Any]:
        """The sequence and the states, which may have come as one list."""
        listed = isinstance(x, list | tuple) and len(x) > 1 and state is None
        if listed and np.ndim(x[0]) == len(self.input_axes):
            return x[0], x[1:]
        return x, state

    def arrange_states(self, state: Any, rows: int) -> tuple[Floats, Indices]:
        """The given states side by side, (rows, ·), and their columns among the network's."""
        names = [it.name for it in self.state_inputs]
        if not isinstance(state, Mapping):
            arrays = _arrays_in(state)
            state = dict(zip(names, arrays, strict=True)) if len(arrays) == len(names) else {}
        if set(state) != set(names):
            raise ValueError(f"state must have one array for each of {', '.join(names)}")
        parts = []
        for name, _, axes, columns in self.state_inputs:
            array = as_floats(state[name], name)
            shape = tuple(
                rows if it == BATCH else n for it, n in zip(axes, columns.shape, strict=True)
            )
            if array.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
            require_finite(array, name)
            by_row = np.moveaxis(array, axes.index(BATCH), 0) if BATCH in axes else array[None]
            parts.append(np.broadcast_to(by_row.reshape(-1, columns.size), (rows, columns.size)))
        return np.hstack(parts), np.concatenate([it.columns.ravel() for it in self.state_inputs])

    def arrange_input(self, x: Floats, features: int) -> Floats:
        """A 3-D view of `x`, with its features last."""
        axes = self.input_axes
        if x.ndim != len(axes) or (FEATURES in axes and x.shape[axes.index(FEATURES)] != features):
            shape = ", ".join(str(features) if axis == FEATURES else axis for axis in axes)
            raise ValueError(f"x must have shape ({shape}), got {x.shape}")
        return x.transpose(self._input_order)[self._input_index]

    def arrange_outputs(self, result: Floats, states: Floats) -> Any:
        """One array, or a tuple of several. Both arguments have their batch first."""
        arrays = []
        for output, columns, shape, order, in_order in self._plans:
            array = states if output.of_states else result
            if len(self._plans) > 1 or not in_order or len(columns) != array.shape[-1]:
                array = array.take(columns, -1)
            array = array.reshape(array.shape[:-1] + shape)
            if BATCH in output.axes:
                array = array.transpose(order)
            else:
                array = array.transpose(0, *(axis + 1 for axis in order))
                array = array[0, ...] if len(array) == 1 else array
            arrays.append(np.asarray(array, order="C"))
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def to_fields(self) -> dict[str, Any]:
        outputs, state_inputs = (
            [
                it._asdict() | {"axes": list(it.axes), "columns": it.columns.astype(np.int32)}
                for it in arrays
            ]
            for arrays in (self.outputs, self.state_inputs)
        )
        return {
            "input_axes": list(self.input_axes),
            "outputs": outputs,
            "state_inputs": state_inputs,
            "steps": self.steps,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Signature:
        outputs, state_inputs = (
            [
                Output(
                    it.take("name", str),
                    it.take("of_states", bool),
                    tuple(it.items("axes", str)),
                    it.take("columns", np.ndarray),
                )
                for it in map(fields.group, fields.items(name, dict))
            ]
            for name in ("outputs", "state_inputs")
        )
        axes = tuple(fields.items("input_axes", str))
        return cls(axes, outputs, state_inputs, fields.take("steps", int | None))


def _arrays_in(nest: Any) -> list[Any]:
    """Tuples and lists of arrays may be nested, as an LSTM's pair is among its layers' states."""
    if isinstance(nest, list | tuple) and any(
        hasattr(it, "shape") or isinstance(it, tuple) for it in nest
    ):
        return [array for part in nest for array in _arrays_in(part)]
    return list(nest) if isinstance(nest, tuple) else [nest]
