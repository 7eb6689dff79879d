"""`Response`: what the known columns do to the target, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.response import thermostat
from tinyml.forecasting.response.columns import Known, names_temperature
from tinyml.forecasting.response.habit import SLOTS, Habit
from tinyml.forecasting.response.identify import JUDGED_AT_HOURS
from tinyml.forecasting.response.learn import THERMOSTAT_DOUBT, Effects, Log, convolved, learn
from tinyml.readings.report import quoted
from tinyml.runtime.arrays import Floats
from tinyml.runtime.model_file.fields import Fields

# Of the log's own plans, the first share widen no interval, and the second give no warning.
_HABITUAL = (0.8, 0.99)
_MOST_ORIGINS = 1000
_Z_80 = 1.2816
ADVICE = (
    "move the set-point 1 °C (2 °F) up and down, every 3 hours or so, for 5 to 10 days; "
    "then fit again"
)


class Doubt(NamedTuple):
    """What a plan's novelty does to a forecast, at each lead."""

    shift: Floats  # Only from an effect whose sign is given but whose size is unknown.
    spread: Floats  # A standard deviation.
    warnings: list[str]


@dataclass(frozen=True)
class Response:
    """Arrays have a row for each step of an even grid, and NaN where a reading is missing.

    `known` has a column for each channel. `hours` count from 1970 on the local clock.
    """

    columns: tuple[Known, ...]
    step_hours: float
    effects: Effects
    habit: Habit
    tolerance: Floats  # (2, channels, leads): the `_HABITUAL` quantiles of `_departures`.

    @classmethod
    def fit(
        cls,
        target: Floats,
        known: Floats,
        hours: Floats,
        step_hours: float,
        leads: int,
        columns: Sequence[Known],
        target_name: str = "",
    ) -> Self:
        habit = Habit.fit(known, hours, step_hours, leads)
        log = Log(target, known, habit.filled(known, hours), hours, step_hours)
        effects = learn(log, columns, leads, names_temperature(target_name))
        origins = np.flatnonzero(~np.isnan(known[:-leads]).all(axis=1))
        origins = np.random.default_rng(0).permutation(origins)[:_MOST_ORIGINS]
        tolerance = np.zeros((2, *effects.deviations.shape))
        if len(origins):
            departures = _departures(
                habit.surprises(known, hours, origins, leads, step_hours), effects
            )
            tolerance = np.quantile(abs(departures), _HABITUAL, axis=0)
        return cls(tuple(columns), step_hours, effects, habit, tolerance)

    @property
    def leads(self) -> int:
        return int(self.effects.deviations.shape[1])

    @property
    def memory(self) -> int:
        """For how many rows a value goes on acting."""
        return int(self.effects.steps.shape[1])

    @property
    def _owners(self) -> list[Known]:
        """The column of each channel."""
        return [column for column in self.columns for _ in range(column.width)]

    @property
    def labels(self) -> list[str]:
        """A name for each channel: the column's, or `mode=eco` for a state."""
        return [
            f"{column.name}={state}" if column.categories else column.name
            for column in self.columns
            for state in column.categories or [""]
        ]

    def contribution(self, known: Floats, hours: Floats) -> Floats:
        """What the channels add to the target at each row. The rest is the free-running room."""
        before = hours[0] - self.step_hours * np.arange(self.memory, 0, -1)
        filled = np.vstack([self.habit.usual(before), self.habit.filled(known, hours)])
        return self.effects.output(filled, np.append(before, hours))[self.memory :]

    def doubt(self, known: Floats, hours: Floats) -> Doubt:
        """The last `leads` rows are the plan."""
        effects, leads = self.effects, self.leads
        known, hours = known[-leads - self.memory :], hours[-leads - self.memory :]
        origin = np.array([len(known) - leads - 1])
        surprises = self.habit.surprises(known, hours, origin, leads, self.step_hours)[0]
        departures = _departures(surprises, effects)
        unknown = ~effects.told[:, None]
        # The log's own errors already hold what habitual plans do.
        excess = np.copysign((abs(departures) - self.tolerance[0]).clip(0), departures) * unknown
        # With its sign given, an effect's 80% interval starts at nothing.
        signed = abs(effects.signs)[:, None]
        shift = 0.55 * _Z_80 * effects.signs @ excess
        variance = ((excess * (1 - 0.45 * signed)) ** 2).sum(axis=0)
        if effects.thermostat is None:
            variance += ((departures * ~unknown) ** 2).sum(axis=0)
        else:
            habitual = np.vstack([known[:-leads], known[-leads:] - surprises.T])
            moved = self.contribution(known, hours) - self.contribution(habitual, hours)
            variance += (THERMOSTAT_DOUBT * moved[-leads:]) ** 2
        if (missing := np.isnan(known)).any():  # Their usual values stood in.
            guessed = convolved(missing.T * self.habit.deviation[:, None], effects.pulses)
            variance += ((guessed[:, -leads:] - guessed[:, origin]) ** 2).sum(axis=0)
        # One lead in many may stray by chance, so it is the whole plan that is judged.
        strays = abs(departures).sum(axis=1) > self.tolerance[1].sum(axis=1) + 1e-6 * effects.degree
        warnings = [
            f"the plan for {quoted(self.labels[channel])} is unlike the log's habit, and the log "
            f"cannot tell what it does, so the interval is wide{self._advice(channel)}"
            for channel in np.flatnonzero(strays & ~effects.told).tolist()
        ]
        return Doubt(shift, np.sqrt(variance), warnings)

    def table(self, z: float = _Z_80) -> Floats:
        """(3, channels, leads): the effect of a rise of 1, and that less and plus `z` deviations.

        An effect that the log cannot tell is NaN, and its interval is all that it might be.
        """
        effects = self.effects
        steps, widths = effects.steps[:, : self.leads], z * effects.deviations
        signs = effects.signs[:, None]
        lower = np.where(signs > 0, (steps - widths).clip(0), steps - widths)
        upper = np.where(signs < 0, (steps + widths).clip(None, 0), steps + widths)
        return np.array([np.where(effects.told[:, None], steps, np.nan), lower, upper])

    def report(self, target: str) -> list[str]:
        lead = min(max(round(JUDGED_AT_HOURS / self.step_hours), 1), self.leads)
        after = f"after {lead * self.step_hours:.3g} h"
        lines = []
        for i, (effect, lower, upper) in enumerate(self.table()[:, :, lead - 1].T):
            name = quoted(self.labels[i])
            if self.effects.contrary[i]:
                continue
            if np.isnan(effect):
                lines.append(f"effect of {name}: the log cannot tell{self._advice(i)}")
            elif lower < upper:  # Not the state that the others are measured from.
                change = (
                    "in place of the commonest state" if self._owners[i].categories else "1 more"
                )
                lines.append(
                    f"effect of {name}: {change} moves {quoted(target)} by {effect:+.3g} {after} "
                    f"(80% interval {lower:+.3g} to {upper:+.3g})"
                )
        return lines

    def contradictions(self) -> list[str]:
        return [
            f"effect of {quoted(label)}: the log shows the opposite of what effects= says, so "
            "neither is believed"
            for label, is_contrary in zip(self.labels, self.effects.contrary, strict=True)
            if is_contrary
        ]

    def _advice(self, channel: int) -> str:
        is_weather = self._owners[channel].is_weather
        return "" if is_weather else f". If a thermostat hides its effect, {ADVICE}"

    def to_fields(self) -> dict[str, Any]:
        effects = self.effects._asdict()
        if (model := effects.pop("thermostat")) is not None:
            effects |= {"thermostat": model.parameters, "settings": model.settings}
        return {
            "columns": [column._asdict() for column in self.columns],
            "step_hours": self.step_hours,
            "tolerance": self.tolerance,
            **effects,
            **self.habit._asdict(),
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        groups = [fields.group(each) for each in fields.items("columns", dict)]
        columns = tuple(
            Known(each.take("name", str), each.take("categories", tuple), each.take("sign", int))
            for each in groups
        )
        width, step_hours = sum(each.width for each in columns), fields.take("step_hours", float)

        def mask(name: str) -> NDArray[np.bool_]:
            return fields.array(name, width).astype(bool)

        model = None
        if "thermostat" in fields.unread:
            parameters = fields.floats("thermostat", thermostat.PARAMETERS + width)
            model = thermostat.Thermostat(parameters, mask("settings"), step_hours)
        effects = Effects(
            mask("told"),
            fields.floats("signs", width),
            mask("contrary"),
            fields.floats("steps", width, None),
            fields.floats("deviations", width, None),
            fields.floats("centres", width),
            model,
            fields.take("degree", float),
        )
        habit = Habit(
            fields.floats("profile", SLOTS, width),
            fields.floats("deviation", width),
            fields.floats("persistence", width),
        )
        tolerance = fields.floats("tolerance", 2, *effects.deviations.shape)
        response = cls(columns, step_hours, effects, habit, tolerance)
        if not (0 < response.leads <= response.memory and step_hours > 0 and effects.degree > 0):
            raise ValueError("its response is impossible")
        return response


def _departures(surprises: Floats, effects: Effects) -> Floats:
    """The standard deviation of what each channel's surprises do to the target, with their sign."""
    growth = np.diff(np.maximum.accumulate(effects.deviations, axis=1), prepend=0)
    return convolved(surprises, growth)
