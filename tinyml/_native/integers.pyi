from typing import Any

import numpy as np

from tinyml.runtime.arrays import Floats

FEWEST_INPUTS: int
MOST_INPUTS: int

def pack(
    weights: np.ndarray[Any, np.dtype[Any]],
    scales: Floats,
    run: int,
    input_limit: int,
    largest_input: float,
) -> object: ...
def product(x: Floats, packed: object, outputs: int, backwards: bool = False) -> Floats: ...
