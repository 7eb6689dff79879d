"""What a building's other sensors measure."""

import numpy as np

from pretraining.simulator.chance import Array, Chance
from pretraining.simulator.habits import Habits
from pretraining.simulator.rooms import Rooms
from pretraining.simulator.weather import Weather


def other_quantity(chance: Chance, weather: Weather, habits: Habits, rooms: Rooms) -> Array:
    """One for each building. All are in units in which a change of 1 is plain to see."""
    flow = 20 + chance.uniform(5, 30) * rooms.emitted + 0.5 * (rooms.indoor - 20)
    shares_and_quantities = [
        (0.22, _humidity(chance, weather, habits, rooms) / 3),
        (0.18, _carbon_dioxide(chance, habits, rooms) / 100),
        (0.2, _load(chance, weather, habits, rooms)),
        (0.17, weather.outdoor),
        (0.04, 20 * _saturation(weather.dew_point) / _saturation(weather.outdoor)),
        (0.04, 10 * np.where(chance.flag(0.5), weather.sun, weather.sun_on_windows)),
        (0.06, 10 * rooms.power),
        (0.09, flow),
    ]
    shares, quantities = zip(*shares_and_quantities, strict=True)
    return np.asarray(np.choose(chance.choice(*shares), quantities))


def _saturation(temperature: Array) -> Array:
    """The pressure of saturated water vapour in hPa, by Magnus's formula."""
    return np.asarray(6.11 * np.exp(17.6 * temperature / (243 + temperature)))


def _mixed(chance: Chance, source: Array, air_changes: Array) -> Array:
    """The excess over outdoors of something that is released at that rate an hour."""
    level, shares = source / air_changes, chance.share_a_step(1 / air_changes)
    for before, row, share in zip(level, level[1:], shares[1:], strict=False):
        row += (1 - share) * (before - row)
    return np.asarray(level)


def _air_changes(chance: Chance, habits: Habits, rooms: Rooms) -> Array:
    fans = chance.flag(0.4) * chance.uniform(0.5, 3) * habits.comfort
    return np.asarray(chance.log_uniform(0.15, 1.2) * (1 + 2 * rooms.airing) + fans)


def _carbon_dioxide(chance: Chance, habits: Habits, rooms: Rooms) -> Array:
    breath = chance.log_uniform(80, 800) * habits.people
    outdoors = 420 + chance.uniform(2, 20) * chance.drift(12.0)
    return np.asarray(outdoors + _mixed(chance, breath, _air_changes(chance, habits, rooms)))


def _humidity(chance: Chance, weather: Weather, habits: Habits, rooms: Rooms) -> Array:
    showers = chance.spells(chance.uniform(0, 4) * (habits.people > 0), 0.3)
    source = chance.log_uniform(0.2, 1.5) * habits.people + chance.log_uniform(0.5, 12) * showers
    vapour = _saturation(weather.dew_point)
    vapour += _mixed(chance, source, _air_changes(chance, habits, rooms))
    # Walls and furniture take up moisture and give it back, and a cold coil dries the air.
    buffered = chance.uniform(0.3, 0.85)
    vapour += buffered * (chance.lagged(vapour, chance.log_uniform(8, 100)) - vapour)
    vapour *= 1 + chance.uniform(0, 0.35) * chance.lagged(rooms.emitted.clip(None, 0), 0.7)
    return np.asarray((100 * vapour / _saturation(rooms.indoor.clip(-20, 60))).clip(5, 100))


def _load(chance: Chance, weather: Weather, habits: Habits, rooms: Rooms) -> Array:
    appliances = chance.spells(chance.uniform(1, 12) * (0.1 + habits.people), 0.4)
    load = chance.log_uniform(0.3, 5) * np.exp(0.15 * chance.drift(chance.log_uniform(1, 100)))
    load += chance.log_uniform(0.5, 5) * habits.people + chance.uniform(0, 6) * rooms.power
    load += habits.is_home * chance.log_uniform(0.5, 8) * appliances
    load += chance.flag(0.4) * chance.uniform(0, 0.4) * np.abs(weather.outdoor - 16)
    # The sum over many rooms is smoother than any one.
    return chance.lagged(load, chance.log_uniform(0.02, 1.5))
