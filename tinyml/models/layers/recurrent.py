"""LSTM and GRU layers, with PyTorch's equations, names and shapes."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from tinyml._native import recurrent as native
from tinyml.models.layers import folding, quantization, state_dicts
from tinyml.models.layers.batches import Batch, pack_state, unpack_state
from tinyml.models.layers.quantization import Quantization
from tinyml.models.layers.stream import Stream
from tinyml.runtime.arrays import FLOAT32, Floats, as_floats, float_type, whole_number
from tinyml.runtime.model_file.fields import Fields, Savable
from tinyml.runtime.threads import SERIAL_MULTIPLY_ADDS, threads_for

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from numpy.typing import ArrayLike, DTypeLike

# A thousand times the size that tinyml is made for, and half a gigabyte in float64.
MOST_WEIGHTS = 2**26

State = TypeVar("State")
Kind = TypeVar("Kind", bound="Recurrent[Any]")


class Variant(NamedTuple):
    """Equations that imported layers may have. The defaults are PyTorch's."""

    reset_before: bool = False  # A GRU's reset gate applies before the recurrent product.
    gate_slope: float = 0.0  # Gates are clip(slope·x + 0.5, 0, 1), unless this is 0.
    activation: str = "tanh"  # Or "relu" or "linear", for the candidate and an LSTM's output.


PYTORCH = Variant()


class Gradients(NamedTuple):
    weights: dict[str, Floats]  # Under the names of `state_dict`.
    x: Floats
    state: Any


