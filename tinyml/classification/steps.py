"""Steps: a set-point's changes as labels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from tinyml.classification.pace import usual_interval
from tinyml.classification.table import NO_TIME, place_of
from tinyml.readings.cells import Column
from tinyml.readings.clock import Clock, Integers, spell_duration
from tinyml.readings.deciding import learn_set_point
from tinyml.readings.faults import Hindsight
from tinyml.readings.labels import Labelled
from tinyml.readings.report import Report, count, quoted
from tinyml.readings.sensors import Sensor, screen_for
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

FEWEST_CHANGES = 20
_FEWEST_OF_A_SIZE, _MOST_SIZES_EACH_WAY = 5, 6
# A change over so many times the largest usual step is a glitch, or a change of regime.
_LARGEST_STEP = 3
_FINEST = 1e-4  # Leaves out the noise of single precision, and of converted units.


@dataclass(frozen=True)
class Steps:
    """A row's label is the one of `sizes` nearest the set-point's change by the next row."""

    set_point: Sensor
    sizes: tuple[float, ...]  # Rising, with 0 among them.
    longest_interval: int  # Rows further apart have a gap between them.
    resolution: float = _FINEST  # Changes are rounded to this.

    @classmethod
    def learn(
        cls, name: str, column: Column, unit: str, times: Integers, report: Report
    ) -> tuple[Self, Floats]:
        """The rule for a log whose `times` do not fall, and the set-point's numbers."""
        sensor, numbers = learn_set_point(name, column, unit, report)
        intervals = np.diff(times[~np.isnan(numbers) & (times != NO_TIME)])
        steps = cls(sensor, (0.0,), _longest_interval(intervals[intervals > 0]))
        _, changes = steps._changes(times, numbers, Clock(None), Report())
        if (resolution := _resolution(changes, sensor)) > _FINEST:
            report.caution(f"{quoted(name)} flickers, so its changes are rounded to {resolution:g}")
        changes = _rounded(changes, resolution)
        real = changes[changes != 0]
        if len(real) < FEWEST_CHANGES:
            raise report.error(
                f"{quoted(name)} has {count(len(real), 'real change')} in "
                f"{count(len(numbers), 'row')}, not counting drop-outs and gaps: too few to learn "
                f"steps from. At least {FEWEST_CHANGES} are needed, and hundreds are better"
            )
        if (sizes := len(np.unique(real))) > 20 and 2 * len(real) > len(changes):
            raise report.error(
                f"{quoted(name)} changes in most rows, by {sizes:,} different amounts, like a "
                "measurement; give the column of the set-point that operators chose"
            )
        if len(real) > 0.95 * len(changes):
            report.caution(
                f"{quoted(name)} changes in nearly every row, so the model cannot learn when to "
                "hold; give it the rows in which nothing was changed too"
            )
        usual = [*-_usual_sizes(-real[real < 0])[::-1], 0.0, *_usual_sizes(real[real > 0])]
        return cls(sensor, tuple(map(float, usual)), steps.longest_interval, resolution), numbers

    @property
    def names(self) -> list[str]:
        return [f"{size:+.6g}" if size else "0" for size in self.sizes]

    def labels(self, times: Integers, numbers: Floats, clock: Clock, report: Report) -> Labelled:
        rows, changes = self._changes(times, numbers, clock, report)
        about, sizes = report.about(quoted(self.set_point.name)), np.array(self.sizes)
        is_step = np.abs(changes) <= _LARGEST_STEP * np.abs(sizes).max()
        if not is_step.all():
            about.caution(
                f"left out {count(int((~is_step).sum()), 'change')} far larger than its usual "
                f"steps, such as {changes[~is_step][-1]:+g}"
            )
        rows, changes = rows[is_step], changes[is_step]
        nearest = (sizes[1:] / 2 + sizes[:-1] / 2).searchsorted(changes)
        # However small, a change is not holding.
        is_small = (changes != 0) & (sizes[nearest] == 0)
        nearest[is_small] += np.sign(changes[is_small]).astype(np.intp)
        names = self.names
        # A model that has only seen steps one way has no class for the other.
        if (is_new := (nearest < 0) | (nearest == len(sizes))).any():
            nearest[is_new] = len(names)
            names.append("up" if changes[is_new][0] > 0 else "down")
        is_rounded = ~np.isclose(changes, sizes.take(nearest, mode="clip"), 0.05)
        if rounded := int((is_rounded & (nearest < len(sizes))).sum()):
            about.caution(f"took {count(rounded, 'change')} of a rare size for the nearest step")
        codes = np.full(len(times), -1, np.intp)
        codes[rows] = nearest
        return Labelled(codes, names)

    def _changes(
        self, times: Integers, numbers: Floats, clock: Clock, report: Report
    ) -> tuple[Indices, Floats]:
        """The rows from which the next believed reading follows with no gap, and the changes."""
        screen, where = screen_for([self.set_point]), partial(place_of, times=times, clock=clock)
        believed = screen.clean(None, numbers[:, None], Hindsight.FULL, report, where)[:, 0]
        rows = np.flatnonzero(~np.isnan(believed) & (times != NO_TIME))
        intervals = np.diff(times[rows])
        follows = (intervals > 0) & (intervals <= self.longest_interval)
        if gaps := int((intervals > self.longest_interval).sum()):
            report.caution(
                f"{quoted(self.set_point.name)}: no step is taken from {count(gaps, 'gap')} of "
                f"over {spell_duration(self.longest_interval)}"
            )
        return rows[:-1][follows], _rounded(np.diff(believed[rows])[follows], self.resolution)

    def to_fields(self) -> dict[str, Any]:
        return vars(self) | {"set_point": self.set_point.to_fields(), "sizes": list(self.sizes)}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        sensor = Sensor.from_fields(fields.group(fields.take("set_point", dict)))
        sizes, longest = fields.items("sizes", float), fields.take("longest_interval", int)
        is_rising = np.isfinite(sizes).all() and (np.diff(sizes) > 0).all()
        if sensor.categories or 0 not in sizes or not is_rising or not 0 < longest < 2**62:
            raise ValueError("its steps are impossible")
        if not 0 < (resolution := fields.take("resolution", float)) <= 1:
            raise ValueError("its steps have an impossible resolution")
        return cls(sensor, tuple(sizes), longest, resolution)


