"""Public logs, how they are split and scored, and the ridge regression to beat.

A log is averaged onto its grid. The first 75% of its complete rows train and the rest test. A
forecast starts from every row whose look-back and horizon are complete, from past values only.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import tinyml
from examples.simulate_home import ROWS_A_DAY, drift, simulate


@dataclass
class Case:
    name: str
    log: pd.DataFrame  # On the grid, with the target first and NaN in incomplete rows.
    leads: int
    lookback: int

    def __post_init__(self) -> None:
        complete = self.log.notna().all(axis=1).to_numpy()
        self.log = self.log.where(pd.Series(complete, self.log.index), axis=0)
        self.values, self.step = self.log.to_numpy(), self.log.index[1] - self.log.index[0]
        self.split = np.flatnonzero(complete)[int(0.75 * complete.sum())]
        whole = np.lib.stride_tricks.sliding_window_view(complete, self.lookback + self.leads)
        origins = np.flatnonzero(whole.all(axis=1)) + self.lookback - 1
        self.training = origins[origins + self.leads < self.split]
        self.test = origins[origins + 1 >= self.split]

    def truth(self, origins: np.ndarray) -> np.ndarray:
        return self.values[origins[:, None] + np.arange(1, self.leads + 1), 0]

    def error(self, forecasts: np.ndarray) -> float:
        return float(np.abs(forecasts - self.truth(self.test)).mean())

    def forecaster(self) -> tinyml.Forecaster:
        horizon, lookback = self.leads * self.step, self.lookback * self.step
        return tinyml.Forecaster(self.log.columns[0], horizon, lookback=lookback)


def read(pattern: str, step: str) -> pd.DataFrame:
    paths = sorted(Path(os.environ["TINYML_DATA"]).glob(pattern))
    return tinyml.read_log(paths, warn=False).resample(step).mean()


def cases() -> list[Case]:
    """The logs that are reported. Their test parts are not for choosing a recipe."""
    house, room = read("sml2010/*.txt", "15min"), read("robod/*Room1.csv", "15min")
    trends, oil = read("building-trends/*-T.csv", "15min"), read("ett/ETTh1.csv", "1h")
    room_columns = [
        "air_temperature",
        "dry_bulb_temp",
        "chilled_water_energy",
        "occupant_count",
        "global_horizontal_solar_radiation",
    ]
    return [
        # The file counts its date and time as columns 1 and 2.
        Case("SML2010", house.iloc[:, np.array([3, 22, 18, 6, 8]) - 3], 12, 96),
        Case("ROBOD room 1", room[room_columns], 12, 48),
        Case("Building trends", trends[["S-7_ZN-T", "S-7_OA-T"]], 12, 96),
        Case("ETTh1", oil[["OT"]][:14_400], 24, 96),
    ]


def development_cases() -> list[Case]:
    """For choosing a recipe: the training parts of `cases`, and other sensors."""
    house, room = read("sml2010/*.txt", "15min"), read("robod/*Room1.csv", "15min")
    plant, office = read("chiller-energy/*.csv", "1h"), read("occupancy/*.txt", "15min")
    lab, loads = read("room-occupancy/*.csv", "5min"), read("ett/ETTh1.csv", "1h")[:8000]
    air = ["dry_bulb_temp", "chilled_water_energy", "occupant_count"]
    return [
        *(Case(f"{c.name}, training part", c.log[: c.split], c.leads, c.lookback) for c in cases()),
        Case("SML2010 humidity", house.iloc[:, [5, 20, 19, 15]], 12, 96),
        Case("SML2010 CO₂", house.iloc[:, [4, 3, 8, 15]], 12, 96),
        Case("SML2010 outdoors", house.iloc[:, [19, 20, 15, 11]], 12, 96),
        Case("ROBOD humidity", room[["indoor_relative_humidity", *air]], 12, 48),
        Case("ROBOD CO₂", room[["indoor_co2", *air]], 12, 48),
        Case("ROBOD supply air", room[["supply_air_temperature", *air]], 12, 48),
        Case("Office temperature", office[["Temperature", "Light", "CO2", "Occupancy"]], 12, 48),
        Case("Office CO₂", office[["CO2", "Temperature", "Light", "Occupancy"]], 12, 48),
        Case("Room temperature", lab[["S1_Temp", "S2_Temp", "S1_Light", "S5_CO2"]], 12, 48),
        Case("Chiller load", plant.iloc[:, [2, 0, 4, 6]], 6, 48),
        Case("Cooling water", plant.iloc[:, [1, 2, 4, 6]], 6, 48),
        Case("Transformer load", loads[["HUFL", "HULL", "OT"]], 24, 96),
        Case("Chiller energy", plant.iloc[:, [3, 2, 4, 6]], 6, 48),
        Case("Traffic", read("traffic-keras/train.csv", "15min").iloc[:, [0]], 12, 48),
    ]


def simulated_cases() -> list[Case]:
    return [
        Case("Summer, 30 days", simulate(30 * ROWS_A_DAY, 3).astype(float), 12, 96),
        Case("Summer, 180 days", simulate(180 * ROWS_A_DAY, 4).astype(float), 12, 96),
        Case("Thermostat, 40 days", heated_home(40, 0), 12, 96),
        Case("Thermostat, 120 days", heated_home(120, 1), 12, 96),
    ]


def heated_home(days: int, seed: int) -> pd.DataFrame:
    """Slow radiators under an on/off thermostat with a weekly schedule: far from linear."""
    rng, rows = np.random.default_rng(seed), days * ROWS_A_DAY
    time = pd.date_range("2024-01-01", periods=rows, freq="15min")
    hour, weekend = (time.hour + time.minute / 60).to_numpy(), time.day_of_week >= 5
    outdoor = 5 + 4 * drift(rng, rows, 72) + 3 * np.cos((hour - 15) * np.pi / 12)
    clear = np.clip(0.5 + 0.4 * drift(rng, rows, 12), 0, 1)
    sun = clear * np.sin((hour - 8) * np.pi / 8) * (hour > 8) * (hour < 16)
    at_home = (hour < 22.5) & np.where(weekend, hour > 8, (hour > 17) | (abs(hour - 7) < 1))
    air, walls, radiators, heating, readings = 18.0, 18.0, 0.0, False, []
    for row, wanted in enumerate(np.where(at_home, 21, 17)):
        heating = air < wanted + (0.4 if heating else -0.4)
        radiators += 0.35 * (heating - radiators)
        air += 0.9 * radiators + 0.02 * (outdoor[row] - air) + 0.1 * (walls - air)
        air += 0.25 * sun[row] + rng.normal(0, 0.02)
        walls += 0.01 * (air - walls)
        readings.append((round(air, 1), outdoor[row], heating))
    return pd.DataFrame(readings, time, ["indoor", "outdoor", "heating"], float)


def last_value(case: Case) -> np.ndarray:
    return case.values[case.test, :1]


def ridge(case: Case) -> np.ndarray:
    """The change at every lead from 20 lags, two daily harmonics and a weekend flag."""
    learnt, index = case.values[: case.split], case.log.index
    scaled = (case.values - np.nanmean(learnt, axis=0)) / np.nanstd(learnt, axis=0)
    angle = 2 * np.pi * (index.hour + index.minute / 60).to_numpy() / 24
    waves = [wave(turns * angle) for turns in (1, 2) for wave in (np.sin, np.cos)]
    calendar = np.column_stack([*waves, index.day_of_week >= 5])
    lags = np.concatenate([np.arange(8), np.linspace(8, case.lookback - 1, 12).astype(int)])

    def features(origins: np.ndarray) -> np.ndarray:
        past = scaled[origins[:, None] - lags].reshape(len(origins), -1)
        return np.column_stack([past, calendar[origins]])

    def forecast(training: np.ndarray, origins: np.ndarray, penalty: float) -> np.ndarray:
        x, y = features(training), case.truth(training) - case.values[training, :1]
        centred = x - x.mean(axis=0)
        weight = np.linalg.solve(centred.T @ centred + penalty * np.eye(x.shape[1]), centred.T @ y)
        changes = (features(origins) - x.mean(axis=0)) @ weight + y.mean(axis=0)
        return case.values[origins, :1] + changes

    early, late = np.split(case.training, [len(case.training) * 4 // 5])
    best = min(
        (0.1, 1, 10, 100, 1000),
        key=lambda penalty: np.abs(forecast(early, late, penalty) - case.truth(late)).mean(),
    )
    return forecast(case.training, case.test, best)
