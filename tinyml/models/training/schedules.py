"""The learning rate of each update, and the patience that ends a fit."""

import math
from dataclasses import dataclass

# On little data an epoch is a few updates, too few to call a pause in progress the end of it.
_LEAST_UPDATES_OF_PATIENCE = 300
# On separable classes the loss falls for ever. Targets are normalised, so this is tiny in any unit.
_NOTHING_LEFT = 1e-5


@dataclass
class Schedule:
    """A constant rate. Training ends after `updates` updates."""

    rate: float
    updates: float = math.inf

    def at(self, update: int) -> float:
        return self.rate

    def stall(self) -> None:
        """The loss has not fallen for a while."""


class Plateau(Schedule):
    def stall(self) -> None:
        self.rate /= 2


class Cosine(Schedule):
    def at(self, update: int) -> float:
        return self.rate * (1 + math.cos(math.pi * update / self.updates)) / 2


@dataclass
class LinearDecay(Schedule):
    """Rises over `warm_up` updates, and falls to nothing at the last."""

    warm_up: int = 1

    def at(self, update: int) -> float:
        return self.rate * min((update + 1) / self.warm_up, 1 - update / self.updates)


class Patience:
    """Follows one loss from epoch to epoch. Only a gain of the share `tol` renews it."""

    def __init__(self, epochs: int, updates_per_epoch: int, tol: float) -> None:
        self._epochs = max(epochs, math.ceil(_LEAST_UPDATES_OF_PATIENCE / updates_per_epoch))
        self._tol, self._last_gain, self._waited = tol, math.inf, 0

    def note(self, loss: float) -> None:
        self._waited += 1
        if loss < self._last_gain * (1 - self._tol) and self._last_gain > _NOTHING_LEFT:
            self._last_gain, self._waited = loss, 0

    @property
    def has_stalled(self) -> bool:
        """True each time that half of it has passed."""
        return self._waited > 0 and self._waited % math.ceil(self._epochs / 2) == 0

    @property
    def is_over(self) -> bool:
        return self._waited >= self._epochs
