"""Chooses the fullest estimate of the Hessian that the data's shape can afford.

Work is counted in multiply-adds, and room in numbers.
"""

from __future__ import annotations

from math import isqrt

from tinyml._native.softmax import ClassBlocks, FullHessian, Preconditioner, Subspace
from tinyml.models.estimators.softmax.problem import Problem

# What a preconditioner may hold however small X is.
_ROOM = 1 << 19


def choose_preconditioner(problem: Problem) -> Preconditioner:
    """The one that is fastest on most data of this shape."""
    objective = problem.objective
    classes, columns, rows = objective.classes, objective.columns, objective.design.rows
    room = max(_ROOM, rows * columns // (6 if problem.features.columns.single else 3))
    unknowns = (classes - 1) * columns
    terms = min(10 * unknowns, rows * (classes - 1))
    blocks_repay = columns**2 * (terms / 2 + unknowns / 6) < 60 * objective.work + 3e6
    whole_repays = blocks_repay if classes == 2 else unknowns**3 / 6 < objective.work + 1e5
    chosen: Preconditioner
    if whole_repays and unknowns**2 < room:
        chosen = FullHessian(classes, columns)
        chosen.draws = 10 * unknowns
    elif (blocks_repay and classes * columns**2 < room) or columns <= 32:
        # Narrow blocks gain nothing from float32, and a weak penalty needs the digits.
        single = problem.in_float32 and columns >= 48 and problem.strength >= 1e-5
        chosen = ClassBlocks(classes, columns, single=single)
        chosen.draws = 3 * unknowns
    else:
        rank = min(96, 16 * classes, rows // 6 + 4, columns // 2, isqrt(room // classes))
        trial = problem.some_rows(8, offset=0.382)  # Out of step with the rows of the basis.
        return Subspace(objective, problem.some_rows(max(rank, 1), spare=1), trial)
    # On tall data, a larger sample costs little beside a pass and saves one.
    chosen.draws *= max(1.0, 0.5 * objective.work / chosen.work(rows))
    return chosen
