"""A simulated home under a tariff, run by its thermostat, a planner, or perfect knowledge."""

from typing import NamedTuple

import numpy as np

PEAK_HOURS, PEAK_PRICE = (16, 21), 3.0


class Outcome(NamedTuple):
    cost: float  # Each day.
    discomfort: float  # K·h outside the band, each day.


def band(home):
    """Three degrees wide. The thermostat is set half a degree inside its cheaper end."""
    return (20.5, 23.5) if home.sign > 0 else (21.5, 24.5)


def tariff(times):
    """For the steps that end at these times."""
    hour = (times - times.astype("datetime64[D]")) / np.timedelta64(1, "h")
    return np.where((hour > PEAK_HOURS[0]) & (hour <= PEAK_HOURS[1]), PEAK_PRICE, 1.0)


def _outcome(home, days):
    rows, hours = days * 1440 // home.step, home.step / 60
    log, truth = home.log(rows), np.array(home.rows["truth"][-rows:])
    outside = abs(truth - truth.clip(*band(home))).sum()
    return Outcome(log["power"] @ tariff(log["time"]) * hours / days, outside * hours / days)


def by_thermostat(home, days):
    home = home.copy()
    home.hysteresis = min(home.hysteresis, 0.3)
    home.run(set_point=[home.usual] * (days * 1440 // home.step))
    return _outcome(home, days)


def by_planner(home, days, forecaster, hours_ahead, **settings):
    """The first half hour of each plan is run, and then it plans again."""
    home = home.copy()
    for _ in range(days * 48):
        future = home.future(hours_ahead)
        schedule = forecaster.plan(
            home.log(),
            future | {"price": tariff(future["time"])},
            **{"control": {"power": (0, home.most_power)}, **settings},
            comfort=band(home),
            price="price",
        )
        home.run(power=schedule["power"][: 30 // home.step])
    return _outcome(home, days)


def by_perfect_knowledge(home, days, hours_ahead):
    """One program for the whole time, on the home itself with its future sun and people.

    The home is not quite linear, so the program is corrected by running it, until they agree.
    It looks as far past the end as a planner does, or it would leave the walls empty.
    """
    from highspy import Highs, HighsModelStatus

    hours = days * 24 + hours_ahead
    price, (low, high) = tariff(home.future(hours)["time"]), band(home)
    rows = len(price)
    power = np.zeros(rows)
    pulse = home.outcome(power=np.eye(rows)[0]) - home.outcome(power=power)
    lags = np.subtract.outer(np.arange(rows), np.arange(rows))
    effects = np.where(lags >= 0, pulse[lags], 0)
    matrix = np.hstack([effects, np.eye(rows), -np.eye(rows)])
    i, j = np.nonzero(matrix)
    highs = Highs()
    highs.silent()
    highs.setOptionValue("solver", "ipm")  # The simplex method can fail where the heat comes late.
    highs.setOptionValue("run_crossover", "off")
    costs = np.append(price, np.full(2 * rows, 1000))
    most = np.append(np.full(rows, home.most_power), np.full(2 * rows, np.inf))
    highs.addCols(3 * rows, costs, np.zeros(3 * rows), most, 0, [], [], [])
    starts = np.searchsorted(i, np.arange(rows))
    highs.addRows(rows, np.zeros(rows), np.zeros(rows), len(i), starts, j, matrix[i, j])
    for _ in range(5):
        free = home.outcome(power=power) - effects @ power
        for row in range(rows):
            highs.changeRowBounds(row, low - free[row], high - free[row])
        highs.run()
        assert highs.getModelStatus() == HighsModelStatus.kOptimal
        power = np.array(highs.getSolution().col_value[:rows])
    home = home.copy()
    home.run(power=power[: days * 1440 // home.step])
    return _outcome(home, days)
