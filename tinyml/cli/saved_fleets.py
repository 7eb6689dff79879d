"""`forecast --by`, and `predict` and `evaluate` for the fleet that it saves.

A room that fails is reported and the others go on. The command fails only if all rooms do.
"""

import json
import sys
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from typing import Any

from tinyml.cli.forecast_text import backtest_values, error_lines
from tinyml.cli.printing import print_csv, print_report
from tinyml.cli.saved_forecasters import FLOAT_FORMAT, fit_and_test, plan_options, refuse_target
from tinyml.cli.table_options import table_options
from tinyml.forecasting.backtest import BASELINES
from tinyml.forecasting.fleet import Fleet, for_each
from tinyml.forecasting.forecaster import Forecaster
from tinyml.readings.names import match_column
from tinyml.readings.report import count, listed, quoted
from tinyml.runtime.extras import needs
from tinyml.tables.log import read_log, read_logs_by
from tinyml.tables.progress import progress_bar
from tinyml.tables.table import read_table

with needs("tables"):
    import pandas as pd

Frames = dict[str, pd.DataFrame]


def train(model: Forecaster, arguments: Namespace) -> None:
    logs = _read(arguments.by, arguments)
    plans = _plans(arguments.by, arguments, logs)
    with progress_bar("Training", len(logs)) as advance:
        results, errors = for_each(partial(fit_and_test, model), logs, arguments.jobs, advance)
    _report(errors, results)
    fleet = Fleet({name: result[0] for name, result in results.items()}, errors, arguments.by)
    if arguments.save:
        fleet.save(arguments.save)
    print_report(
        f"{quoted(name)}: {note}" for name, result in results.items() for note in result[2]
    )
    if tables := {name: table for name, (_, table, _) in results.items() if table is not None}:
        print_report(["", *_score_lines(arguments.by, tables), ""])
        _plot(tables, arguments)
    if arguments.future or not arguments.known:
        _print_forecasts(fleet, {name: logs[name] for name in fleet}, plans)


def predict(fleet: Fleet, arguments: Namespace) -> None:
    logs = _read(by := _column(fleet), arguments)
    _print_forecasts(fleet, logs, _plans(by, arguments, logs))


def evaluate(fleet: Fleet, arguments: Namespace) -> None:
    refuse_target(arguments)
    logs = _read(by := _column(fleet), arguments)
    tables = fleet.backtest(logs, other_room=arguments.other_room)
    _plot(tables, arguments)
    if arguments.json:
        target = next(iter(fleet.values())).target_
        print(json.dumps({name: backtest_values(table, target) for name, table in tables.items()}))
    else:
        print_report(_score_lines(by, tables), sys.stdout)


def _column(fleet: Fleet) -> str:
    if fleet.by is None or not all(isinstance(model, Forecaster) for model in fleet.values()):
        raise ValueError(
            "only a fleet of forecasters whose `by` names the column of rooms can take files; "
            "use this one from Python, through tinyml.load"
        )
    return fleet.by


def _read(by: str, arguments: Namespace) -> Frames:
    logs, report = read_logs_by(arguments.files, by, **table_options(arguments))
    print_report(report)
    return logs


def _plans(by: str, arguments: Namespace, logs: Frames) -> Frames:
    """Each room's plan. A plan without the column of rooms is for all of them."""
    if not arguments.future:
        return {}
    options = plan_options(arguments, next(iter(logs.values())))
    if match_column(by, read_table(arguments.future, **options).columns) is None:
        return dict.fromkeys(logs, read_log(arguments.future, **options))
    return read_logs_by(arguments.future, by, **options)[0]


def _report(errors: Mapping[str, str], results: Mapping[str, Any]) -> None:
    lines = [f"{quoted(name)}: {error}" for name, error in errors.items()]
    if not results:
        raise ValueError(f"no room succeeded; {lines[0]}")
    print_report(f"left out {line}" for line in lines)


def _print_forecasts(fleet: Fleet, logs: Frames, plans: Frames) -> None:
    forecasts = fleet.predict(logs, plans or None)
    table = pd.concat(forecasts, names=[fleet.by])
    print_csv(table, index=True, float_format=FLOAT_FORMAT)


def _score_lines(by: str, tables: Frames) -> list[str]:
    means = {name: table.mean() for name, table in tables.items()}
    lost = [name for name, row in means.items() if row[list(BASELINES)].min() <= row["model"]]
    verdict = f"A baseline wins in {len(lost):,} of {len(means):,}: {listed(lost)}."
    return [
        f"Backtest: mean absolute error over all leads, for {count(len(means), 'model')}",
        *error_lines(by, means),
        verdict if lost else "Every model beats every baseline.",
    ]


def _plot(tables: Frames, arguments: Namespace) -> None:
    if arguments.plot:
        from tinyml.plots.forecasts import plot_fleet

        plot_fleet(arguments.plot, tables)
