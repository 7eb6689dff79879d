import numpy as np
from numpy.typing import NDArray

LIMIT_FIELDS: int
MEMORY_FIELDS: int

def judge(
    times: NDArray[np.int64] | None,
    values: NDArray[np.float64],
    limits: NDArray[np.float64],
    error_codes: NDArray[np.float64],
    memory: NDArray[np.float64],
    verdicts: NDArray[np.uint8],
) -> None: ...
