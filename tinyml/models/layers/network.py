"""A chain of recurrent and dense layers."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyml.models.layers.batches import Batch, pack_state, unpack_state
from tinyml.models.layers.dense import Stepwise
from tinyml.models.layers.network_plan import NO_STATES, Layer, Plan
from tinyml.models.layers.network_stream import NetworkStream
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.signature import BATCH, FEATURES, STEPS, Output, Signature
from tinyml.runtime.arrays import Floats, as_floats
from tinyml.runtime.model_file.fields import Fields, Savable

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from numpy.typing import ArrayLike

OUTPUTS = "final", "last", "sequence"


class Network(Savable):
    """Layers applied in turn: LSTM, GRU, Dense and Rescale.

    `output` says what the layers after the last recurrent one are given:

    - "final": each direction's final output, as Keras gives without `return_sequences`;
    - "last": the output at the last step, as `y[:, -1]`. Only a bidirectional layer's differs;
    - "sequence": the output at every step.

    `batch_first` overrides the layers' own. `initial_state` has one entry for each recurrent layer:
    None for zeros, or the layer's state for one sequence.
    """

    _kind = "Network"

    def __init__(
        self,
        layers: Iterable[Layer],
        output: str = "final",
        *,
        batch_first: bool = True,
        initial_state: Sequence[Any] | None = None,
    ) -> None:
        self.layers = _chained(tuple(layers))
        if output not in OUTPUTS:
            raise ValueError(f"output must be 'final', 'last' or 'sequence', got {output!r}")
        self.output, self.batch_first = output, bool(batch_first)
        self.input_size, self.output_size = self.layers[0].input_size, self.layers[-1].output_size
        self.dtype = self.layers[0].dtype
        self._recurrent = [layer for layer in self.layers if isinstance(layer, Recurrent)]
        self._signature: Signature | None = None
        self._plan = Plan(self.layers, _packed(initial_state, self._recurrent), output)

    def _adopt(self, signature: Signature) -> None:
        """Take and give another program's shapes."""
        states = sum(layer._state_rows * layer.hidden_size for layer in self._recurrent)
        signature.require_fit(self.output_size, states, self.output == "sequence")
        self._signature, self.batch_first = signature, signature.batch_first

    @property
    def signature(self) -> Signature:
        """The axes of what `predict` takes and gives."""
        if self._signature:
            return self._signature
        takes: tuple[str, ...] = (*(BATCH, STEPS)[:: 1 if self.batch_first else -1], FEATURES)
        gives = takes if self.output == "sequence" else (BATCH, FEATURES)
        columns = np.arange(self.output_size).reshape(*[1] * (len(gives) - 1), -1)
        return Signature(takes if self._recurrent else gives, [Output("y", False, gives, columns)])

    @property
    def initial_state(self) -> tuple[Any, ...]:
        """For each recurrent layer, None for zeros or a copy of the state that it starts from."""
        return tuple(
            None if first is None else unpack_state(first.copy(), layer._state_parts, False)
            for _, _, layer, first, _ in self._plan.stages
            if layer
        )

    def predict(self, x: ArrayLike, lengths: ArrayLike | None = None) -> Any:
        """(N, K) for `x` of shape (N, T, D), or (N, T, K) if `output` is "sequence".

        A 2-D `x` is one sequence, or N rows if no layer is recurrent. Past a row's length its input
        is ignored and its output is zero. An imported network has its source's shapes instead.
        """
        x, signature, plan = as_floats(x, "x", self.dtype), self._signature, self._plan
        with_states, result, states = False, None, NO_STATES
        if signature:
            x, with_states = signature.arrange_input(x, self.input_size), signature.wants_states
        whole = x.ndim == 3 and lengths is None
        if whole and 0 < x.size <= plan.small_size and not with_states:
            result = plan.small(x, self.batch_first)
        if result is None:
            result, states = self._checked(x, lengths, with_states)
        if signature:
            swapped = result.ndim == 3 and not self.batch_first
            return signature.arrange_outputs(result.swapaxes(0, 1) if swapped else result, states)
        return result

    def _checked(self, x: Floats, lengths: Any, with_states: bool) -> tuple[Floats, Floats]:
        batch = Batch(x, lengths, self.input_size, self.dtype, self.batch_first)
        try:
            if not (batch.batched or self._recurrent or self.output == "sequence"):
                return self._plan.head(batch.given), NO_STATES
            result, states = self._plan.in_parts(batch, with_states)
        except ValueError:
            raise batch.not_finite_error() from None
        return result if batch.batched else result[0], states

    def stream(self, batch_size: int | None = None) -> NetworkStream:
        """An object that takes readings one step at a time, for one sequence or `batch_size`."""
        return NetworkStream(self, batch_size)

    def _to_fields(self) -> dict[str, Any]:
        return {
            "layers": list(self.layers),
            "output": self.output,
            "batch_first": self.batch_first,
            "initial_state": list(self.initial_state),
            "signature": self._signature and self._signature.to_fields(),
        }

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        network = cls(
            fields.take("layers", list),
            fields.take("output", str),
            batch_first=fields.take("batch_first", bool),
            initial_state=fields.take("initial_state", list),
        )
        if (signature := fields.take("signature", dict | None)) is not None:
            network._adopt(Signature.from_fields(fields.group(signature)))
        return network

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_fields, (Fields(self._to_fields()),)

    def _summary(self) -> dict[str, object]:
        signature = self.signature
        return {
            "model": f"Network, output={self.output!r}",
            "takes": _shape(signature.input_axes, [self.input_size] * 3),
            "gives": [_shape(it.axes, it.columns.shape) for it in signature.outputs],
            **{f"layer {number}": layer for number, layer in enumerate(self.layers, 1)},
        }

    def __repr__(self) -> str:
        order = "" if self.batch_first else ", batch_first=False"
        return f"Network({list(self.layers)}, output={self.output!r}{order})"


def _shape(axes: Sequence[str], sizes: Sequence[int]) -> str:
    names = (str(n) if axis == FEATURES else axis for axis, n in zip(axes, sizes, strict=False))
    return f"({', '.join(names)})"


def _chained(layers: tuple[Layer, ...]) -> tuple[Layer, ...]:
    if not layers:
        raise ValueError("a network needs at least one layer")
    for layer in layers:
        if not isinstance(layer, Recurrent | Stepwise):
            found = f"{type(layer).__module__}.{type(layer).__name__}"
            raise TypeError(f"a layer is tinyml's LSTM, GRU, Dense or Rescale, not {found}")
    for before, after in pairwise(layers):
        if before.output_size != after.input_size:
            raise ValueError(
                f"{before} gives {before.output_size} features, but {after} after it "
                f"takes {after.input_size}"
            )
    return layers


def _packed(states: Sequence[Any] | None, layers: list[Recurrent[Any]]) -> list[Floats | None]:
    if states is not None and len(states) != len(layers):
        raise ValueError(f"initial_state needs an entry for each of {len(layers)} recurrent layers")
    packed: list[Floats | None] = [None] * len(layers)
    for number, layer in enumerate(layers):
        if states is not None and states[number] is not None:
            shape, parts = (layer._state_rows, 1, layer.hidden_size), layer._state_parts
            state = pack_state(states[number], "initial_state", parts, shape, False, layer.dtype)
            packed[number] = state if state.any() else None
    return packed
