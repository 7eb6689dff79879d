"""Sequences, lengths and states: from the shapes that users pass to those that kernels take."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml._native import recurrent as native
from tinyml.runtime.arrays import (
    Floats,
    FloatType,
    Indices,
    as_floats,
    require_finite,
    with_contiguous_rows,
)
from tinyml.runtime.threads import run_parts


class Batch:
    """Checked input. `x` is a (T, B, D) view; `order` lists ragged rows, longest first."""

    __slots__ = (
        "batch_first",
        "batched",
        "given",
        "lengths",
        "name",
        "order",
        "rows",
        "too_large",
        "total_steps",
        "x",
    )

    def __init__(
        self,
        x: Any,
        lengths: Any,
        features: int | None,
        dtype: FloatType | None,
        batch_first: bool,
        name: str = "x",
    ) -> None:
        given = as_floats(x, name, dtype)
        if given.ndim not in (2, 3) or features not in (given.shape[-1], None):
            axes, width = "batch, steps" if batch_first else "steps, batch", features or "features"
            raise ValueError(
                f"{name} must have shape ({axes}, {width}) or (steps, {width}), got {given.shape}"
            )
        self.given, self.name = with_contiguous_rows(given), name
        self.batched, self.batch_first = given.ndim == 3, batch_first
        self.x = self.by_step(self.given)
        steps, self.rows, _ = self.x.shape
        self.total_steps: int = steps * self.rows
        self.lengths: Indices | None = None
        self.order: Indices | None = None
        self.too_large: str | None = None  # The running layer's own reason to refuse finite input.
        if lengths is not None:
            checked = _checked_lengths(lengths, self.rows, steps)
            if (total := int(checked.sum())) < self.total_steps:
                self.lengths, self.total_steps = checked, total
                self.order = self.longest_first(np.arange(self.rows, dtype=np.intp))

    def by_step(self, array: Floats) -> Floats:
        """A (T, B, ·) view of an array whose axes are in the user's order."""
        if not self.batched:
            return array[:, None]
        return array.swapaxes(0, 1) if self.batch_first else array

    def alike(self, grad_output: Any, width: int) -> Floats:
        array = as_floats(grad_output, "grad_output", self.given.dtype)
        if array.shape != (shape := (*self.given.shape[:-1], width)):
            raise ValueError(f"grad_output must have the output's shape {shape}, got {array.shape}")
        require_finite(self._without_padding(array), "grad_output")
        return self.by_step(with_contiguous_rows(array))

    def _without_padding(self, array: Floats) -> Floats:
        if self.lengths is None:
            return array
        cleared = array.copy()
        self.by_step(cleared)[np.arange(len(self.x))[:, None] >= self.lengths] = 0
        return cleared

    def longest_first(self, rows: Indices) -> Indices:
        if self.lengths is None:
            return np.ascontiguousarray(rows, np.intp)
        return np.asarray(rows, np.intp)[(-self.lengths[rows]).argsort(kind="stable")]

    def run(self, job: native.Pass, threads: int, overflow: type[ValueError] | None = None) -> None:
        """Run a pass over this batch. `overflow` is the error if finite input overflows."""
        try:
            job.run() if threads == 1 else run_parts(job.run, threads)
        except FloatingPointError:
            raise self.not_finite_error(overflow) from None

    def not_finite_error(self, overflow: type[ValueError] | None = None) -> ValueError:
        """The cause, once a kernel has met a NaN or an infinity."""
        try:
            require_finite(self._without_padding(self.given), self.name)
        except ValueError as error:
            return error
        if overflow:
            return overflow()
        return ValueError(self.too_large or f"{self.name} is so large that sums overflow")


def _checked_lengths(lengths: Any, rows: int, steps: int) -> Indices:
    array = np.atleast_1d(np.asarray(lengths))
    if array.shape != (rows,):
        raise ValueError(f"lengths must have one entry for each of {rows} rows, got {array.shape}")
    if rows and array.dtype.kind not in "iu":
        raise TypeError(f"lengths must be whole numbers, not {array.dtype.name}")
    if rows and (array.min() < 0 or array.max() > steps):
        wrong = array.min() if array.min() < 0 else array.max()
        raise ValueError(f"lengths must be from 0 to the {steps} steps given, got {wrong}")
    return array.astype(np.intp)


def pack_state(
    state: Any, name: str, parts: int, shape: tuple[int, int, int], batched: bool, dtype: FloatType
) -> Floats:
    """An LSTM's (h, c) or a GRU's h, as one array of `shape`."""
    # np.save turns a pair into one array with an extra axis.
    stacked = isinstance(state, np.ndarray) and state.ndim == 3 + batched
    if parts == 2 and not ((stacked or isinstance(state, tuple | list)) and len(state) == 2):
        raise TypeError(f"an LSTM's {name} must be a pair (h, c)")
    packed = np.empty(shape, dtype)
    views = unpack_state(packed, parts, batched)
    for part, given, view in zip(
        "hc", *((state, views) if parts == 2 else ([state], [views])), strict=False
    ):
        array = as_floats(given, f"{name}'s {part}", dtype)
        if array.shape != view.shape:
            raise ValueError(f"{name}'s {part} must have shape {view.shape}, got {array.shape}")
        view[...] = array
    if not np.isfinite(packed).all():
        require_finite(np.asarray(views), name)
    return packed


def unpack_state(packed: Floats, parts: int, batched: bool) -> Any:
    state = packed if batched else packed[:, 0]
    half = len(state) // 2
    return (state[:half], state[half:]) if parts == 2 else state
