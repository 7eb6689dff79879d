from typing import Any

from tinyml.runtime.arrays import Floats, FloatType, Indices

VECTOR_BYTES: int
ACTIVATIONS: tuple[str, ...]

class Stack:
    parameters: Floats
    def __init__(
        self,
        cell: str,
        inputs: int,
        hidden: int,
        layers: int,
        bidirectional: bool,
        dtype: FloatType,
        reset_before: bool,
        gate_slope: float,
        activation: str,
    ) -> None: ...
    def split(self, matrix: Floats) -> list[tuple[Floats, Floats, Floats, Floats]]: ...
    def pack(self, integers: list[object] | None = None) -> None: ...

class Pass:
    pieces: int
    def run(self, part: int = 0) -> None: ...

class Forward(Pass):
    def __init__(
        self,
        stack: Stack,
        x: Floats,
        order: Indices | None,
        lengths: Indices | None,
        first_state: Floats | None,
        y: Floats | None,
        last_state: Floats | None,
        threads: int,
    ) -> None: ...

class Backward(Pass):
    partial_sums: Floats
    def __init__(
        self,
        stack: Stack,
        x: Floats,
        order: Indices | None,
        lengths: Indices | None,
        first_state: Floats | None,
        d_y: Floats | None,
        d_last_state: Floats | None,
        d_x: Floats | None,
        d_first_state: Floats | None,
    ) -> None: ...

def run_small(
    stack: Stack, x: Any, state: Any, batch_first: bool, most_steps: int
) -> tuple[Floats, Any] | None: ...

class Stepper:
    def __init__(self, stack: Stack, rows: int, batched: bool) -> None: ...
    def step(self, x: Any) -> Floats: ...
    def _read_state(self) -> Floats: ...
    def _write_state(self, state: Floats) -> None: ...
    def _restart(self, first: int, count: int, state: Floats | None) -> None: ...
    def _undo(self) -> None: ...
