"""Weights as integers: which matrices become so, their scales, and their fields in a file.

docs/quantization.md gives the arithmetic, and the reasons for each rule here.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import inf, isqrt
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml._native import integers as native
from tinyml.runtime.arrays import FLOAT32, Floats
from tinyml.runtime.model_file.fields import Fields

PRECISIONS = "int16", "int8"

# With fewer inputs or outputs, rounding a row takes longer than the integers save.
SMALLEST = 32
# The terms of one sum in int16. Shorter runs are more exact, and each costs as much as four terms.
# A state's numbers are small, and so are their errors.
_RUN, _STATE_RUN = 64, 512
# Signs that a matrix's inputs are in raw units: one input's weights are this many times another's,
# or a bias is large enough to be taking away an offset.
_MOST_SPREAD = 8.0
_LARGEST_BIAS = 8.0
# The most by which the rounding of one typical weight may move a gate, before x is refused.
_LARGEST_GATE_ERROR = 0.25


class IntegerMatrix(NamedTuple):
    """Weights that stand for `integers * scales[:, None]`."""

    integers: np.ndarray[Any, np.dtype[Any]]  # (outputs, inputs), int16 or int8.
    scales: Floats  # (outputs,), float32.
    run: int  # The terms of one 32-bit sum. A row's runs are added as floats.
    input_limit: int  # The integer to which the largest magnitude in a row of inputs is rounded.
    largest_input: float = inf  # An input of a larger magnitude is refused.

    def values(self) -> Floats:
        with np.errstate(over="ignore"):  # Only a damaged file's can, and layers refuse those.
            weights: Floats = self.integers * self.scales[:, None]
        return weights

    def packed(self) -> object:
        """As the kernels read it."""
        return native.pack(*self)


class Quantization(NamedTuple):
    """What `quantize` did to each of a layer's weight matrices, by its name in `state_dict`."""

    precision: str
    matrices: dict[str, IntegerMatrix]
    kept_in_float: dict[str, str]  # The reason for each.

    def values(self) -> dict[str, Floats]:
        return {name: matrix.values() for name, matrix in self.matrices.items()}

    def describe(self) -> str:
        """For `tinyml info`."""
        names: dict[str, list[str]] = {}
        for name, reason in self.kept_in_float.items():
            names.setdefault(reason, []).append(name)
        kept = [f"{', '.join(names[reason])} kept in float32: {reason}" for reason in names]
        if self.matrices:
            return "; ".join([self.precision, *kept])
        return "; ".join(kept)

    def to_fields(self) -> dict[str, Any]:
        matrices = {name: matrix._asdict() for name, matrix in self.matrices.items()}
        return self._asdict() | {"matrices": matrices}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self | None:
        """From a layer's fields. None if the layer is not quantised."""
        if (saved := fields.take("quantization", dict, None)) is None:
            return None
        own = fields.group(saved)
        precision, kept = checked(own.take("precision", str)), own.take("kept_in_float", dict)
        if not all(isinstance(text, str) for item in kept.items() for text in item):
            raise ValueError("the field 'kept_in_float' must hold text")
        each = own.group(own.take("matrices", dict))
        matrices = {
            name: _matrix_from(each.group(each.take(name, dict)), precision)
            for name in list(each.unread)
        }
        return cls(precision, matrices, kept)


def _matrix_from(fields: Fields, precision: str) -> IntegerMatrix:
    integers = fields.array("integers", None, None)
    scales, largest = fields.floats("scales", len(integers)), fields.take("largest_input", float)
    if integers.dtype != precision or scales.dtype != FLOAT32 or not largest > 0:
        raise ValueError(f"a quantised matrix must hold {precision}, with float32 scales")
    run, limit = fields.take("run", int), fields.take("input_limit", int)
    return IntegerMatrix(np.ascontiguousarray(integers), scales, run, limit, largest)


def checked(precision: object) -> str:
    if precision not in PRECISIONS:  # NumPy's own dtypes equal their names.
        raise ValueError(f"quantize takes 'int16' or 'int8', got {precision!r}")
    return str(precision)


def require_full_precision(done: Quantization | None, wanted: str) -> None:
    if done is not None:
        raise ValueError(f"a quantised layer has no {wanted}: use the model that it came from")


def too_large(done: Quantization | None) -> str | None:
    """Why a finite x was refused, if a quantised matrix may be the cause."""
    largest = min((it.largest_input for it in done.matrices.values()), default=inf) if done else inf
    if largest == inf:
        return None
    return (
        f"x is too large for the quantised weights, which take inputs up to ±{largest:.4g}: "
        "standardise it, or use the model in full precision"
    )


def summary(done: Quantization | None) -> dict[str, object]:
    return {"weights": done.describe()} if done else {}


def suffix(done: Quantization | None) -> str:
    """For a layer's `repr`."""
    return f".quantize({done.precision!r})" if done else ""


def quantize(
    precision: str, weights: Mapping[str, Floats], reasons: Mapping[str, str | None]
) -> Quantization:
    """Round each of the matrices that has no reason to stay in float."""
    kept = {name: reason for name, reason in reasons.items() if reason}
    rounded = {
        name: _rounded(weights[name], precision, takes_state="_hh_" in name)
        for name in reasons
        if name not in kept
    }
    return Quantization(precision, rounded, kept)


def reason_from_size(weight: Floats) -> str | None:
    if min(weight.shape) < SMALLEST:
        return "too small to gain"
    if weight.shape[1] > native.MOST_INPUTS:
        return f"over {native.MOST_INPUTS:,} inputs"
    return None


def reason_from_units(weight: Floats, bias: Floats) -> str | None:
    """A row of inputs shares one scale, which watts beside degrees would not survive."""
    sizes = np.abs(weight).max(0)
    if sizes.min() < sizes.max() / _MOST_SPREAD or np.abs(bias).max() > _LARGEST_BIAS:
        return "its inputs may be in raw units"
    return None


def guarded(matrix: IntegerMatrix) -> IntegerMatrix:
    """For gates whose inputs have no bound. A large input magnifies the rounding of its weights."""
    rounding = float(np.median(matrix.scales)) / 2
    return matrix._replace(largest_input=_LARGEST_GATE_ERROR / rounding if rounding else inf)


def _rounded(weight: Floats, precision: str, takes_state: bool) -> IntegerMatrix:
    sizes, run, input_limit = np.abs(weight, dtype=float), weight.shape[1], 127
    if precision == "int16":
        run = min(run, _STATE_RUN if takes_state else _RUN)
        input_limit = isqrt(2**33 // run)  # Inputs and weights then add about equal errors.
    # A run's integers may add up to this magnitude, and no sum can then overflow.
    # Rounding adds at most a half to each, and that of the scale far less.
    budget = (2**31 - 1) // input_limit - run
    heaviest = np.add.reduceat(sizes, np.arange(0, weight.shape[1], run), axis=1).max(1)
    scales = np.maximum(sizes.max(1) / np.iinfo(precision).max, heaviest / budget)
    scales = np.maximum(scales, np.finfo(FLOAT32).tiny).astype(FLOAT32)
    integers = np.rint(weight / scales[:, None].astype(float)).astype(precision, order="C")
    integers.flags.writeable = scales.flags.writeable = False
    return IntegerMatrix(integers, scales, run, input_limit)
