"""What happens between epochs: the learning rate's schedule, and early stopping."""

import math

SCHEDULES = ("plateau", "cosine", "constant")

# On little data an epoch is a few updates, too few to call a pause in progress the end of it.
_LEAST_UPDATES_OF_PATIENCE = 300
# On separable classes the loss falls for ever. Targets are normalised, so this is tiny in any unit.
_NOTHING_LEFT = 1e-5


class Course:
    """Follows one loss from epoch to epoch."""

    def __init__(
        self, schedule: str, rate: float, epochs: int, updates_per_epoch: int, patience: int
    ) -> None:
        self._schedule, self._rate, self._updates = schedule, rate, epochs * updates_per_epoch
        self._patience = max(patience, math.ceil(_LEAST_UPDATES_OF_PATIENCE / updates_per_epoch))
        self._best = self._last_gain = math.inf
        self._waited = 0

    def rate(self, update: int) -> float:
        if self._schedule == "cosine":
            return self._rate * (1 + math.cos(math.pi * update / self._updates)) / 2
        return self._rate

    def is_best(self, loss: float, tol: float) -> bool:
        """Note an epoch's loss. Only a gain of the share `tol` renews patience."""
        self._waited += 1
        if loss < self._last_gain * (1 - tol) and self._last_gain > _NOTHING_LEFT:
            self._last_gain, self._waited = loss, 0
        elif self._schedule == "plateau" and self._waited % math.ceil(self._patience / 2) == 0:
            self._rate /= 2
        best, self._best = loss < self._best, min(loss, self._best)
        return best

    @property
    def is_over(self) -> bool:
        return self._waited >= self._patience
