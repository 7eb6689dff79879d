"""What a `known` column may be: weather, a thermostat's setting, or a control such as power.

A control that holds a room steady looks, in a log, just like a column that does nothing. Only a
name can say that a column is beyond the room's reach, so any other must prove its effect.
"""

import re
from typing import NamedTuple

import numpy as np

from tinyml.readings.names import words
from tinyml.runtime.arrays import Floats

_WEATHER = re.compile(
    r"\b(out|ext|oat?|amb|tout|text|tamb|ghi|dni|dhi|sun|sunshine|wind|rain|dew)\b"
    r"|outdoor|outside|extern|exterior|ambient|weather|solar|irradia|radiation|cloud|precipit"
    r"|(dry|wet) ?bulb|dewpoint|windspeed|rainfall|people|occupan"
    r"|aussen|buiten|extérieur|exterieur|estern|室外|户外|外気"
)
# An "outdoor unit power" or an "outside air damper" is no weather.
_PLANT = re.compile(r"\b(kwh?|unit|power|fan|pump|valve|damper|flow|heat|heater|set ?point)\b")
_NOT_WARMTH = re.compile(r"wind|rain|precipit|cloud|dew|humid|feucht|\brh\b|pressure|co2|湿")
_TEMPERATURE = re.compile(r"temp|indoor|inside|innen|room|zone|°[cf]|温")
_OTHER_QUANTITY = re.compile(r"humid|feucht|\brh\b|co2|power|load|energy|\bkwh?\b|湿")
_SET_POINT = re.compile(r"\b(set ?point|sp|set|target|setting|desired)\b|soll|consigne|设定")
# A schedule or a person leaves a setting alone for this long, and a thermostat's relay does not.
_HOURS_BETWEEN_SETTINGS = 2


class Known(NamedTuple):
    """A column whose future is planned. Text has a 0/1 channel for each of its `categories`."""

    name: str
    categories: tuple[str, ...] = ()
    sign: int = 0  # 1 if the user says that it raises the target, -1 if it lowers it.

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    @property
    def is_weather(self) -> bool:
        """Whether the room's temperature cannot act on it, as with weather or people."""
        name = words(self.name)
        return bool(_WEATHER.search(name)) and not _PLANT.search(name)

    @property
    def warms(self) -> bool:
        """Whether it is the outdoor temperature, the sun or people."""
        return self.is_weather and not self.categories and not _NOT_WARMTH.search(words(self.name))


def names_temperature(name: str) -> bool:
    return bool(_TEMPERATURE.search(words(name))) and not _OTHER_QUANTITY.search(words(name))


def is_setting(values: Floats, step_hours: float) -> bool:
    """Whether a channel changes, but holds each value for hours."""
    read = values[~np.isnan(values)]
    runs = np.diff(np.flatnonzero(np.diff(read, prepend=-np.inf, append=np.inf)))
    held = runs[runs > 1]  # A change within a step leaves one row between two values.
    if len(held) < 2 or held.sum() < 0.8 * len(read):
        return False
    return bool(np.quantile(held, 0.3) * step_hours >= _HOURS_BETWEEN_SETTINGS)


def is_set_point(column: Known, values: Floats, target: Floats, step_hours: float) -> bool:
    """Whether a channel is on the target's own scale, and named or placed as its set-point."""
    level = float(np.nanmedian(target))
    if column.categories or column.is_weather or np.isnan(values).all():
        return False
    low, high = np.nanquantile(values, [0.2, 0.8]) / (level or 1)
    if _SET_POINT.search(words(column.name)):
        return bool(high > 0.7 and low < 1.3)
    return bool(low > 0.65 and high < 1.3) and is_setting(values, step_hours)


def degree_of(target: Floats) -> float:
    """One °C in the unit of a target that looks like a room's temperature, or else its like."""
    low, level, high = np.nanquantile(target, [0.01, 0.5, 0.99])
    degree = 1.8 if 45 < level < 105 else 1.0 if 5 < level <= 45 or 275 < level < 315 else 0.0
    return float(max(degree, (high - low) / (10 if degree else 3))) or 1.0
