"""A classifier's linear path: softmax regression."""

from __future__ import annotations

import numpy as np

from tinyml.models.estimators.sequence import evidence
from tinyml.models.estimators.sequence.linear_path.lags import LEAST_GAIN, Lagged, LinearPath
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.runtime.arrays import Floats

_STRENGTHS = 10.0 ** np.arange(-3, 2)  # Values of C.
_MOST_SOFTMAX_NUMBERS = 2**22  # Past this, a fit is given every n-th row.


def fit_softmax(training: Lagged, held: Lagged, classes: int, refit: bool) -> LinearPath | None:
    """Logits, or None unless they clearly beat the classes' shares.

    With `refit`, the held-out rows join the last fit.
    """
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
            if held.weights @ losses < held.weights @ after * (1 - LEAST_GAIN):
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
