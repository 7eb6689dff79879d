"""What a trainer learns from: sequences, their targets and their weights."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Self

import numpy as np

from tinyml.models.layers.batches import Batch
from tinyml.runtime.arrays import Floats, Indices, as_floats, with_contiguous_rows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Examples:
    """`x` is (N, T, D), or (N, D) for dense layers alone. It is read in place, as `targets` is.

    `targets` is (N,) or (N, K), or (N, T, K) for a target at every step, in the network's dtype.
    NaN marks a missing target, and a class is its number. `weights` has the first one or more of
    the targets' axes. `baseline` is another model's outputs, to which the chain's are added.
    `rows` says which rows to take, and in which order.
    """

    def __init__(
        self,
        x: ArrayLike | Batch,
        targets: Floats,
        lengths: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        baseline: Floats | None = None,
    ) -> None:
        if not isinstance(x, Batch):
            given = as_floats(x, "x")
            x = Batch(given[:, None] if given.ndim == 2 else given, lengths, None, None, True)
        self.batch = x
        self.rows: Indices = np.arange(x.rows, dtype=np.intp)
        self.every_step = targets.ndim == 3
        self.targets = self._by_step(targets)
        self.baseline = None if baseline is None else self._by_step(baseline)
        self.weights: Floats | None = None
        if weights is not None:
            by_step = self._by_step(as_floats(weights, "weights", targets.dtype))
            self.weights = np.broadcast_to(by_step, (*self.targets.shape[:2], by_step.shape[2]))

    def _by_step(self, array: Floats) -> Floats:
        """As the kernels take it: (T or 1, N, K or 1)."""
        if not self.every_step:
            array = array[:, None]
        array = array.reshape(array.shape + (1,) * (3 - array.ndim))
        return with_contiguous_rows(array).swapaxes(0, 1)

    def take(self, rows: Indices) -> Self:
        """The same arrays, with other `rows`."""
        chosen = copy(self)
        chosen.rows = rows
        return chosen

    def shuffled(self, rng: np.random.Generator) -> Self:
        return self.take(rng.permutation(self.rows))
