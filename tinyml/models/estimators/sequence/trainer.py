"""AdamW steps on a model, batch by batch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.layers.batches import Batch
from tinyml.models.training import examples as new_examples
from tinyml.models.training import trainer as new
from tinyml.models.training.chain import Chain
from tinyml.models.training.trainer import DivergenceError, Momentum, Regularisation
from tinyml.runtime.arrays import Indices

__all__ = ["DivergenceError", "Momentum", "Regularisation"]


class Examples(NamedTuple):
    """The `rows` of a batch to use. `targets` has a row of numbers, or an int32 class, for all."""

    batch: Batch
    targets: np.ndarray[Any, Any]
    rows: Indices


class Objective(NamedTuple):
    loss: str  # One of native.LOSSES.
    quantile: float = 0.5


def mean_loss(model: SequenceModel, examples: Examples, objective: Objective) -> float:
    trainer = Trainer(model, examples, objective, Regularisation(), 0)
    return trainer.inner.mean_loss(trainer.examples.take(examples.rows))


class Trainer:
    def __init__(
        self,
        model: SequenceModel,
        examples: Examples,
        objective: Objective,
        regularisation: Regularisation,
        seed: int,
        momentum: Momentum | None = None,
    ) -> None:
        self._scaling, targets = model.scaling, examples.targets
        self.examples = new_examples.Examples(
            examples.batch, targets.astype(model.layer.dtype, copy=False)
        )
        self.inner = new.Trainer(
            Chain(model.layers()),
            new.Loss(objective.loss, (objective.quantile,)),
            regularisation,
            seed,
            momentum=momentum,
            most_threads=model.threads(examples.batch, 0, 16),
        )

    @property
    def model(self) -> SequenceModel:
        layers: Any = self.inner.chain.layers()
        return SequenceModel(layers[1], layers[2].weight, layers[2].bias, self._scaling)

    @property
    def momentum(self) -> Momentum:
        return self.inner.momentum

    def step(self, rows: Indices, rate: float) -> float:
        loss, targets = self.inner.step(self.examples, rows, rate)
        return loss * len(rows) / targets
