"""Which rows a model learnt from: by their times, or by their contents where they have none."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.classification.table import NO_TIME
from tinyml.readings.clock import Integers
from tinyml.readings.log import LONGEST_LEAP
from tinyml.runtime.model_file.fields import Fields

Hashes = NDArray[np.uint64]

# With times, the hashes serve only a later table that lacks them. Each takes 8 bytes of the file.
_MOST_HASHES, _MOST_HASHES_BESIDE_TIMES = 50_000, 1000
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(columns: Iterable[NDArray[Any]]) -> Hashes:
    """Equal for rows that are equal in single precision."""
    hashes: Any = np.uint64(1)
    for column in columns:
        with np.errstate(over="ignore"):
            plain = column.astype(np.float32)
        plain += 0  # Zero and NaN each get one pattern of bits.
        plain[np.isnan(plain)] = np.nan
        hashes = hashes ^ plain.view(np.uint32).astype(np.uint64)
        hashes *= _GOLDEN_RATIO
        hashes ^= hashes >> np.uint64(32)
    return np.asarray(hashes)


def repeats_by_nature(distinct: int, rows: int) -> bool:
    """A few switches have few settings, so equal rows are separate events and not copies."""
    return distinct < 30 and rows > 10 * distinct


@dataclass(frozen=True)
class Seen:
    periods: Integers  # (periods, 2): the first and last time of each. A stray date has its own.
    hashes: Hashes  # The lowest of the rows' hashes, rising.
    has_all_hashes: bool

    @classmethod
    def of(cls, times: Integers | None, hashes: Hashes) -> Self:
        periods = np.empty((0, 2), np.int64)
        if times is not None and len(times := times[times != NO_TIME]):
            leaps = np.flatnonzero(np.diff(times) > LONGEST_LEAP)
            periods = np.column_stack([times[np.append(0, leaps + 1)], times[np.append(leaps, -1)]])
        ordered = np.sort(hashes)
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        if repeats_by_nature(len(distinct), len(hashes)):
            distinct = distinct[:0]
        most = _MOST_HASHES_BESIDE_TIMES if len(periods) else _MOST_HASHES
        return cls(periods, distinct[:most], len(distinct) <= most)

    @property
    def is_recorded(self) -> bool:
        return self.has_all_hashes or len(self.hashes) > 0

    def at(self, times: Integers) -> NDArray[np.bool_]:
        """Whether each time is in a period of training. A row with no time may be."""
        period = self.periods[:, 0].searchsorted(times, "right") - 1
        return np.asarray((period >= 0) & (times <= self.periods[period, 1]) | (times == NO_TIME))

    def among(self, hashes: Hashes) -> NDArray[np.bool_]:
        """Whether each row was in training. Once one was, so may any whose hash was not kept."""
        seen = np.isin(hashes, self.hashes)
        if seen.any() and not self.has_all_hashes:
            seen |= hashes > self.hashes[-1]
        return seen

    def share_of(self, hashes: Hashes) -> float:
        """The share of these rows that were in training, going by those with low hashes."""
        if not self.has_all_hashes:
            hashes = hashes[hashes <= self.hashes.max(initial=0)]
        return float(np.isin(hashes, self.hashes).sum() / max(len(hashes), 1))

    def to_fields(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        periods, hashes = fields.array("periods", None, 2), fields.array("hashes", None)
        if periods.dtype != np.int64 or hashes.dtype != np.uint64:
            raise ValueError("its record of the training rows is not of whole numbers")
        return cls(periods, hashes, fields.take("has_all_hashes", bool))