class Recurrent(Savable, Generic[State]):
    """What LSTM and GRU share. A layer's weights never change, so threads may share it."""

    _gates: ClassVar[int]
    _state_parts: ClassVar[int]

    quantization: Quantization | None = None  # What `quantize` did, if the layer came from it.

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bidirectional: bool = False,
        batch_first: bool = False,
        dtype: DTypeLike = "float64",
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        self._allocate(input_size, hidden_size, num_layers, bidirectional, dtype, PYTORCH)
        self.batch_first = bool(batch_first)
        rng, bound = np.random.default_rng(random_state), self.hidden_size**-0.5
        for tensor in self._tensors().values():
            tensor[...] = rng.uniform(-bound, bound, tensor.shape)
        self._stack.pack()

    def _allocate(
        self, inputs: int, hidden: int, layers: int, two_way: bool, dtype: DTypeLike, kind: Variant
    ) -> None:
        self.input_size = inputs = whole_number(inputs, "input_size")
        self.hidden_size = hidden = whole_number(hidden, "hidden_size")
        self.num_layers = layers = whole_number(layers, "num_layers")
        self.bidirectional = bool(two_way)
        self.dtype = float_type(dtype)
        self.variant = kind
        directions = 1 + self.bidirectional
        self.output_size = directions * hidden
        rows = inputs + (layers - 1) * self.output_size + layers * (hidden + 2)
        # Rows are padded, so a layer of one unit weighs as much as a wider one.
        self._size = directions * rows * max(self._gates * hidden, 32)
        if self._size > MOST_WEIGHTS:
            raise ValueError(
                f"the layer needs {self._size:,} weights; the limit is {MOST_WEIGHTS:,}"
            )
        self._fold = 1 if two_way else folding.rows_per_fold(inputs, hidden, self.dtype.itemsize)
        self._small_steps = SERIAL_MULTIPLY_ADDS // self._size
        if self._fold > 1:
            self._small_steps = min(self._small_steps, folding.LEAST_STEPS)
        self._state_rows = self._state_parts * layers * directions
        self._stack = native.Stack(self._kind, inputs, hidden, layers, two_way, self.dtype, *kind)

    def _tensors(self, matrix: Floats | None = None) -> dict[str, Floats]:
        """Views of the weights, or of a matrix laid out like them, under PyTorch's names."""
        parts = self._stack.split(self._stack.parameters if matrix is None else matrix)
        names = state_dicts.names(self.num_layers, self.bidirectional)
        return dict(zip(names, (tensor for part in parts for tensor in part), strict=True))

    @classmethod
    def from_state_dict(
        cls,
        weights: Mapping[str, Any],
        *,
        prefix: str = "",
        batch_first: bool = False,
        dtype: DTypeLike | None = None,
        variant: Variant = PYTORCH,
    ) -> Self:
        """A layer from arrays or tensors under PyTorch's names, which give its sizes and dtype.

        Only names that start with `prefix` are read, and every one of those must be used.
        """
        found = state_dicts.read(weights, prefix, cls._gates)
        layer = cls.__new__(cls)
        layer._allocate(*found.sizes, found.dtype if dtype is None else dtype, variant)
        layer.batch_first = bool(batch_first)
        state_dicts.copy_into(layer._tensors(), found.tensors, prefix)
        layer._stack.pack()
        return layer

    def state_dict(self) -> dict[str, Floats]:
        """Copies of the weights, with PyTorch's names and shapes. Quantised ones come as floats."""
        usual = PYTORCH._asdict()
        if odd := [f"{k}={v!r}" for k, v in self.variant._asdict().items() if v != usual[k]]:
            raise ValueError(
                f"only a layer that PyTorch can express has a state_dict; this has {', '.join(odd)}"
            )
        return {name: tensor.copy() for name, tensor in self._tensors().items()}

    def quantize(self, precision: str) -> Self:
        """A faster, smaller copy, whose weights are "int16" or "int8". It computes in float32.

        A matrix that would not gain, or not be safe, stays in float32: see `quantization`.
        """
        return self._quantize(precision, bounded_input=False)

    def _quantize(self, precision: str, bounded_input: bool) -> Self:
        """A `bounded_input` is known to lie within ±1."""
        precision = quantization.checked(precision)
        quantization.require_full_precision(self.quantization, "weights to quantise")
        tensors = {name: as_floats(it, name, FLOAT32) for name, it in self._tensors().items()}
        matrices = [name for name in tensors if name.startswith("weight")]
        unbounded = [] if bounded_input else [name for name in matrices if "_ih_l0" in name]
        reasons = {name: self._reason_for_float(tensors, name, unbounded) for name in matrices}
        done = quantization.quantize(precision, tensors, reasons)
        for name in done.matrices.keys() & unbounded:
            done.matrices[name] = quantization.guarded(done.matrices[name])
        return _restore(type(self), tensors, self.batch_first, self.variant, done)

    def _reason_for_float(
        self, tensors: dict[str, Floats], name: str, unbounded: list[str]
    ) -> str | None:
        if self.variant.activation != "tanh":
            return f"the state of a {self.variant.activation} cell has no bound"
        reason = quantization.reason_from_size(tensors[name])
        if name in unbounded:
            bias = sum(tensors[name.replace("weight_ih", it)] for it in ("bias_ih", "bias_hh"))
            return reason or quantization.reason_from_units(tensors[name], np.asarray(bias))
        return reason

    def __call__(
        self, x: ArrayLike, state: State | None = None, lengths: ArrayLike | None = None
    ) -> tuple[Floats, State]:
        """The output at every step, and the final state.

        `x` is (T, B, D), (B, T, D) with `batch_first`, or (T, D) for one sequence. Past a row's
        length its input is ignored and its output is zero.
        """
        if lengths is None:
            small = native.run_small(self._stack, x, state, self.batch_first, self._small_steps)
            if small is not None:
                return small
        batch = Batch(x, lengths, self.input_size, self.dtype, self.batch_first)
        y = np.empty((*batch.given.shape[:-1], self.output_size), self.dtype)
        last = self._run(batch, self._packed(state, batch, "state"), batch.by_step(y))
        return y, unpack_state(last, self._state_parts, batch.batched)

    def _run(self, batch: Batch, first: Floats | None, y: Floats | None) -> Floats:
        """Fill `y`, (T, B, ·), if it is wanted, and return the last state, packed."""
        last = np.empty((self._state_rows, batch.rows, self.hidden_size), self.dtype)
        threads = threads_for(batch.total_steps * self._size, batch.rows)
        order, batch.too_large = batch.order, quantization.too_large(self.quantization)
        if (fold := self._fold) > 1 and folding.suits(batch, y, fold):
            x, end = folding.folded(batch.x, fold), folding.folded(last, fold)
            start, out = (a if a is None else folding.folded(a, fold) for a in (first, y))
            job = native.Forward(self._folded_stack, x, None, None, start, out, end, threads)
            batch.run(job, threads)
            order, threads = np.arange(batch.rows - batch.rows % fold, batch.rows, dtype=np.intp), 1
        arrays = batch.x, order, batch.lengths, first, y, last
        batch.run(native.Forward(self._stack, *arrays, threads), threads)
        return last

    @cached_property
    def _folded_stack(self) -> native.Stack:
        weights = folding.folded_weights(self._tensors(), self.hidden_size, self._fold)
        return self.from_state_dict(weights, variant=self.variant)._stack

    def _packed(self, state: State | None, batch: Batch, name: str) -> Floats | None:
        if state is None:
            return None
        shape = self._state_rows, batch.rows, self.hidden_size
        return pack_state(state, name, self._state_parts, shape, batch.batched, self.dtype)

    def gradients(
        self,
        x: ArrayLike,
        grad_output: ArrayLike | None,
        grad_state: State | None = None,
        *,
        state: State | None = None,
        lengths: ArrayLike | None = None,
    ) -> Gradients:
        """Backpropagation through `self(x, state, lengths)`.

        Given a loss's gradients for the output and the final state (None is zero), returns its
        gradients for the weights, `x` and `state`.
        """
        quantization.require_full_precision(self.quantization, "gradients")
        batch = Batch(x, lengths, self.input_size, self.dtype, self.batch_first)
        d_y = None if grad_output is None else batch.alike(grad_output, self.output_size)
        d_x = np.zeros(batch.given.shape, self.dtype)
        d_first = np.empty((self._state_rows, batch.rows, self.hidden_size), self.dtype)
        job = native.Backward(
            self._stack,
            batch.x,
            batch.order,
            batch.lengths,
            self._packed(state, batch, "state"),
            d_y,
            self._packed(grad_state, batch, "grad_state"),
            batch.by_step(d_x),
            d_first,
        )
        batch.run(job, threads_for(3 * batch.total_steps * self._size, job.pieces))
        total = job.partial_sums.sum(axis=0)
        if not np.isfinite(total).all():
            raise ValueError(f"the gradients overflow {self.dtype}")
        weights = {name: tensor.copy() for name, tensor in self._tensors(total).items()}
        return Gradients(weights, d_x, unpack_state(d_first, self._state_parts, batch.batched))

    def stream(self, batch_size: int | None = None) -> Stream:
        """An object that takes readings one step at a time, for one sequence or `batch_size`."""
        if self.bidirectional:
            raise ValueError("a bidirectional layer needs the whole sequence, so it cannot stream")
        return Stream(self, batch_size)

    def _to_fields(self) -> dict[str, Any]:
        fields = {
            "weights": self._tensors(),
            "batch_first": self.batch_first,
            "reset_before": bool(self.variant.reset_before),
            "hard_sigmoid_slope": self.variant.gate_slope or None,
            "activation": self.variant.activation,
        }
        if done := self.quantization:
            floats = {name: it for name, it in self._tensors().items() if name not in done.matrices}
            fields |= {"weights": floats, "quantization": done.to_fields()}
        return fields

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        variant = Variant(
            fields.take("reset_before", bool),
            fields.take("hard_sigmoid_slope", int | float | None) or 0.0,
            fields.take("activation", str),
        )
        weights, batch_first = fields.take("weights", dict), fields.take("batch_first", bool)
        return _restore(cls, weights, batch_first, variant, Quantization.from_fields(fields))

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self._tensors(), self.batch_first, self.variant, self.quantization
        return _restore, (type(self), *parts)

    def _summary(self) -> dict[str, object]:
        return super()._summary() | quantization.summary(self.quantization)

    def __repr__(self) -> str:
        options = [f"{self.input_size}, {self.hidden_size}"]
        if self.num_layers > 1:
            options.append(f"num_layers={self.num_layers}")
        options += [f"{name}=True" for name in ("bidirectional", "batch_first") if vars(self)[name]]
        options.append(f"dtype='{self.dtype}'")
        if self.variant != PYTORCH:
            options.append(f"variant={self.variant}")
        return (
            f"{type(self).__name__}({', '.join(options)}){quantization.suffix(self.quantization)}"
        )


