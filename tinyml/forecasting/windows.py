"""What a model may see from an origin: means over spans of rows, gathered when they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from tinyml.forecasting.calendar import daily_waves
from tinyml.readings.grid import Grid, Rows
from tinyml.runtime.arrays import Floats, Indices

_NUMBERS_A_CHUNK = 8192  # Origins times channels.
_MOST_PLAN_SPANS = 24
_HARMONICS = 10
# In units of a channel's usual range. A wilder reading would swamp the running sums.
_WILDEST = 1e4


@dataclass(frozen=True)
class Reach:
    """How many rows a forecast looks back over, and ahead."""

    lookback: int
    leads: int

    @property
    def least_history(self) -> int:
        """A run this long gives a forecast; its first row stands in for the rest of the window."""
        return (self.lookback + 1) // 2


@dataclass(frozen=True)
class Units:
    """Each channel's usual value and range, so that nothing later depends on users' units."""

    centre: Floats
    size: Floats

    @classmethod
    def of(cls, rows: Rows) -> Self:
        values = rows.values[rows.fresh.all(axis=1)]
        least, low, centre, high, most = np.quantile(values, [0, 0.02, 0.5, 0.98, 1], axis=0)
        return cls(centre, np.select([high > low, most > least], [high - low, most - least], 1.0))


class Windows:
    """Rows in `Units`. Methods take origins, which are rising row numbers, and give a row each."""

    def __init__(self, grid: Grid, rows: Rows, reach: Reach, units: Units) -> None:
        self.rows, self.reach = rows, reach
        self.planned = grid.planned[: len(units.size)]
        self.values = ((rows.values - units.centre) / units.size).clip(-_WILDEST, _WILDEST)
        self.values[np.isnan(self.values)] = 0
        self._sums = np.zeros((len(self.values) + 1, len(units.size)))
        np.cumsum(self.values, axis=0, out=self._sums[1:])
        # Half a horizon on, so that the day of the week is that of most of the forecast.
        self.local = grid.clock.local(grid.time_of(rows.ticks)) + reach.leads * grid.step // 2
        self.waves = daily_waves(self.local, _HARMONICS).astype(np.float32)
        self.plan_edges, self.plan_seen = _plan_spans(reach.leads, bool(self.planned.any()))

    def chunks(self, origins: Indices) -> Iterator[Indices]:
        size = max(_NUMBERS_A_CHUNK // max(self.values.shape[1], 4), 64)
        return (origins[first : first + size] for first in range(0, len(origins), size))

    def lags(self, single: int, pooled: int) -> Indices:
        """Edges of spans, as rows back: `single` rows one by one, then the rest in even spans."""
        return _lags(self.reach.lookback, single, pooled)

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

    def changes(self, origins: Indices) -> Floats:
        """(origins, leads): what the target went on to do. Only training and scoring ask."""
        target = self.values[:, 0]
        return np.asarray(target[self.ahead(origins)] - target[origins, None])

    def ahead(self, origins: Indices) -> Indices:
        return origins[:, None] + np.arange(1, self.reach.leads + 1)


@lru_cache
def _lags(lookback: int, single: int, pooled: int) -> Indices:
    single = min(single, lookback)
    rest = single + np.arange(pooled + 1) * (lookback - single) // pooled
    return np.unique(np.concatenate([np.arange(single), rest]))


@lru_cache
def _plan_spans(leads: int, is_planned: bool) -> tuple[Indices, Indices]:
    """The edges of the plan's spans, and how many of those each lead may see."""
    spans = min(leads, _MOST_PLAN_SPANS) if is_planned else 0
    edges = np.arange(spans + 1) * leads // max(spans, 1)
    return edges, np.minimum(np.searchsorted(edges, np.arange(leads), "right"), spans)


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
