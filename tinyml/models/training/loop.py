"""The training loop: epochs of batches, a schedule, and early stopping."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tinyml.models.training.examples import Examples
from tinyml.models.training.schedules import Patience, Schedule
from tinyml.models.training.trainer import Trainer
from tinyml.runtime.threads import stop_if_abandoned


class Epoch(NamedTuple):
    """What a `verbose` callable is given."""

    number: int
    loss: float
    validation_loss: float | None
    learning_rate: float

    def __str__(self) -> str:
        held = "" if self.validation_loss is None else f", validation {self.validation_loss:.4g}"
        return f"epoch {self.number}: loss {self.loss:.4g}{held}, rate {self.learning_rate:.3g}"


class History(NamedTuple):
    epochs: list[Epoch]
    kept: int  # The epoch whose weights the chain ends with. 0 is the start.


def train(
    trainer: Trainer,
    epochs: Iterable[Examples],
    schedule: Schedule,
    batch_size: int,
    *,
    validation: Examples | None = None,
    patience: Patience | None = None,
    stop_early: bool = False,
    loss_to_beat: float = math.inf,
    report: Callable[[Epoch], object] | None = None,
) -> History:
    """Go through each of `epochs` in the order of its rows, until they or the schedule end.

    `patience` follows the validation loss, or else the training loss. With `stop_early` it ends
    the training, and the best epoch is kept; if none has less than `loss_to_beat`, the start is.
    """
    history: list[Epoch] = []
    update, weights = 0, trainer.chain.parameters
    best, best_loss, best_weights = 0, loss_to_beat, weights.copy()
    if schedule.updates < 1:
        return History(history, 0)
    for examples in epochs:
        first_rate, total, targets = schedule.at(update), 0.0, 0
        for start in range(0, len(examples.rows), batch_size):
            stop_if_abandoned()
            rows = examples.rows[start : start + batch_size]
            loss, count = trainer.step(examples, rows, schedule.at(update))
            total, targets, update = total + loss, targets + count, update + 1
            if update >= schedule.updates:
                break
        held = None if validation is None else trainer.mean_loss(validation)
        history.append(Epoch(len(history) + 1, total / max(targets, 1), held, first_rate))
        if report:
            report(history[-1])

        followed = history[-1].loss if held is None else held
        if stop_early and followed < best_loss:
            best, best_loss, best_weights = len(history), followed, weights.copy()
        if patience:
            patience.note(followed)
            if stop_early and patience.is_over:
                break
            if patience.has_stalled:
                schedule.stall()
        if update >= schedule.updates:
            break
    if not stop_early:
        return History(history, len(history))
    weights[...] = best_weights
    trainer.chain.native.pack()
    return History(history, best)
