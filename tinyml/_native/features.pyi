import numpy as np
from numpy.typing import NDArray

from tinyml.runtime.arrays import Floats, Indices

WIDTH: int

def memory(day: float) -> int: ...
def describe(
    values: Floats,
    ticks: NDArray[np.int64],
    local_ticks: NDArray[np.int64],
    day: float,
    questions: Indices,
    flat_scales: Floats,
    features: Floats,
    units: Floats,
) -> None: ...
