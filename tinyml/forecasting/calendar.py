"""The time of day and of week as features, from local clock times."""

import numpy as np

from tinyml.readings.clock import DAY, Integers
from tinyml.runtime.arrays import Floats

_MONDAY_OF_1970 = 4  # The first of January was a Thursday.


def daily_waves(local: Integers, harmonics: int) -> Floats:
    """A sine and a cosine that turn once a day, twice a day and so on, along a new last axis."""
    turn = np.exp(local % DAY * (2j * np.pi / DAY))
    powers = turn[..., None].repeat(harmonics, -1).cumprod(-1)
    # Read as pairs of reals, i·conj(z) is z's sine and then its cosine.
    return np.asarray(1j * powers.conj()).view(np.float64)


def weekday(local: Integers) -> Integers:
    """Monday is 0."""
    return (local // DAY - _MONDAY_OF_1970) % 7


def weekend(local: Integers) -> Floats:
    return (weekday(local) >= 5)[..., None].astype(np.float64)
