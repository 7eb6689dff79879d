"""Runs a solver from a good start, and says why if it did not reach the minimum."""

from __future__ import annotations

from math import log

import numpy as np

from tinyml._native import softmax as native
from tinyml._native.softmax import LBFGS, Outcome, Preconditioner
from tinyml.models.estimators.exceptions import ConvergenceWarning, warn
from tinyml.models.estimators.softmax.preconditioners import choose_preconditioner
from tinyml.models.estimators.softmax.problem import TINY_PASS, Problem
from tinyml.runtime.arrays import Floats

_TOL = 1e-8
# Where passes are tiny, go on to rounding error.
_TINY_TOL = 1e-17
# Below this objective, float32's errors would be too large a share of it.
_LEAST_FLOAT32_VALUE = 1e-3
# A prime, so that labels that repeat in a short cycle all reach the thinned rows.
_THINNING = 11
# A fit that takes longer is a hard one, and needs float64.
_MOST_FLOAT32_STEPS = 40
# In a score.
_LARGE_MOVE = 0.1

_NO_MINIMUM = "so the loss has no minimum and the size of the coefficients is arbitrary"


def minimise(
    problem: Problem, start: Floats | None, tol: float | None, max_iter: int
) -> tuple[Floats, int]:
    """The minimum by preconditioned L-BFGS, and the number of steps taken on all the rows."""
    objective = problem.objective
    point, prior_loss = _prior(problem)
    preconditioner = choose_preconditioner(problem)
    if start is None and max_iter > 1:
        start = _fit_thinned(problem, preconditioner, point)
    if start is not None and (solver := LBFGS(objective, start)).value < prior_loss:
        point = start
    else:
        solver, preconditioner.uniform = LBFGS(objective, point), True

    target = _TOL if tol is None else tol
    limit = min(max_iter, _MOST_FLOAT32_STEPS) if problem.in_float32 else max_iter
    outcome = _run(problem, solver, preconditioner, target, limit)
    if problem.in_float32 and (outcome != Outcome.CONVERGED or solver.value < _LEAST_FLOAT32_VALUE):
        steps = solver.steps
        del solver, objective
        problem.switch_to_float64()
        solver = LBFGS(objective := problem.objective, point, steps)
        outcome = _run(problem, solver, preconditioner, target, max_iter)

    if outcome == Outcome.BELOW_FLOOR or _unfinished(solver, outcome):
        _warn_of(problem, outcome, solver.steps)
    elif problem.strength == 0 and _diverges(problem, solver, preconditioner):
        message = f"separation: with no penalty, some rows are separable, {_NO_MINIMUM}"
        warn(message, ConvergenceWarning)
    elif tol is None and objective.work < TINY_PASS and not objective.design.single:
        solver.run(preconditioner, _TINY_TOL, min(max_iter, solver.steps + 25), _floor(problem))
    return point, solver.steps


def _run(
    problem: Problem, solver: LBFGS, preconditioner: Preconditioner, tol: float, max_steps: int
) -> Outcome:
    """A wild row's curvature dies away as its score moves, so the gain that is left may be far
    above the estimate. While the next step would still move a score much, the aim is lowered."""
    design, floor = problem.objective.design, _floor(problem)
    outcome = solver.run(preconditioner, tol, max_steps, floor)
    for tighter in (_TOL * 1e-2, _TOL * 1e-4):
        if outcome != Outcome.CONVERGED or not problem.strength or not tighter < tol <= _TOL:
            break
        bound = design.longest_row() * float(np.square(solver.step).sum(1).max()) ** 0.5
        if bound < _LARGE_MOVE or design.largest_score(solver.step) < _LARGE_MOVE:
            break
        outcome = solver.run(preconditioner, tighter, max_steps, floor)
    return outcome


def descend(
    problem: Problem, start: Floats | None, tol: float | None, max_iter: int, rate: float
) -> tuple[Floats, int]:
    """Batch gradient descent from zero, and the number of its steps."""
    objective, target = problem.objective, _TOL if tol is None else tol
    point = np.zeros((objective.classes, objective.columns)) if start is None else start
    outcome, steps = native.descend(
        objective, point, rate, problem.strength, target, max_iter, _floor(problem)
    )
    if outcome != Outcome.CONVERGED:
        _warn_of(problem, outcome, steps)
    return point, steps


def _prior(problem: Problem) -> tuple[Floats, float]:
    """The best point that ignores X, and its loss."""
    shares = problem.class_shares
    point = np.zeros((len(shares), problem.objective.columns))
    if not problem.fit_intercept:
        return point, log(len(shares))
    logs = np.log(np.maximum(shares, 1e-30))
    point[:, -1] = logs - logs.sum() / len(logs)
    return point, -float(shares @ logs)


def _fit_thinned(problem: Problem, preconditioner: Preconditioner, prior: Floats) -> Floats | None:
    """The first, damped steps need only a rough objective, so they are taken on a few rows.

    Without this, fits to the benchmarks' tall sets take 12 to 51% longer.
    """
    objective = problem.objective
    rows = objective.design.rows // _THINNING
    if rows < 2 * prior.size or objective.work < 2 * TINY_PASS:
        return None
    # Fewer rows overfit sooner, and may be separable where all the rows are not.
    penalty = np.maximum(3 * objective.penalty, 0.02 / rows)
    penalty[-1] = 0
    if (thinned := problem.thinned(_THINNING, penalty)) is None:
        return None
    point, draws = prior.copy(), preconditioner.draws
    preconditioner.uniform, preconditioner.draws = True, min(draws, 3 * prior.size)
    # These rows' own minimum is off by about size / rows, so there is no use in going far below.
    LBFGS(thinned, point).run(preconditioner, max(1e-3, prior.size / rows / 20), 20, 0)
    preconditioner.draws = draws
    return point


def _floor(problem: Problem) -> float:
    """Without a penalty, a loss so low proves that every row is classified rightly."""
    return log(2) * problem.lightest_row() / 2 if problem.strength == 0 else 0


def _diverges(problem: Problem, solver: LBFGS, preconditioner: Preconditioner) -> bool:
    """Whether the loss, though flat, still falls all the way to infinity in some direction."""
    objective = problem.objective
    if objective.design.largest_score(solver.step) > 0.02:  # It moves scores, and gains nothing.
        return True
    # Or the solver is already far out, where the curvature is gone but the first slope was not.
    preconditioner.refresh(objective, 0)
    _, direction = objective(_prior(problem)[0])
    preconditioner.solve(direction, direction)
    return objective.design.largest_score(direction) > 1e6


def _unfinished(solver: LBFGS, outcome: Outcome) -> bool:
    """Rounding may stop the solver short of a very small `tol`, and that is no failure."""
    if outcome == Outcome.STALLED:
        return not abs(solver.gap) < _TOL
    return outcome == Outcome.OUT_OF_STEPS


def _warn_of(problem: Problem, outcome: Outcome, steps: int) -> None:
    if outcome == Outcome.BELOW_FLOOR:
        message = f"perfect separation: with no penalty, the classes are separable, {_NO_MINIMUM}"
    elif outcome == Outcome.STALLED:
        message = f"did not converge: rounding error stopped all progress after {steps:,} steps"
    else:
        message = f"did not converge within the limit of {steps:,} steps (max_iter)"
        if problem.strength == 0:
            message += "; with no penalty, separation of the classes would leave no minimum"
    warn(message, ConvergenceWarning)
