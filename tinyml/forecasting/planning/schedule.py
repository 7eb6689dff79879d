"""From an origin's outlook and a caller's wishes to a schedule."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.planning import request
from tinyml.forecasting.planning.problem import Control, Problem
from tinyml.forecasting.planning.program import cheapest
from tinyml.forecasting.planning.thermostat import set_points, thermostat_schedule
from tinyml.forecasting.plans import Plan, planned_values
from tinyml.forecasting.response.outlook import Outlook
from tinyml.forecasting.response.response import ADVICE
from tinyml.readings.clock import Integers, duration
from tinyml.readings.grid import Grid
from tinyml.readings.report import Report, quoted
from tinyml.readings.sensors import per_channel
from tinyml.readings.units import UNITS
from tinyml.runtime.arrays import Floats

# In standard deviations. On simulated homes, a wider margin cost much and gained little comfort.
_QUARTILE = 0.674
_UNFELT = 0.05  # °C outside the band.
_FURTHEST_BAND = 20  # °C from the room. A band beyond is in another unit.


class Goal(NamedTuple):
    """The arguments of `Forecaster.plan`."""

    control: Any
    comfort: Any
    price: Any = 1
    min_run: Any = None
    replan: Any = "1h"


class Schedule(NamedTuple):
    """A row's controls hold during the step that ends at its `time`."""

    time: NDArray[np.datetime64]
    # Each control, then forecast, lower, upper, set_point, comfort_low, comfort_high and price.
    columns: dict[str, Floats]
    # cost, discomfort, thermostat_cost and thermostat_discomfort.
    totals: dict[str, float]
    warnings: list[str]

    def as_dict(self) -> dict[str, Any]:
        return {"time": self.time, **self.columns, **self.totals}


def schedule(
    grid: Grid, outlook: Outlook, ticks: Integers, plan: Plan | None, goal: Goal, report: Report
) -> Schedule:
    choices = request.choices(grid, goal.control, goal.min_run)
    names = per_channel(grid.sensors, "name")[grid.planned].tolist()
    channels = [names.index(choice.sensor.name) for choice in choices]
    controls = [_control(outlook, *each) for each in zip(choices, channels, strict=True)]
    now = np.zeros(len(grid.planned))
    now[grid.planned] = outlook.response.habit.filled(
        outlook.known[-1:], outlook.hours[-1 - len(ticks) :][:1]
    )[0]
    known = planned_values(grid, plan, ticks, now, report, chosen=channels)
    problem = Problem(
        controls,
        outlook.under(known)[0][0],
        request.comfort_band(grid, goal.comfort, plan, ticks, report),
        _margins(outlook, controls, channels, goal.replan, grid.step),
        request.prices(grid, goal.price, plan, ticks, report),
        outlook.response.step_hours,
    )
    degree = outlook.response.effects.degree
    _require_same_unit(problem, degree)

    chosen, plain = cheapest(problem), thermostat_schedule(problem, degree)
    known[:, channels] = chosen.T
    forecast, warnings = outlook.under(known)
    columns = {
        **{names[channel]: values for channel, values in zip(channels, chosen, strict=True)},
        **dict(zip(("forecast", "lower", "upper"), forecast, strict=True)),
        "set_point": set_points(problem, chosen),
        "comfort_low": problem.comfort[0],
        "comfort_high": problem.comfort[1],
        "price": problem.price,
    }
    totals = {
        "cost": problem.cost(chosen),
        "discomfort": problem.discomfort(chosen),
        "thermostat_cost": problem.cost(plain),
        "thermostat_discomfort": problem.discomfort(plain),
    }
    outside = problem.outside(chosen)
    if abs(worst := outside[abs(outside).argmax()]) > _UNFELT * degree:
        warnings.append(
            f"comfort cannot be kept: at best, {quoted(grid.sensors[0].name)} is {abs(worst):.2g} "
            f"{'above' if worst > 0 else 'below'} the band at "
            f"{grid.spell(ticks[abs(outside).argmax()])}, and outside it for "
            f"{totals['discomfort']:.3g} degree-hours in all"
        )
    return Schedule(grid.time_of(ticks).view("datetime64[us]"), columns, totals, warnings)


def _control(outlook: Outlook, choice: request.Choice, channel: int) -> Control:
    response, name = outlook.response, quoted(choice.sensor.name)
    effects = response.effects
    if not effects.told[channel]:
        raise ValueError(
            f"cannot plan {name}: the log cannot tell what it does. To learn it, {ADVICE}"
        )
    if effects.thermostat is not None:
        raise ValueError(
            f"cannot plan {name}: the log has a thermostat's setting but not its power, so nothing "
            "has a cost. Fit with the power as a known column; the schedule then gives a set_point"
        )
    pulse = effects.pulses[channel, : response.leads]
    if not pulse.any():
        raise ValueError(
            f"cannot plan {name}: it does not act within the horizon; fit a longer one"
        )
    # A price is for a kWh where the unit says how many there are, and else for 1 during an hour.
    unit = UNITS.get(choice.sensor.unit)
    energy = response.step_hours
    if unit is not None and unit.quantity in ("power", "energy"):
        energy = unit.factor / 1000 * (response.step_hours if unit.quantity == "power" else 1)
    control = Control(pulse, choice.values, choice.has_levels, energy, choice.least_run)
    past = outlook.known[::-1, channel]
    if not choice.has_levels or np.isnan(past[0]):
        return control
    nearest = choice.values[abs(past[:, None] - choice.values).argmin(axis=1)]
    steps_run = int(np.append(nearest != nearest[0], True).argmax())
    return control._replace(now=float(nearest[0]), steps_run=steps_run)


def _margins(
    outlook: Outlook, controls: list[Control], channels: list[int], replan: Any, step: int
) -> Floats:
    """From the forecast to its quartiles. They stop growing once a new plan can correct it."""
    leads = outlook.response.leads
    steps = leads if replan is None else -(-duration(replan, "replan") // step)
    # The schedule is not chosen yet: take each control to be a quarter of its range from habit.
    swings = np.array([np.ptp(control.values) / 4 for control in controls])
    doubt = np.linalg.norm(swings[:, None] * outlook.response.effects.deviations[channels], axis=0)
    halves = _QUARTILE * np.hypot((outlook.free[1:] - outlook.free[0]) / outlook.z, doubt)
    return np.asarray(halves[:, np.minimum(np.arange(leads), steps - 1)])


def _require_same_unit(problem: Problem, degree: float) -> None:
    room = problem.free[0]
    nearest = np.clip(room, *problem.comfort)
    if (far := abs(nearest - room) > _FURTHEST_BAND * degree).all():
        raise ValueError(
            f"comfort of {nearest[far.argmax()]:g} is far from the room's {room:.3g}; "
            "is it in another unit?"
        )
