"""The pretrained network's inputs and outputs, for its training and for its use alike."""

from typing import NamedTuple

import numpy as np

from tinyml._native import features as native
from tinyml.readings.clock import DAY, HOUR, Integers
from tinyml.runtime.arrays import Floats, Indices

WIDTH = native.WIDTH
LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)  # The quantiles that the network gives.
_FINEST_DAY = 1440


class Series(NamedTuple):
    values: Floats  # NaN where there is no reading.
    ticks: Integers
    local_ticks: Integers  # On the local clock, counted from 1970.
    step: int


def rows_a_day(step: int) -> float:
    """At steps over 6 hours, a week plays the day's part. A step under a minute counts as one."""
    return min(max((DAY if step <= 6 * HOUR else 7 * DAY) / step, 4), _FINEST_DAY)


def memory(step: int) -> int:
    return native.memory(rows_a_day(step))


def describe(series: Series, questions: Indices, flat_scales: Floats) -> tuple[Floats, Floats]:
    """The features for each (origin, first row seen, lead), and the unit of its change.

    The unit follows the recent changes. Where there are none, it follows `flat_scales`.
    """
    features, units = np.empty((len(questions), WIDTH), np.float32), np.empty(len(questions))
    values, ticks, local_ticks, step = series
    day = rows_a_day(step)
    native.describe(values, ticks, local_ticks, day, questions, flat_scales, features, units)
    return features, units


def squashed(changes: Floats) -> Floats:
    """The scale of the network's outputs, on which a rare large change does not swamp the rest."""
    return np.asarray(2 * changes / (1 + np.sqrt(1 + np.abs(changes) * (2 / 3))))


def unsquashed(outputs: Floats) -> Floats:
    return np.asarray(outputs + outputs * np.abs(outputs) / 6)
