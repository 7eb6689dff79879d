"""What a member is asked, what it answers, and what it learns from."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, Protocol, Self

from tinyml.forecasting.windows import Windows
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

COVERAGE = 0.8


def checked_coverage(coverage: Any) -> float:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.8; got {coverage!r}")
    return float(coverage)


class Request(NamedTuple):
    """The first `rough` origins need be right only at the leads in `knots`, counted from 0."""

    origins: Indices
    knots: Indices
    rough: int
    coverage: float = COVERAGE


class Prediction(NamedTuple):
    """Arrays of (origins, leads), in the target's `Units`."""

    changes: Floats
    # If the member can tell: half its 80% interval, and how far the requested one reaches below
    # and above, along a first axis.
    spread: Floats | None = None


class Sample(NamedTuple):
    """Origins to learn from, with arrays of (origins, leads)."""

    origins: Indices
    changes: Floats
    earlier: Mapping[str, Floats]  # The changes that other members predict, by their names.

    def take(self, rows: Any) -> Self:
        earlier = {name: changes[rows] for name, changes in self.earlier.items()}
        return type(self)(self.origins[rows], self.changes[rows], earlier)

    def left_by(self, name: str) -> Floats:
        """The errors of that member, or with no name the whole changes."""
        return self.changes - self.earlier[name] if name else self.changes


class Member(Protocol):
    @property
    def name(self) -> str: ...

    def predict(
        self, windows: Windows, request: Request, earlier: Mapping[str, Floats]
    ) -> Prediction:
        """A member may build on `earlier`: the changes that those before it in the list predict."""

    def to_fields(self) -> dict[str, Any]: ...

    @classmethod
    def from_fields(cls, fields: Fields) -> Self: ...
