"""Whether a gain on held-out rows is more than luck."""

from __future__ import annotations

import numpy as np

from tinyml.runtime.arrays import Floats, Indices

# Neighbouring windows share their errors, so the rows count as only this many observations.
_STRETCHES = 10
_STANDARD_ERRORS = 2


def stretches(rows: Indices) -> list[Indices]:
    return np.array_split(rows, min(_STRETCHES, len(rows)))


def is_clear_gain(before: Floats, after: Floats) -> bool:
    """Given each stretch's loss. The best of many tries always gains a little, by chance alone."""
    if after.sum() < before.sum() / 2:  # Even if all of it is in one stretch, as for a rare event.
        return True
    gains = before - after
    if len(gains) < 2:
        return False
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))
