"""The public logs, and how forecasts of them are scored.

A log is averaged onto its grid, and up to 4 missing rows are filled forward. The first 75% of its
complete rows train. Origins are spread evenly over the rest, each with half a day of complete
history and a day of complete future. A forecast sees only the rows up to its origin.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import tinyml

LEVELS = np.array([0.1, 0.5, 0.9])
HORIZONS = ("3h", "24h")


class Score(NamedTuple):
    absolute: float  # The median's mean error, over all leads.
    pinball: float  # The mean over `LEVELS`.
    coverage: float  # Of the 80% interval.


@dataclass
class Case:
    name: str
    log: pd.DataFrame  # On the grid, with the target first.
    most_origins: int = 96

    def __post_init__(self) -> None:
        self.step = self.log.index[1] - self.log.index[0]
        self.target = self.log.iloc[:, 0].to_numpy()
        complete, day = self.log.notna().all(axis=1).to_numpy(), self.leads("24h")
        self.split = np.flatnonzero(complete)[int(0.75 * complete.sum())]
        whole = np.lib.stride_tricks.sliding_window_view(complete, day // 2 + day).all(axis=1)
        possible = np.flatnonzero(whole) + day // 2 - 1
        possible = possible[possible >= self.split]
        places = np.linspace(0, len(possible) - 1, min(self.most_origins, len(possible)))
        self.origins = possible[places.astype(int)]

    @property
    def training(self) -> pd.DataFrame:
        return self.log[: self.split]

    def leads(self, horizon: str) -> int:
        return pd.Timedelta(horizon) // self.step

    def last_value(self, horizon: str) -> np.ndarray:
        """Like every forecast here, an array of (origins, leads, `LEVELS`)."""
        return np.tile(self.target[self.origins, None, None], (1, self.leads(horizon), len(LEVELS)))

    def forecasts(self, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> np.ndarray:
        """A refusal counts as the last value."""
        answers = []
        for origin in self.origins:
            try:
                answers.append(predict(self.log[: origin + 1])[["lower", "forecast", "upper"]])
            except ValueError as refusal:
                print(f"{self.name}, refused: {refusal}", file=sys.stderr)
                answers.append(self.target[origin])
        return np.array(np.broadcast_arrays(*answers))

    def score(self, forecasts: np.ndarray) -> Score:
        truth = self.target[self.origins[:, None] + np.arange(1, forecasts.shape[1] + 1)]
        misses = truth[..., None] - forecasts
        pinball = np.maximum(LEVELS * misses, (LEVELS - 1) * misses)
        held = (misses[..., 0] >= 0) & (misses[..., 2] <= 0)
        return Score(np.abs(misses[..., 1]).mean(), pinball.mean(), held.mean())


@cache
def read(pattern: str, step: str) -> pd.DataFrame:
    paths = sorted(Path(os.environ["TINYML_DATA"]).glob(pattern))
    log = tinyml.read_log(paths, warn=False).select_dtypes("number")
    return log.resample(step).mean().ffill(limit=4)


_ROBOD_INPUTS = [
    "dry_bulb_temp",
    "chilled_water_energy",
    "occupant_count",
    "global_horizontal_solar_radiation",
]


def cases() -> list[Case]:
    """The logs that are reported. Their test parts are not for choosing a recipe."""
    house, room = read("sml2010/*.txt", "15min"), read("robod/*Room1.csv", "15min")
    trends = read("building-trends/*-T.csv", "15min")
    return [
        # The file counts its date and time as columns 1 and 2.
        Case("SML2010", house.iloc[:, np.array([3, 22, 18, 6, 8]) - 3]),
        Case("ROBOD", room[["air_temperature", *_ROBOD_INPUTS]]),
        Case("Controller", trends[["S-7_ZN-T", "S-7_OA-T"]]),
        Case("Canteen", read("buildings/canteen.csv", "1h")),
        Case("Link", read("buildings/link.csv", "15min")),
        Case("Livingston", read("buildings/livingston.csv", "15min")),
        Case("VAV room", read("buildings/vav-room.csv", "1h")),
    ]


def development_cases() -> list[Case]:
    """For choosing a recipe: the training parts of `cases`, their other sensors, and other logs."""
    parts = {case.name: case.training for case in cases()}
    house = read("sml2010/*.txt", "15min")[: len(parts["SML2010"])]
    room = read("robod/*Room1.csv", "15min")[: len(parts["ROBOD"])]
    plant, office = read("chiller-energy/*.csv", "1h")[:4000], read("occupancy/*.txt", "15min")
    oil, air = read("ett/ETTh1.csv", "1h")[:5000], _ROBOD_INPUTS[:3]
    logs = parts | {
        "SML2010 bedroom, hourly": house.iloc[:, [1, 19, 15, 6]].resample("1h").mean(),
        "Livingston, hourly": parts["Livingston"].resample("1h").mean(),
        "Office": office[["Temperature", "Light", "CO2", "Occupancy"]],
        "SML2010 humidity": house.iloc[:, [5, 20, 19, 15]],
        "SML2010 CO₂": house.iloc[:, [4, 3, 8, 15]],
        "SML2010 outdoors": house.iloc[:, [19, 20, 15, 11]],
        "ROBOD humidity": room[["indoor_relative_humidity", *air]],
        "ROBOD supply air": room[["supply_air_temperature", *air]],
        "VAV outdoors": parts["VAV room"][["outdoor", "indoor"]],
        "VAV supply air": parts["VAV room"][["supply", "indoor", "outdoor", "air_flow"]],
        "Chiller load": plant.iloc[:, [2, 0, 4, 6]],
        "Cooling water": plant.iloc[:, [1, 2, 4, 6]],
        "Transformer oil": oil[["OT", "HUFL", "MUFL"]],
    }
    return [Case(name, log) for name, log in logs.items()]
