"""The shapes that an imported network takes and gives, where they are not a Network's usual ones.

An axis is named "batch", "steps" or "features".
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tinyml.runtime.arrays import Floats, Indices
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
    def __init__(self, input_axes: tuple[str, ...], outputs: list[Output]) -> None:
        self.input_axes, self.outputs = input_axes, outputs
        for axes in (input_axes, *(output.axes for output in outputs)):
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
        for name, of_states, axes, columns in self.outputs:
            if (
                columns.dtype.kind not in "iu"
                or not 0 <= columns.min() <= columns.max() < (state_width if of_states else width)
                or (STEPS in axes) != (has_steps and not of_states)
                or any(n != 1 for n, it in zip(columns.shape, axes, strict=True) if it != FEATURES)
            ):
                raise ValueError(f"the output {name!r} does not fit the network's layers")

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
        outputs = [
            it._asdict() | {"axes": list(it.axes), "columns": it.columns.astype(np.int32)}
            for it in self.outputs
        ]
        return {"input_axes": list(self.input_axes), "outputs": outputs}

    @classmethod
    def from_fields(cls, fields: Fields) -> Signature:
        outputs = [
            Output(
                it.take("name", str),
                it.take("of_states", bool),
                tuple(it.items("axes", str)),
                it.take("columns", np.ndarray),
            )
            for it in map(fields.group, fields.items("outputs", dict))
        ]
        return cls(tuple(fields.items("input_axes", str)), outputs)
