from collections.abc import Callable, Iterable
from typing import Any

from tinyml.runtime.arrays import Floats, Indices

ACTIVATIONS: tuple[str, ...]

def other_precision(x: Floats) -> Floats: ...

class Run:
    inputs: int
    outputs: int
    work: int
    def __init__(self, layers: list[tuple[str, Floats, str, float, object]]) -> None: ...
    def fill(
        self, x: Floats, y: Floats, lengths: Indices | None, parts: int, part: int
    ) -> None: ...
    def step(self, x: Floats) -> Floats: ...

class Relay:
    def __init__(
        self, stages: Iterable[Run | Callable[[Floats], Floats]], example: Floats
    ) -> None: ...
    def step(self, x: Any) -> Floats: ...
