"""A chain of recurrent and dense layers."""

from __future__ import annotations

from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from tinyml._native.dense import Run, other_precision
from tinyml.models.layers.batches import Batch, pack_state, unpack_state
from tinyml.models.layers.dense import Stepwise, apply, run_of
from tinyml.models.layers.network_stream import NetworkStream
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.signature import BATCH, FEATURES, STEPS, Output, Signature
from tinyml.runtime.arrays import Floats, FloatType, as_floats
from tinyml.runtime.model_file.fields import Fields, Savable

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from numpy.typing import ArrayLike

Layer: TypeAlias = "Recurrent[Any] | Stepwise"

OUTPUTS = "final", "last", "sequence"
# A large batch goes through in parts, each with about this many numbers between two layers.
_NUMBERS_BETWEEN_LAYERS = 2**22


class Stage(NamedTuple):
    """A recurrent layer and its packed initial state, or a run of the layers between two such."""

    dtype: FloatType
    layer: Recurrent[Any] | None
    first: Floats | None
    run: Run | None

    @property
    def width(self) -> int:
        return self.layer.output_size if self.layer else self.run.outputs if self.run else 0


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
        self._stages = _stages(self.layers, _packed(initial_state, self._recurrent))

        # The body works on whole sequences, and the head on what `output` picks from them.
        ends = [number + 1 for number, stage in enumerate(self._stages) if stage.layer]
        cut = len(self._stages) if output == "sequence" else max(ends, default=0)
        self._body, self._head = self._stages[:cut], self._stages[cut:]
        self._ends_in_state = bool(ends) and (
            output == "final" or (output == "last" and not self._recurrent[-1].bidirectional)
        )
        between = self._body[:-1] if self._ends_in_state or output == "sequence" else self._body
        self._widest = max((stage.width for stage in between), default=0)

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
            for _, layer, first, _ in self._stages
            if layer
        )

    def predict(self, x: ArrayLike, lengths: ArrayLike | None = None) -> Any:
        """(N, K) for `x` of shape (N, T, D), or (N, T, K) if `output` is "sequence".

        A 2-D `x` is one sequence, or N rows if no layer is recurrent. Past a row's length its input
        is ignored and its output is zero. An imported network has its source's shapes instead.
        """
        x, signature = as_floats(x, "x", self.dtype), self._signature
        if signature:
            x = signature.arrange_input(x, self.input_size)
        batch = Batch(x, lengths, self.input_size, self.dtype, self.batch_first)
        try:
            if not (batch.batched or self._recurrent or self.output == "sequence"):
                return _through_head(self._head, batch.given)
            result, states = self._in_parts(batch)
        except ValueError:
            raise batch.not_finite_error() from None
        if signature:
            swapped = result.ndim == 3 and not self.batch_first
            return signature.arrange_outputs(result.swapaxes(0, 1) if swapped else result, states)
        return result if batch.batched else result[0]

    def _in_parts(self, batch: Batch) -> tuple[Floats, Floats]:
        numbers = self._widest * len(batch.x)
        if numbers * batch.rows <= 2 * _NUMBERS_BETWEEN_LAYERS or not batch.batched:
            return self._forward(batch)
        # Long sequences still go several at a time, as the kernels and threads need.
        size = max(_NUMBERS_BETWEEN_LAYERS // numbers, 24)
        parts = []
        for start in range(0, batch.rows, size):
            rows = slice(start, start + size)
            x = batch.given[rows] if self.batch_first else batch.given[:, rows]
            lengths = None if batch.lengths is None else batch.lengths[rows]
            parts.append(self._forward(Batch(x, lengths, None, self.dtype, self.batch_first)))
        results, states = zip(*parts, strict=True)
        axis = int(self.output == "sequence" and not self.batch_first)
        return np.concatenate(results, axis), np.concatenate(states)

    def _forward(self, batch: Batch) -> tuple[Floats, Floats]:
        """The result and, if the signature wants them, the states' columns."""
        batch_first = self.batch_first or not batch.batched
        x = batch.given if batch.batched else batch.given[None]
        finals = []
        for stage in self._body:
            dtype, layer, first, run = stage
            if x.dtype != dtype:
                x = other_precision(x)
            if run:
                x = apply(run, x, batch.lengths, batch_first)
            elif layer:
                if first is not None:
                    first = first.repeat(batch.rows, 1)
                batch.x, y = x.swapaxes(0, 1) if batch_first else x, None
                if not (self._ends_in_state and stage is self._body[-1]):
                    x = np.empty((*x.shape[:2], layer.output_size), dtype)
                    y = x.swapaxes(0, 1) if batch_first else x
                finals.append(layer._run(batch, first, y))

        if self._ends_in_state:
            last, state = self._recurrent[-1], finals[-1]
            top = last._state_rows // last._state_parts - 1
            x = (
                np.concatenate((state[top - 1], state[top]), 1)
                if last.bidirectional
                else state[top]
            )
            x = _through_head(self._head, x) if self._head else x.copy()
        elif self.output != "sequence":
            x = _through_head(self._head, _last_step(x if batch_first else x.swapaxes(0, 1), batch))
        if self._signature and self._signature.wants_states:
            return x, self._state_columns(finals)
        return x, _NO_STATES

    def _state_columns(self, finals: list[Floats]) -> Floats:
        cuts = [layer._state_rows // layer._state_parts for layer in self._recurrent]
        h = [row for state, cut in zip(finals, cuts, strict=True) for row in state[:cut]]
        c = [row for state, cut in zip(finals, cuts, strict=True) for row in state[cut:]]
        return np.concatenate(h + c, 1)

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


_NO_STATES = np.empty((0, 0))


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


def _stages(layers: tuple[Layer, ...], firsts: list[Floats | None]) -> list[Stage]:
    stages, remaining = [], iter(firsts)
    group: Any
    for (recurrent, dtype), group in groupby(
        layers, lambda layer: (isinstance(layer, Recurrent), layer.dtype)
    ):
        if recurrent:
            stages += [Stage(dtype, layer, next(remaining), None) for layer in group]
        else:
            stages.append(Stage(dtype, None, None, run_of(list(group))))
    return stages


def _last_step(y: Floats, batch: Batch) -> Floats:
    """Of a (B, T, ·) array. A row with no steps gives zeros."""
    if not y.shape[1]:
        return np.zeros((len(y), y.shape[2]), y.dtype)
    if batch.lengths is None:
        return y[:, -1].copy()
    return np.where(batch.lengths[:, None] > 0, y[np.arange(len(y)), batch.lengths - 1], 0)


def _through_head(head: list[Stage], x: Floats) -> Floats:
    for dtype, _, _, run in head:
        assert run is not None
        if x.dtype != dtype:
            x = other_precision(np.ascontiguousarray(x))
        x = run.step(x) if len(x) < 256 and x.flags.c_contiguous else apply(run, x[None])[0]
    return x
