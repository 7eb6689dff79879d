from tinyml.runtime.arrays import Floats, FloatType, Indices

LOSSES: tuple[str, ...]

def moments_of(x: Floats, rows: Indices, lengths: Indices | None, centre: Floats) -> Floats: ...

class Chain:
    parameters: Floats
    def __init__(self, scaling: Floats, dtype: FloatType, room: int) -> None: ...
    def add_recurrent(
        self,
        cell: str,
        hidden: int,
        bidirectional: bool,
        reset_before: bool,
        gate_slope: float,
        activation: str,
        first_state: Floats | None,
        final: bool,
        trained: bool,
    ) -> None: ...
    def add_dense(self, outputs: int, activation: str, alpha: float, trained: bool) -> None: ...
    def add_rescale(self, table: Floats, activation: str, alpha: float) -> None: ...
    def add_last_step(self) -> None: ...
    def finish(self) -> list[tuple[int, int, int]]: ...
    def pack(self) -> None: ...

class Scoring:
    pieces: int
    def __init__(self, chain: Chain, loss: str, quantiles: Floats, delta: float) -> None: ...
    def visit(
        self,
        x: Floats,
        lengths: Indices | None,
        targets: Floats,
        weights: Floats | None,
        baseline: Floats | None,
        rows: Indices,
    ) -> None: ...
    def run(self, part: int = 0) -> None: ...
    def take_loss(self) -> tuple[float, int]: ...

class Training(Scoring):
    moments: Floats
    updates: int
    def __init__(
        self,
        chain: Chain,
        loss: str,
        quantiles: Floats,
        delta: float,
        weight_decay: float,
        clip_norm: float,
        dropout: float,
        noise: float,
        seed: int,
    ) -> None: ...
    def update(self, rate: float, targets: int) -> bool: ...
