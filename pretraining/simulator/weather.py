"""Weather from the tropics to a northern winter."""

from typing import NamedTuple

import numpy as np

from pretraining.simulator.chance import Array, Chance


class Weather(NamedTuple):
    climate: Array  # Each building's mean outdoor temperature, in °C.
    outdoor: Array
    sun: Array  # On the ground. 1 is a clear noon.
    sun_on_windows: Array
    wind: Array  # 1 is usual.
    dew_point: Array


def weather(chance: Chance) -> Weather:
    climate = chance.uniform(-4, 30)
    daylight = np.clip(8 + 0.2 * climate + chance.uniform(-2, 3), 6, 17)
    since_noon = chance.hour - chance.uniform(11.5, 14)
    height = np.cos(np.pi * np.clip(since_noon / daylight, -0.5, 0.5)).clip(0)

    # In a dry season, one day is much like another.
    changeable = np.where(chance.flag(0.25), chance.uniform(0.15, 0.7), 1)
    fronts = changeable * chance.drift(chance.log_uniform(8, 60), 2.0)
    clouds = changeable * chance.drift(chance.log_uniform(0.3, 2))
    clearness = chance.uniform(-1.5, 3) + chance.uniform(0.7, 2.5) * fronts + 0.7 * clouds
    clear = 1 / (1 + np.exp(-clearness))
    sun = height * (0.15 + 0.85 * clear)
    facing = np.exp(-(((since_noon - chance.uniform(-5, 5)) / chance.uniform(1.2, 6)) ** 2))
    direct = chance.uniform(0, 1) * np.sqrt(height) * facing * clear**2

    # The air follows the sun by a few hours, and a clear night is a cold one.
    warming = chance.lagged(sun - 0.2 * clear, chance.uniform(1.5, 5))
    air_masses = chance.drift(chance.log_uniform(30, 200), chance.uniform(3, 14))
    air_masses *= chance.uniform(1.5, 5) * np.where(climate > 25, 0.4, 1).astype(np.float32)
    days = np.arange(chance.shape[0], dtype=np.float32)[:, None] / chance.steps_a_day
    year = np.sin(2 * np.pi * (days / 365 + chance.uniform(0, 1)))
    slow = climate + air_masses + chance.uniform(2, 12) * (year - year.mean(axis=0))
    showers = changeable * chance.drift(chance.log_uniform(1.5, 8), 0.4)
    outdoor = slow + chance.uniform(5, 20) * (warming - warming.mean(axis=0))
    outdoor += chance.uniform(0.3, 1.2) * showers + 0.15 * clouds

    dew_point = np.minimum(slow - chance.uniform(2, 10) - 1.5 * fronts - 0.5 * showers, outdoor)
    wind = np.exp(0.5 * chance.drift(chance.log_uniform(3, 24)))
    return Weather(climate, outdoor, sun, 0.3 * sun + direct, wind, dew_point)
