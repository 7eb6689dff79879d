"""Where each direction of each recurrent layer starts, keeps its state, and leaves it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinyml.conversion.c_export.sequences import Rereading, Sequences, Value
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.signature import Output
from tinyml.models.layers.network.states import state_columns
from tinyml.runtime.arrays import Floats, Indices


class Cell(NamedTuple):
    number: int  # Of the recurrent layer, among the network's.
    stacked: int
    direction: int


class States:
    """With `carries`, states are members of the struct `state`, and last from call to call."""

    def __init__(self, network: Network, sequences: Sequences, carries: bool) -> None:
        self._network, self._sequences, self.carries = network, sequences, carries
        self._columns = state_columns(network._recurrent)
        self._layers: dict[Cell, str] = {}
        self._given: Value | None = None
        self._given_places: dict[int, int] = {}
        self.members: dict[str, Floats] = {}  # Each with what it holds after a reset.

    def take(self, inputs: Sequence[Output]) -> None:
        """Start from the parameter `states`, which holds these arrays one after another."""
        columns = np.concatenate([it.columns.ravel() for it in inputs]).tolist()
        name = self._sequences.body.make("array", "given", "checked", "states", 1, len(columns), 0)
        self._given = Value(name, len(columns), 1, Rereading.FREE)
        self._given_places = {column: place for place, column in enumerate(columns)}

    def member(self, name: str, first: Floats) -> str:
        self.members[name] = first
        return f"state->{name}"

    def _own(self, cell: Cell, packed: Floats | Indices) -> Floats:
        """A cell's h and then c, from its layer's packed state or from the columns of that."""
        layer = self._network._recurrent[cell.number]
        shape = layer._state_parts, layer.num_layers, -1, layer.hidden_size
        return np.ravel(packed.reshape(shape)[:, cell.stacked, cell.direction])

    def start_and_memory(self, cell: Cell, name: str) -> tuple[Value | None, str]:
        """None stands for zeros."""
        sequences, start = self._sequences, self._network._starts[cell.number]
        columns = self._own(cell, self._columns[cell.number]).tolist()
        size, wanted = len(columns), f"{name}_start"
        first = self._own(cell, start) if isinstance(start, np.ndarray) else np.zeros(size)
        if self.carries:
            memory = self.member(name, first)
            return sequences.vector(wanted, memory, size), memory

        def constant() -> Value:
            return sequences.vector(wanted, sequences.header.constant(wanted, first), size)

        memory, places = sequences.body.floats(f"{name}_memory", size), self._given_places
        if self._given and not places.keys().isdisjoint(columns):
            parts = [self._given] if places.keys() >= set(columns) else [self._given, constant()]
            chosen = [places.get(it, self._given.width + n) for n, it in enumerate(columns)]
            return sequences.selected(wanted, sequences.joined(wanted, parts), chosen), memory
        if isinstance(start, int):
            return self._final(cell._replace(number=start)), memory
        return constant() if first.any() else None, memory

    def has_start(self, number: int) -> bool:
        """Whether a layer may start from anything but zeros, in a call of its own."""
        return self._given is not None or self._network._starts[number] is not None

    def record(self, cell: Cell, layer: str) -> None:
        self._layers[cell] = layer

    def _final(self, cell: Cell) -> Value:
        layer, size = self._layers[cell], len(self._own(cell, self._columns[cell.number]))
        name = self._sequences.body.make("final", f"{layer}_final", "final", f"&{layer}")
        return Value(name, size, 1, Rereading.ONE_ROW)

    def final_columns(self, wanted: str, columns: Indices) -> Value:
        """Some columns of the network's final states."""
        own = {cell: self._own(cell, self._columns[cell.number]) for cell in self._layers}
        cells = [cell for cell in own if np.isin(own[cell], columns).any()]
        offered = np.concatenate([own[cell] for cell in cells]).tolist()
        places = {column: place for place, column in enumerate(offered)}
        joined = self._sequences.joined(wanted, [self._final(cell) for cell in cells])
        return self._sequences.selected(wanted, joined, [places[it] for it in columns.flat])
