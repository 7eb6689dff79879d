from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from tinyml.runtime.arrays import Floats

_Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
_RunShares: TypeAlias = Callable[[Callable[[int], object], int, float], None]

class Outcome(IntEnum):
    CONVERGED = 0
    OUT_OF_STEPS = 1
    STALLED = 2
    BELOW_FLOOR = 3

class Output(IntEnum):
    SCORES = 0
    PROBABILITIES = 1
    LOG_PROBABILITIES = 2
    BEST = 3

class Columns:
    rows: int
    features: int
    single: bool
    def __init__(self, X: _Array | list[_Array]) -> None: ...

class Design:
    rows: int
    features: int
    single: bool
    def __init__(
        self,
        columns: Columns,
        weights: Floats | None,
        run_shares: _RunShares,
        in_float32: bool = False,
    ) -> None: ...
    def moments(self, origin: Floats) -> Floats: ...
    def fill(self, centre: Floats, scale: Floats) -> None: ...
    def longest_row(self) -> float: ...
    def largest_score(self, vectors: Floats) -> float: ...

class Objective:
    design: Design
    classes: int
    columns: int
    passes: int
    intercept: bool
    work: float
    rounding_error: float
    penalty: Floats
    def __init__(
        self,
        design: Design,
        labels: _Array,
        weights: Floats | None,
        classes: int,
        penalty: Floats,
        intercept: bool,
    ) -> None: ...
    def __call__(self, point: Floats) -> tuple[float, Floats]: ...

class Preconditioner:
    draws: float
    uniform: bool
    def work(self, rows: int) -> float: ...
    def refresh(self, objective: Objective, keep: float) -> None: ...
    def solve(self, gradient: Floats, out: Floats) -> None: ...

class FullHessian(Preconditioner):
    def __init__(self, classes: int, columns: int) -> None: ...

class ClassBlocks(Preconditioner):
    def __init__(
        self,
        classes: int,
        columns: int,
        basis: Floats | None = None,
        basis_penalty: Floats | None = None,
        *,
        single: bool = False,
    ) -> None: ...

class Subspace(Preconditioner):
    def __init__(self, objective: Objective, basis: Floats, trial: Floats) -> None: ...

class LBFGS:
    value: float
    gap: float
    steps: int
    step: Floats
    def __init__(self, objective: Objective, point: Floats, steps: int = 0) -> None: ...
    def run(
        self, preconditioner: Preconditioner, tol: float, max_steps: int, floor: float
    ) -> Outcome: ...

def descend(
    objective: Objective,
    point: Floats,
    rate: float,
    strength: float,
    tol: float,
    max_iter: int,
    floor: float,
) -> tuple[Outcome, int]: ...
def predict_row(X: object, coef: object, intercept: object, output: int) -> _Array | None: ...
def predict(
    columns: Columns, coef: Floats, intercept: Floats, output: int, run_shares: _RunShares
) -> _Array | None: ...
