"""AdamW steps on a model, batch by batch."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tinyml._native import recurrent as native
from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.layers.batches import Batch
from tinyml.runtime.arrays import Floats, Indices


class DivergenceError(ValueError):
    """Training made the weights overflow, or the loss far worse than at the start."""

    def __init__(self, message: str = "training diverged: lower learning_rate") -> None:
        super().__init__(message)


class Examples(NamedTuple):
    """The `rows` of a batch to use. `targets` has a row of numbers, or an int32 class, for all."""

    batch: Batch
    targets: np.ndarray[Any, Any]
    rows: Indices


class Objective(NamedTuple):
    loss: str  # One of native.LOSSES.
    quantile: float = 0.5


class Regularisation(NamedTuple):
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    dropout: float = 0.0
    input_noise: float = 0.0


class Momentum(NamedTuple):
    """AdamW's state, with no trace of the kernels' padding."""

    updates: int
    moments: Floats  # Two rows, each in the order of `SequenceModel.tensors`.


def mean_loss(model: SequenceModel, examples: Examples, objective: Objective) -> float:
    batch, targets, rows = examples
    job = native.Scoring(*model.kernel_arguments(batch), targets, *objective)
    job.visit(batch.longest_first(rows))
    batch.run(job, model.threads(batch, len(rows), job.pieces))
    return job.take_loss() / len(rows)


class Trainer:
    """Trains `self.model`, its own copy of `model`. One seed gives one result on any threads."""

    def __init__(
        self,
        model: SequenceModel,
        examples: Examples,
        objective: Objective,
        regularisation: Regularisation,
        seed: int,
        momentum: Momentum | None = None,
    ) -> None:
        self.model, self._batch = model.copy(), examples.batch
        size = model.layer._stack.parameters.size + model.head.size
        self._moments = np.zeros((2, size), model.layer.dtype)
        self._job = native.Training(
            *self.model.kernel_arguments(examples.batch),
            examples.targets,
            *objective,
            self._moments,
            *regularisation,
            seed % 2**32,
        )
        if momentum is not None:
            self._job.updates = momentum.updates
            self._moments[:, self._real_places()] = momentum.moments

    def _real_places(self) -> Indices:
        places: Any = np.arange(self._moments.shape[1])
        return np.concatenate(self.model.tensors(places), axis=None, dtype=np.intp)

    @property
    def momentum(self) -> Momentum:
        return Momentum(self._job.updates, self._moments[:, self._real_places()])

    def step(self, rows: Indices, rate: float) -> float:
        """One update on these rows. Returns their summed loss before it."""
        job, batch = self._job, self._batch
        job.visit(batch.longest_first(rows))
        batch.run(job, self.model.threads(batch, len(rows), job.pieces, passes=3), DivergenceError)
        loss = job.take_loss()
        if not (job.update(rate) and math.isfinite(loss)):
            raise DivergenceError
        return loss
