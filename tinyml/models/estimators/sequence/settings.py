"""The sequence estimators' settings, and the training that they ask for."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyml.models.layers.dense import Dense
from tinyml.models.layers.network import Layer, Network
from tinyml.models.layers.recurrent import GRU, LSTM, Recurrent
from tinyml.models.training.loop import Epoch
from tinyml.models.training.schedules import Cosine, Patience, Plateau, Schedule
from tinyml.models.training.trainer import Regularisation
from tinyml.runtime.arrays import one_of, real_number, whole_number

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

CELLS: dict[str, type[Recurrent[Any]]] = {"lstm": LSTM, "gru": GRU}
SCHEDULES = {"plateau": Plateau, "cosine": Cosine, "constant": Schedule}
# These shape a new network, so they cannot apply to a given one.
OF_NEW_NETWORKS = (
    "cell", "hidden_size", "num_layers", "bidirectional", "output", "linear_path", "standardize",
    "dtype",
)  # fmt: skip


@dataclass(eq=False, repr=False)
class Settings:
    """docs/training.md describes them. Each is checked when it is used."""

    cell: str = "lstm"
    hidden_size: int = 32
    _: KW_ONLY
    num_layers: int = 1
    bidirectional: bool = False
    output: str = "auto"
    linear_path: bool | str = "auto"
    network: Network | None = None
    freeze: int = 0
    dropout: float = 0.0
    input_noise: float = 0.0
    batch_size: int = 64
    max_epochs: int = 200
    learning_rate: float = 0.005
    schedule: str = "plateau"
    weight_decay: float = 0.01
    clip_norm: float | None = 1.0
    early_stopping: bool = True
    validation_fraction: float = 0.15
    patience: int = 10
    tol: float = 1e-3
    standardize: bool = True
    shuffle: bool = True
    dtype: DTypeLike = "float64"
    random_state: Any = None
    verbose: bool | Callable[[Epoch], object] = False

    def _rng(self) -> np.random.Generator:
        state = self.random_state
        return np.random.default_rng(state.randint(2**31) if hasattr(state, "randint") else state)

    def _new_layer(self, features: int, rng: np.random.Generator) -> Recurrent[Any]:
        return CELLS[one_of(self.cell, "cell", CELLS)](
            features,
            self.hidden_size,
            self.num_layers,
            bidirectional=self.bidirectional,
            batch_first=True,
            dtype=self.dtype,
            random_state=rng,
        )

    def _wants_linear_path(self, has_held_out_rows: bool) -> bool:
        if isinstance(self.linear_path, bool | np.bool_):
            return bool(self.linear_path) and self.network is None
        if self.linear_path != "auto":
            raise ValueError(f"linear_path must be 'auto', True or False, got {self.linear_path!r}")
        return has_held_out_rows and self.network is None and self.max_epochs != 0

    def _frozen_layers(self, layers: Sequence[Layer]) -> int:
        """`freeze=-n` leaves the last n layers that have weights to train."""
        if self.network is None and self.freeze != 0:
            raise ValueError("freeze needs trained layers to keep: use from_network")
        weighted = [n for n, layer in enumerate(layers) if isinstance(layer, Recurrent | Dense)]
        freeze = whole_number(self.freeze, "freeze", -len(weighted))
        return weighted[freeze] if freeze < 0 else freeze

    def _rate(self) -> float:
        return real_number(self.learning_rate, "learning_rate", 0)

    def _batch_size(self) -> int:
        return whole_number(self.batch_size, "batch_size")

    def _course(self, rows: int) -> tuple[Schedule, Patience]:
        per_epoch = math.ceil(rows / self._batch_size())
        updates = whole_number(self.max_epochs, "max_epochs", 0) * per_epoch
        schedule = SCHEDULES[one_of(self.schedule, "schedule", SCHEDULES)](self._rate(), updates)
        epochs, tol = whole_number(self.patience, "patience"), real_number(self.tol, "tol", 0)
        return schedule, Patience(epochs, per_epoch, tol)

    def _regularisation(self) -> Regularisation:
        return Regularisation(
            real_number(self.weight_decay, "weight_decay", 0),
            math.inf if self.clip_norm is None else real_number(self.clip_norm, "clip_norm", 1e-30),
            real_number(self.dropout, "dropout", 0, below=1),
            real_number(self.input_noise, "input_noise", 0),
        )

    def _report(self, epoch: Epoch) -> None:
        if callable(self.verbose):
            self.verbose(epoch)
        elif self.verbose:
            print(epoch, file=sys.stderr)
