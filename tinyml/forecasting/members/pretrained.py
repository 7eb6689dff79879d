"""The network that ships with the package. It has learnt from simulated buildings alone.

It gives the quantiles of the change at one lead from the target's last 15 days, or from as little
of them as there is. `python -m pretraining` makes it again.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from tinyml.forecasting.members.base import COVERAGE, Prediction, Request
from tinyml.forecasting.members.features import LEVELS, Series, describe, rows_a_day, unsquashed
from tinyml.forecasting.windows import Windows
from tinyml.models.layers.dense import Dense
from tinyml.models.layers.network import Network
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.errors import ModelFileError
from tinyml.runtime.model_file.fields import Fields

# A saved forecaster names its network. Released weights never change: new ones get a new name.
WEIGHTS = Path(__file__).with_name("buildings-1.npz")
ACTIVATION = "silu"
_QUESTIONS_A_CALL = 4096
_LEAST_SPREAD = 1e-3  # In the network's unit.
# A room's change over 3 hours, as a share of its level in °C: for a log that never changed.
_GUESSED_CHANGE = 0.02


@cache
def _network() -> Network:
    """The file holds each dense layer's weight and then its bias."""
    with np.load(WEIGHTS) as file:
        arrays = list(file.values())
    *hidden, head = zip(arrays[0::2], arrays[1::2], strict=True)
    layers = [Dense.from_weights(weight, bias, ACTIVATION) for weight, bias in hidden]
    return Network([*layers, Dense.from_weights(*head)])


@dataclass(frozen=True)
class Pretrained:
    usual_change: float  # Over 3 hours. It sizes the interval where a history shows no change.

    name = "pretrained"

    @classmethod
    def fit(cls, windows: Windows) -> Self:
        read = windows.values[windows.rows.ages[:, 0] == 0, 0]
        lag = min(max(round(rows_a_day(windows.step) / 8), 1), len(read) - 1)
        change = float(np.abs(read[lag:] - read[: len(read) - lag]).mean())
        level = abs(float(windows.units.centre[0] / windows.units.size[0]))
        return cls(change or _GUESSED_CHANGE * level or 1.0)

    def predict(
        self, windows: Windows, request: Request, earlier: Mapping[str, Floats]
    ) -> Prediction:
        origins, knots, rough, coverage = request
        leads = np.arange(windows.reach.leads)
        questions = np.concatenate([_pairs(origins[:rough], knots), _pairs(origins[rough:], leads)])
        answers = self._answer(windows, questions, coverage)
        at_knots = answers[:, : rough * len(knots)].reshape(4, rough, len(knots))
        exact = answers[:, rough * len(knots) :].reshape(4, -1, len(leads))
        whole = np.concatenate([at_knots @ interpolation(tuple(knots), len(leads)), exact], axis=1)
        return Prediction(whole[0], whole[1:])

    def _answer(self, windows: Windows, questions: Indices, coverage: float) -> Floats:
        """(4, questions): the median, and the three rows of a `Prediction`'s spread."""
        rows, last = windows.rows, questions[-1, 0]
        values = np.where(rows.settled, windows.values[:, 0], np.nan)
        values[last] = windows.values[last, 0]  # The latest reading may be some steps old.
        series = Series(values, rows.ticks, windows.local // windows.step, windows.step)
        parts = []
        for first in range(0, len(questions), _QUESTIONS_A_CALL):
            some = questions[first : first + _QUESTIONS_A_CALL]
            features, units = describe(series, some, np.full(len(some), self.usual_change))
            outputs = np.sort(_network().predict(features[:, None]).reshape(len(some), -1))
            median, low, high, lower, upper = unsquashed(_reading_off(coverage) @ outputs.T)
            spread = np.maximum([(high - low) / 2, median - lower, upper - median], _LEAST_SPREAD)
            parts.append(np.vstack([median, spread]) * units)
        return np.concatenate(parts, axis=1)

    def to_fields(self) -> dict[str, Any]:
        return {"network": WEIGHTS.stem, "usual_change": self.usual_change}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        if (name := fields.take("network", str)) != WEIGHTS.stem:
            raise ModelFileError(f"needs the pretrained network {name!r}, from a newer tinyml")
        if not 0 < (usual_change := fields.take("usual_change", float)) < math.inf:
            raise ValueError("its usual change is impossible")
        return cls(usual_change)


def _pairs(origins: Indices, leads: Indices) -> Indices:
    """A question for each origin and lead. Each may see back to the first row."""
    questions = np.zeros((len(origins), len(leads), 3), np.intp)
    questions[..., 0], questions[..., 2] = origins[:, None], leads + 1
    return questions.reshape(-1, 3)


@lru_cache(16)
def interpolation(knots: tuple[int, ...], leads: int) -> Floats:
    """The matrix that draws straight lines between values at `knots`."""
    return np.array([np.interp(np.arange(leads), knots, row) for row in np.eye(len(knots))])


@lru_cache(16)
def _reading_off(coverage: float) -> Floats:
    """The matrix from the network's quantiles to the median, the 80% interval and this one.

    Quantiles are taken to be straight in the level's log-odds, between the known ones and beyond.
    """
    known = np.log(np.divide(LEVELS, np.subtract(1, LEVELS)))
    wanted = 2 * np.arctanh([0, -COVERAGE, COVERAGE, -coverage, coverage])
    below = (known.searchsorted(wanted) - 1).clip(0, len(known) - 2)
    share = ((wanted - known[below]) / np.diff(known)[below])[:, None]
    return np.asarray(
        (1 - share) * np.eye(len(known))[below] + share * np.eye(len(known))[below + 1]
    )
