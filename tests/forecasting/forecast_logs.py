"""Logs and small forecasters that the forecasting tests share."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import tinyml

EXAMPLES = Path(__file__).parents[2] / "examples"


@cache
def _home():
    return tinyml.read_log(EXAMPLES / "home.csv")


def home(days=None):
    """The simulated home, at 15 minutes."""
    return _home().iloc[: days and 96 * days].copy()


def small(target="indoor", **options):
    return tinyml.Forecaster(target, **{"networks": 1, "hidden_size": 8} | options)


def linear(target="indoor", **options):
    return tinyml.Forecaster(target, networks=0, **options)


@cache
def plain_model():
    """From the first ten days."""
    return small(networks=2).fit(home(10))


@cache
def planning_model():
    return small(known=["outdoor", "ac_power"]).fit(home(20))


def ragged(days, seed=0):
    """Sensors that report apart, every few minutes, with a text column and a short outage."""
    rng, log = np.random.default_rng(seed), home(days).tz_localize("UTC")
    seconds = np.cumsum(rng.integers(20, 400, 86400 * days // 215))
    times = log.index[0] + pd.to_timedelta(seconds, "s")
    raw = log[["indoor", "outdoor"]].reindex(times, method="nearest")
    raw["mode"] = np.where(log["ac_power"].reindex(times, method="nearest") > 0, "cool", "idle")
    raw = raw.mask(rng.random(raw.shape) < 0.3)
    outage = (seconds > 86400 * (days - 1)) & (seconds < 86400 * (days - 1) + 4000)
    return raw[~outage].tz_convert("Asia/Kolkata")


def as_changes(log):
    """As `read_log` gives a log of changes."""
    held = log.ffill()
    held.attrs = {"held": list(log.columns)}
    return held
