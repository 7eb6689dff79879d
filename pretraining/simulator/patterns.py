"""Series made of a daily shape, cycles, drifts, shifts and bursts, in any proportion."""

import numpy as np

from pretraining.simulator.chance import Array, Chance
from pretraining.simulator.habits import Habits


def patterns(chance: Chance, habits: Habits) -> Array:
    def size(share: float, low: float, high: float) -> Array:
        return np.asarray(chance.flag(share) * chance.log_uniform(low, high))

    days = np.arange(chance.days)[:, None]
    weekend = chance.each_day(((habits.weekday + days) % 7 >= 5) & chance.flag(0.4))
    daily = np.where(weekend, chance.uniform(0, 1) * _daily_shape(chance), _daily_shape(chance))
    daily *= np.exp(chance.uniform(0, 0.6) * chance.drift(chance.log_uniform(10, 150), 3.0))
    daily *= ~(chance.flag(0.25) & (chance.levels(chance.log_uniform(0.03, 0.3)) > 0.5))
    pace = np.exp(chance.log_uniform(0.01, 0.4) * chance.drift(6.0)) / chance.log_uniform(0.4, 14)
    cycle = np.sin(2 * np.pi * chance.step * np.cumsum(pace, axis=0))
    bursts = chance.spells(chance.log_uniform(0.1, 5), chance.log_uniform(0.2, 5))
    bursts = chance.lagged(bursts * (0.7 + chance.levels(4.0)), chance.log_uniform(0.05, 5))
    series = (
        size(0.85, 0.2, 3) * daily
        + size(0.12, 0.1, 1.5) * cycle
        + size(0.9, 0.3, 4) * chance.drift(chance.log_uniform(20, 600), chance.log_uniform(0.1, 12))
        + size(0.9, 0.1, 1.5)
        * chance.drift(chance.log_uniform(0.5, 20), chance.log_uniform(0.02, 2))
        + size(0.3, 0.3, 3) * chance.lagged(chance.levels(size(1, 0.03, 1)), size(1, 0.05, 10))
        + size(0.4, 0.5, 5) * bursts * np.sign(chance.uniform(-0.6, 1))
    )
    # Some repeat themselves almost exactly.
    series = np.where(chance.flag(0.15), daily + size(1, 0.003, 0.3) * series, series)
    floor = np.where(chance.flag(0.1), chance.uniform(-1.5, 0.5) * series.std(axis=0), -np.inf)
    return np.asarray(np.maximum(series - series.mean(axis=0), floor))


def _daily_shape(chance: Chance) -> Array:
    turn = chance.hour[: chance.steps_a_day] * np.float32(2 * np.pi / 24)
    smoothness, shape = chance.uniform(0.7, 2.5), np.zeros((len(turn), 1), np.float32)
    for harmonic in range(1, 9):
        wave = np.sin(harmonic * turn + chance.uniform(0, 2 * np.pi))
        shape = shape + chance.uniform(0.2, 1.4) * harmonic**-smoothness * wave
    return np.tile(shape, (chance.days, 1))