def _longest_interval(intervals: Integers) -> int:
    """In an even log one missing row is a gap, as two decisions may lie in it."""
    usual, is_even = usual_interval(intervals)
    return usual * 3 // 2 if is_even else usual * 3


def _rounded(changes: Floats, resolution: float) -> Floats:
    return np.asarray((np.rint(changes / resolution) * resolution).round(4))


def _resolution(changes: Floats, set_point: Sensor) -> float:
    """A set-point that is read from an analogue signal flickers, by far less than any step."""
    sizes, level = np.abs(changes), max(abs(set_point.limits.least), abs(set_point.limits.most))
    for resolution in (0.01, 0.05, 0.1):
        flickers = np.count_nonzero((sizes > 0) & (sizes < resolution / 2))
        steps = np.count_nonzero(sizes > 1.5 * resolution)
        is_clear_between = flickers + steps == np.count_nonzero(sizes)
        if flickers and steps >= FEWEST_CHANGES and is_clear_between and resolution < level / 50:
            return resolution
    return _FINEST


def _usual_sizes(changes: Floats) -> Floats:
    """The common ones among changes above zero. Sizes within 5% of a commoner one are that one."""
    sizes, counts = np.unique(changes, return_counts=True)
    usual: list[float] = []
    for at in np.argsort(-counts, kind="stable")[:100].tolist():
        is_multiple = np.isclose(sizes[at], np.outer(usual[:1], [2, 3, 4]), 0.05).any()
        is_common = counts[at] >= (2 if is_multiple else _FEWEST_OF_A_SIZE) or not usual
        if is_common and not np.isclose(sizes[at], usual, 0.05).any():
            usual.append(sizes[at])
    return np.sort(usual[:_MOST_SIZES_EACH_WAY])
