"""The forecaster's error on public logs, and its time beside a peer, at length and in fleets.

`python -m benchmarks forecasting` takes about an hour; `python -m benchmarks.forecasting PART`
runs one part. The public logs are found through TINYML_DATA.
"""

import os
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable

import numpy as np

import tinyml
from benchmarks import forecasting_protocol as protocol
from benchmarks.harness import Table, median_times, readable
from examples.simulate_home import ROWS_A_DAY, simulate


def cpu_seconds(call: Callable[[], object], rounds: int = 1) -> float:
    """The median CPU time. A fit takes the peer minutes, too long to ask for an idle machine."""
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


def accuracy() -> None:
    _errors("the four reported logs", protocol.cases())
    print("\nTarget: a mean of at most 0.90 of ridge, and never over 1.1 times the last value.")


def development() -> None:
    _errors("other public series", protocol.development_cases(), every=7)
    _errors("simulated homes", protocol.simulated_cases(), every=7)


def _errors(title: str, cases: list[protocol.Case], every: int = 1) -> None:
    """Every forecast comes from `predict` on the log up to its origin."""
    names = "Last value", "Ridge", "tinyml", "No networks", "tinyml / ridge", "Coverage"
    _header(f"Mean absolute error: {title}", "Log", *names)
    ratios = []
    for case in cases:
        case.test = case.test[::every]
        errors = [case.error(protocol.last_value(case)), case.error(protocol.ridge(case))]
        coverages = []
        for networks in (3, 0):
            model = case.forecaster().set_params(networks=networks).fit(case.log[: case.split])
            answers = [model.predict(case.log[: origin + 1]) for origin in case.test]
            forecast, lower, upper = np.array(answers).transpose(2, 0, 1)
            errors.append(case.error(forecast))
            coverages.append(
                np.mean((lower <= case.truth(case.test)) & (case.truth(case.test) <= upper))
            )
        ratios.append(np.divide(errors, errors[1]))
        cells = (f"{error:.3f}" for error in errors)
        _row(case.name, *cells, f"{ratios[-1][2]:.2f}", f"{coverages[0]:.0%}")
    means = np.exp(np.log(ratios).mean(axis=0))
    _row("Geometric mean, over ridge", *(f"{mean:.3f}" for mean in means), "", "")


def peer() -> None:
    from benchmarks.forecasting_peer import Peer

    with Table("Time beside neuralforecast's LSTM", "fit 20×, predict 10×") as table:
        for case in protocol.cases()[:3]:
            _race(table, case, Peer(case))


def _race(table: Table, case: protocol.Case, theirs) -> None:
    ours, log = case.forecaster(), case.log[: case.split]
    fits = {
        "tinyml": cpu_seconds(lambda: ours.fit(log), 3),
        "neuralforecast": cpu_seconds(theirs.fit),
    }
    error = case.error(theirs.predict(theirs.histories(case.test)))
    rows = len(log.dropna())
    table.add(f"fit {case.name}, {rows:,} rows", fits, f"its mean absolute error: {error:.3f}")
    history, window = case.log[: case.test[0] + 1], theirs.histories(case.test[:1])
    calls = {
        "tinyml": lambda: ours.predict(history),
        "neuralforecast": lambda: theirs.predict(window),
    }
    table.add(f"predict {case.name}", median_times(calls, rounds=31))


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
        backtest = cpu_seconds(lambda: model.backtest(other))  # noqa: B023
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


PARTS = {part.__name__: part for part in (accuracy, development, peer, scaling, workers, fleet)}


def run(parts: list[str] | None = None) -> None:
    tinyml.set_num_threads(1)
    for name in parts or PARTS:
        if name in ("accuracy", "development", "peer") and not os.environ.get("TINYML_DATA"):
            print(f"\nSkipped {name}: TINYML_DATA is not set.")
        else:
            PARTS[name]()


if __name__ == "__main__":
    run(sys.argv[1:])
