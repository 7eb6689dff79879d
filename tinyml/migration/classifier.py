"""Table classifiers from version 1."""

from typing import Any

import numpy as np

from tinyml.readings.learning import kind_named
from tinyml.readings.limits import Limits
from tinyml.readings.sensors import Sensor
from tinyml.readings.units import split_unit


def from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It kept no limits, but each input's median and spread imply some. It kept no period."""
    inputs, feature = [], 0
    for old in fields["inputs"]:
        name, flags_missing = old["name"], old.get("flags_missing", False)
        if "median" in old:
            unit, usual = split_unit(name)[1], [float(old["median"])]
            limits = _limits(name, unit, usual[0], float(fields["spreads"][feature]))
            sensor = Sensor(name, unit=unit, limits=limits)
        else:
            sensor, usual = Sensor(name, tuple(old["categories"])), old["shares"]
        if usual:  # Text with no common category had no features.
            inputs.append(
                {"sensor": sensor.to_fields(), "usual": usual, "flags_missing": flags_missing}
            )
        feature += len(usual) + flags_missing
    parameters = {
        "target": fields["target"],
        "inputs": fields.pop("chosen_inputs"),
        "C": fields["C"],
    }
    seen = {"periods": np.empty((0, 2), np.int64), "hashes": np.empty(0, np.uint64)}
    return fields | {
        "parameters": parameters,
        "given_classes": None,
        "inputs": inputs,
        "zone": None,
        "is_series": False,
        "history": None,
        "steps": None,
        "seen": seen | {"has_all_hashes": False},
    }


def _limits(name: str, unit: str, median: float, spread: float) -> Limits:
    """Wide enough for any clean reading: a spread says little of a quantity's bursts."""
    limits = Limits(least=median - 3 * spread, most=median + 3 * spread)
    kind, is_switch = kind_named(name, unit), median in (0, 1, 2, 3)
    if kind and not kind.is_amount and spread and not is_switch:
        room = max(15 * spread, abs(median))
        usual = {"usual_low": median - 5 * spread, "usual_high": median + 10 * spread}
        return limits._replace(low=median - room, high=median + room, **usual)
    low = median - 10 * spread
    if kind or is_switch or not spread:
        low = min(low, 0)
    return limits._replace(usual_low=low, usual_high=median + (30 * spread or 255))
