"""The rows to learn from: their labels, and the columns that are inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyml.classification.steps import Steps
from tinyml.classification.table import NO_TIME, Table, times_of, values_of
from tinyml.readings.cells import Column, as_column, holds_numbers, numbers_in
from tinyml.readings.clock import Integers
from tinyml.readings.labels import Labelled, labelled, meaning
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.usable import reason_to_leave_out

MAX_CLASSES = 1000


class Settings(NamedTuple):
    """`TableClassifier`'s arguments, checked. `history` is in microseconds."""

    target: str
    inputs: Sequence[str] | None
    steps: bool
    history: int | None
    class_weight: Any
    C: float | None
    time_of_day: bool

    @property
    def has_history(self) -> bool:
        return self.steps or self.history is not None

    @property
    def usual_folds(self) -> int:
        return 5 if self.has_history else 1


class Examples(NamedTuple):
    """The rows of `table`, which has only the inputs, are in order of time if they have times."""

    target: str
    labels: Labelled
    table: Table
    steps: Steps | None = None

    def rows(self, rows: Any) -> Examples:
        return self._replace(labels=self.labels[rows], table=self.table.rows(rows))


def examples_in(table: Table, settings: Settings, report: Report) -> Examples:
    target = table.find(settings.target)
    cells, table = table.columns[target], _with_inputs(table, target, settings, report)
    order: Any = slice(None)
    if table.times is not None and (table.times[1:] < table.times[:-1]).any():
        order = np.argsort(table.times, kind="stable")
        table = table.rows(order)
    if settings.has_history:
        times = times_of(table, "learning steps" if settings.steps else "history")
        refuse_several_logs(times, table.columns, report)
    if not settings.steps:
        labels = labelled(cells, report.about(quoted(target)))
        if unlabelled := int((labels.codes < 0).sum()):
            report.caution(f"left out {count(unlabelled, 'row')} with no {quoted(target)}")
        _refuse_measurement(target, labels, report)
        return Examples(target, labels[order], table)
    if (column := as_column(cells)) is None:
        raise report.error(f"{quoted(target)} holds times, and no set-point")
    steps, numbers = Steps.learn(target, column[order], table.units.get(target, ""), times, report)
    labels = steps.labels(times, numbers, table.clock, report)
    found = zip(labels.counts(), labels.names, strict=True)
    report.note(f"steps of {quoted(target)}: " + ", ".join(f"{n:,} of {name}" for n, name in found))
    return Examples(target, labels, table, steps)


def _with_inputs(table: Table, target: str, settings: Settings, report: Report) -> Table:
    """Where a set-point stands is an input like any other. A label is none."""
    chosen = [table.find(name) for name in settings.inputs or ()]
    if target in chosen and not settings.steps:
        raise report.error(f"{quoted(target)} is the target, so it cannot be an input")
    times = [name for name in table.time_names if name.lower() != "hour"]
    columns: dict[str, Column] = {}
    units, left_out = dict(table.units), defaultdict(list)
    for name in chosen or [name for name in table.columns if name != target or settings.steps]:
        column = None if name in times and not chosen else as_column(table.columns[name])
        if column is None and chosen:
            raise report.error(f"{quoted(name)} holds times, which cannot be an input")
        if isinstance(column, Labelled) and (
            name == target or (holds_numbers(column) and not hasattr(table.columns[name], "cat"))
        ):
            column, unit = numbers_in(name, column, report)
            units[name] = unit or units.get(name, "")
        reason = None if chosen or name == target else reason_to_leave_out(name, column)
        if column is None or reason:
            left_out[reason].append(name)
        else:
            columns[name] = column
    for reason, names in left_out.items():
        say = report.note if reason == "times" else report.caution
        say(f"left out {listed(names)}: {reason}")
    if not columns:
        raise report.error(f"no column but {quoted(target)} is usable; name some with --inputs")
    report.note(f"{count(len(columns), 'input')}: {listed(columns, 20)}")
    return table._replace(columns=columns, units=units)


def _refuse_measurement(target: str, labels: Labelled, report: Report) -> None:
    """Too many classes for their rows, or more fractions than steps of 0.1 from -2 to +2 have."""
    classes, rows = len(labels.names), int(labels.counts().sum())
    if classes <= min(MAX_CLASSES, max(20, rows / 2)):
        sizes = [meaning(name)[0] for name in labels.names]
        is_thin = sum(map(bool, sizes)) > 50 and rows < 10 * classes
        if not is_thin and sum(size % 1 > 0 for size in sizes) <= 50:
            return
    raise report.error(
        f"{quoted(target)} has {classes:,} different values in {rows:,} rows, like a measurement; "
        f"give --steps if it is a set-point, or group them into at most {MAX_CLASSES:,} classes"
    )


def refuse_several_logs(times: Integers, columns: Mapping[str, Column], report: Report) -> None:
    """Rows of several machines, mixed in one table, would give trends that none of them has."""
    repeats = np.flatnonzero((times[1:] == times[:-1]) & (times[1:] != NO_TIME))
    if len(repeats) <= 3:
        return
    for name, column in columns.items():
        values = values_of(column)
        if np.count_nonzero(np.abs(values[repeats] - values[repeats + 1]) > 0) > len(times) / 10:
            raise report.error(
                f"many rows share a time and differ in {quoted(name)}, so they have no single "
                "history; give one machine's log at a time, with times that tell its rows apart"
            )
