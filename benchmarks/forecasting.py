"""The forecaster's error and time beside Chronos-2, at length, and in fleets.

`python -m benchmarks forecasting` takes about an hour; `python -m benchmarks.forecasting PART`
runs one part. The public logs are found through TINYML_DATA.
"""

import os
import statistics
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import tinyml
from benchmarks import forecasting_peer as chronos
from benchmarks import forecasting_protocol as protocol
from benchmarks.forecasting_protocol import HORIZONS, Case, Score
from benchmarks.harness import Table, median_times, readable
from examples.simulate_home import ROWS_A_DAY, simulate

# The logs that are timed, each with so many of its inputs.
_TIMED = ("SML2010", 4), ("SML2010", 0), ("Canteen", 3), ("Canteen", 0), ("Livingston", 0)


def cpu_seconds(call: Callable[[], object], rounds: int = 1) -> float:
    """The median CPU time."""
    times = []
    for _ in range(rounds):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return statistics.median(times)


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _header(title: str, *names: str) -> None:
    print(f"\n### {title}\n")
    _row(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|")


def _mean_row(ratios: list[list[float]], blanks_before: int = 0, blanks_after: int = 0) -> None:
    means = (f"{mean:.3f}" for mean in np.exp(np.log(ratios).mean(axis=0)))
    _row("Geometric mean", *[""] * blanks_before, *means, *[""] * blanks_after)


def _fitted(log: pd.DataFrame, horizon: str) -> tinyml.Forecaster:
    return tinyml.Forecaster(log.columns[0], horizon).fit(log)


def _score(case: Case, horizon: str) -> Score:
    return case.score(case.forecasts(_fitted(case.training, horizon).predict))


def accuracy() -> None:
    names = "Last value", "Chronos-2", "tinyml", "Ratio", "Pinball ratio", "Held", "Chronos-2 held"
    for horizon in HORIZONS:
        _header(f"Mean absolute error over {horizon}", "Log", *names)
        ratios = []
        for case in protocol.cases():
            ours, theirs = _score(case, horizon), case.score(chronos.forecasts(case, horizon))
            ratios.append([ours.absolute / theirs.absolute, ours.pinball / theirs.pinball])
            scores = case.score(case.last_value(horizon)), theirs, ours
            _row(
                case.name,
                *(f"{score.absolute:.3f}" for score in scores),
                *(f"{ratio:.2f}" for ratio in ratios[-1]),
                *(f"{score.coverage:.0%}" for score in (ours, theirs)),
            )
        _mean_row(ratios, 3, 2)


def _over_last_value(title: str, cases: list[Case], score: Callable[[Case, str], Score]) -> None:
    names = [f"{what}, {horizon}" for what in ("Error", "Held") for horizon in HORIZONS]
    _header(f"Error over the last value's: {title}", "Log", *names)
    ratios = []
    for case in cases:
        scores = [score(case, horizon) for horizon in HORIZONS]
        plain = [case.score(case.last_value(horizon)) for horizon in HORIZONS]
        ratios.append([a.absolute / b.absolute for a, b in zip(scores, plain, strict=True)])
        held = (f"{each.coverage:.0%}" for each in scores)
        _row(case.name, *(f"{ratio:.2f}" for ratio in ratios[-1]), *held)
    _mean_row(ratios, 0, 2)


def development() -> None:
    _over_last_value("the development series", protocol.development_cases(), _score)


def first_day() -> None:
    """At each origin, a new forecaster is fitted to the last hours, and sees nothing else."""

    def score(hours: int, case: Case, horizon: str) -> Score:
        def predict(history: pd.DataFrame) -> pd.DataFrame:
            log = history[-max(case.leads(f"{hours}h"), 2) :]
            return _fitted(log, horizon).predict(log)

        return case.score(case.forecasts(predict))

    for hours in (1, 24):
        _over_last_value(f"{hours} h of log", protocol.cases(), partial(score, hours))


def peer() -> None:
    with Table("`predict`, 24 hours ahead, beside Chronos-2", "100×") as table:
        cases = {case.name: case for case in protocol.cases()}
        for name, inputs in _TIMED:
            case = cases[name]
            log = case.log.iloc[: case.origins[-1] + 1, : 1 + inputs]
            calls = {
                "tinyml": partial(_fitted(log[: case.split], "24h").predict, log),
                "Chronos-2": partial(chronos.predict, log, case.leads("24h")),
            }
            table.add(f"{name}, {inputs} inputs", median_times(calls, rounds=3))


def scaling() -> None:
    _header(
        "A simulated home, by length", "Log", "Fit, CPU", "Peak memory", "`predict`", "Backtest"
    )
    for name, days in (("a month", 30), ("a year", 365), ("ten years", 3653)):
        log = simulate(days * ROWS_A_DAY)
        model = tinyml.Forecaster("indoor")
        fit = cpu_seconds(lambda: model.fit(log))  # noqa: B023
        predict = cpu_seconds(lambda: model.predict(log), 31)  # noqa: B023
        other = simulate(len(log), seed=1)
        backtest = cpu_seconds(lambda: model.backtest(other, other_room=True))  # noqa: B023
        tracemalloc.start()
        model.fit(log)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        _row(name, readable(fit), f"{peak / 1e6:.0f} MB", readable(predict), readable(backtest))


def _rooms_a_minute(rooms: int, days: int, workers: int) -> None:
    logs = {f"room {seed}": simulate(days * ROWS_A_DAY, seed) for seed in range(rooms)}
    model = tinyml.Forecaster("indoor")
    # Workers start, and import pandas, once for any number of rooms.
    tinyml.fit_many(model, dict(list(logs.items())[: 2 * workers]), n_jobs=workers)
    start = time.perf_counter()
    fleet = tinyml.fit_many(model, logs, n_jobs=workers)
    seconds = time.perf_counter() - start
    assert len(fleet) == rooms
    _row(f"{rooms:,}", days, workers, readable(seconds), f"{60 * rooms / seconds:.0f}")


def workers() -> None:
    _header("From one worker to two", "Rooms", "Days each", "Workers", "Time", "Rooms a minute")
    for count in (1, 2):
        _rooms_a_minute(24, 7, count)


def fleet() -> None:
    _header("A thousand rooms", "Rooms", "Days each", "Workers", "Time", "Rooms a minute")
    _rooms_a_minute(1000, 7, 2)


PUBLIC_PARTS = accuracy, first_day, development, peer
PARTS = {part.__name__: part for part in (*PUBLIC_PARTS, scaling, workers, fleet)}


def run(parts: list[str] | None = None) -> None:
    tinyml.set_num_threads(1)
    warnings.simplefilter("ignore", tinyml.ReadingWarning)
    for name in parts or PARTS:
        if PARTS[name] in PUBLIC_PARTS and not os.environ.get("TINYML_DATA"):
            print(f"\nSkipped {name}: TINYML_DATA is not set.")
        else:
            PARTS[name]()


if __name__ == "__main__":
    run(sys.argv[1:])
