"""Layers that treat each time step alone: `Dense` and `Rescale`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tinyml._native import dense as native
from tinyml.models.layers import quantization
from tinyml.models.layers.quantization import Quantization
from tinyml.models.layers.recurrent import MOST_WEIGHTS
from tinyml.runtime.arrays import (
    FLOAT32,
    Floats,
    Indices,
    as_floats,
    float_type,
    require_finite,
    whole_number,
    with_contiguous_rows,
)
from tinyml.runtime.model_file.fields import Fields, Savable
from tinyml.runtime.threads import run_parts, threads_for

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

ACTIVATIONS = native.ACTIVATIONS
# The activations that take a parameter, and PyTorch's value for it.
ALPHAS = {"leaky_relu": 0.01, "elu": 1.0, "hard_sigmoid": 1 / 6}
# Of a Rescale, in the units of its output. float32 keeps four decimals beside it.
_LARGEST_FLOAT32_OFFSET = 1000


class Stepwise(Savable):
    """What Dense and Rescale share. A layer's weights never change, so threads may share it."""

    _operation: ClassVar[str]  # Its name in the kernels.

    quantization: Quantization | None = None  # What `quantize` did, if the layer came from it.
    _integers: object = None  # Quantised weights, as the kernels read them.

    def _set_up(self, table: Floats, activation: str, alpha: float | None) -> None:
        if activation not in ACTIVATIONS:
            known = ", ".join(ACTIVATIONS)
            raise ValueError(f"there is no activation {activation!r}; there are {known}")
        if alpha is not None and activation not in ALPHAS:
            raise ValueError(f"{activation} takes no alpha; only {', '.join(ALPHAS)} do")
        self.activation = activation
        self.alpha = ALPHAS.get(activation) if alpha is None else float(alpha)
        if not np.isfinite(self.alpha or 0):
            raise ValueError(f"alpha must be finite, got {alpha}")
        self._table, self.dtype = np.ascontiguousarray(table), table.dtype
        self.output_size: int = table.shape[1]
        self.input_size: int = len(table) - 1 if self._operation == "affine" else self.output_size

    def _rows(self, index: int | slice) -> Floats:
        view: Floats = self._table[index]
        view.flags.writeable = False  # The kernels have their own copy.
        return view

    @cached_property
    def _run(self) -> native.Run:
        return run_of([self])

    def __call__(self, x: ArrayLike) -> Floats:
        """The output for `x`, whose last axis holds the features."""
        given = as_floats(x, "x", self.dtype)
        if given.shape[-1:] != (self.input_size,):
            raise ValueError(f"x must have shape (…, {self.input_size}), got {given.shape}")
        grid = given if given.ndim == 3 else given.reshape(-1, 1, self.input_size)
        y = np.empty((*grid.shape[:2], self.output_size), self.dtype)
        try:
            apply(self._run, with_contiguous_rows(grid), y)
        except ValueError:
            require_finite(given, "x")
            raise ValueError("x is so large that the layer's output overflows") from None
        return y.reshape((*given.shape[:-1], self.output_size))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_fields, (Fields(self._to_fields()),)

    def _options(self) -> str:
        options = [f"activation={self.activation!r}"] * (self.activation != "linear")
        options += [f"alpha={self.alpha:g}"] if self.alpha is not None else []
        return ", ".join([*options, f"dtype='{self.dtype}'"])


def run_of(layers: Sequence[Stepwise]) -> native.Run:
    return native.Run(
        [(it._operation, it._table, it.activation, it.alpha or 0, it._integers) for it in layers]
    )


def apply(run: native.Run, x: Floats, y: Floats, lengths: Indices | None = None) -> Floats:
    """Fill and return `y`. Both arrays are 3-D; with `lengths`, (T, B, ·)."""
    places = x.shape[0] * x.shape[1]
    threads = threads_for(places * run.work, places)
    if threads == 1:
        run.fill(x, y, lengths, 1, 0)
    else:
        run_parts(partial(run.fill, x, y, lengths, threads), threads)
    return y


