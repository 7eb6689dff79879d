"""Layers that slide a window along the steps: `Conv1D` and `Pool1D`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from tinyml._native import steps as native
from tinyml.models.layers import quantization
from tinyml.models.layers.dense import Dense
from tinyml.models.layers.reshaping import MOST_STEPS
from tinyml.models.layers.sequences import SequenceLayer, StepsError
from tinyml.runtime.arrays import Floats, FloatType, as_floats, one_of, whole_number
from tinyml.runtime.model_file.fields import Fields
from tinyml.runtime.threads import run_parts, threads_for

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from tinyml._native.dense import Run

Padding: TypeAlias = "str | int | tuple[int, int]"

# Windows are gathered so many numbers at a time, which stay in the cache until their product.
_NUMBERS_GATHERED = 2**16


class Sliding(NamedTuple):
    """Where the windows lie. `padding` is the steps before and after, or "same" with a stride."""

    size: int
    stride: int
    dilation: int
    padding: tuple[int, int] | str

    @classmethod
    def checked(cls, size: int, stride: int, dilation: int, padding: Padding) -> Sliding:
        size = whole_number(size, "the window's size", most=MOST_STEPS)
        stride = whole_number(stride, "stride", most=MOST_STEPS)
        dilation = whole_number(dilation, "dilation", most=MOST_STEPS // size)
        reach = (size - 1) * dilation
        if isinstance(padding, str):
            named = {"valid": (0, 0), "causal": (reach, 0), "same": (reach // 2, -(-reach // 2))}
            name = one_of(padding, "padding", named)
            if name != "same" or stride == 1:
                return cls(size, stride, dilation, named[name])
            if dilation > 1:
                raise ValueError("padding='same' takes a stride or a dilation, not both")
            return cls(size, stride, dilation, name)
        pair = padding if isinstance(padding, tuple | list) else (padding, padding)
        if len(pair) != 2:
            raise ValueError(f"padding must be a name, a number or a pair, got {padding!r}")
        before, after = (whole_number(it, "padding", 0, MOST_STEPS) for it in pair)
        return cls(size, stride, dilation, (before, after))

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def is_causal(self) -> bool:
        """Whether each step has one window, which ends at that step."""
        return self.stride == 1 and self.padding == (self.span - 1, 0)

    @property
    def keeps_length(self) -> bool:
        padding = self.padding
        return self.stride == 1 and not isinstance(padding, str) and sum(padding) == self.span - 1

    def place(self, steps: int) -> tuple[int, int]:
        """The step at which the first window starts, and how many windows there are."""
        size, stride, dilation, padding = self
        span = (size - 1) * dilation + 1
        if not steps:
            return 0, 0
        if isinstance(padding, str):
            count = -(-steps // stride)
            return -(max((count - 1) * stride + span - steps, 0) // 2), count
        least = span - padding[0] - padding[1]
        if steps < least:
            raise StepsError(f"a layer with a window of {least} steps gets only {steps}")
        return -padding[0], (steps - least) // stride + 1


class Conv1D(SequenceLayer):
    """A convolution along the steps, as PyTorch's Conv1d followed by an activation.

    `padding` is "valid", "same", "causal", the zeros on each side, or a pair (before, after).
    """

    _kind = "Conv1D"
    input_size: int
    dtype: FloatType

    def __init__(
        self,
        input_size: int,
        output_size: int,
        kernel_size: int,
        activation: str = "linear",
        *,
        stride: int = 1,
        dilation: int = 1,
        padding: Padding = "valid",
        alpha: float | None = None,
        dtype: DTypeLike = "float64",
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        sliding = Sliding.checked(kernel_size, stride, dilation, padding)
        inputs = sliding.size * whole_number(input_size, "input_size")
        options: dict[str, Any] = {"alpha": alpha, "dtype": dtype, "random_state": random_state}
        self._set_up(Dense(inputs, output_size, activation, **options), sliding)

    def _set_up(self, dense: Dense, sliding: Sliding) -> None:
        """`dense` takes a window's steps side by side, the oldest first."""
        self._dense, self._sliding = dense, sliding
        self.kernel_size, self.stride, self.dilation, self.padding = sliding
        self.input_size, self.output_size = dense.input_size // sliding.size, dense.output_size
        self.activation, self.alpha, self.dtype = dense.activation, dense.alpha, dense.dtype
        self.quantization = dense.quantization

    def _with_dense(self, dense: Dense, sliding: Sliding | None = None) -> Self:
        layer = type(self).__new__(type(self))
        layer._set_up(dense, sliding or self._sliding)
        return layer

    @classmethod
    def from_weights(
        cls,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        activation: str = "linear",
        *,
        stride: int = 1,
        dilation: int = 1,
        padding: Padding = "valid",
        alpha: float | None = None,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """A layer from `weight`, (outputs, inputs, kernel_size), whose dtype it takes."""
        kernel = as_floats(weight, "weight")
        if kernel.ndim != 3 or not kernel.size:
            raise ValueError(
                f"weight must have shape (outputs, inputs, kernel_size), got {kernel.shape}"
            )
        matrix = kernel.swapaxes(1, 2).reshape(len(kernel), -1)
        layer = cls.__new__(cls)
        layer._set_up(
            Dense.from_weights(matrix, bias, activation, alpha=alpha, dtype=dtype),
            Sliding.checked(kernel.shape[2], stride, dilation, padding),
        )
        return layer

    @property
    def weight(self) -> Floats:
        return self._dense.weight.reshape(self.output_size, self.kernel_size, -1).swapaxes(1, 2)

    @property
    def bias(self) -> Floats:
        return self._dense.bias

    def _width_after(self, width: int) -> int:
        return self.output_size

    def _apply(self, x: Floats) -> Floats:
        return convolve(self._dense._run, self._sliding, x)

    def _to_fields(self) -> dict[str, Any]:
        return {"dense": self._dense} | self._sliding._asdict()

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        dense, sizes = fields.take("dense", Dense), ("size", "stride", "dilation")
        size, stride, dilation = (fields.take(name, int) for name in sizes)
        sliding = Sliding.checked(size, stride, dilation, fields.take("padding", tuple | str))
        if dense.input_size % size:
            raise ValueError(f"{dense.input_size} inputs are not a window of {size} steps")
        layer = cls.__new__(cls)
        layer._set_up(dense, sliding)
        return layer

    def __repr__(self) -> str:
        options = [str(n) for n in (self.input_size, self.output_size, self.kernel_size)]
        for name, usual in (("stride", 1), ("dilation", 1), ("padding", (0, 0))):
            if getattr(self, name) != usual:
                options.append(f"{name}={getattr(self, name)!r}")
        suffix = quantization.suffix(self.quantization)
        return f"Conv1D({', '.join(options)}, {self._dense._options()}){suffix}"


def convolve(run: Run, sliding: Sliding, x: Floats, last_only: bool = False) -> Floats:
    """`run` on each window of `x`, or on the last."""
    size, stride, dilation, _ = sliding
    start, count = sliding.place(len(x))
    if last_only and count:
        start, count = start + (count - 1) * stride, 1
    rows = x.shape[1]
    if count * rows * run.inputs <= _NUMBERS_GATHERED:
        return run.step(native.gather_windows(x, start, count, size, stride, dilation))

    y = np.empty((count, rows, run.outputs), x.dtype)
    places = max(_NUMBERS_GATHERED // run.inputs, 48)
    row_share, step_share = min(rows, places), max(places // rows, 1)
    pieces = [(t, r) for r in range(0, rows, row_share) for t in range(0, count, step_share)]
    threads = threads_for(count * rows * run.work, len(pieces))

    def fill(part: int) -> None:
        for step, row in pieces[part::threads]:
            some = slice(row, row + row_share)
            out, first = y[step : step + step_share, some], start + step * stride
            windows = native.gather_windows(x[:, some], first, len(out), size, stride, dilation)
            run.fill(windows, out, None, 1, 0)

    run_parts(fill, threads)
    return y


class Pool1D(SequenceLayer):
    """Each feature's "max" or "average" over windows of `size` steps, or with None over all.

    Pooling over all steps gives a vector. `stride` is `size` unless given. `padding` is as for
    `Conv1D`, but the padded steps do not count.
    """

    _kind = "Pool1D"
    _settings: ClassVar[dict[str, Any]] = {
        "kind": str,
        "size": int | None,
        "stride": int | None,
        "padding": tuple | str,
    }

    def __init__(
        self,
        kind: str = "max",
        size: int | None = None,
        *,
        stride: int | None = None,
        padding: Padding = "valid",
    ) -> None:
        self.kind = one_of(kind, "kind", ("max", "average"))
        self._gives_steps = size is not None
        self._sliding: Sliding | None = None
        if size is not None:
            self._sliding = Sliding.checked(size, size if stride is None else stride, 1, padding)
            size, stride, _, padding = self._sliding
            if not isinstance(padding, str) and max(padding) >= size:
                raise ValueError(f"padding must be less than the size, {size}, got {padding}")
        elif (stride, padding) != (None, "valid"):
            raise ValueError("pooling over all steps takes no stride or padding")
        self.size, self.stride, self.padding = size, stride, padding

    def _apply(self, x: Floats) -> Floats:
        average = self.kind == "average"
        if (sliding := self._sliding) is None:
            return native.pool(x, 0, 1, max(len(x), 1), 1, average)
        return native.pool(x, *sliding.place(len(x)), sliding.size, sliding.stride, average)

    def __repr__(self) -> str:
        if self.size is None:
            return f"Pool1D({self.kind!r})"
        padding = "" if self.padding == (0, 0) else f", padding={self.padding!r}"
        return f"Pool1D({self.kind!r}, {self.size}, stride={self.stride}{padding})"
