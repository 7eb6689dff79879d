"""Write the simulated plant log: `python examples/simulate_plant.py [FOLDER]`.

An operator looks at a data centre's chiller at every row. They move its set-point down when the
racks run warm or the load is climbing, and up when there is cooling to spare. The log holds the
set-point, and not their steps or their reasons.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

STEPS = np.array([-1, -0.5, 0, 0.5, 1])


def surroundings(days, minutes, random, further=0):
    """The load, the weather and some `further` sensors: all that the operator has no say in."""
    times = pd.date_range("2024-05-01", periods=days * 1440 // minutes, freq=f"{minutes}min")

    def wandering(hours):
        """Noise of unit size that forgets its past over so many hours."""
        share = 1 - np.exp(-minutes / 60 / hours)
        noise = pd.Series(random.normal(size=len(times)) * np.sqrt(2 / share - 1))
        return noise.mask(noise.index == 0, 0).ewm(alpha=share, adjust=False).mean().to_numpy()

    daytime = np.sin(2 * np.pi * (times.hour + times.minute / 60 - 9) / 24).to_numpy()
    weather = wandering(48)
    columns = {
        "load_kw": (700 + 70 * daytime * (times.day_of_week < 5) + 60 * wandering(8)).round(),
        "outside_temp": (19 + 5 * daytime + 3 * weather + 0.5 * wandering(2)).round(1),
        "humidity": np.clip(62 - 10 * daytime - 4 * weather + 6 * wandering(12), 20, 100).round(),
    }
    for number in range(1, further + 1):
        columns[f"sensor_{number}"] = (30 + number * daytime / 3 + 2 * wandering(number)).round(1)
    return pd.DataFrame(columns, index=times.rename("time"))


def operate(log, urge, random, *, noise=0.35, patience=1.3, rest=0, looks=1):
    """Add the rack temperature and the set-point to `log`.

    `urge` is, for each row, how much else than the racks calls for cooling. A step needs `patience`
    of it in all, and none comes within `rest` rows of the last. The operator `looks` only at
    one row in so many.
    """
    minutes = (log.index[1] - log.index[0]).total_seconds() / 60
    heat = 0.004 * (log["load_kw"].to_numpy() - 700) + 0.03 * (log["outside_temp"].to_numpy() - 19)
    errors, whims = random.normal(0, 0.12, len(log)), random.normal(0, noise, len(log))
    bounds = patience * np.array([-1.7, -1, 1, 1.7])
    rack, set_point, last_step, rows = 23.0, 12.0, -rest - 1, []
    for row, call in enumerate(np.asarray(urge) + whims):
        rack += (1 - np.exp(-minutes / 20)) * (23 + heat[row] + 0.4 * (set_point - 12) - rack)
        shown = round(rack + errors[row], 1)
        rows.append((shown, set_point))
        step = STEPS[bounds.searchsorted(-call - 1.5 * (shown - 23))]
        if step and row - last_step > rest and row % looks == 0:
            set_point, last_step = set_point + step, row
    log["rack_temp"], log["setpoint"] = np.array(rows).T
    return log


def simulate(days, seed=0):
    """This operator watches the last hour's change of load, and cools ahead of the working day."""
    random = np.random.default_rng(seed)
    log = surroundings(days, 30, random)
    urge = log["load_kw"].diff(2).fillna(0) / 40 + 0.7 * (
        (log.index.hour >= 7) & (log.index.hour < 19)
    )
    return operate(log, urge, random)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    log = simulate(63)
    log.iloc[700:704, -1] = 0  # The controller dropped off the network,
    log.iloc[1500, -2] = -127  # a probe came loose,
    log = log.drop(log.index[2000:2030])  # and the logger was off for a night.
    style = {"float_format": "%g", "date_format": "%Y-%m-%d %H:%M", "lineterminator": "\n"}
    log[:"2024-06-29"].to_csv(folder / "plant.csv", **style)
    log["2024-06-30":].to_csv(folder / "plant-later.csv", **style)
