"""From a table's cells, through the rule for readings, to the features of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.classification.history import History
from tinyml.classification.inputs import Input, readings_of
from tinyml.classification.table import NO_TIME, Table, place_of, times_of
from tinyml.readings.clock import Clock, Integers
from tinyml.readings.deciding import is_meter
from tinyml.readings.faults import Hindsight, Screen
from tinyml.readings.limits import Limits
from tinyml.readings.names import folded
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.sensors import Sensor, unit_given
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

MAX_FEATURE_CELLS = 500_000_000
_FEWEST_FOR_A_SHIFT = 20  # Readings. Fewer may be one real event.


class Rows(NamedTuple):
    """`readings` is (rows, inputs). `times`, if there are any, do not fall."""

    times: Integers | None
    readings: Floats


@dataclass(frozen=True)
class Recipe:
    """The features are those of each input in turn, and then the terms of the history."""

    inputs: tuple[Input, ...]
    clock: Clock
    is_series: bool  # Whether a reading is judged by those before it, where rows have times.
    history: History | None = None

    @cached_property
    def screen(self) -> Screen:
        return screen_of([each.sensor for each in self.inputs])

    @cached_property
    def features(self) -> list[str]:
        names = [feature for each in self.inputs for feature in each.features]
        if self.history:
            names += [self.history.name(term, self.inputs) for term in self.history.terms]
        return names

    @cached_property
    def sources(self) -> Indices:
        """The input that each feature comes from, or -1 for the time."""
        own = [place for place, each in enumerate(self.inputs) for _ in each.features]
        return np.array(own + [t.input for t in self.history.terms] if self.history else own)

    @property
    def needs_times(self) -> bool:
        return bool(self.history and self.history.terms)

    @property
    def pace(self) -> int | None:
        """The usual time between rows, if it is known."""
        if self.history:
            return self.history.step
        pace = max(each.sensor.limits.pace for each in self.inputs)
        return None if pace == Limits().pace else int(pace)

    def read(self, table: Table, report: Report) -> Floats:
        """The inputs' readings in their own units, in the table's order and not yet judged."""
        if self.needs_times:
            times_of(table, "a model with history")
        if self.history and self.history.uses_clock:
            self.clock.require_alike(table.clock.zone is not None, f"{table.source}the table")
        about = table.report_in(report)
        taken: dict[str, str] = {}
        columns = []
        for each in self.inputs:
            name = table.find(each.name)
            if taken.setdefault(name, each.name) != each.name:
                both = listed([taken[name], each.name])
                raise about.error(f"{quoted(name)} cannot be both {both}")
            if name != each.name:
                say = about.note if folded(name) == folded(each.name) else about.caution
                say(f"took {quoted(name)} for {quoted(each.name)}")
            unit = unit_given(each.sensor, name, table.units)
            columns.append(readings_of(each.sensor, table.columns[name], unit, about))
        return np.array(columns).T

    def filled(self, believed: Rows) -> tuple[Floats, NDArray[np.bool_]]:
        """The readings, with short gaps filled if there is history, and which are missing."""
        if self.history is None or believed.times is None:
            return believed.readings, np.isnan(believed.readings)
        return self.history.carried(self.inputs, believed.times, believed.readings)

    def matrix(self, believed: Rows, filled: Floats, rows: Indices | slice = slice(None)) -> Floats:
        current, width = filled[rows], len(self.features)
        if len(current) * width > MAX_FEATURE_CELLS:
            raise ValueError(
                f"{len(current):,} rows of {width:,} features are over the limit of "
                f"{MAX_FEATURE_CELLS:,} cells; each category is a feature, so choose fewer --inputs"
            )
        is_plain = width == len(self.inputs) and not any(x.sensor.categories for x in self.inputs)
        if is_plain and not self.history and not np.isnan(current).any():
            return current
        matrix, start = np.empty((len(current), width), order="F"), 0
        for each, readings in zip(self.inputs, current.T, strict=True):
            end = start + len(each.features)
            each.write_features(readings, matrix[:, start:end])
            start = end
        if self.history and believed.times is not None:
            places, out = np.arange(len(filled))[rows], matrix[:, start:]
            self.history.write_features(
                self.inputs, self.clock, believed.times, believed.readings, places, current, out
            )
        return matrix

    def report_missing(self, missing: NDArray[np.bool_], report: Report) -> None:
        recent = "the last reading if that is recent, or else " if self.history else ""
        for place in np.flatnonzero(missing.any(axis=0)).tolist():
            each, cells = self.inputs[place], count(int(missing[:, place].sum()), "missing cell")
            report.caution(f"{quoted(each.name)}: {cells} taken as {recent}{each.stand_in}")

    def report_shifts(self, believed: Floats, report: Report) -> None:
        """An input that stays far from its training range may be in another unit."""
        for each, readings in zip(self.inputs, believed.T, strict=True):
            limits, sample = each.sensor.limits, readings[:: len(readings) // 1000 + 1]
            sample, room = sample[~np.isnan(sample)], (limits.most - limits.least) / 2
            if len(sample) < _FEWEST_FOR_A_SHIFT or not room > 0 or is_meter(each.sensor):
                continue
            if not limits.least - room <= (middle := np.median(sample)) <= limits.most + room:
                report.caution(
                    f"{quoted(each.name)} is near {middle:.4g} here, but was "
                    f"{limits.spell_range()} in training; check its unit, or fit again"
                )

    def to_fields(self) -> dict[str, Any]:
        return {
            "inputs": [each.to_fields() for each in self.inputs],
            "zone": self.clock.to_field(),
            "is_series": self.is_series,
            "history": self.history and self.history.to_fields(),
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        inputs = tuple(Input.from_fields(fields.group(x)) for x in fields.items("inputs", dict))
        if not inputs:
            raise ValueError("it has no inputs")
        clock = Clock.from_field(fields.take("zone", str | timedelta | None))
        saved, is_series = fields.take("history", dict | None), fields.take("is_series", bool)
        if saved is not None and not is_series:
            raise ValueError("it has history, but its rows have no order")
        history = None if saved is None else History.from_fields(fields.group(saved), inputs)
        return cls(inputs, clock, is_series, history)


def screen_of(sensors: Sequence[Sensor]) -> Screen:
    return Screen([each.name for each in sensors], [each.limits for each in sensors])


def without_faults(
    rows: Rows, is_series: bool, screen: Screen, hindsight: Hindsight, clock: Clock, report: Report
) -> Rows:
    """NaN for each reading that cannot be true. A row with no time is in no series."""
    times, readings = rows
    first = (
        int(times.searchsorted(NO_TIME, "right"))
        if times is not None and is_series
        else len(readings)
    )

    def judged(part: slice, order: Integers | None) -> Floats:
        return screen.clean(
            order,
            readings[part],
            hindsight,
            report,
            lambda row: place_of(row + part.start, times, clock),
        )

    parts = [judged(slice(0, first), None)] if first else []
    if times is not None and first < len(times):
        parts.append(judged(slice(first, None), times[first:]))
    return Rows(times, parts[0] if len(parts) == 1 else np.vstack(parts))
