"""Forecasters and their streams' states from version 1."""

import math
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
    is_planned = any(sensor["planned"] for sensor in fields["sensors"])
    fields |= {"plan_spans": min(fields["leads"], 24) * is_planned}
    ensemble = _ensemble(fields)
    return fields | ensemble | {"floor": -math.inf, "response": None}


def _ensemble(fields: dict[str, Any]) -> dict[str, Any]:
    """Its members, their features and its way of adapting were all in the code."""
    lookback, leads = fields["lookback"], fields["leads"]
    if not (0 < lookback <= 20_000 and 0 < leads <= 1000):
        raise ValueError("its grid is impossible")
    doubling = np.minimum(2 ** np.arange(lookback.bit_length() + 1), lookback)
    linear = fields.pop("linear") | {
        "kind": "Linear",
        "target_lags": _edges(lookback, 8, 22),
        "input_lags": np.unique([0, *doubling]),
        "rise_lags": np.array([0, 1, min(4, lookback - 1), lookback]),
        "harmonics": 10,
    }
    members = [{"kind": "LastValue"}, linear]
    if networks := fields.pop("networks"):
        for network in networks:
            network["usual_movement"] = network.pop("usual_liveliness")
            network["corrects"] = "linear" if network["corrects"] else ""
        lags = {"lags": _edges(lookback, 6, 9), "movement_lags": _edges(lookback, 0, 24)}
        members.append({"kind": "Networks", "networks": networks, **lags})
    trusts = np.linspace(1, 0.2, 17)
    adaptation = {
        "lags": np.arange(leads, max(lookback, leads) + 1, lookback // 24 or 1),
        "leads": np.arange(leads),
        "trusts": np.array([trusts, trusts]),
        "trust_costs": 0.3 * (1 - trusts) ** 2,
        "largest_error": math.inf,
        "width_shares": np.array([0.25, 0.5, 0.25]),
    }
    return {
        "members": members,
        "adaptation": adaptation,
        "blend": _blend(fields["blend"], leads),
        "blend_without_lstm": _blend(fields.pop("linear_blend"), leads),
    }


def _edges(lookback: int, single: int, pooled: int) -> Any:
    single = min(single, lookback)
    rest = single + np.arange(pooled + 1) * (lookback - single) // pooled
    return np.unique([*range(single), *rest])


def _blend(blend: dict[str, Any], leads: int) -> dict[str, Any]:
    """One weight for all leads, and one width for both sides. It never lacked an input."""
    weights, widths = blend["weights"][:, None].repeat(leads, axis=1), blend["widths"]
    return blend | {"weights": weights, "widths": np.array([widths, widths]), "widening": 1.0}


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
