"""A problem as a linear program for HiGHS, with whole numbers where a control has levels.

Leaving the band is priced, not forbidden, so there is always a best attempt.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tinyml.forecasting.planning.problem import Control, Problem
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.extras import needs

# The price of a degree-hour within a margin, and outside the band. The unit is the dearest price of
# the energy that moves the room by a degree for an hour, so that comfort comes first at any tariff.
_MARGIN_PRICE, _DISCOMFORT_PRICE = 10.0, 1000.0
# Levels are chosen for this many steps at a time, with later ones free to lie between levels. A day
# chosen at once can take HiGHS minutes, to save less than the forecast's own error.
_WINDOW, _KEPT = 12, 8
_OPTIONS = {
    "output_flag": False,
    "mip_max_nodes": 200,  # Not a time limit, so that a slow machine gives the same schedule.
    "mip_rel_gap": 0.02,
    # On programs this small, these take most of the time and find nothing better.
    "mip_allow_restart": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_heuristic_run_feasibility_jump": False,
}


def cheapest(problem: Problem) -> Floats:
    """(controls, leads)."""
    program, leads = _Program(), len(problem.free)
    # Scaled so that HiGHS's tolerances mean the same in any units.
    degree = max(abs(c.pulse.sum()) * abs(c.values).max() for c in problem.controls) or 1.0
    price = problem.price / (abs(problem.price).max() or 1)
    price = price + 1e-4  # Free energy is still not to be wasted.
    unit = max(_energy_of_a_degree(c, problem.step_hours) for c in problem.controls) * degree

    low, high = (problem.guarded() - problem.free) / degree
    band = program.rows(low, high)
    margins = problem.kept_margins() / degree
    for direction, margin in zip((1, -1), margins, strict=True):
        for penalty, most in ((_MARGIN_PRICE, margin), (_DISCOMFORT_PRICE, np.inf)):
            slack = program.columns(np.full(leads, penalty * problem.step_hours), 0, most)
            program.add(band, slack, direction)

    parts = []
    for control in problem.controls:
        add = _add_levels if control.has_levels else _add_range
        columns, values = add(program, control, price * control.energy / unit)
        program.add_block(band, columns, control.matrix @ values / degree)
        parts.append((columns, values))
    solution = program.solve(leads)
    schedule = [values @ solution[columns] for columns, values in parts]
    return np.array([_tidy(c, each) for c, each in zip(problem.controls, schedule, strict=True)])


def _energy_of_a_degree(control: Control, step_hours: float) -> float:
    effect = abs(control.pulse[: round(3 / step_hours) + 1].sum())
    return float(control.energy / step_hours / effect)


def _add_range(program: "_Program", control: Control, price: Floats) -> tuple[Indices, Floats]:
    """Its columns, and (leads, columns) from those to its values.

    A range across zero, as of heating and cooling in one column, has a part for each side.
    """
    size = abs(control.values).max() or 1.0
    least, most = control.values / size
    sides = [(1, max(least, 0), most)] if most > 0 or least == 0 else []
    if least < 0:
        sides.append((-1, max(-most, 0), -least))
    runs = np.arange(len(price)) // control.least_run
    blocks = size * (runs[:, None] == np.arange(runs[-1] + 1))
    columns = [program.columns(price @ blocks, low, high) for _, low, high in sides]
    return np.concatenate(columns), np.hstack([sign * blocks for sign, _, _ in sides])


def _add_levels(program: "_Program", control: Control, price: Floats) -> tuple[Indices, Floats]:
    """A 0/1 column for each level at each lead."""
    leads, run = len(price), control.least_run
    one_level, steps, columns = program.rows(np.ones(leads), 1), np.arange(leads), []
    for level in control.values:
        is_now = level == control.values[abs(control.values - control.now).argmin()]
        owed = is_now & (steps < run - control.steps_run)
        chosen = program.columns(price * abs(level), owed, 1, leads=steps)
        program.add(one_level, chosen, 1)
        columns.append(chosen)
        if run > 1:
            # A level starts where it is chosen and was not before, and is chosen for a run after.
            starts = program.columns(np.zeros(leads), 0, 1)
            begun = program.rows(np.where(steps == 0, -float(is_now), 0), np.inf)
            program.add(begun, starts, 1)
            program.add(begun, chosen, -1)
            program.add(begun[1:], chosen[:-1], 1)
            kept = program.rows(np.zeros(leads), np.inf)
            program.add(kept, chosen, 1)
            program.add_block(kept, starts, np.tri(leads, k=-run) - np.tri(leads))
    return np.concatenate(columns), np.kron(control.values, np.eye(leads))


def _tidy(control: Control, values: Floats) -> Floats:
    """Without the solver's rounding errors."""
    if control.has_levels:
        return np.asarray(control.values[abs(values[:, None] - control.values).argmin(axis=1)])
    for end in (*control.values, control.idle):
        values = np.where(abs(values - end) <= 1e-6 * abs(control.values).max(), end, values)
    return np.asarray(values.clip(*control.values))


