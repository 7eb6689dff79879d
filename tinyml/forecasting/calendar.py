"""The time of day and of week as features, from local clock times."""

import numpy as np

from tinyml.readings.clock import DAY, Integers
from tinyml.runtime.arrays import Floats

_MONDAY_OF_1970 = 4  # The first of January was a Thursday.


def daily_waves(local: Integers, harmonics: int) -> Floats:
    """A sine and a cosine that turn once a day, twice a day and so on, along a new last axis."""
    turns = (local % DAY / DAY)[..., None] * np.arange(1, harmonics + 1)
    angles = ((turns - turns.round()) * (2 * np.pi)).astype(np.float32)
    waves = np.empty((*local.shape, 2 * harmonics), np.float32)
    waves[..., 0::2], waves[..., 1::2] = np.sin(angles), np.cos(angles)
    return waves


def weekday(local: Integers) -> Integers:
    """Monday is 0."""
    return (local // DAY - _MONDAY_OF_1970) % 7


def weekend(local: Integers) -> Floats:
    return (weekday(local) >= 5)[..., None].astype(np.float64)
