"""A forecaster's results as pandas objects."""

from datetime import timedelta
from typing import Any

import numpy as np

from tinyml.forecasting.fitted import Fitted, Forecast
from tinyml.forecasting.logs import open_log
from tinyml.forecasting.planning.schedule import Schedule
from tinyml.forecasting.response import Response
from tinyml.readings.clock import Clock
from tinyml.readings.report import Report
from tinyml.runtime.extras import needs
from tinyml.tables.frames import time_index

with needs("tables"):
    import pandas as pd

_COLUMNS = pd.Index(Forecast._fields[1:])


def forecast_frame(forecast: Forecast, clock: Clock) -> pd.DataFrame:
    values = np.column_stack(forecast[1:])
    return pd.DataFrame(values, time_index(forecast.time, clock), _COLUMNS.copy(), copy=False)


def schedule_frame(schedule: Schedule, clock: Clock) -> pd.DataFrame:
    values = np.column_stack(list(schedule.columns.values()))
    frame = pd.DataFrame(values, time_index(schedule.time, clock), list(schedule.columns))
    frame.attrs.update(schedule.totals.items())
    return frame


def response_frame(response: Response, z: float, step: timedelta) -> pd.DataFrame:
    names = [label + end for label in response.labels for end in ("", "_lower", "_upper")]
    leads = pd.timedelta_range(step, periods=response.leads, freq=step, name="lead")
    return pd.DataFrame(response.table(z).T.reshape(len(leads), -1), leads, names)


def recent_target(fitted: Fitted, log: Any) -> "pd.Series[float]":
    """The end of the target on the grid, with NaN in its long gaps, to draw before a forecast."""
    grid, report = fitted.grid, Report()
    rows = fitted.rows(open_log(log, "the log", report, grid.clock), report)
    shown = rows.ticks >= rows.ticks[-1] - max(
        3 * fitted.reach.lookback // 2, 4 * fitted.reach.leads
    )
    values = np.where(rows.fresh[shown, 0], rows.values[shown, 0], np.nan)
    index = time_index(grid.time_of(rows.ticks[shown]), grid.clock)
    return pd.Series(values, index, name=grid.sensors[0].name)
