"""Write the simulated chiller tables: `python examples/simulate_chiller.py [FOLDER]`.

An operator looks at a data centre's chiller every two hours, and moves its outlet set-point down
when the racks run warm or the load is heavy, and up when there is cooling to spare.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

STEPS = np.array(["-1", "-0.5", "hold", "+0.5", "+1"])


def simulate(rows, seed=0):
    random = np.random.default_rng(seed)
    times = pd.date_range("2024-05-01", periods=rows, freq="2h")
    daytime = np.sin(2 * np.pi * (times.hour.to_numpy() - 9) / 24)
    weather = np.convolve(random.normal(0, 0.7, rows + 23), np.ones(24), "valid")
    outside = 19 + 5 * daytime + weather
    humidity = np.clip(65 - 12 * daytime + random.normal(0, 8, rows), 20, 100)
    load = 620 + 90 * daytime * (times.day_of_week < 5) + random.normal(0, 55, rows)
    rack_inlet = 23 + 0.004 * (load - 620) + random.normal(0, 1.1, rows)
    mode = np.where(outside < 14, "free cooling", np.where(outside < 19, "mixed", "mechanical"))

    slack = -0.9 * (rack_inlet - 23) - 0.007 * (load - 620) - 0.025 * (humidity - 65)
    slack += 0.9 * (mode == "free cooling") + random.normal(0, 0.3, rows)
    return pd.DataFrame(
        {
            "record": np.arange(1, rows + 1),
            "time": times.strftime("%Y-%m-%d %H:%M"),
            "load_kw": load.round().astype(int),
            "outside_temp": outside.round(1),
            "humidity": np.where(random.random(rows) < 0.02, np.nan, humidity.round()),
            "rack_inlet_temp": rack_inlet.round(1),
            "mode": mode,
            "step": STEPS[np.digitize(slack, [-1.7, -0.6, 0.8, 1.9])],
        }
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    table = simulate(606)
    style = {"index": False, "float_format": "%g", "lineterminator": "\n"}
    table[:600].to_csv(folder / "chiller.csv", **style)
    table[600:].drop(columns=["record", "step"]).to_csv(folder / "chiller-today.csv", **style)
