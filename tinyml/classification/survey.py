"""What the training readings show of each input: its limits, its faults and its stand-in."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tinyml.classification.examples import Examples
from tinyml.classification.history import MOST_CELLS, History
from tinyml.classification.inputs import Input, learn_input, learn_sensor
from tinyml.classification.recipe import Recipe, Rows, screen_of, without_faults
from tinyml.classification.table import NO_TIME
from tinyml.readings.clock import Integers
from tinyml.readings.deciding import for_decisions, learn_set_point
from tinyml.readings.faults import Hindsight
from tinyml.readings.report import Report
from tinyml.readings.sensors import Sensor
from tinyml.runtime.arrays import Floats
from tinyml.runtime.threads import get_num_threads, run_parts, stop_if_abandoned

# In a shorter column, most of the time goes to Python, which threads cannot share.
_FEWEST_ROWS_FOR_THREADS = 10_000


class _Column(NamedTuple):
    input: Input
    given: Floats
    believed: Floats


def survey(
    examples: Examples, history: History | None, report: Report
) -> tuple[Recipe, list[Floats], Rows]:
    """A recipe, with each input's readings as they were given, and all as they are believed."""
    table, names = examples.table, list(examples.table.columns)
    is_series = history is not None or _is_series(table.times)
    found: list[_Column | None] = [None] * len(names)
    reports = [Report() for _ in names]
    parts = (
        min(get_num_threads(), len(names)) if len(examples.labels) > _FEWEST_ROWS_FOR_THREADS else 1
    )

    def survey_part(part: int) -> None:
        for at in range(part, len(names), parts):
            stop_if_abandoned()
            found[at] = _survey_column(examples, names[at], is_series, history, reports[at])

    run_parts(survey_part, parts)
    for caution in (caution for own in reports for caution in own.cautions):
        report.caution(caution)
    if not any(found):
        raise report.error("no category of the inputs has enough rows to learn from")
    inputs, given, believed = zip(*filter(None, found), strict=True)
    recipe = Recipe(inputs, table.clock, is_series, history)
    return recipe, list(given), Rows(table.times, np.array(believed).T)


def _survey_column(
    examples: Examples, name: str, is_series: bool, history: History | None, report: Report
) -> _Column | None:
    table = examples.table
    column, unit, times = table.columns[name], table.units.get(name, ""), table.times
    if name == examples.target:
        report = Report()  # Its faults were reported with its steps.
        sensor, given = learn_set_point(name, column, unit, report)
        sensor = replace(sensor, held=name in table.held)
    elif learnt := learn_sensor(
        name, column, unit, _known(times) if is_series else None, name in table.held, report
    ):
        sensor, given = learnt
    else:
        return None

    def judged(by: Sensor, readings: Floats) -> Floats:
        rows, screen = Rows(times, readings[:, None]), screen_of([by])
        return without_faults(
            rows, is_series, screen, Hindsight.FULL, table.clock, report
        ).readings[:, 0]

    believed = judged(sensor, given)
    deciding = replace(sensor, limits=for_decisions(sensor, len(given), is_series))
    # In a noisy log, so large a jump is allowed that a sensor could drift to an error code.
    if is_series and deciding.limits.jump < sensor.limits.jump:
        believed = judged(deciding, believed)
    if history and times is not None:
        deciding = replace(deciding, patience=_patience(history, times, given))
    return _Column(learn_input(deciding, believed, may_flag=history is None), given, believed)


def _is_series(times: Integers | None) -> bool:
    """Rows that mostly share their times are of several machines, or have only a date."""
    return times is not None and int((times[1:] == times[:-1]).sum()) < len(times) / 4


def _known(times: Integers | None) -> Integers | None:
    """For learning limits, rows with no time count as from the first moment."""
    if times is None or times[0] != NO_TIME:
        return times
    return np.asarray(np.maximum(times, times[np.argmax(times != NO_TIME)]))


def _patience(history: History, times: Integers, readings: Floats) -> int:
    """For how many cells a reading is current: 0, unless its sensor is slower than the rows."""
    is_read = ~np.isnan(readings) & (times != NO_TIME)
    if is_read.mean() > 0.9:
        return 0
    rows = np.flatnonzero(is_read)
    if len(rows) < 3 or np.median(np.diff(rows)) == 1:
        return 0
    return min(int(np.quantile(np.diff(history.ticks(times[rows])), 0.9)), MOST_CELLS)
