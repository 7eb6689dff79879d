"""The table of lagged readings that a linear path is fitted to, and the path itself."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tinyml.models.estimators.sequence.model import SequenceModel, length_range
from tinyml.models.layers.batches import Batch
from tinyml.models.layers.convolution import Conv1D
from tinyml.models.training.chain import precision_of
from tinyml.models.training.examples import Examples
from tinyml.runtime.arrays import Floats, Indices

_MOST_FEATURES = 1024  # Lags × inputs. Solving takes their cube.
_NUMBERS_PER_PART = 2**15
LEAST_GAIN = 0.02  # A larger model must lower the validation loss by this share.


class LinearPath(NamedTuple):
    weight: Floats  # (outputs, inputs, lags), the oldest lag first, as a convolution has it.
    bias: Floats

    @classmethod
    def from_matrix(cls, matrix: Floats, inputs: int) -> LinearPath:
        """From a column for each output, which multiplies the features of `Lagged`."""
        by_lag = matrix[1:].reshape(-1, inputs, matrix.shape[1])
        return cls(by_lag[::-1].transpose(2, 1, 0), matrix[0])

    def added_to(self, new_model: SequenceModel, padding_mode: str) -> SequenceModel:
        """A model that gives what this path does, since its own head starts at zero."""
        dtype = precision_of(new_model.layers)
        path = Conv1D.from_weights(
            self.weight, self.bias, padding="causal", padding_mode=padding_mode, dtype=dtype
        )
        return replace(new_model.with_head_times(0), linear_path=path)


def padding_mode_for(model: SequenceModel, batch: Batch) -> str:
    """Zeros are the training mean, from which a short sequence would seem to have jumped.

    So they serve only if there are targets from the first step on, which teach the path about them.
    """
    return "zeros" if model.every_step or length_range(batch)[0] <= 1 else "replicate"


class Lagged:
    """Examples as a table: for each target, a 1 and then the normalised steps, the latest first.

    `padding_mode` fills the steps before a sequence's start. The table is made a part at a time.
    """

    def __init__(self, examples: Examples, model: SequenceModel, padding_mode: str) -> None:
        self.padding_mode = padding_mode
        self._batch, self._scaling = examples.batch, model.scaling
        lengths, (steps, _, self.inputs) = self._batch.lengths, self._batch.x.shape
        known = ~np.isnan(examples.targets[:, examples.rows, 0])
        places, step = known.T.nonzero()
        self.rows: Indices = examples.rows[places]
        self.targets: Floats = examples.targets[step, self.rows].astype(np.float64)
        self.weights: Floats = np.broadcast_to(1.0, len(step))
        if examples.weights is not None:
            self.weights = examples.weights[step, self.rows, 0].astype(np.float64)
        self._latest = step
        if not model.every_step:
            self._latest = step + (steps if lengths is None else lengths[self.rows]) - 1

    def features(self, lags: int, places: slice) -> Floats:
        times = self._latest[places, None] - np.arange(lags)
        features = np.ones((len(times), 1 + lags * self.inputs))
        steps = features[:, 1:].reshape(len(times), lags, self.inputs)  # A view.
        steps[...] = self._batch.x[np.maximum(times, 0), self.rows[places, None]]
        # An empty sequence has no first step to replicate.
        steps[times < 0 if self.padding_mode == "zeros" else times[:, 0] < 0] = self._scaling[0]
        if not np.isfinite(steps).all():
            raise self._batch.not_finite_error()
        steps -= self._scaling[0]
        steps *= self._scaling[1]
        return features

    def parts(self, lags: int, span: range | None = None) -> Iterator[tuple[slice, Floats]]:
        # A wide part needs rows enough to repay adding its products to the sums.
        size = max(_NUMBERS_PER_PART // (lags * self.inputs), lags * self.inputs // 2)
        span = range(len(self.rows)) if span is None else span
        for start in span[::size]:
            places = slice(start, min(start + size, span.stop))
            yield places, self.features(lags, places)

    def outputs(self, path: LinearPath) -> Floats:
        outputs, _, lags = path.weight.shape
        matrix = np.vstack([path.bias, path.weight.transpose(2, 1, 0)[::-1].reshape(-1, outputs)])
        return np.concatenate([features @ matrix for _, features in self.parts(lags)])

    def lag_choices(self) -> list[int]:
        """1, 2, 4… and the most that there can be."""
        most = min(int(self._latest.max(initial=-1)) + 1, _MOST_FEATURES // self.inputs)
        return sorted({min(2**power, most) for power in range(most.bit_length() + 1)} - {0})
