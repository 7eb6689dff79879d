"""What a plain thermostat would do, and the set-points that make one follow a schedule."""

import numpy as np

from tinyml.forecasting.planning.problem import Problem
from tinyml.runtime.arrays import Floats

_SWING = 0.5  # °C. A thermostat is set this far inside the band, since the room swings about it.
_SETTLING_HOURS = 0.75


def thermostat_schedule(problem: Problem, degree: float) -> Floats:
    """(controls, leads). It knows neither the prices nor how the band will change.

    It gives the steady power that would bring the room to its set-point within `_SETTLING_HOURS`.
    A control with levels would cycle within a step, so its mean may lie between them.
    """
    leads = len(problem.free)
    low, high = problem.guarded(_SWING * degree).tolist()
    ahead = max(round(_SETTLING_HOURS / problem.step_hours), 1)
    schedule = np.zeros((len(problem.controls), leads))
    drift = problem.free.copy()
    rises = [np.cumsum(control.pulse).tolist() for control in problem.controls]
    limits = [(c.values[0], c.idle, c.values[-1]) for c in problem.controls]
    for now in range(leads):
        then = min(now + ahead, leads) - 1
        sizes = [rise[then - now] for rise in rises]
        expected = float(drift[then]) + sum(
            size * each[1] for size, each in zip(sizes, limits, strict=True)
        )
        for i, (size, (least, idle, most)) in enumerate(zip(sizes, limits, strict=True)):
            shortfall = min(max(expected, low[now]), high[now]) - expected
            value = min(max(idle + shortfall / size, least), most) if size else idle
            expected += size * (value - idle)
            schedule[i, now] = value
            drift[now:] += value * problem.controls[i].pulse[: leads - now]
    return schedule


def set_points(problem: Problem, schedule: Floats) -> Floats:
    """The forecast while a control runs. While none does, the edge at which one would have to."""
    temperatures, (low, high) = problem.temperatures(schedule), problem.guarded()
    idle = np.array([control.idle for control in problem.controls])
    pushes = np.concatenate([(c.values - c.idle) * c.pulse.sum() for c in problem.controls])
    edge = low if (pushes >= 0).all() else high if (pushes <= 0).all() else temperatures
    resting = (schedule == idle[:, None]).all(axis=0) & np.isfinite(edge)
    return np.where(resting, edge, temperatures.clip(*problem.comfort))
