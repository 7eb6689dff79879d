"""Levenberg–Marquardt steps for a few parameters with a normal prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tinyml.runtime.arrays import Floats

_NUDGE = 1e-5
_DAMPINGS = (0, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10)
_LONGEST_MOVE = 1.5


class Step(NamedTuple):
    parameters: Floats
    covariance: Floats
    gain: float  # How much the sum of squares fell.


def nudged(parameters: Floats) -> Floats:
    """The parameters, and then a row with each one moved a little."""
    return np.vstack([parameters, parameters + _NUDGE * np.eye(len(parameters))])


def slopes(outcomes: Floats) -> Floats:
    """Derivatives by each parameter, from the outcomes of `nudged` rows."""
    return np.asarray((outcomes[1:] - outcomes[0]) / _NUDGE)


def improve(
    errors: Callable[[Floats], Floats], parameters: Floats, mean: Floats, deviation: Floats
) -> Step:
    """`errors` gives a row of errors of unit variance for each row of parameters."""

    def residuals(rows: Floats) -> Floats:
        return np.hstack([errors(rows), (rows - mean) / deviation])

    near = residuals(nudged(parameters))
    jacobian = slopes(near)
    size = np.linalg.norm(jacobian, axis=1)
    jacobian /= size[:, None]
    identity = np.eye(len(parameters))
    curvature, gradient = jacobian @ jacobian.T + 1e-12 * identity, jacobian @ near[0]
    moves = [np.linalg.solve(curvature + each * identity, gradient) / size for each in _DAMPINGS]
    tried = np.vstack([parameters, parameters - np.clip(moves, -_LONGEST_MOVE, _LONGEST_MOVE)])
    costs = (residuals(tried) ** 2).sum(axis=1)
    best = np.nanargmin(costs)
    covariance = np.linalg.inv(curvature) / np.outer(size, size)
    return Step(tried[best], covariance, float(costs[0] - costs[best]))