class _Program:
    """Columns, rows and their coefficients, gathered for one call of HiGHS."""

    def __init__(self) -> None:
        self._columns = np.empty((4, 0))  # Cost, bounds, and the lead of a whole number or else -1.
        self._rows = np.empty((2, 0))
        self._entries: list[Any] = []

    def columns(
        self, cost: Floats, low: ArrayLike, high: ArrayLike, leads: ArrayLike = -1
    ) -> Indices:
        self._columns = np.hstack([self._columns, np.broadcast_arrays(cost, low, high, leads)])
        return np.arange(-len(cost), 0) + self._columns.shape[1]

    def rows(self, low: Floats, high: ArrayLike) -> Indices:
        self._rows = np.hstack([self._rows, np.broadcast_arrays(low, high)])
        return np.arange(-len(low), 0) + self._rows.shape[1]

    def add(self, rows: Indices, columns: Indices, values: ArrayLike) -> None:
        """One coefficient for each pair of a row and a column."""
        self._entries.append(np.broadcast_arrays(rows, columns, values))

    def add_block(self, rows: Indices, columns: Indices, matrix: Floats) -> None:
        i, j = np.nonzero(abs(matrix) > 1e-8)
        self.add(rows[i], columns[j], matrix[i, j])

    def solve(self, leads: int) -> Floats:
        highs, lead_of = self._model(), self._columns[3]
        if (lead_of < 0).all():
            highs.setOptionValue("presolve", "off")  # It takes longer than it saves.
            highs.run()
            if highs.getModelStatus().name != "kOptimal":
                # Where heat comes late, the simplex method can meet a matrix too near to singular.
                highs.clearSolver()
                highs.setOptionValue("solver", "ipm")
                highs.run()
            return _solution(highs)
        for first in range(0, max(leads - _WINDOW, 0) + _KEPT, _KEPT):
            window = np.flatnonzero((lead_of >= first) & (lead_of < first + _WINDOW))
            highs.changeColsIntegrality(len(window), window, np.ones(len(window), np.uint8))
            highs.run()
            solution = _solution(highs)
            kept = window[lead_of[window] < first + _KEPT]
            highs.changeColsBounds(len(kept), kept, *2 * [solution[kept].round()])
        return solution

    def _model(self) -> Any:
        with needs("plan"):
            import highspy
        highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        for name, value in _OPTIONS.items():
            highs.setOptionValue(name, value)
        rows, columns, values = (np.concatenate(each) for each in zip(*self._entries, strict=True))
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(self._rows.shape[1]))
        highs.addCols(self._columns.shape[1], *self._columns[:3], 0, [], [], [])
        highs.addRows(len(starts), *self._rows, len(order), starts, columns[order], values[order])
        return highs


def _solution(highs: Any) -> Floats:
    solution = highs.getSolution()
    # The second means that the search for levels reached its limit, and has its best so far.
    if (
        highs.getModelStatus().name not in ("kOptimal", "kSolutionLimit")
        or not solution.value_valid
    ):
        raise ValueError(
            f"HiGHS found no schedule: {highs.modelStatusToString(highs.getModelStatus())}"
        )
    return np.array(solution.col_value)
