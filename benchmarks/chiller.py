"""Steps learnt from simulated plants' logs, beside a softmax regression that is told each rule.

The recipe was chosen on the plants of `DESIGN`: `python -m benchmarks.chiller design`. Those of
`REPORTED` have other rules and seeds. `python -m benchmarks.chiller time` gives only the times.
"""

import runpy
import sys
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tinyml

PLANT = runpy.run_path(Path(__file__).parents[1] / "examples/simulate_plant.py")


def change(name, span):
    return lambda log: log[name] - log[name].shift(freq=span).reindex(log.index).bfill()


def mean(name, span):
    return lambda log: log[name].rolling(span).mean()


def fading_mean(name, halflife):
    return lambda log: log[name].ewm(halflife=halflife, times=log.index).mean()


def above_mean(name, span):
    return lambda log: log[name] - mean(name, span)(log)


def peak(name, span):
    return lambda log: log[name].rolling(span).max()


def hours(first, end):
    return lambda log: (log.index.hour - first) % 24 < (end - first) % 24


def daily(hour):
    return lambda log: np.cos(2 * np.pi * (log.index.hour + log.index.minute / 60 - hour) / 24)


def weekend(log):
    return log.index.day_of_week >= 5


class Plant(NamedTuple):
    rule: list  # What the operator goes by beside the racks: a weight, and a function of the log.
    minutes: int = 30
    days: int = 120
    further: int = 0  # Sensors that the operator ignores, unless the rule names them.
    habits: dict | None = None  # Arguments of `operate`.
    damage: str = ""


LOAD, OUTSIDE, HUMIDITY = "load_kw", "outside_temp", "humidity"
DESIGN = {
    "load over 1h": Plant([(0.8, change(LOAD, "1h"))]),
    "load over 2h, weather over 6h": Plant(
        [(0.7, change(LOAD, "2h")), (0.5, mean(OUTSIDE, "6h"))], 15, 60
    ),
    "working hours": Plant([(0.7, change(LOAD, "30min")), (0.4, hours(8, 18))], 15, 60, 5),
    "no history": Plant([(0.6, mean(HUMIDITY, "1s"))], habits={"patience": 0.8}),
    "rests": Plant([(0.8, change(LOAD, "1h"))], habits={"rest": 2}),
    "looks every 30min": Plant([(0.8, change(LOAD, "1h"))], 10, 60, habits={"looks": 3}),
    "short log": Plant([(0.8, change(OUTSIDE, "3h"))], days=30, further=5),
    "dropped rows": Plant([(0.8, change(LOAD, "1h"))], 10, 60, damage="rows"),
    "afternoons, dropped rows": Plant(
        [(0.6, change(LOAD, "1h")), (0.5, hours(15, 19))], 20, 100, damage="rows"
    ),
    "broken sensors": Plant([(0.6, change(LOAD, "2h")), (0.4, daily(14))], damage="sensors"),
}
REPORTED = {
    "load over 90min, humidity over 4h": Plant(
        [(0.7, change(LOAD, "90min")), (0.4, change(HUMIDITY, "4h"))]
    ),
    "load over 5h": Plant([(0.9, change(LOAD, "5h"))], 60, 240),
    "load over 25min, 10 sensors, a year": Plant(
        [(0.6, change(LOAD, "25min")), (0.5, mean(OUTSIDE, "3h"))], 5, 365, 6
    ),
    "fading mean of the weather": Plant(
        [(0.6, fading_mean(OUTSIDE, "2h")), (0.6, change(LOAD, "20min"))], 10, 60, 3
    ),
    "load above its 12h mean": Plant([(0.9, above_mean(LOAD, "12h"))], further=6),
    "nights and weekends": Plant(
        [(-0.4, hours(22, 6)), (-0.3, weekend), (0.6, change(LOAD, "1h"))]
    ),
    "peak load of 3h": Plant([(0.5, peak(LOAD, "3h")), (0.6, change(OUTSIDE, "1h"))], 20, 90),
    "rests for an hour": Plant([(0.8, change(LOAD, "45min"))], 15, 90, habits={"rest": 4}),
    "looks once an hour": Plant([(0.8, change(LOAD, "2h"))], 15, 120, 2, {"looks": 4}),
    "four reasons": Plant(
        [
            (0.5, change(LOAD, "2h")),
            (0.4, change(OUTSIDE, "1h")),
            (0.4, mean(HUMIDITY, "24h")),
            (-0.4, change("sensor_2", "30min")),
        ],
        further=4,
    ),
    "erratic operator": Plant(
        [(0.7, change(OUTSIDE, "2h")), (0.3, daily(11))], habits={"noise": 0.8, "patience": 1.8}
    ),
    "six weeks, exact operator": Plant(
        [(0.8, change(LOAD, "3h"))], days=42, further=2, habits={"noise": 0.1}
    ),
    "a fifth of the rows lost": Plant(
        [(0.7, change(LOAD, "2h")), (0.4, hours(6, 10))], 15, 90, damage="rows"
    ),
    "outages and error codes": Plant(
        [(0.7, change(LOAD, "1h")), (0.5, mean(OUTSIDE, "8h"))], further=3, damage="sensors"
    ),
}


