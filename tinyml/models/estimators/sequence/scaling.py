"""Normalisation from the training data: for each column an offset, then a factor."""

from __future__ import annotations

import numpy as np

from tinyml._native import training as native
from tinyml.models.layers.batches import Batch
from tinyml.runtime.arrays import Floats, Indices

_NUMBERS_PER_CALL = 2**24  # Ctrl-C gets in between calls.
_ROUNDING = 4 * np.finfo(np.float64).eps  # A smaller spread, beside the mean, is none.


def unit_scaling(columns: int) -> Floats:
    return np.array([np.zeros(columns), np.ones(columns)])


def standard_scaling(batch: Batch, rows: Indices) -> Floats:
    """Means and reciprocal deviations over the real steps of `rows`, with no copy of the batch.

    A constant column gets the factor 0: nothing was learned about it, so it must change nothing.
    """
    steps, _, columns = batch.x.shape
    if batch.lengths is not None:
        rows = rows[batch.lengths[rows] > 0]
    count = steps * len(rows) if batch.lengths is None else int(batch.lengths[rows].sum())
    if count == 0:
        raise ValueError(f"{batch.name} has no steps to learn from")
    # Sums of differences from one reading lose nothing to a large offset.
    centre, moments = batch.x[0, rows[0]].astype(np.float64), np.zeros((2, columns))
    chunk = 1 + _NUMBERS_PER_CALL // (steps * columns)
    with np.errstate(over="ignore", invalid="ignore"):
        for first in range(0, len(rows), chunk):
            moments += native.moments_of(
                batch.x, rows[first : first + chunk], batch.lengths, centre
            )
    if not np.isfinite(moments).all():
        raise batch.not_finite_error()
    shift, square = moments / count
    mean, deviation = centre + shift, np.sqrt(np.maximum(square - shift**2, 0))
    varies = deviation > _ROUNDING * np.abs(mean)
    return np.array([mean, np.divide(1, deviation, out=np.zeros(columns), where=varies)])


def with_new_columns(scaling: Floats, batch: Batch, rows: Indices) -> Floats:
    """`scaling`, in which columns that were constant so far get a factor once they change."""
    if scaling[1].all():
        return scaling
    mean, factor = standard_scaling(batch, rows)
    deviation = np.divide(1, factor, out=np.zeros_like(factor), where=factor > 0)
    spread = np.hypot(deviation, mean - scaling[0])
    changed = (scaling[1] == 0) & (spread > _ROUNDING * np.abs(mean))
    return np.array([scaling[0], np.divide(1, spread, out=scaling[1].copy(), where=changed)])
