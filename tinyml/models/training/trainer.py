"""AdamW steps on a chain, batch by batch."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tinyml._native import training as native
from tinyml.models.training.chain import Chain
from tinyml.models.training.examples import Examples
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.threads import run_parts, threads_for


class DivergenceError(ValueError):
    """Training made the weights overflow, or the loss far worse than at the start."""

    def __init__(self, message: str = "training diverged: lower learning_rate") -> None:
        super().__init__(message)


class Loss(NamedTuple):
    """The mean over all targets that are not missing, each times its weight.

    With Q quantiles, output k·Q + q is quantile q of target k. Cross-entropy takes logits.
    """

    name: str = "squared"  # Or "absolute", "huber", "quantile" or "cross_entropy".
    quantiles: tuple[float, ...] = ()
    delta: float = 1.0  # The error at which Huber's loss turns from a square into a line.


class Regularisation(NamedTuple):
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    dropout: float = 0.0  # On the output of every layer with weights, but the last.
    input_noise: float = 0.0


class Momentum(NamedTuple):
    """AdamW's state, with no trace of the kernels' padding."""

    updates: int
    moments: Floats  # Two rows, each in the order of `Chain.trained_places`.


class Trainer:
    """Changes the weights of `chain`. One seed gives one result, on any number of threads."""

    def __init__(
        self,
        chain: Chain,
        loss: Loss,
        regularisation: Regularisation,
        seed: int = 0,
        *,
        momentum: Momentum | None = None,
        most_threads: int | None = None,
    ) -> None:
        self.chain, self._most_threads = chain, most_threads
        arguments = chain.native, loss.name, np.array(loss.quantiles, np.float64), loss.delta
        self._scoring = native.Scoring(*arguments)
        self._training = native.Training(*arguments, *regularisation, seed % 2**32)
        if momentum is not None:
            self._training.updates = momentum.updates
            self._training.moments[:, chain.trained_places()] = momentum.moments

    @property
    def momentum(self) -> Momentum:
        job = self._training
        return Momentum(job.updates, job.moments[:, self.chain.trained_places()])

    def step(self, examples: Examples, rows: Indices, rate: float) -> tuple[float, int]:
        """One update on these rows. Returns their summed loss before it, and their targets."""
        # The way back costs twice the way forward.
        loss, targets = self._run(self._training, examples, rows, 3, DivergenceError)
        if not self._training.update(rate, targets):
            raise DivergenceError
        return loss, targets

    def mean_loss(self, examples: Examples) -> float:
        """With no dropout and no noise."""
        loss, targets = self._run(self._scoring, examples, examples.rows, 1, None)
        return loss / max(targets, 1)

    def _run(
        self,
        job: native.Scoring,
        examples: Examples,
        rows: Indices,
        passes: int,
        overflow: type[ValueError] | None,
    ) -> tuple[float, int]:
        batch = examples.batch
        arrays = examples.targets, examples.weights, examples.baseline
        job.visit(batch.x, batch.lengths, *arrays, batch.longest_first(rows))
        work = passes * self.chain.size * len(rows) * batch.total_steps / max(batch.rows, 1)
        threads = threads_for(work, min(job.pieces, self._most_threads or job.pieces))
        try:
            run_parts(job.run, threads) if threads > 1 else job.run()
        except FloatingPointError:
            raise batch.not_finite_error(overflow) from None
        loss, targets = job.take_loss()
        if not math.isfinite(loss):
            raise batch.not_finite_error(DivergenceError)
        return loss, targets
