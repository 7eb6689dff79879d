"""A room with its thermostat, for a log that has the set-point or the mode but not the power.

The answer to a set-point is not linear: the room goes there, but no faster than its heating can
warm it or the weather can cool it. So this model holds a hidden power between two limits. Nothing
feeds back to a schedule, so the model is fitted by simply running it beside the log.

Channels and temperatures are departures from their usual values, the latter in °C or the like.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.response.least_squares import improve
from tinyml.runtime.arrays import Floats

WARM_UP_HOURS = 24
# Each parameter's usual value and its deviation. Rates are for an hour.
_ROOM = (
    (np.log(0.15), 0.8),  # The rate of loss outdoors.
    (np.log(0.7), 0.8),  # The rate of exchange with the walls,
    (np.log(8.0), 0.6),  # and their time constant.
    (np.log(0.25), 1.0),  # The emitter's lag.
    (0.0, 1.5),  # The logit of the share of a shortfall that is made up in one step.
    (np.log(2.0), 1.0),  # How much faster than usual the room can be warmed,
    (np.log(2.0), 1.0),  # and cooled.
    (0.0, 2.0),  # The thermostat's offset.
    # Heat in waves of 24 and 12 hours, as sines and then cosines. It usually peaks at 14:00.
    *((-0.15, 0.08), (0.0, 0.05), (-0.26, 0.1), (0.0, 0.05)),
)
PARAMETERS = len(_ROOM)  # After these comes a weight for each channel.
_MOST_STEPS, _MOST_DAYS = 25, 60
_ERROR_HOURS = 0.5  # How long an error lasts.


class Thermostat(NamedTuple):
    parameters: Floats
    settings: NDArray[np.bool_]  # These channels move the set-point, and the others bring heat.
    step_hours: float

    @classmethod
    def fit(
        cls,
        target: Floats,
        channels: Floats,
        hours: Floats,
        settings: NDArray[np.bool_],
        prior: Floats,
        step_hours: float,
    ) -> Self:
        """`prior` is (channels, 2): the mean and the deviation of each channel's weight."""
        # Days run side by side, each after a day to settle, since NumPy is slow row by row.
        day = max(round(WARM_UP_HOURS / step_hours), 1)
        firsts = np.arange(0, len(target) - 2 * day + 1, day)
        rows = np.arange(2 * day)[:, None] + firsts
        rows = rows[:, ~np.isnan(target[rows[day:]]).all(axis=0)][:, -_MOST_DAYS:]
        days = channels[rows], hours[rows]
        keep = np.exp(-step_hours / _ERROR_HOURS)

        def errors(parameters: Floats) -> Floats:
            run = cls(parameters, settings, step_hours).run_days(*days)
            missed = target[rows[day - 1 :], None] - run[day - 1 :]
            fresh = np.nan_to_num(missed[1:] - keep * missed[:-1]) / size
            return np.asarray(fresh.reshape(-1, len(parameters)).T)

        mean, deviation = np.vstack([_ROOM, prior]).T
        parameters, size = mean, 1.0
        for _ in range(_MOST_STEPS):
            # Doubled, since what is left of the errors is still far from independent.
            size = max(2 * size * float(errors(parameters[None]).std()), 1e-3)
            parameters, _, gain = improve(errors, parameters, mean, deviation)
            if gain < 0.05:
                break
        return cls(parameters, settings, step_hours)

    def run(self, channels: Floats, hours: Floats) -> Floats:
        """The temperature at each row."""
        set_points, heats = self._drives(channels, hours)
        constants = [float(each) for each in self._constants()]
        return np.array(_simulate(constants, set_points.tolist(), heats.tolist(), min, max))

    def run_days(self, channels: Floats, hours: Floats) -> Floats:
        """(rows, days, models), where `parameters` has a row for each model."""
        drives = self._drives(channels, hours)
        return np.array(_simulate(self._constants(), *drives, np.minimum, np.maximum))

    def _drives(self, channels: Floats, hours: Floats) -> tuple[Floats, Floats]:
        """The set-point, and the heat from weather and the time of day, at each row."""
        offset, waves, weights = np.split(self.parameters.T[7:], [1, 5])
        angles = hours[..., None] * (np.pi / 12, np.pi / 6)
        heats = np.sin(angles) @ waves[:2] + np.cos(angles) @ waves[2:]
        heats += (channels * ~self.settings) @ weights
        return (channels * self.settings) @ weights + offset[0], heats * self.step_hours

    def _constants(self) -> list[Any]:
        loss, exchange, wall_hours, lag, odds, warming, cooling = np.exp(self.parameters.T[:7])
        step = self.step_hours
        settled, emitted = -np.expm1(-(loss + exchange) * step), -np.expm1(-step / lag)
        from_walls, to_walls = settled * exchange / (loss + exchange), -np.expm1(-step / wall_hours)
        limits = -cooling * step * emitted, warming * step * emitted
        return [1 - settled, from_walls, to_walls, 1 - emitted, odds / (1 + odds), *limits]


def _simulate(
    constants: list[Any],
    set_points: Iterable[Any],
    heats: Iterable[Any],
    smaller: Callable[[Any, Any], Any],
    larger: Callable[[Any, Any], Any],
) -> list[Any]:
    """On numbers or on arrays."""
    kept, from_walls, to_walls, lingering, eagerness, least, most = constants
    air = walls = emitted = 0.0
    temperatures = []
    for set_point, heat in zip(set_points, heats, strict=True):
        emitted = lingering * emitted
        drifted = kept * air + from_walls * walls + heat + emitted
        added = smaller(larger(eagerness * (set_point - drifted), least), most)
        air, emitted = drifted + added, emitted + added
        walls = walls + to_walls * (air - walls)
        temperatures.append(air)
    return temperatures
