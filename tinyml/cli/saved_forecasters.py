"""`forecast`, `predict` and `evaluate` for one Forecaster."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tinyml.cli.forecast_text import backtest_lines, backtest_values
from tinyml.cli.printing import print_csv, print_report
from tinyml.cli.table_options import table_options
from tinyml.forecasting.forecaster import Forecaster
from tinyml.forecasting.frames import recent_target
from tinyml.forecasting.timing import TooLittleData
from tinyml.readings.report import collected_cautions, report_of
from tinyml.tables.log import read_log
from tinyml.tables.progress import progress_bar

if TYPE_CHECKING:
    import pandas as pd

# Enough for a meter's count, and few enough to hide float32's noise.
FLOAT_FORMAT = "%.7g"


def train(model: Forecaster, arguments: Namespace) -> None:
    log = _read(arguments.files, arguments)
    plan = read_plan(arguments, log)
    with progress_bar("Training", 2) as advance:
        model, table, notes = fit_and_test(model, log, advance)
    # The model is kept even if the end of the log, or the plan, allows no forecast.
    if arguments.save:
        model.save(arguments.save)
    forecast = None if arguments.known and plan is None else model.predict(log, plan)
    print_report(dict.fromkeys([*report_of(log), *model.report_, *notes]))
    if table is not None:
        print_report(["", *backtest_lines(table, model.target_), ""])
    _plot(model, log, forecast, table, arguments)
    if forecast is None:
        print_report(["no forecast without a plan: give 'tinyml predict' one with --future"])
    else:
        print_csv(forecast, index=True, float_format=FLOAT_FORMAT)


def fit_and_test(
    model: Forecaster, log: "pd.DataFrame", advance: Callable[[float], object] = float
) -> "tuple[Forecaster, pd.DataFrame | None, list[str]]":
    """A fitted copy of `model`, its backtest if there can be one, and what was left out."""
    with collected_cautions() as notes:
        model = Forecaster(**model.get_params()).fit(log, progress=advance)
    try:
        with collected_cautions():  # The same log, so the same again.
            return model, model.backtest(log, progress=advance), notes
    except TooLittleData as reason:
        return model, None, [*notes, str(reason)]


def predict(model: Forecaster, arguments: Namespace) -> None:
    log = _read(arguments.files, arguments)
    forecast = model.predict(log, read_plan(arguments, log))
    print_report(report_of(log))
    print_csv(forecast, index=True, float_format=FLOAT_FORMAT)


def evaluate(model: Forecaster, arguments: Namespace) -> None:
    refuse_target(arguments)
    log = _read(arguments.files, arguments)
    with progress_bar("Backtest", 1) as advance:
        table = model.backtest(log, other_room=arguments.other_room, progress=advance)
    print_report(report_of(log))
    _plot(model, log, None, table, arguments)
    if arguments.json:
        print(json.dumps(backtest_values(table, model.target_)))
    else:
        print_report(backtest_lines(table, model.target_), sys.stdout)


def refuse_target(arguments: Namespace) -> None:
    if arguments.target:
        raise ValueError("--target is for classifiers; a forecaster knows its own")


def plan_options(arguments: Namespace, log: "pd.DataFrame") -> dict[str, Any]:
    """A plan is often typed by hand, so it need not share the log's form, nor state its zone."""
    options = table_options(arguments)
    zone = options["timezone"] or getattr(log.index, "tz", None)
    return options | {"timezone": zone, "time": None, "sheet": None}


def read_plan(arguments: Namespace, log: "pd.DataFrame") -> "pd.DataFrame | None":
    if not arguments.future:
        return None
    plan = read_log(arguments.future, **plan_options(arguments, log))
    log.attrs["report"] = [*report_of(log), *(f"plan: {line}" for line in report_of(plan))]
    return plan


def _read(paths: list[str], arguments: Namespace) -> "pd.DataFrame":
    return read_log(paths, **table_options(arguments))


def _plot(
    model: Forecaster,
    log: "pd.DataFrame",
    forecast: "pd.DataFrame | None",
    table: "pd.DataFrame | None",
    arguments: Namespace,
) -> None:
    if arguments.plot:
        from tinyml.plots.forecasts import plot_forecast

        history = recent_target(model._fitted, log)
        if forecast is not None:  # The log may go on into its plan.
            history = history[history.index < forecast.index[0]]
        plot_forecast(arguments.plot, history, forecast, table)
