"""The exporter's handle on a sequence in C, and the layers that only move its rows."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tinyml.conversion.c_export.body import Body
from tinyml.conversion.c_export.header import Header


class Rereading(IntEnum):
    """What it costs to ask a sequence for an earlier row."""

    FREE = 0
    ONE_ROW = 1
    MANY_ROWS = 2  # A recurrent layer starts again, or a ring is filled again.


class Value(NamedTuple):
    name: str
    width: int
    steps: int  # At the input's usual length. Only the size of a ring depends on it.
    rereading: Rereading
    follows_input: bool = False  # Whether its length depends on the input's.

    def __str__(self) -> str:
        return f"&{self.name}.out"

    def computed(self, name: str, width: int | None = None) -> Value:
        """A layer that works on each of these rows."""
        rereading = max(self.rereading, Rereading.ONE_ROW)
        return self._replace(name=name, width=width or self.width, rereading=rereading)

    def as_vector(self, name: str, width: int | None = None) -> Value:
        return self.computed(name, width)._replace(steps=1, follows_input=False)


class Sequences:
    """`most_rows` limits a ring that would otherwise hold a whole sequence."""

    def __init__(self, header: Header, most_rows: int | None) -> None:
        self.header, self.body, self._most_rows = header, Body(), most_rows

    def vector(self, wanted: str, floats: str, width: int) -> Value:
        name = self.body.make("array", wanted, "array", floats, 1, width)
        return Value(name, width, 1, Rereading.FREE)

    def with_row(self, kind: str, wanted: str, maker: str, width: int, *arguments: object) -> str:
        """A layer whose last argument is the room for its row."""
        row = self.body.floats(f"{wanted}_y", width)
        return self.body.make(kind, wanted, maker, *arguments, row)

    def with_ring(self, x: Value, rows: int) -> Value:
        """`x`, for a reader that goes back by fewer than so many rows."""
        if x.rereading == Rereading.FREE:
            return x
        name = self.with_row("buffer", f"{x.name}_ring", "buffer", rows * x.width, x, rows)
        holds_all = not x.follows_input and rows >= x.steps
        rereading = Rereading.FREE if holds_all else x.rereading
        return x._replace(name=name, rereading=rereading)

    def in_any_order(self, x: Value) -> Value:
        if x.rereading != Rereading.MANY_ROWS:
            return x
        ring = self.with_ring(x, min(x.steps, self._most_rows or x.steps))
        return ring._replace(rereading=Rereading.FREE)

    def reversed(self, x: Value) -> Value:
        x = self.in_any_order(x)
        return x._replace(name=self.body.make("slice", f"{x.name}_reversed", "reversed", x))

    def last(self, x: Value) -> Value:
        return x.as_vector(self.body.make("slice", f"{x.name}_last", "last", x))

    def pair(self, wanted: str, maker: str, one: Value, other: Value, width: int) -> Value:
        name = self.with_row("pair", wanted, maker, width, one, other)
        rereading = max(one.rereading, other.rereading, Rereading.ONE_ROW)
        return one._replace(name=name, width=width, rereading=rereading)

    def joined(self, wanted: str, parts: Sequence[Value]) -> Value:
        x = parts[0]
        for part in parts[1:]:
            x = self.pair(wanted, "joined", x, part, x.width + part.width)
        return x

    def selected(self, wanted: str, x: Value, columns: Any) -> Value:
        chosen = np.asarray(columns, np.int32).ravel()
        if np.array_equal(chosen, np.arange(x.width)):
            return x
        table = self.header.constant(f"{wanted}_columns", chosen)
        name = self.with_row("select", wanted, "select", len(chosen), x, table, len(chosen))
        return x.computed(name, len(chosen))

    def masked(self, wanted: str, x: Value, marks: Value) -> Value:
        return x.computed(self.with_row("masked", wanted, "masked", x.width, x, marks))
