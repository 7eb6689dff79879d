import numpy as np
from numpy.typing import NDArray

from tinyml.runtime.arrays import Floats

LIMIT_FIELDS: int
MEMORY_FIELDS: int

def judge(
    times: NDArray[np.int64] | None,
    values: Floats,
    limits: Floats,
    error_codes: Floats,
    memory: Floats,
    verdicts: NDArray[np.uint8],
) -> None: ...
