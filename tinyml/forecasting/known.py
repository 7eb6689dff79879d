"""The `known` columns of a log's rows, as the response takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.response import Known, Response
from tinyml.readings.clock import DAY, HOUR
from tinyml.readings.grid import Grid, Rows
from tinyml.readings.names import match_column
from tinyml.readings.report import listed, quoted
from tinyml.runtime.arrays import Floats, Indices

_LONGEST_GAP = 7 * DAY  # Nothing acts for so long, so a longer gap is cut to this.
_MOST_GAP_ROWS = 20_000
_SIGNS = {"raises": 1, "lowers": -1}


class EvenRows(NamedTuple):
    """With every step of a gap as a row of NaN."""

    target: Floats
    known: Floats
    hours: Floats
    places: Indices  # Of the original rows.

    @classmethod
    def of(cls, grid: Grid, rows: Rows) -> Self:
        longest = min(_LONGEST_GAP // grid.step + 2, _MOST_GAP_ROWS)
        strides = np.diff(rows.ticks, prepend=rows.ticks[0] - 1).clip(1, longest).astype(np.intp)
        places = np.cumsum(strides) - 1
        ticks = np.repeat(rows.ticks - places, strides) + np.arange(places[-1] + 1)
        target, known = (
            np.full(len(ticks), np.nan),
            np.full((len(ticks), grid.planned.sum()), np.nan),
        )
        target[places] = np.where(rows.ages[:, 0] == 0, rows.values[:, 0], np.nan)
        known[places] = np.where(rows.fresh, rows.values, np.nan)[:, grid.planned]
        return cls(target, known, hours_of(grid, ticks), places)


def hours_of(grid: Grid, ticks: Indices) -> Floats:
    return np.asarray(grid.clock.local(grid.time_of(ticks)) / HOUR)


def known_columns(grid: Grid, effects: Any) -> list[Known]:
    """`effects` is the caller's: None, or "raises" or "lowers" for some of the columns."""
    if not isinstance(effects, Mapping | None):
        raise TypeError("effects must be a dict, such as {'ac_kw': 'lowers'}")
    columns = {s.name: Known(s.name, s.categories) for s in grid.sensors if s.planned}
    for given, effect in (effects or {}).items():
        if (name := match_column(given, columns)) is None:
            raise ValueError(
                f"effects names {quoted(given)}, which is not a known column "
                f"(those are: {listed(columns) or 'none'})"
            )
        if columns[name].categories:
            raise ValueError(f"{quoted(name)} is text, so it can neither raise nor lower")
        if (sign := _SIGNS.get(str(effect).strip().lower())) is None:
            raise ValueError(
                f"the effect of {quoted(name)} must be 'raises' or 'lowers', not {quoted(effect)}"
            )
        columns[name] = columns[name]._replace(sign=sign)
    return list(columns.values())


def fit_response(grid: Grid, rows: Rows, leads: int, columns: Sequence[Known]) -> Response:
    target, known, hours, _ = EvenRows.of(grid, rows)
    return Response.fit(
        target, known, hours, grid.step / HOUR, leads, columns, grid.sensors[0].name
    )


def free_running(grid: Grid, rows: Rows, response: Response | None) -> Rows:
    """What the members see: the target less the known columns' effect."""
    if response is None:
        return rows
    _, known, hours, places = EvenRows.of(grid, rows)
    values = rows.values.copy()
    values[:, 0] -= response.contribution(known, hours)[places]
    return replace(rows, values=values)
