"""The end of a log as the cells that a forecast starts from."""

from typing import Any

import numpy as np

from tinyml.forecasting.logs import open_log
from tinyml.forecasting.plans import Plan
from tinyml.readings.clock import DAY, spell_duration
from tinyml.readings.faults import Hindsight
from tinyml.readings.grid import Cells, Grid, Readings
from tinyml.readings.report import Report, quoted

# Other columns may run on past the target by this much, as a weather forecast does. Beyond it,
# the target's sensor is likelier dead.
_LONGEST_RUN_ON = 3 * DAY


def recent_cells(
    grid: Grid, history: Any, wanted: int, plan: Plan | None, report: Report
) -> tuple[Cells, int]:
    """At least the last `wanted` cells, and the tick of the origin. `history` is `loaded`."""
    readings = _readings(grid, history, grid.span_behind(wanted), recent := Report())
    if _pause(readings) > int(grid.patience[0]) * grid.step or _ends_with(readings, plan):
        readings = _readings(grid, history, None, recent := Report())
        readings = _up_to_target(grid, readings, plan, recent)
    for caution in recent.cautions:
        report.caution(caution)
    readings = grid.believed(readings, Hindsight.JUMPS, report)
    return grid.average(readings), grid.last_whole_tick(readings)


def _readings(grid: Grid, history: Any, span: int | None, report: Report) -> Readings:
    log = open_log(history, "the history", report, grid.clock, span)
    return log.readings(grid.sensors, "the history", report, needed=1)


def _pause(readings: Readings) -> float:
    """How long the log goes on after the target's last reading."""
    if not np.isnan(readings.values[-1, 0]):
        return 0
    read = readings.times[~np.isnan(readings.values[:, 0])]
    return int(readings.times[-1] - read[-1]) if len(read) else np.inf


def _ends_with(readings: Readings, plan: Plan | None) -> bool:
    """One sheet may be both, with its plan in rows after the target's last reading."""
    return plan is not None and plan.end == readings.times[-1]


def _up_to_target(grid: Grid, readings: Readings, plan: Plan | None, report: Report) -> Readings:
    pause = _pause(readings)
    is_one_sheet = _ends_with(readings, plan) and pause < np.inf
    if not is_one_sheet and (pause > _LONGEST_RUN_ON or readings.held[0]):
        return readings
    end = int(readings.times.searchsorted(readings.times[-1] - int(pause), "right"))
    if not is_one_sheet:
        report.caution(
            f"{quoted(grid.sensors[0].name)} ends {spell_duration(int(pause))} before the log, "
            "so the forecast starts from its last reading, at "
            f"{grid.clock.spell(readings.times[end - 1])}"
        )
    return Readings(readings.times[:end], readings.values[:end], readings.held)