def simulate(plant, seed):
    """The log, the operator's true features, and their steps."""
    random, habits = np.random.default_rng(seed), plant.habits or {}
    log = PLANT["surroundings"](plant.days, plant.minutes, random, plant.further)
    reasons = np.column_stack([np.asarray(reason(log), float) for _, reason in plant.rule])
    reasons = (reasons - reasons.mean(axis=0)) / reasons.std(axis=0)
    PLANT["operate"](log, reasons @ [weight for weight, _ in plant.rule], random, **habits)
    steps = log["setpoint"].diff().shift(-1).to_numpy()
    truth = [reasons, log["rack_temp"]]
    if rest := habits.get("rest"):
        truth.append((log["setpoint"].diff().abs() > 0).rolling(rest, min_periods=1).max())
    if looks := habits.get("looks"):
        truth.append(np.arange(len(log)) % looks == 0)
    kept = np.arange(len(log)) < len(log) - 1
    if plant.damage == "rows":
        kept &= random.random(len(log)) > 0.2
        log.index += pd.to_timedelta(random.integers(-20, 20, len(log)), "s")
    elif plant.damage == "sensors":
        for name in log:
            log.loc[random.random(len(log)) < 0.003, name] = random.choice([0, -127, 65535, np.nan])
            for start in random.integers(len(log), size=3):
                log.loc[log.index[start : start + 24], name] = np.nan
        kept[len(log) // 3 : len(log) // 3 + 200] = False
    return log[kept], np.column_stack(truth)[kept], steps[kept]


def compare(plant, seed, class_weight):
    """Both learn from the first 70% of the rows. The peer gets the true features undamaged."""
    log, truth, steps = simulate(plant, seed)
    split = len(log) * 7 // 10
    model = tinyml.TableClassifier("setpoint", steps=True, class_weight=class_weight)
    ours = model.fit(log[:split]).predict(log)[split:].astype(float)
    peer = make_pipeline(
        StandardScaler(), LogisticRegression(C=100, class_weight=class_weight, max_iter=2000)
    )
    told = peer.fit(truth[:split], 2 * steps[:split]).predict(truth[split:]) / 2
    steps = steps[split:]
    scores = [
        100 * balanced_accuracy_score(2 * steps, (2 * guess).round()) for guess in (ours, told)
    ]
    return *scores, np.count_nonzero(ours * steps < 0), np.count_nonzero(steps)


def accuracy(plants, first_seed):
    print("| Hidden rule | tinyml | Told the rule | tinyml, balanced | Told, balanced |")
    print("|---|--:|--:|--:|--:|")
    results = []
    for number, (name, plant) in enumerate(plants.items()):
        seeds = first_seed + 10 * number + np.arange(3)
        runs = np.array([[compare(plant, seed, w) for seed in seeds] for w in (None, "balanced")])
        print(
            f"| {name} |",
            " | ".join(f"{x:.1f}" for x in runs.mean(axis=1)[:, :2].flat),
            "|",
            flush=True,
        )
        results.append(runs)
    for name, runs in zip(("plain", "balanced"), np.concatenate(results, axis=1), strict=True):
        gaps, (wrong, steps) = runs[:, 1] - runs[:, 0], runs[:, 2:].sum(axis=0)
        print(
            f"{name}: behind by {gaps.mean():.1f} points on average, by over 5 in "
            f"{(gaps > 5).sum()} of {len(gaps)} logs and at worst by {gaps.max():.1f}; "
            f"{wrong:.0f} of {steps:.0f} steps go the wrong way, "
            f"at worst {np.max(runs[:, 2] / runs[:, 3]):.2%} in one log"
        )


def timing():
    log = simulate(REPORTED["load over 25min, 10 sensors, a year"], 0)[0]
    model = tinyml.TableClassifier("setpoint", steps=True)
    rows = list(zip(log.index[:2000], log[:2000].to_dict("records"), strict=True))

    def stream():
        running = model.stream()
        return [running.update(*row) for row in rows]

    for name, call in {
        f"fit, {len(log):,} rows": lambda: model.fit(log),
        "validate, 5 folds": lambda: model.validate(log),
        "decide": lambda: model.decide(log),
        f"stream, {len(rows):,} rows": stream,
    }.items():
        start = time.perf_counter()
        call()
        print(f"{name}: {time.perf_counter() - start:.3f} s")


def run(part=None):
    with warnings.catch_warnings(action="ignore"):
        if part == "design":
            accuracy(DESIGN, 0)
        elif part != "time":
            accuracy(REPORTED, 1000)
        if part != "design":
            timing()


if __name__ == "__main__":
    run(*sys.argv[1:])
