"""A softmax's weights, which the classes may have to share.

Steps are degrees of one urge, so what calls for -1 is more of what calls for -0.5. With weights of
its own, a step that was taken a dozen times learns noise. At rank 1 all classes go by one weighted
sum of the features, and at rank 2 by two, such as which way to go and whether to act at all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.labels import Codes
from tinyml.runtime.arrays import Floats

_ROWS_FOR_DIRECTIONS = 5000


class Shrinkage(NamedTuple):
    C: float
    rank: int | None = None  # None gives each class weights of its own.


def fit_softmax(
    features: Floats,
    codes: Codes,
    factors: Floats | None,
    shrinkage: Shrinkage,
    row_weights: Floats | None = None,
    tol: float | None = None,
) -> SoftmaxRegression:
    """`factors` weigh the classes. Whatever the rank, the result takes `features` as they are."""
    C, rank = shrinkage
    model = SoftmaxRegression(
        C, class_weight=None if factors is None else dict(enumerate(factors)), tol=tol
    )
    if rank is None or rank >= min(np.count_nonzero(np.bincount(codes)) - 1, features.shape[1]):
        return model.fit(features, codes, row_weights)
    # The factors only move the bounds between classes, and would let a few rows steer the sums.
    free = SoftmaxRegression(C, tol=tol).fit(features, codes)
    counts = np.bincount(codes)[free.classes_]
    coef = free.coef_ - np.average(free.coef_, 0, counts)
    sample = features[:: len(features) // _ROWS_FOR_DIRECTIONS + 1]
    scale = np.sqrt(counts)[:, None]
    _, mixtures = np.linalg.eigh(np.cov(scale * coef @ sample.T))
    directions = mixtures[:, -rank:].T @ (scale * coef) / scale.sum()
    # The penalty has done its work on the directions. Here it would only blur the rare steps.
    model.set_params(C=10 * C).fit(features @ directions.T, codes, row_weights)
    model.coef_, model.n_features_in_ = model.coef_ @ directions, features.shape[1]
    return model
