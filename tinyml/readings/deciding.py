"""Limits for a model that has to act on a row at once, and cannot wait for later readings.

The two mistakes are not alike. A rack that leaps from 22 to 31 °C may be a glitch, but cooling it
for nothing is cheap. One that falls to 12 °C may be real, but to stop cooling it on a bad probe's
word is dear. So a rise is believed at once, and a fall far below the training range must last.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from tinyml.readings.cells import Column, numbers_in
from tinyml.readings.clock import Integers
from tinyml.readings.learning import is_state, kind_named, learn_limits
from tinyml.readings.limits import Limits
from tinyml.readings.report import Report
from tinyml.readings.sensors import Sensor
from tinyml.readings.units import split_unit
from tinyml.runtime.arrays import Floats

_FEWEST_ROWS = 50  # Fewer say little about a range.


def learn_input_sensor(
    name: str, column: Column, unit: str, times: Integers | None, report: Report, *, held: bool
) -> tuple[Sensor, Floats]:
    """As `Sensor.learn`. Rare zeros in a quantity that otherwise keeps far from 0 are drop-outs."""
    sensor, numbers = Sensor.learn(name, column, unit, times, report, held=held)
    is_zero, limits = numbers == 0, sensor.limits
    if len(numbers) < _FEWEST_ROWS:
        return sensor, numbers
    if limits.least == 0 and is_zero.any():
        others = np.where(is_zero, np.nan, numbers)
        running = learn_limits(name, sensor.unit, others, times, held=held)
        # Unless its name says that it can switch off, a quantity that is held so tightly cannot.
        is_held_tightly = running.least > running.most / 2 and not kind_named(name, sensor.unit)
        if (is_held_tightly and is_zero.mean() < 0.5) or not is_state(is_zero, times is not None):
            limits = running
    if _keeps_from_zero(limits) and limits.most > limits.least:
        sensor = replace(sensor, limits=_without_zero(limits))
    return sensor, numbers


def learn_set_point(name: str, column: Column, unit: str, report: Report) -> tuple[Sensor, Floats]:
    """A set-point may jump and rest. Its zeros are drop-outs, unless it goes there step by step."""
    numbers, unit_in_cells = numbers_in(name, column, report)
    unit = unit_in_cells or unit or split_unit(name)[1]
    limits = learn_limits(name, unit, np.where(numbers == 0, np.nan, numbers))
    if _keeps_from_zero(limits) or limits.least > 1 or limits.most < -1:
        limits = _without_zero(limits)
    else:
        limits = learn_limits(name, unit, numbers)
    return Sensor(name, planned=True, unit=unit, limits=limits), numbers


def for_decisions(sensor: Sensor, rows: int, in_order: bool) -> Limits:
    """The limits of a sensor that was learnt from so many `rows`, with the range that it trusts."""
    limits = sensor.limits
    least, most, span = limits.least, limits.most, limits.most - limits.least
    is_level = limits.floor == -math.inf
    is_setting = sensor.planned or (in_order and limits.pace == Limits().pace)
    can_fall_too_far = _keeps_from_zero(limits) or (is_level and (in_order or least > 0))
    if rows < _FEWEST_ROWS or is_setting or not (0 < span < math.inf and can_fall_too_far):
        return limits._replace(trusted_low=-math.inf, trusted_high=math.inf)
    # Weather leaves one season's range further than a plant leaves the range that it is held in.
    room = span if is_level and span > least else max(span / 2, abs(least + most) / 20)
    return limits._replace(
        jump=min(limits.jump, span / 2), trusted_low=least - room, trusted_high=math.inf
    )


def is_meter(sensor: Sensor) -> bool:
    """Whether it is a count that only grows, and so was given no upper limit."""
    return (
        sensor.limits.high == math.inf and 0 < sensor.limits.most - sensor.limits.least < math.inf
    )


def _keeps_from_zero(limits: Limits) -> bool:
    """A count that starts at 1 does not."""
    return limits.least > (limits.most - limits.least) / 4 and limits.least != 1


def _without_zero(limits: Limits) -> Limits:
    """Zero is an error code wherever it is unusual."""
    if limits.least > 0:
        return limits._replace(usual_low=max(limits.usual_low, limits.least / 2))
    return limits._replace(usual_high=min(limits.usual_high, limits.most / 2))
