"""A regressor's linear path: ridge regression, from sums of products."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tinyml.models.estimators.sequence import evidence
from tinyml.models.estimators.sequence.linear_path.lags import LEAST_GAIN, Lagged, LinearPath
from tinyml.runtime.arrays import Floats

_PENALTIES = 10.0 ** np.arange(0, -8, -1)  # As shares of each feature's variance.
_FOLDS = 4  # Of the training rows. The held-out rows are one more.
# Huber's threshold in normal deviations, and those in a median absolute residual.
_HUBER_THRESHOLD, _DEVIATIONS_PER_MEDIAN = 1.345, 1.4826
_REWEIGHTINGS = 3


class _Moments(NamedTuple):
    """Weighted sums of products, from which any ridge fit and its squared error follow."""

    features: Floats  # XᵀWX
    mixed: Floats  # XᵀWy
    targets: float  # The trace of yᵀWy

    @classmethod
    def of(cls, table: Lagged, lags: int, weights: Floats, span: range) -> _Moments:
        size = 1 + lags * table.inputs
        square, mixed = np.zeros((size, size)), np.zeros((size, table.targets.shape[1]))
        targets = 0.0
        for places, features in table.parts(lags, span):
            root = np.sqrt(weights[places, None])
            y = root * table.targets[places]
            features *= root
            square += features.T @ features
            mixed += features.T @ y
            targets += float((y**2).sum())
        return cls(square, mixed, targets)

    def error(self, matrix: Floats) -> float:
        size = len(matrix)
        fitted = self.features[:size, :size] @ matrix - 2 * self.mixed[:size]
        # The sum cancels, so an exact fit could come out at 0 or below.
        return max(self.targets + float((matrix * fitted).sum()), 1e-14 * self.targets, 1e-300)


@np.errstate(over="ignore", invalid="ignore")  # Sums that overflow give no gain, and no path.
def fit_ridge(training: Lagged, held: Lagged, robust: bool, refit: bool) -> LinearPath | None:
    """None unless it clearly beats a constant. With `refit`, the held-out rows join the last fit.

    A `robust` fit minimises Huber's loss, by weighing down the rows with large residuals.
    """
    if not (training.lag_choices() and len(held.rows)):
        return None
    ridge = _best_ridge(training, held, (training.weights, held.weights))
    for _ in range(_REWEIGHTINGS if robust else 0):
        weights = _huber_weights(training, ridge.path), _huber_weights(held, ridge.path)
        ridge = _best_ridge(training, held, weights)
    if not ridge.gains_clearly:
        return None
    return ridge.refitted if refit else ridge.path


class _Ridge(NamedTuple):
    path: LinearPath
    refitted: LinearPath  # With the held-out rows too.
    gains_clearly: bool  # On a constant.


def _best_ridge(training: Lagged, held: Lagged, weights: tuple[Floats, Floats]) -> _Ridge:
    """One held-out stretch would choose what suits its own season, so each fold has its turn."""
    choices, inputs, count = training.lag_choices(), training.inputs, len(training.rows)
    edges = sorted({count * fold // _FOLDS for fold in range(_FOLDS + 1)})
    own = [_Moments.of(training, choices[-1], weights[0], range(*it)) for it in pairwise(edges)]
    every = [*own, _Moments.of(held, choices[-1], weights[1], range(len(held.rows)))]

    def errors_of(size: int, penalties: Iterable[float]) -> Floats:
        """(folds, penalties). No fold is predicted from the held-out rows."""
        turns = [(fold, [it for it in own if it is not fold]) for fold in every]
        return np.array(
            [
                [*map(fold.error, _solve(others, size, penalties))]
                for fold, others in turns
                if others
            ]
        )

    sizes = [1 + lags * inputs for lags in choices]
    size, penalty, least = sizes[0], _PENALTIES[0], np.inf
    constant = best_errors = errors_of(1, [0])[:, 0]
    for tried in sizes:
        errors = errors_of(tried, _PENALTIES)
        typical = _geometric_mean(errors)
        if typical.min() < least * (1 - LEAST_GAIN):
            best = typical.argmin()
            size, penalty, least, best_errors = (
                tried,
                _PENALTIES[best],
                typical[best],
                errors[:, best],
            )

    # The best fit to clean stretches is often a sharp filter, which one glitch throws far off. So
    # it is averaged with the textbook ridge, by their inverse errors (Bates and Granger).
    textbook = sizes[-1], [1 / count]
    share = least / (least + _geometric_mean(errors_of(*textbook))[0])

    def path_of(folds: list[_Moments]) -> LinearPath:
        matrix = share * next(_solve(folds, *textbook))
        matrix[:size] += (1 - share) * next(_solve(folds, size, [penalty]))
        return LinearPath.from_matrix(matrix, inputs)

    return _Ridge(path_of(own), path_of(every), evidence.trust_in_gain(constant, best_errors) > 0)


def _geometric_mean(errors: Floats) -> Floats:
    """Over the folds, so that one wild fold does not decide."""
    return np.asarray(np.exp(np.log(errors).mean(axis=0)))


def _solve(folds: list[_Moments], size: int, penalties: Iterable[float]) -> Iterator[Floats]:
    """Ridge regressions on the first `size` features. The first, the constant, is free."""
    square, mixed = folds[0].features[:size, :size].copy(), folds[0].mixed[:size].copy()
    for fold in folds[1:]:
        square += fold.features[:size, :size]
        mixed += fold.mixed[:size]
    diagonal = square.diagonal().copy()
    spread = diagonal - square[0] ** 2 / square[0, 0]
    for penalty in penalties:
        # A feature that is constant here gets a penalty all the same, and so a weight of 0.
        added = np.where(spread > 1e-12 * diagonal, penalty * spread, diagonal + 1)
        added[0] = 0
        np.fill_diagonal(square, diagonal + added)
        yield np.linalg.solve(square, mixed)


def deviation_of(residuals: Floats, robust: bool) -> Floats:
    """For each column."""
    if robust:
        return np.asarray(_DEVIATIONS_PER_MEDIAN * np.median(np.abs(residuals), axis=0))
    return np.asarray(np.sqrt(np.mean(residuals**2, axis=0)))


def _huber_weights(table: Lagged, path: LinearPath) -> Floats:
    residuals = np.abs(table.targets - table.outputs(path)).mean(axis=1)
    threshold = _HUBER_THRESHOLD * deviation_of(residuals, robust=True) + 1e-12
    weights: Floats = table.weights * threshold / np.maximum(residuals, threshold)
    return weights
