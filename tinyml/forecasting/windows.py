"""What a model may see from an origin: means over spans of rows, gathered when they are needed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tinyml.forecasting.calendar import daily_waves
from tinyml.readings.grid import Grid, Rows
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

_NUMBERS_A_CHUNK = 8192  # Origins times channels.
# In units of a channel's usual range. A wilder reading would swamp the running sums.
_WILDEST = 1e4
_LONGEST_LAG = 1_000_000


@dataclass(frozen=True)
class Reach:
    """How many rows the fitted members look back over, and how many a forecast looks ahead."""

    lookback: int
    leads: int
    # The members see the plan as means over so many spans. Only version 1 fitted such members.
    plan_spans: int = 0

    @property
    def least_history(self) -> int:
        """A run this long will do for a window; its first row stands in for the rest."""
        return (self.lookback + 1) // 2


@dataclass(frozen=True)
class Units:
    """Each channel's usual value and range, so that nothing later depends on users' units."""

    centre: Floats
    size: Floats

    @classmethod
    def of(cls, rows: Rows) -> Self:
        levels = [0, 0.02, 0.5, 0.98, 1]
        least, low, centre, high, most = np.transpose(
            [
                np.quantile(values[fresh] if fresh.any() else 0.0, levels)
                for values, fresh in zip(rows.values.T, rows.fresh.T, strict=True)
            ]
        )
        return cls(centre, np.select([high > low, most > least], [high - low, most - least], 1.0))


class Windows:
    """Rows in `Units`. Methods take origins, which are rising row numbers, and give a row each."""

    def __init__(self, grid: Grid, rows: Rows, reach: Reach, units: Units) -> None:
        self.rows, self.reach, self.units, self.step = rows, reach, units, grid.step
        self.values = ((rows.values - units.centre) / units.size).clip(-_WILDEST, _WILDEST)
        if not rows.fresh.all():
            # An input that has died fades to its usual value, so that the members see no jump.
            self.values[np.isnan(self.values)] = 0
            self.values *= np.where(rows.fresh, 1, (1 - rows.ages / reach.lookback).clip(0))
        self._sums = np.zeros((len(self.values) + 1, len(units.size)))
        np.cumsum(self.values, axis=0, out=self._sums[1:])
        self.local = grid.clock.local(grid.time_of(rows.ticks))
        # Half a horizon on, so that the day of the week is that of most of the forecast.
        self.midway = self.local + reach.leads * grid.step // 2

        spans = reach.plan_spans
        self.planned = grid.planned if spans else np.zeros(len(units.size), bool)
        self.plan_edges = np.arange(spans + 1) * reach.leads // max(spans, 1)
        # The span that each lead lies in, counted from the end.
        self.plan_step: Indices | None = None
        if spans:
            self.plan_step = (
                self.plan_edges.searchsorted(np.arange(reach.leads), "right") - spans - 1
            )

    def chunks(self, origins: Indices) -> Iterator[Indices]:
        size = max(_NUMBERS_A_CHUNK // max(self.values.shape[1], 4), 64)
        return (origins[first : first + size] for first in range(0, len(origins), size))

    def waves(self, rows: Indices, harmonics: int) -> Floats:
        return daily_waves(self.midway[rows], harmonics)

    def past(self, origins: Indices, lags: Indices, channels: Any = slice(None)) -> Floats:
        """(origins, spans, channels): the means between `lags`, the oldest span first."""
        back = lags[::-1]
        edges = origins[:, None] - (back - 1)
        if edges[0, 0] >= self.rows.starts[origins[-1]]:  # No window reaches into a gap.
            sums = self._sums.take(edges, axis=0)[..., channels]
        else:
            start = self.rows.starts[origins, None]
            sums = self._sums.take(np.maximum(edges, start), axis=0)[..., channels]
            sums += self.values[start, channels] * np.minimum(edges - start, 0)[..., None]
        return np.asarray(differences(sums) / (back[:-1] - back[1:]).astype(float)[:, None])

    def plan(self, origins: Indices) -> Floats:
        """(origins, spans, planned channels): the means over the horizon."""
        edges = self.plan_edges
        if len(edges) == 1:
            return np.empty((len(origins), 0, 0))
        sums = self._sums.take(origins[:, None] + 1 + edges, axis=0)[..., self.planned]
        return np.asarray(differences(sums) / (edges[1:] - edges[:-1])[:, None])

    def support(self, origins: Indices) -> Floats:
        """The share of the latest readings that the fitted members have. 0 after a long gap."""
        least, fresh = self.reach.least_history, self.rows.fresh
        has_window = origins - self.rows.starts[origins] + 1 >= least
        if fresh.all():
            return has_window.astype(float)
        totals = np.append(0, np.cumsum(fresh.sum(axis=1)))
        present = totals[origins + 1] - totals[np.maximum(origins + 1 - least, 0)]
        return np.asarray(has_window * present / (least * fresh.shape[1]))

    def changes(self, origins: Indices, leads: Indices | None = None) -> Floats:
        """(origins, leads): what the target went on to do. Only training and scoring ask."""
        target = self.values[:, 0]
        ahead = self.ahead(origins) if leads is None else origins[:, None] + 1 + leads
        return np.asarray(target.take(ahead, mode="clip") - target[origins, None])

    def ahead(self, origins: Indices) -> Indices:
        return origins[:, None] + np.arange(1, self.reach.leads + 1)


def span_edges(lookback: int, single: int, pooled: int) -> Indices:
    """As rows back: `single` rows one by one, then the rest in `pooled` even spans."""
    single = min(single, lookback)
    rest = single + np.arange(pooled + 1) * (lookback - single) // pooled
    return np.unique(np.concatenate([np.arange(single), rest]))


def take_edges(fields: Fields, name: str) -> Indices:
    """A saved array of rising numbers of rows."""
    rows = fields.array(name, None)
    is_whole = rows.dtype.kind == "i" and len(rows) > 0
    if not (is_whole and rows[0] >= 0 and rows[-1] < _LONGEST_LAG and (rows[1:] > rows[:-1]).all()):
        raise ValueError(f"its {name} are impossible")
    return rows.astype(np.intp)


def differences(spans: Floats) -> Floats:
    """From each span to the next. `np.diff` adds overhead that a single forecast feels."""
    return spans[:, 1:] - spans[:, :-1]


def evenly(origins: Indices, most: int) -> Indices:
    """At most so many origins, from all periods, at a stride that follows no daily cycle."""
    if len(origins) <= most:
        return origins
    golden = np.arange(most) * (5**0.5 - 1) / 2 % 1
    return np.asarray(origins[((np.arange(most) + golden) * (len(origins) / most)).astype(np.intp)])


def gained_scaling(features: Floats, gains: Floats) -> Floats:
    """Offsets, and factors that give each feature its gain as its deviation, or 0 if constant."""
    deviation = features.std(axis=0, dtype=np.float64)
    factors = gains / np.where(deviation > 1e-6, deviation, np.inf)
    return np.array([features.mean(axis=0, dtype=np.float64), factors])
