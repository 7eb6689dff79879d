"""Chooses how to reach the minimum, and says why if a solver did not."""

from __future__ import annotations

from tinyml._native import softmax as native
from tinyml.runtime.arrays import Floats


def minimise(
    objective: native.Objective, point: Floats, tol: float, max_iter: int, floor: float
) -> tuple[native.Outcome, int]:
    size = (objective.classes - 1) * objective.columns
    preconditioner = native.Preconditioner()
    preconditioner.work = float("inf")
    if size <= 1000:
        preconditioner = native.FullHessian(objective.classes, objective.columns)
        preconditioner.terms = max(20 * size, objective.rows / 20)
        preconditioner.work = size**3 / 6 + preconditioner.terms * objective.columns**2
    return native.minimise(objective, preconditioner, point, tol, max_iter, floor)[:2]
