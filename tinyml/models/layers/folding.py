"""Batches on a layer with fewer units than a vector has lanes.

Several rows side by side are one row of a wider layer whose weights are block-diagonal. That
fills the vectors, and adding products with zero changes no result.
"""

from __future__ import annotations

import numpy as np

from tinyml._native import recurrent as native
from tinyml.models.layers.batches import Batch
from tinyml.runtime.arrays import Floats

# Past this many inputs, multiplying zeros costs more than the full vectors save.
_MOST_INPUTS = 12
# Fewer steps than this, over all rows, do not repay the views.
LEAST_STEPS = 1000


def rows_per_fold(inputs: int, hidden: int, itemsize: int) -> int:
    return max(1, native.VECTOR_BYTES // itemsize // hidden) if inputs <= _MOST_INPUTS else 1


def suits(batch: Batch, y: Floats | None, fold: int) -> bool:
    """Whether the rows of each step lie side by side already."""
    return (
        batch.rows >= 2 * fold
        and batch.total_steps >= LEAST_STEPS
        and batch.lengths is None
        and batch.x[0].flags.c_contiguous
        and (y is None or y[0].flags.c_contiguous)
    )


def folded_weights(tensors: dict[str, Floats], hidden: int, fold: int) -> dict[str, Floats]:
    patterns = {1: np.ones(fold, bool), 2: np.eye(fold, dtype=bool)}
    return {
        name: np.concatenate(
            [np.kron(patterns[gate.ndim], gate) for gate in np.split(tensor, len(tensor) // hidden)]
        )
        for name, tensor in tensors.items()
    }


def folded(array: Floats, fold: int) -> Floats:
    """A view of (·, B, W) as (·, B // fold, fold·W), less any rows left over."""
    count, rows, width = array.shape
    return array[:, : rows - rows % fold].reshape(count, rows // fold, fold * width)
