"""A linear model of the latest steps, to whose outputs a network adds its own.

Sensor readings are mostly linear in their past, and a recurrent cell copies a level badly: it
saturates outside the range that it was trained on. So the linear part is solved first, exactly,
and the network learns what is left. Validation chooses its lags and its penalty.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tinyml.models.estimators.sequence import evidence
from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.models.layers.convolution import Conv1D
from tinyml.models.training.chain import precision_of
from tinyml.models.training.examples import Examples
from tinyml.runtime.arrays import Floats, Indices

_MOST_FEATURES = 1024  # Lags × inputs. Solving takes their cube.
_NUMBERS_PER_PART = 2**15
# Ridge penalties, as shares of each feature's variance; and softmax regression's C.
_PENALTIES = 10.0 ** np.arange(0, -8, -1)
_STRENGTHS = 10.0 ** np.arange(-3, 2)
_MOST_SOFTMAX_NUMBERS = 2**22  # Past this, softmax regression is given every n-th row.
# More lags, or in softmax regression a weaker penalty, must lower the loss by this share.
_LEAST_GAIN = 0.02
# Huber's threshold in normal deviations, and those in a median absolute residual.
_HUBER_THRESHOLD, _DEVIATIONS_PER_MEDIAN = 1.345, 1.4826
_REWEIGHTINGS = 3
_FOLDS = 4  # Of the training rows. The held-out rows are one more.


class LinearPath(NamedTuple):
    weight: Floats  # (outputs, inputs, lags), the oldest lag first, as a convolution has it.
    bias: Floats

    @classmethod
    def from_matrix(cls, matrix: Floats, inputs: int) -> LinearPath:
        """From a column for each output, which multiplies the features of `Lagged`."""
        by_lag = matrix[1:].reshape(-1, inputs, matrix.shape[1])
        return cls(by_lag[::-1].transpose(2, 1, 0), matrix[0])

    def added_to(self, new_model: SequenceModel) -> SequenceModel:
        """A model that gives what this path does, since its own head starts at zero."""
        dtype = precision_of(new_model.layers)
        path = Conv1D.from_weights(self.weight, self.bias, padding="causal", dtype=dtype)
        return replace(new_model.with_head_times(0), linear_path=path)


class Lagged:
    """Examples as a table: for each target, a 1 and then the normalised steps, the latest first.

    Steps before a sequence's start are zeros. The table is only ever made a part at a time.
    """

    def __init__(self, examples: Examples, model: SequenceModel) -> None:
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
        steps[times < 0] = self._scaling[0]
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
        return self.targets + float((matrix * fitted).sum())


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

    constant = errors_of(1, [0])[:, 0]
    size, penalty, least = 1 + inputs, _PENALTIES[0], np.full_like(constant, np.inf)
    for tried in (1 + lags * inputs for lags in choices):
        errors = errors_of(tried, _PENALTIES)
        best = errors.sum(axis=0).argmin()
        if errors[:, best].sum() < least.sum() * (1 - _LEAST_GAIN):
            size, penalty, least = tried, _PENALTIES[best], errors[:, best]
    path, refitted = (
        LinearPath.from_matrix(next(_solve(folds, size, [penalty])), inputs)
        for folds in (own, every)
    )
    return _Ridge(path, refitted, evidence.trust_in_gain(constant, least) > 0)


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


def fit_softmax(training: Lagged, held: Lagged, classes: int, refit: bool) -> LinearPath | None:
    """Logits, or None unless they clearly beat the classes' shares. `refit` is as above."""
    shares = np.bincount(training.targets[:, 0].astype(np.intp), training.weights, classes)
    if not (shares.all() and len(held.rows)):
        return None
    labels = np.arange(len(held.rows)), held.targets[:, 0].astype(np.intp)
    before = after = -np.log(shares / shares.sum())[labels[1]]
    best = None
    for lags in training.lag_choices():
        # Each fit costs far more than a ridge's, so the search ends once more lags stop helping.
        if best and lags > 4 * best[0]:
            break
        sample = _softmax_sample([training], lags)
        if len(np.unique(sample[1])) < classes:
            break
        for strength in _STRENGTHS:
            logits = held.outputs(_softmax_path(sample, strength, training.inputs))
            losses = np.logaddexp.reduce(logits, axis=1) - logits[labels]
            if held.weights @ losses < held.weights @ after * (1 - _LEAST_GAIN):
                best, after = (lags, strength), losses
    parts = evidence.stretches(labels[0])
    sums = (np.array([held.weights[part] @ it[part] for part in parts]) for it in (before, after))
    if best is None or not evidence.trust_in_gain(*sums):
        return None
    sample = _softmax_sample([training, held] if refit else [training], best[0])
    return _softmax_path(sample, best[1], training.inputs)


def _softmax_sample(tables: list[Lagged], lags: int) -> tuple[Floats, Floats, Floats]:
    numbers = len(tables[0].rows) * lags * tables[0].inputs
    some = slice(None, None, 1 + numbers // _MOST_SOFTMAX_NUMBERS)
    return (
        np.concatenate([table.features(lags, some)[:, 1:] for table in tables]),
        np.concatenate([table.targets[some, 0] for table in tables]),
        np.concatenate([table.weights[some] for table in tables]),
    )


def _softmax_path(
    sample: tuple[Floats, Floats, Floats], strength: float, inputs: int
) -> LinearPath:
    model = SoftmaxRegression(strength, tol=1e-4).fit(*sample)
    matrix = np.vstack([model.intercept_, model.coef_.T])
    if matrix.shape[1] == 1:  # The log odds of two classes.
        matrix = np.column_stack([-matrix, matrix]) / 2
    return LinearPath.from_matrix(matrix, inputs)