def _require_within_limit(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise ValueError(f"the layer needs {weights:,} weights; the limit is {MOST_WEIGHTS:,}")


class Dense(Stepwise):
    """`activation(x @ weight.T + bias)`, as PyTorch's Linear followed by an activation.

    `alpha` is the slope of "leaky_relu" and "hard_sigmoid", and the depth of "elu".
    """

    _kind, _operation = "Dense", "affine"

    def __init__(
        self,
        input_size: int,
        output_size: int,
        activation: str = "linear",
        *,
        alpha: float | None = None,
        dtype: DTypeLike = "float64",
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        inputs = whole_number(input_size, "input_size")
        outputs = whole_number(output_size, "output_size")
        _require_within_limit(inputs * max(outputs, 32))
        table = np.random.default_rng(random_state).uniform(-1, 1, (inputs + 1, outputs))
        self._set_up((table * inputs**-0.5).astype(float_type(dtype)), activation, alpha)

    @classmethod
    def from_weights(
        cls,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        activation: str = "linear",
        *,
        alpha: float | None = None,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """A layer from `weight`, (outputs, inputs), whose dtype it takes, and `bias`."""
        matrix = as_floats(weight, "weight", None if dtype is None else float_type(dtype))
        if matrix.ndim != 2 or not matrix.size:
            raise ValueError(f"weight must have shape (outputs, inputs), got {matrix.shape}")
        _require_within_limit(matrix.shape[1] * max(len(matrix), 32))
        vector = as_floats(np.zeros(len(matrix)) if bias is None else bias, "bias", matrix.dtype)
        if vector.shape != (len(matrix),):
            raise ValueError(f"bias must have shape ({len(matrix)},), got {vector.shape}")
        require_finite(matrix, "weight")
        require_finite(vector, "bias")
        layer = cls.__new__(cls)
        layer._set_up(np.vstack([vector, matrix.T]), activation, alpha)
        return layer

    @classmethod
    def from_state_dict(
        cls, weights: Mapping[str, Any], *, prefix: str = "", **options: Any
    ) -> Self:
        """A layer from a Linear's `weight` and `bias`, with the options of `from_weights`.

        Only names that start with `prefix` are read, and every one of those must be used.
        """
        if not isinstance(weights, Mapping):
            raise TypeError(f"weights must map names to arrays, got {type(weights).__name__}")
        if f"{prefix}weight" not in weights and f"{prefix}.weight" in weights:
            prefix += "."
        weight, bias, names = f"{prefix}weight", f"{prefix}bias", [str(key) for key in weights]
        if weight not in weights:
            hints = " or ".join(f"prefix={n[:-6]!r}" for n in names if n.endswith("weight"))
            raise ValueError(f"there is no tensor named {weight!r}{hints and ': try '}{hints}")
        if unused := [n for n in names if n.startswith(prefix) and n not in (weight, bias)]:
            raise ValueError(f"this layer has no use for {', '.join(unused)}")
        return cls.from_weights(weights[weight], weights.get(bias), **options)

    @property
    def weight(self) -> Floats:
        return self._rows(slice(1, None)).T

    @property
    def bias(self) -> Floats:
        return self._rows(0)

    def state_dict(self) -> dict[str, Floats]:
        """Copies of the weights, with the names and shapes of PyTorch's Linear."""
        return {"weight": self.weight.copy(), "bias": self.bias.copy()}

    def quantize(self, precision: str) -> Self:
        """A faster, smaller copy, whose weights are "int16" or "int8". It computes in float32.

        Weights that would not gain, or not be safe, stay in float32: see `quantization`.
        """
        return self._quantize(precision, bounded_input=False)

    def _quantize(self, precision: str, bounded_input: bool) -> Self:
        """A `bounded_input` is known to lie within ±1."""
        precision = quantization.checked(precision)
        quantization.require_full_precision(self.quantization, "weights to quantise")
        weight, bias = (as_floats(it, name, FLOAT32) for name, it in self.state_dict().items())
        reason = quantization.reason_from_size(weight)
        if not (reason or bounded_input):
            reason = quantization.reason_from_units(weight, bias)
        done = quantization.quantize(precision, {"weight": weight}, {"weight": reason})
        return self._from_parts(weight, bias, self.activation, self.alpha, done)

    @classmethod
    def _from_parts(
        cls, weight: Any, bias: Floats, activation: str, alpha: float | None, done: Quantization
    ) -> Self:
        """If `done` holds the weights, they take the place of `weight`."""
        weight = done.values().get("weight", weight)
        layer = cls.from_weights(weight, bias, activation, alpha=alpha, dtype=FLOAT32)
        layer.quantization = done
        if "weight" in done.matrices:
            layer._integers = done.matrices["weight"].packed()
        return layer

    def _to_fields(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("weight", "bias", "activation", "alpha")}
        if self.quantization:
            fields["quantization"] = self.quantization.to_fields()
        if self._integers:
            del fields["weight"]
        return fields

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        done, bias = Quantization.from_fields(fields), fields.floats("bias", None)
        activation, alpha = fields.take("activation", str), fields.take("alpha", float | None)
        if done and done.matrices.keys() - {"weight"}:
            raise ValueError("a dense layer's only matrix is 'weight'")
        weight = None if done and done.matrices else fields.floats("weight", None, None)
        if done:
            return cls._from_parts(weight, bias, activation, alpha, done)
        return cls.from_weights(np.asarray(weight), bias, activation, alpha=alpha)

    def _summary(self) -> dict[str, object]:
        return super()._summary() | quantization.summary(self.quantization)

    def __repr__(self) -> str:
        sizes, suffix = (
            f"{self.input_size}, {self.output_size}",
            quantization.suffix(self.quantization),
        )
        return f"Dense({sizes}, {self._options()}){suffix}"


class Rescale(Stepwise):
    """`activation((x - mean) * factor + offset)`: a normalisation, its inverse, or an activation.

    Each of the three is one number, or one for each of `size` features.
    """

    _kind, _operation = "Rescale", "rescale"

    def __init__(
        self,
        size: int,
        *,
        mean: ArrayLike = 0.0,
        factor: ArrayLike = 1.0,
        offset: ArrayLike = 0.0,
        activation: str = "linear",
        alpha: float | None = None,
        dtype: DTypeLike = "float64",
    ) -> None:
        size = whole_number(size, "size")
        _require_within_limit(3 * size)
        table = np.empty((3, size), float_type(dtype))
        for row, (name, given) in enumerate(
            [("mean", mean), ("factor", factor), ("offset", offset)]
        ):
            values = as_floats(given, name, table.dtype)
            if values.shape not in ((), (size,)):
                raise ValueError(f"{name} must be a number or {size} of them, got {values.shape}")
            require_finite(values, name)
            table[row] = values
        self._set_up(table, activation, alpha)

    @property
    def mean(self) -> Floats:
        return self._rows(0)

    @property
    def factor(self) -> Floats:
        return self._rows(1)

    @property
    def offset(self) -> Floats:
        return self._rows(2)

    def _quantize(self, precision: str, bounded_input: bool) -> Self:
        """A float32 copy for a quantised network, unless that would round away what varies."""
        if np.abs(self.mean * self.factor).max() > _LARGEST_FLOAT32_OFFSET:
            return self
        mean = as_floats(self.mean, "mean", FLOAT32)
        return self._from_fields(Fields(self._to_fields() | {"mean": mean}))

    def _to_fields(self) -> dict[str, Any]:
        names = "mean", "factor", "offset", "activation", "alpha"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        mean = fields.floats("mean", None)
        return cls(
            len(mean),
            mean=mean,
            factor=fields.floats("factor", len(mean)),
            offset=fields.floats("offset", len(mean)),
            activation=fields.take("activation", str),
            alpha=fields.take("alpha", float | None),
            dtype=mean.dtype,
        )

    def __repr__(self) -> str:
        return f"Rescale({self.input_size}, {self._options()})"
