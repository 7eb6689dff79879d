"""Sequences as users give them, padded or as a list, and the places that have a target."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tinyml.models.estimators.targets import as_sample_weight
from tinyml.models.layers.batches import Batch
from tinyml.runtime.arrays import Floats, Indices, as_floats


def ragged_items(values: Any) -> list[Any] | None:
    """The items of a list of sequences, if their lengths differ."""
    if getattr(values, "dtype", None) == np.dtype(object) and values.ndim == 1:
        values = list(values)
    if not isinstance(values, list | tuple):
        return None
    if any(isinstance(item, str | bytes) or not np.iterable(item) for item in values):
        return None
    return list(values) if len({len(item) for item in values}) > 1 else None


def as_batch(X: Any, lengths: Any, name: str = "X") -> Batch:
    if (items := ragged_items(X)) is not None:
        if lengths is not None:
            raise ValueError(f"{name} is a list of sequences, which have their own lengths")
        X, lengths = _padded(items, name), [len(item) for item in items]
    elif getattr(X, "dtype", None) == np.dtype(object) and X.ndim == 1:
        X = list(X)
    array = as_floats(X, name)
    if array.ndim != 3 or 0 in array.shape:
        raise ValueError(
            f"{name} must have shape (rows, steps, features) and not be empty, got "
            f"{array.shape}. X[None] is one sequence and X[:, :, None] one feature"
        )
    return Batch(array, lengths, None, None, True, name)


def _padded(items: list[Any], name: str) -> Floats:
    arrays = [as_floats(item, f"{name}[{row}]") for row, item in enumerate(items)]
    longest = max(arrays, key=len)
    # A page of zeros takes memory only once it is written, so long padding costs little.
    padded = np.zeros((len(arrays), *longest.shape), np.result_type(*{it.dtype for it in arrays}))
    for row, array in enumerate(arrays):
        if len(array) and (array.ndim != 2 or array.shape[1:] != longest.shape[1:]):
            features = longest.shape[1] if longest.ndim == 2 else "features"
            raise ValueError(
                f"{name}[{row}] must have shape (steps, {features}), got {array.shape}"
            )
        if len(array):
            padded[row, : len(array)] = array
    return padded


class Places:
    """Where a batch has targets: once in each row, or at each of its steps.

    Targets and weights are checked and coded flat, with one entry for each place.
    """

    def __init__(self, batch: Batch, every_step: bool) -> None:
        self.batch, self.every_step = batch, every_step
        steps = len(batch.x)
        self._lengths = np.full(batch.rows, steps) if batch.lengths is None else batch.lengths
        self.rows: Indices = np.arange(batch.rows, dtype=np.intp)  # The row of each place.
        if every_step:
            self._real = np.arange(steps) < self._lengths[:, None]
            self.rows = self.rows.repeat(self._lengths)
        self.count = len(self.rows)

    def flatten(self, values: Any, name: str) -> Any:
        if not self.every_step:
            return values
        if (items := ragged_items(values)) is not None:
            if len(items) != self.batch.rows:
                raise ValueError(f"X has {self.batch.rows} rows, but {name} has {len(items)}")
            for row, (item, length) in enumerate(zip(items, self._lengths, strict=True)):
                if len(item) != length:
                    raise ValueError(f"X[{row}] has {length} steps, but {name}[{row}] {len(item)}")
            return np.concatenate([item for item in items if len(item)])
        array = np.asarray(values)
        if array.shape[:2] != self._real.shape:
            rows, steps = self._real.shape
            raise ValueError(
                f"{name} must start with the axes ({rows}, {steps}) to have an entry for every "
                f"step, got {array.shape}"
            )
        return array[self._real]

    def spread(self, flat: Floats, padding: float) -> Floats:
        """From (places, K) to (rows, steps, K), where a row's only target is its only step."""
        if not self.every_step:
            return flat[:, None]
        spread = np.full((*self._real.shape, flat.shape[1]), padding, flat.dtype)
        spread[self._real] = flat
        return spread

    def weights(self, sample_weight: Any) -> Floats | None:
        """From one weight for each row, or for each step."""
        if sample_weight is None:
            return None
        if self.every_step and (ragged_items(sample_weight) or np.ndim(sample_weight) == 2):
            return as_sample_weight(self.flatten(sample_weight, "sample_weight"), self.count)
        by_row = as_sample_weight(sample_weight, self.batch.rows)
        return None if by_row is None else by_row[self.rows]

    def like(self, X: Any, results: Any) -> Any:
        """Results for every step of a list of sequences, as a list again."""
        if self.every_step and ragged_items(X) is not None:
            return [row[:length] for row, length in zip(results, self._lengths, strict=True)]
        return results


class Labelled(NamedTuple):
    """A batch, with `y` and its weights for each place, and the rows to use."""

    places: Places
    y: Any
    weights: Floats | None
    rows: Indices

    @property
    def chosen_places(self) -> Indices:
        """Those in `rows` that have any weight."""
        chosen = np.zeros(self.places.batch.rows, bool)
        chosen[self.rows] = True
        chosen = chosen[self.places.rows]
        return np.flatnonzero(chosen if self.weights is None else chosen & (self.weights > 0))

    def split(self, held: np.ndarray[Any, Any]) -> tuple[Labelled, Labelled | None]:
        if not held.any():
            return self, None
        return self._replace(rows=self.rows[~held]), self._replace(rows=self.rows[held])