def _restore(
    cls: type[Kind],
    tensors: dict[str, Any],
    batch_first: bool,
    variant: Variant,
    done: Quantization | None = None,
) -> Kind:
    """The matrices that `done` holds take the place of those in `tensors`."""
    if done is None:
        return cls.from_state_dict(tensors, batch_first=batch_first, variant=variant)
    found = state_dicts.read(tensors | done.values(), "", cls._gates)
    layer = cls.__new__(cls)
    layer._allocate(*found.sizes, FLOAT32, variant)
    layer.batch_first, layer.quantization = batch_first, done
    state_dicts.copy_into(layer._tensors(), found.tensors, "")
    matrices = [done.matrices.get(name) for name in found.tensors if name.startswith("weight")]
    layer._stack.pack([matrix.packed() if matrix else None for matrix in matrices])
    return layer


class LSTM(Recurrent[tuple[Floats, Floats]]):
    """Long short-term memory: `y, (h, c) = lstm(x, state=None, lengths=None)`.

    h and c are (layers·directions, B, H), or (layers·directions, H) for one sequence.
    """

    _kind, _gates, _state_parts = "LSTM", 4, 2

    @classmethod
    def from_gates(
        cls,
        *,
        input: Sequence[ArrayLike],
        forget: Sequence[ArrayLike],
        output: Sequence[ArrayLike],
        candidate: Sequence[ArrayLike],
    ) -> Self:
        """One layer from each gate's (Wx, Wh, b), where the gate's input is x·Wx + h·Wh + b."""
        gates = {"input": input, "forget": forget, "candidate": candidate, "output": output}
        return cls.from_state_dict(state_dicts.from_gates(gates))


class GRU(Recurrent[Floats]):
    """Gated recurrent unit: `y, h = gru(x, state=None, lengths=None)`.

    h is (layers·directions, B, H), or (layers·directions, H) for one sequence.
    """

    _kind, _gates, _state_parts = "GRU", 3, 1
