"""Effects and schedules on simulated homes whose truth is known, and the time of a plan.

No recipe was chosen on these seeds.
"""

import warnings
from collections import defaultdict

import numpy as np

import tinyml
from benchmarks.harness import median_times, readable
from tests.control import closed_loop
from tests.control.simulated_homes import Home, varied_homes

FIRST_SEED = 20_000
LOG_DAYS, LOOP_DAYS, HOURS_AHEAD = 35, 3, 12
ORIGINS, HOURS_BETWEEN_ORIGINS = 15, 5


def columns(home: Home, known: str) -> dict:
    log = home.log()
    return {name: log[name] for name in ("time", "indoor", "outdoor", known)}


def fitted(home: Home, known: str = "power", **settings: object) -> tinyml.Forecaster:
    settings |= {"known": ["outdoor", known], "step": f"{home.step}min"}
    return tinyml.Forecaster("indoor", **settings).fit(columns(home, known))


def opposite_plans(home: Home, known: str) -> list[tuple[object, dict]]:
    """Two values of the known column, each beside what it means to the home."""
    steps = 180 // home.step
    if known == "power":
        return [(power, {"power": [power] * steps}) for power in (home.most_power, 0)]
    if known == "set_point":
        return [(each, {"set_point": [each] * steps}) for each in (home.usual + 2, home.usual - 2)]
    eco = home.set_point[home.saving.argmax()]
    return [("comfort", {"set_point": [home.usual] * steps}), ("eco", {"set_point": [eco] * steps})]


def score_effect(home: Home, known: str) -> tuple[float, float, float]:
    """At 3 hours: the effect over the truth (NaN if not told), the coverage and the warnings."""
    home.run(hours=24 * LOG_DAYS)
    # The networks have no part in an effect, and would take most of the time.
    forecaster, ends, held, warned = fitted(home, known, networks=0), [], [], []
    for _ in range(ORIGINS):
        home.run(hours=HOURS_BETWEEN_ORIGINS)
        for value, meaning in opposite_plans(home, known):
            plan = {"outdoor": home.future(3)["outdoor"], known: value}
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                forecast = forecaster.predict(columns(home, known), plan)
            truth = home.outcome(**meaning)[-1]
            ends.append((forecast["forecast"][-1], truth))
            held.append(forecast["lower"][-1] <= truth <= forecast["upper"][-1])
            warned.append(any("habit" in str(each.message) for each in caught))
    ours, true = np.sum(ends[::2], axis=0) - np.sum(ends[1::2], axis=0)
    told = not any("cannot tell" in line and known in line for line in forecaster.report_)
    return ours / true if told else np.nan, np.mean(held), np.mean(warned)


def effects() -> None:
    groups = defaultdict(list)
    for known, count, schedules in (
        ("power", 64, ("fixed", "setback")),
        ("power", 16, ("varied",)),
        ("set_point", 16, ("setback",)),
        ("mode", 16, ("setback",)),
    ):
        for name, home in varied_homes(FIRST_SEED, count, schedules):
            groups[known, name.split(", ", 1)[1]].append(score_effect(home, known))
    print("\n### The effect of a plan after 3 hours, on simulated homes\n")
    print(
        "| Known | Thermostat | Homes | Told | Median error | Within 15% | Interval held | Warned |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for (known, kind), scores in groups.items():
        ratios, held, warned = np.transpose(scores)
        errors = abs(ratios[~np.isnan(ratios)] - 1)
        median = f"{np.median(errors):.0%}" if len(errors) else ""
        cells = known, kind, len(scores), len(errors), median, np.sum(errors <= 0.15)
        print(f"| {' | '.join(map(str, cells))} | {held.mean():.0%} | {warned.mean():.0%} |")


def savings() -> None:
    groups, refused = defaultdict(list), defaultdict(int)
    for name, home in varied_homes(FIRST_SEED + 1000, 32, steps=(15,)):
        home.run(hours=24 * LOG_DAYS)
        forecaster, kind = fitted(home, horizon=f"{HOURS_AHEAD}h"), name.split(", ", 1)[1]
        home.run(set_point=[home.usual] * 96)  # So that none starts from a setback.
        try:
            ours = closed_loop.by_planner(home, LOOP_DAYS, forecaster, HOURS_AHEAD)
        except ValueError as error:
            if "cannot tell" not in str(error):
                raise
            refused[kind] += 1
            continue
        perfect = closed_loop.by_perfect_knowledge(home, LOOP_DAYS, HOURS_AHEAD)
        for group in (kind, "all"):
            groups[group].append([closed_loop.by_thermostat(home, LOOP_DAYS), ours, perfect])
    print("\n### Planning every half hour, on simulated homes\n")
    print("| Log | Homes | Saved | Of the most possible | K·h a day outside | A thermostat's |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind, outcomes in sorted(groups.items(), reverse=True):
        (plain, ours, perfect), (plain_outside, outside, _) = np.transpose(outcomes)
        shares = (plain - ours) / (plain - perfect)
        print(
            f"| {kind} | {len(plain)} | {np.mean(1 - ours / plain):.0%} "
            f"| {shares.mean():.0%} (least {shares.min():.0%}) "
            f"| {outside.mean():.2f} (most {outside.max():.2f}) | {plain_outside.mean():.2f} |"
        )
    print(f"\nRefused, since the log cannot tell: {dict(refused)}")


def speed() -> None:
    home = Home(FIRST_SEED, cooled=True, controller="on/off", schedule="setback")
    home.run(hours=24 * 30)
    forecaster, log, future = fitted(home, horizon="24h"), columns(home, "power"), home.future(24)
    future |= {"price": closed_loop.tariff(future["time"]), "power": np.ones(96)}
    goal = {"comfort": closed_loop.band(home), "price": "price"}
    times = median_times(
        {
            "predict": lambda: forecaster.predict(log, future),
            "plan, a range": lambda: forecaster.plan(
                log, future, control={"power": (0, home.most_power)}, **goal
            ),
            "plan, on or off": lambda: forecaster.plan(
                log, future, control={"power": [0, home.most_power]}, **goal
            ),
        },
        rounds=3,
    )
    print("\n### 24 hours ahead, every 15 minutes, from dicts of arrays\n")
    for name, seconds in times.items():
        print(f"{name}: {readable(seconds)}, {seconds / times['predict']:.1f}× predict")


def run() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        speed()
        effects()
        savings()
