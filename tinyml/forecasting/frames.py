"""DataFrames to arrays and back. This is the forecaster's only door to pandas."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyml.forecasting.fitted import Fitted, Forecast
from tinyml.forecasting.survey import Log
from tinyml.readings.clock import Clock, Integers
from tinyml.readings.names import match_column
from tinyml.readings.report import listed
from tinyml.runtime.extras import needs

with needs("tables"):
    import pandas as pd

_COLUMNS = pd.Index(Forecast._fields[1:])
_IN_UTC = pd.DatetimeTZDtype("us", "UTC")
_FEW_ROWS = 2000


def as_frame(table: Any, what: str) -> pd.DataFrame:
    """A DataFrame on rising, distinct times, from a DataFrame, a Series or a log's path."""
    if isinstance(table, str | os.PathLike):
        from tinyml.tables.log import read_log

        return read_log(table)
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"{what} must be a DataFrame or a path, not {type(table).__name__}")
    if not isinstance(frame.index, pd.DatetimeIndex):
        dated = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]
        if len(dated) != 1:
            raise TypeError(f"{what} needs a DatetimeIndex, as tinyml.read_log gives")
        frame = frame.set_index(dated[0])
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()]
        raise ValueError(f"{what} has more than one column named {listed(repeated.unique())}")
    if not (frame.index.is_monotonic_increasing and frame.index.is_unique):
        # As in a file: a value beats a missing one, and the later row the earlier.
        attrs, frame = frame.attrs, frame.groupby(level=0).last()
        frame.attrs = attrs
    if not len(frame):
        raise ValueError(f"{what} has no rows")
    return frame


def history_and_plan(history: Any, future: Any, target: str) -> tuple[pd.DataFrame, Any]:
    """One sheet may be both, with its plan in rows after the target's last reading."""
    frame = as_frame(history, "the history")
    if future is None or isinstance(future, Mapping):
        return frame, future
    plan, name = as_frame(future, "the plan"), match_column(target, frame.columns)
    if name is not None and plan.index[-1] == frame.index[-1]:
        column = frame.iloc[:, list(map(str, frame.columns)).index(name)]
        frame = frame.loc[: column.last_valid_index()]
    return frame, plan


def _instants(index: Any) -> Any:
    """A view of the times, in UTC if they have a zone."""
    return index.asi8.view(f"datetime64[{index.unit}]")


def times_of(frame: pd.DataFrame) -> Integers:
    return np.asarray(_instants(frame.index), "datetime64[us]").view(np.int64)


def rows_before_last(frame: pd.DataFrame, span: int) -> int:
    """How many rows come before the last `span` microseconds."""
    times = _instants(frame.index)
    return int(times.searchsorted((times[-1] - np.timedelta64(span, "us")).astype(times.dtype)))


def as_log(frame: pd.DataFrame, first: int = 0) -> Log:
    """The arrays of a frame from `as_frame`, from the row `first` on."""
    rows, names = frame.iloc[first:], map(str, frame.columns.tolist())
    # A few rows of numbers convert at one go sooner than pandas can tell their types.
    block = rows.to_numpy() if len(rows) <= _FEW_ROWS else None
    if block is not None and block.dtype.kind in "biuf":
        columns: Any = block.astype(np.float64).T
    else:
        rows.attrs = {}  # Or pandas would copy them for each column.
        columns = [column for _, column in rows.items()]
    clock, held = Clock.of(getattr(frame.index, "tz", None)), frame.attrs.get("held")
    return Log(clock, times_of(rows), dict(zip(names, columns, strict=True)), held)


def time_index(times: Any, clock: Clock) -> pd.DatetimeIndex:
    if clock.zone is None:
        return pd.DatetimeIndex(times.view("datetime64[us]"), name="time", copy=False)
    in_utc = pd.DatetimeIndex(times.view("datetime64[us]"), dtype=_IN_UTC, name="time")
    return in_utc.tz_convert(clock.zone)


def forecast_frame(forecast: Forecast, clock: Clock) -> pd.DataFrame:
    values = np.column_stack(forecast[1:])
    return pd.DataFrame(values, time_index(forecast.time, clock), _COLUMNS.copy(), copy=False)


def recent_target(fitted: Fitted, log: pd.DataFrame) -> "pd.Series[float]":
    """The end of the target on the grid, with NaN in its long gaps, to draw before a forecast."""
    grid, rows = fitted.grid, fitted.grid.rows(fitted.readings(as_log(log), "the log"))
    shown = rows.ticks >= rows.ticks[-1] - max(
        3 * fitted.reach.lookback // 2, 4 * fitted.reach.leads
    )
    values = np.where(rows.fresh[shown, 0], rows.values[shown, 0], np.nan)
    index = time_index(grid.time_of(rows.ticks[shown]), grid.clock)
    return pd.Series(values, index, name=grid.sensors[0].name)
