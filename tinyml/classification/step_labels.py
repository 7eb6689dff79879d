"""Whether labels are ordered steps, such as `-0.5`, `hold` and `+1`, and how large each is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tinyml.readings.labels import meaning
from tinyml.readings.names import words
from tinyml.runtime.arrays import Floats

_WORDS = {
    word: size
    for size, spellings in {
        -1.0: "down,lower,decrease,reduce",
        0.0: "hold,keep,same,stay,steady,none,no change,unchanged",
        1.0: "up,raise,increase",
    }.items()
    for word in spellings.split(",")
}


def step_sizes(labels: Sequence[str]) -> Floats | None:
    """Each label's size, if they are steps: holding, and signed numbers or words such as `up`."""
    sizes = []
    for label in labels:
        size, rest = meaning(label)
        if rest.startswith("~") and words(label) not in _WORDS:
            return None
        sizes.append(_WORDS[words(label)] if rest.startswith("~") else size)
    is_signed = min(sizes) < 0 or any(x[0] == "+" or _WORDS.get(words(x)) for x in labels)
    return np.array(sizes) if is_signed and sizes.count(0) == 1 else None
