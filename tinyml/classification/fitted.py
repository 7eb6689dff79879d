"""All that a classifier has learnt, as data, and its answers for rows of readings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.classification.examples import refuse_several_logs
from tinyml.classification.pace import is_faster
from tinyml.classification.recipe import Recipe, Rows, without_faults
from tinyml.classification.seen import Seen
from tinyml.classification.step_labels import step_sizes
from tinyml.classification.steps import Steps
from tinyml.classification.table import NO_TIME, Table
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.clock import Clock, spell_duration
from tinyml.readings.faults import Hindsight
from tinyml.readings.labels import Codes
from tinyml.readings.report import Report, count
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

# An input matters if it moves the log-odds by this share of the most that any does, or this far.
_SHARE_THAT_MATTERS, _EFFECT_THAT_MATTERS = 0.1, 0.5


class Drivers(NamedTuple):
    """`effects[class, feature]`: the log-odds that one standard deviation more adds."""

    classes: list[str]
    features: list[str]
    effects: Floats


class Predictions(NamedTuple):
    """For each row, and for each class or input."""

    probabilities: Floats
    missing: NDArray[np.bool_]
    implausible: NDArray[np.bool_]  # Missing, though a reading was given.
    lacks_time: NDArray[np.bool_]  # Where the model has history, and the row no time.

    def rows(self, rows: Any) -> Predictions:
        return Predictions(*(array[rows] for array in self))


class Joined(NamedTuple):
    """The rows of some tables, and where each came from if they had to be put in order of time."""

    rows: Rows
    clock: Clock
    order: Indices | slice


@dataclass(frozen=True)
class Fitted:
    target: str
    recipe: Recipe
    steps: Steps | None
    classes: list[str]
    class_counts: Codes
    C: float
    coef: Floats  # (classes, features), in the features' own units. For two classes, the second's.
    intercept: Floats
    spreads: Floats  # Each feature's standard deviation in training.
    seen: Seen

    @cached_property
    def estimator(self) -> SoftmaxRegression:
        estimator = SoftmaxRegression(self.C)
        estimator.coef_, estimator.intercept_ = self.coef, self.intercept
        estimator.classes_ = np.arange(len(self.classes))
        estimator.n_features_in_ = len(self.spreads)
        return estimator

    @property
    def commonest(self) -> str:
        return self.classes[self.class_counts.argmax()]

    @cached_property
    def no_change(self) -> str | None:
        """The label for holding, if the labels are steps."""
        sizes = step_sizes(self.classes)
        if sizes is None:
            return "0" if self.steps else None
        return self.classes[np.abs(sizes).argmin()]

    @cached_property
    def matters(self) -> NDArray[np.bool_]:
        """For each input, whether a decision should wait for it."""
        return inputs_that_matter(self.recipe, self.drivers().effects, self.class_counts)

    def drivers(self) -> Drivers:
        return Drivers(
            list(self.classes), list(self.recipe.features), effects_of(self.coef, self.spreads)
        )

    def join(self, tables: Sequence[Table], report: Report) -> Joined:
        """The tables' readings, as one log if they all have times."""
        parts = [self.recipe.read(table, report) for table in tables]
        readings, clock = parts[0] if len(parts) == 1 else np.vstack(parts), tables[0].clock
        known = [table.times for table in tables if table.times is not None]
        if len({table.clock.zone is None for table in tables}) > 1 and len(known) == len(tables):
            if self.recipe.history:
                raise ValueError(
                    "some of the files have a time zone and some none; give --timezone"
                )
            known = []
        if len(known) < len(tables):
            return Joined(Rows(None, readings), clock, slice(None))
        times = np.concatenate(known)
        if (times[1:] >= times[:-1]).all():
            return Joined(Rows(times, readings), clock, slice(None))
        order = np.argsort(times, kind="stable")
        return Joined(Rows(times[order], readings[order]), clock, order)

    def predict(self, joined: Joined, report: Report) -> Predictions:
        """In the order of `joined.rows`."""
        recipe, readings = self.recipe, joined.rows.readings
        if not len(readings):
            no_flags = np.isnan(readings)
            return Predictions(np.empty((0, len(self.classes))), no_flags, no_flags, no_flags[:, 0])
        if recipe.needs_times:
            self._check_history(joined.rows, report)
        if self.steps and recipe.pace and is_faster(joined.rows.times, recipe.pace):
            report.caution(
                f"each step is for the next {spell_duration(recipe.pace)}, and these rows come "
                "faster: taking every row's step would move the set-point too far"
            )
        believed = without_faults(
            joined.rows, recipe.is_series, recipe.screen, Hindsight.NONE, joined.clock, report
        )
        predictions = self.answer(believed, readings)
        recipe.report_missing(predictions.missing, report)
        recipe.report_shifts(believed.readings, report)
        return predictions

    def answer(self, believed: Rows, given: Floats, rows: slice = slice(None)) -> Predictions:
        """`given` has the readings of `rows` as they were before they were judged."""
        filled, missing = self.recipe.filled(believed)
        probabilities = self.estimator.predict_proba(self.recipe.matrix(believed, filled, rows))
        lacks_time = np.zeros(len(given), bool)
        if self.recipe.needs_times and believed.times is not None:
            lacks_time = believed.times[rows] == NO_TIME
        return Predictions(
            probabilities, missing[rows], missing[rows] & ~np.isnan(given), lacks_time
        )

    def _check_history(self, rows: Rows, report: Report) -> None:
        history, times = self.recipe.history, rows.times
        assert history and times is not None
        names = (each.name for each in self.recipe.inputs)
        refuse_several_logs(times, dict(zip(names, rows.readings.T, strict=True)), report)
        if untimed := int(times.searchsorted(NO_TIME, "right")):
            report.caution(f"{count(untimed, 'row')} with no time had no history either")
        ticks = history.ticks(times[untimed:])
        if ticks[-1] - ticks[0] < history.cells:
            report.caution(
                f"the model looks back over {spell_duration(history.cells * history.step)}, and "
                "the rows cover less; give the earlier rows too"
            )

    def to_fields(self) -> dict[str, Any]:
        return {
            "target": self.target,
            **self.recipe.to_fields(),
            "steps": self.steps and self.steps.to_fields(),
            "classes": self.classes,
            "class_counts": self.class_counts.tolist(),
            "C": self.C,
            "coef": self.coef,
            "intercept": self.intercept,
            "spreads": self.spreads,
            "seen": self.seen.to_fields(),
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        recipe, steps = Recipe.from_fields(fields), fields.take("steps", dict | None)
        classes, counts = fields.items("classes", str), fields.items("class_counts", int)
        if len(classes) < 2 or len(counts) != len(classes) or min(counts) < 1 or not all(classes):
            raise ValueError("its classes are incomplete")
        rows, width = 1 if len(classes) == 2 else len(classes), len(recipe.features)
        return cls(
            fields.take("target", str),
            recipe,
            None if steps is None else Steps.from_fields(fields.group(steps)),
            classes,
            np.array(counts, np.intp),
            fields.take("C", float),
            fields.floats("coef", rows, width),
            fields.floats("intercept", rows),
            fields.floats("spreads", width).astype(np.float64),
            Seen.from_fields(fields.group(fields.take("seen", dict))),
        )


def effects_of(coef: Floats, spreads: Floats) -> Floats:
    effects = coef * spreads
    return np.vstack([-effects, effects]) if len(effects) == 1 else effects


def inputs_that_matter(recipe: Recipe, effects: Floats, class_counts: Codes) -> NDArray[np.bool_]:
    """Classes count by their rows, since the effects on a rare one are mostly noise."""
    shares = class_counts / class_counts.sum()
    variances = shares @ (effects - shares @ effects) ** 2
    strengths = np.sqrt(np.bincount(recipe.sources + 1, variances)[1:])
    return np.asarray(strengths >= min(_SHARE_THAT_MATTERS * strengths.max(), _EFFECT_THAT_MATTERS))
