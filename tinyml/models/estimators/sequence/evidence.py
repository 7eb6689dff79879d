"""How much of a gain on held-out rows is more than luck."""

from __future__ import annotations

import numpy as np

from tinyml.runtime.arrays import Floats, Indices

# Neighbouring windows share their errors, so the rows count as only this many observations.
_STRETCHES = 10
_STANDARD_ERRORS = 2


def stretches(rows: Indices) -> list[Indices]:
    return np.array_split(rows, min(_STRETCHES, len(rows)))


def trust_in_gain(before: Floats, after: Floats) -> float:
    """From 0 to 1, given each stretch's loss. The best of many tries gains a little by chance.

    It is James and Stein's shrinkage, 1 - (error / gain)², for an error of two standard errors.
    """
    if after.sum() < before.sum() / 2:  # Even if all of it is in one stretch, as for a rare event.
        return 1.0
    gains = before - after
    if len(gains) < 2 or not gains.mean() > 0:
        return 0.0
    error = _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains))
    return max(1 - float(error / gains.mean()) ** 2, 0.0)
