"""Make home.csv, plan.csv and tomorrow.csv: a simulated home in summer, and what is to come.

The air and the walls each store heat. Sun, people and the outdoor air warm them. The air
conditioner runs harder the warmer it is, while someone is at home and awake, and the window may be
opened when it is cooler outside.
"""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS_A_DAY = 96
PLANNED_ROWS = 24


def drift(rng, rows, hours):
    """Noise of deviation 1 that takes about `hours` to forget."""
    keep = np.exp(-24 / ROWS_A_DAY / hours)
    values = rng.normal(size=rows)
    for row in range(1, rows):
        values[row] = keep * values[row - 1] + np.sqrt(1 - keep**2) * values[row]
    return values


def simulate(rows, seed=0):
    """A reading every 15 minutes. Each row describes the quarter of an hour that it ends."""
    rng = np.random.default_rng(seed)
    time = pd.date_range("2024-07-01", periods=rows, freq="15min", name="time")
    hour, day = (time.hour + time.minute / 60).to_numpy(), np.arange(rows) // ROWS_A_DAY
    clear = np.clip(0.7 + 0.25 * drift(rng, rows, 12), 0.1, 1)
    sun = clear * np.maximum(np.sin((hour - 6) * np.pi / 14), 0)
    outdoor = 26 + 2 * drift(rng, rows, 72) + (2 + 4 * clear) * np.cos((hour - 15) * np.pi / 12)

    weekend = time.day_of_week >= 5
    people = np.zeros(rows, int)
    for _ in range(3):
        leaves, returns, stays = rng.normal(size=(3, day[-1] + 1))[:, day]
        away = (hour > 8 + 3 * weekend + 0.5 * leaves) & (hour < 17.5 + returns)
        people += ~away | (stays > np.where(weekend, 0, 1.3))
    whim, airing = drift(rng, rows, 2), drift(rng, rows, 3)
    asleep = (hour < 6.5) | (hour > 23)

    indoor, (window, ac_power) = np.empty(rows), np.zeros((2, rows), int)
    air = walls = 25.5
    for row in range(rows):
        if people[row] and not asleep[row]:
            ac_power[row] = 500 * np.clip(np.ceil(0.8 * (air - 24) + 0.7 * whim[row]), 0, 3)
        window[row] = people[row] and not ac_power[row] and air - outdoor[row] > 1 - 2 * airing[row]
        cooling = ac_power[row] / 1000 * (0.42 - 0.012 * (outdoor[row] - 27))
        air += (0.02 + 0.12 * window[row]) * (outdoor[row] - air) + 0.11 * (walls - air)
        air += 0.28 * sun[row] + 0.02 * people[row] - cooling + rng.normal(0, 0.015)
        walls += 0.012 * (air - walls) + 0.002 * (outdoor[row] - walls)
        indoor[row] = air
    readings = {
        "indoor": (indoor + rng.normal(0, 0.02, rows)).round(2),
        "outdoor": (outdoor + rng.normal(0, 0.1, rows)).round(1),
        "ac_power": ac_power,
        "window": window,
        "people": people,
    }
    return pd.DataFrame(readings, time)


def tomorrow(log):
    """A day of weather like the last three, a comfort band, and a tariff with a peak."""
    time = log.index[-ROWS_A_DAY:] + pd.Timedelta(days=1)
    hour = (time - pd.Timedelta(minutes=15)).hour  # When each row's quarter of an hour begins.
    columns = {
        "outdoor": log["outdoor"]
        .to_numpy()[-3 * ROWS_A_DAY :]
        .reshape(3, -1)
        .mean(axis=0)
        .round(1),
        "low": 21.5,
        "high": np.where((hour >= 9) & (hour < 16), 27, 24),  # Nobody is at home by day.
        "price": np.where((hour >= 17) & (hour < 20), 0.06, 0.015),  # Cents for a watt-hour.
    }
    return pd.DataFrame(columns, time)


if __name__ == "__main__":
    # The log ends at 14:00 on its 31st day.
    home = simulate(30 * ROWS_A_DAY + 57 + PLANNED_ROWS)
    log, plan = home[:-PLANNED_ROWS], home[-PLANNED_ROWS:][["outdoor"]].round()
    plan["ac_power"] = np.where(np.arange(PLANNED_ROWS) < 4, 0, 1000)
    for name, table in (("home.csv", log), ("plan.csv", plan), ("tomorrow.csv", tomorrow(log))):
        path = Path(__file__).with_name(name)
        table.to_csv(path, date_format="%Y-%m-%d %H:%M", lineterminator="\n")
