"""Batches of simulated logs, at steps from a minute to a day."""

from typing import NamedTuple

import numpy as np

from pretraining.simulator.chance import Array, Chance
from pretraining.simulator.habits import habits
from pretraining.simulator.patterns import patterns
from pretraining.simulator.quantities import other_quantity
from pretraining.simulator.rooms import rooms
from pretraining.simulator.sensors import logged
from pretraining.simulator.weather import weather

_MINUTES_A_DAY = 1440
_SETTLING_DAYS = 2


class Timing(NamedTuple):
    step: int  # The log's, in minutes.
    physics: int  # The simulation's.
    days: int


class Logs(NamedTuple):
    step: int  # In minutes.
    values: Array  # (logs, rows)
    first_minute: Array  # The clock at each log's first row, counted from a Monday's start.


def simulate(rng: np.random.Generator, buildings: int, timing: Timing) -> Logs:
    """Each building's indoor temperature; then, for some, another sensor or a pattern."""
    step, physics, days = timing
    chance = Chance(rng, buildings, _SETTLING_DAYS + days, _MINUTES_A_DAY // physics)
    outdoors, people = weather(chance), habits(chance)
    indoors = rooms(chance, outdoors, people)
    other = other_quantity(chance, outdoors, people, indoors)
    other = np.where(chance.flag(0.45), patterns(chance, people), other)
    values = np.hstack(
        [logged(chance, truth, step // physics) for truth in (indoors.indoor, other)]
    )

    # Many logs are kept in UTC, or in some other place's time.
    hours_out = np.choose(chance.choice(0.7, 0.15, 0.15), [0, -1, rng.integers(-9, 10, buildings)])
    first_minute = (people.weekday + _SETTLING_DAYS) * _MINUTES_A_DAY + step + 60 * hours_out
    kept = np.concatenate([np.full(buildings, True), chance.flag(0.6)])
    settled = values[_SETTLING_DAYS * _MINUTES_A_DAY // step :]
    return Logs(step, settled.T[kept].astype(np.float32), np.tile(first_minute, 2)[kept])
