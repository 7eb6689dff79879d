"""Chooses the fullest estimate of the Hessian that the data's shape can afford.

Work is counted in multiply-adds, and room in numbers.
"""

from __future__ import annotations

from math import inf, isqrt

from tinyml._native.softmax import ClassBlocks, FullHessian, Preconditioner, Subspace
from tinyml.models.estimators.softmax.problem import Problem

# What a preconditioner may hold however small X is: at first, and as a last resort.
_ROOM, _LAST_ROOM = 1 << 19, 1 << 23


def first_choice(problem: Problem) -> Preconditioner:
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
        chosen = ClassBlocks(classes, columns)
        chosen.draws = 3 * unknowns
    else:
        rank = min(96, 16 * classes, rows // 6 + 4, columns // 2, isqrt(room // classes))
        return _subspace(problem, max(rank, 1))
    # On tall data, a larger sample costs little beside a pass and saves one.
    chosen.draws *= max(1.0, 0.5 * objective.work / chosen.work(rows))
    return chosen


class LastResort:
    """The most exact one that memory allows, for problems on which the first choice is slow."""

    def __init__(self, problem: Problem) -> None:
        self._problem, objective = problem, problem.objective
        classes, columns, rows = objective.classes, objective.columns, objective.design.rows
        room, unknowns = max(_LAST_ROOM, rows * columns // 2), (classes - 1) * columns
        self._whole = 2 * unknowns**2 < room
        self._draws = inf if rows < 20_000 else 200 * unknowns
        self._rank = columns
        if not self._whole and (classes * columns**2 > room or columns > 2 * rows):
            self._rank = max(1, min(rows, isqrt(room // classes), room // (4 * columns)))
        factoring = unknowns**3 / 6 if self._whole else classes * self._rank**3 / 6
        terms = min(rows * classes, 3 * self._draws)
        self.work = factoring + self._rank * (terms * self._rank + 2 * rows * columns)

    def make(self) -> Preconditioner:
        objective = self._problem.objective
        made: Preconditioner
        if self._whole:
            made = FullHessian(objective.classes, objective.columns)
        elif self._rank == objective.columns:
            made = ClassBlocks(objective.classes, objective.columns)
        else:
            made = _subspace(self._problem, self._rank)
        made.draws = self._draws
        return made


def _subspace(problem: Problem, rank: int) -> Subspace:
    trial = problem.some_rows(8, offset=0.382)  # Out of step with the rows that start the basis.
    return Subspace(problem.objective, problem.some_rows(rank, spare=1), trial)
