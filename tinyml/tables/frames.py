"""A DataFrame, or a file through `read_log`, as a log of readings; and times back as an index."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml.readings.clock import Clock, Integers
from tinyml.readings.log import Log
from tinyml.readings.report import listed
from tinyml.runtime.extras import needs

with needs("tables"):
    import pandas as pd

_IN_UTC = pd.DatetimeTZDtype("us", "UTC")
_FEW_ROWS = 5000


def as_frame(table: Any, what: str) -> pd.DataFrame:
    """A DataFrame on rising, distinct times, from a DataFrame, a Series or a log's path."""
    if isinstance(table, str | os.PathLike):
        from tinyml.tables.log import read_log

        return read_log(table)
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"{what} must be a DataFrame, a dict or a path, not {type(table).__name__}")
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


def as_log(frame: pd.DataFrame, choose_rows: Callable[[Integers], slice] | None = None) -> Log:
    """The arrays of a frame from `as_frame`. `choose_rows` is given the times of all rows."""
    index: Any = frame.index
    times = np.asarray(index.asi8.view(f"datetime64[{index.unit}]"), "datetime64[us]").view(
        np.int64
    )
    chosen = choose_rows(times) if choose_rows else slice(None)
    rows, names = frame.iloc[chosen], map(str, frame.columns.tolist())
    # A few rows of numbers convert at one go sooner than pandas can tell their types.
    block = rows.to_numpy() if len(rows) <= _FEW_ROWS else None
    if block is not None and block.dtype.kind in "biuf":
        columns: Any = block.astype(np.float64).T
    else:
        rows.attrs = {}  # Or pandas would copy them for each column.
        columns = [column for _, column in rows.items()]
    about = frame.attrs
    return Log(
        Clock.of(index.tz),
        times[chosen],
        dict(zip(names, columns, strict=True)),
        about.get("held"),
        about.get("units", {}),
        about.get("aliases", {}),
    )


def time_index(times: Any, clock: Clock) -> pd.DatetimeIndex:
    if clock.zone is None:
        return pd.DatetimeIndex(times.view("datetime64[us]"), name="time", copy=False)
    in_utc = pd.DatetimeIndex(times.view("datetime64[us]"), dtype=_IN_UTC, name="time")
    return in_utc.tz_convert(clock.zone)
