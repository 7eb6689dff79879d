"""Forecasters and their streams' states from version 1."""

from typing import Any

import numpy as np

from tinyml.readings.faults import Hindsight
from tinyml.readings.feed import CELL, IDENTITY, READING, Feed
from tinyml.readings.learning import margin
from tinyml.readings.limits import Limits
from tinyml.readings.units import split_unit
from tinyml.runtime.arrays import FLOAT64, Floats, as_floats


def from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It kept no limits and no period, but its scaling and its samples of the target imply them."""
    ticks, samples = fields.pop("landmark_ticks"), fields.pop("landmark_values")
    fields["period"] = int(ticks[0]), int(ticks[-1])
    channel = 0
    for sensor in fields["sensors"]:
        centre, size = fields["units"][:, channel].tolist()
        if sensor["categories"]:
            limits = Limits()
        elif channel == 0:
            limits = _target_limits(samples, centre, size)
        else:
            limits = _input_limits(centre, size)
        sensor |= {"unit": split_unit(sensor["name"])[1], "limits": limits._asdict()}
        channel += len(sensor["categories"]) or 1
    return fields


def _input_limits(centre: float, size: float) -> Limits:
    """`size` spans all but 4% of the readings, which may be bursts of any height."""
    least, most = centre - size, centre + size
    return Limits(
        usual_low=min(least - 2 * size, 0),
        usual_high=max(most + 10 * size, 255),
        least=least,
        most=most,
    )


def _target_limits(samples: Floats, centre: float, size: float) -> Limits:
    least, most = min(samples.min(), centre - size / 2), max(samples.max(), centre + size / 2)
    least, most = float(least), float(most)
    if least < size or (np.diff(samples) >= 0).all():  # An amount, or a meter's count.
        return _input_limits(centre, size)
    room = 2 * margin(least, most)
    usual = least - size, most + size
    return Limits(least - room, most + room, *usual, least=least, most=most)


def stream_state(state: Any, feed: Feed) -> Floats:
    """A state of either version, for `feed`. Version 1 had only its cells and its readings."""
    array, blank = as_floats(state, "state", FLOAT64), Feed(feed.grid, 1).state()
    array = array.reshape(0, blank.shape[1]) if array.shape == (0,) else array
    if array.shape[1:] != blank.shape[1:] or (array[:, 0] == IDENTITY).any():
        return array
    # With no identity to go by, readings that these sensors cannot give show whose it is not.
    faults = Hindsight.NONE.faults(feed.grid.screen.judge(None, array[:, 2:]))
    if not np.isin(array[:, 0], (CELL, READING)).all() or (2 * faults.sum(0) > len(array)).any():
        return array
    return np.vstack([array, blank])
