"""Scores on rows that the model has not learnt from.

Held-out rows are scored by a copy that learns everything anew without them: limits, stand-ins,
history and penalty as well as weights.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.classification.examples import Examples, Settings
from tinyml.classification.fitted import Fitted, Joined, Predictions
from tinyml.classification.inputs import readings_of
from tinyml.classification.scores import Outcomes, Scores, all_labels, previous_labels
from tinyml.classification.seen import repeats_by_nature, row_hashes
from tinyml.classification.table import NO_TIME, Table, times_of
from tinyml.classification.training import learn_copy
from tinyml.models.estimators.targets import as_sample_weight
from tinyml.readings.clock import Integers
from tinyml.readings.labels import Codes, Labelled, labelled
from tinyml.readings.report import Report, count
from tinyml.readings.sensors import unit_given

Flags = NDArray[np.bool_]

_FEWEST_ROWS = 10
_ROWS_OF_PAST = 10_000  # Enough to tell a stuck sensor.
_PARTS = 5  # One fold alone holds out one of so many parts.


class NothingToScore(ValueError):
    """There are too few rows to hold some out."""


def held_out_scores(
    examples: Examples,
    settings: Settings,
    folds: int,
    report: Report,
    progress: Callable[[float], object] | None = None,
) -> Scores:
    labels, times = examples.labels, examples.table.times
    if (labels.codes >= 0).sum() < _FEWEST_ROWS:
        raise NothingToScore("there are too few rows to hold some out")
    over_time = None if times is None else _folds_over_time(labels.codes >= 0, times, folds)
    previous = previous_labels(labels.codes, times)
    outcomes: list[Outcomes] = []
    problems, commonest = [], ""
    for training, held in over_time or _folds_at_random(examples, folds):
        try:
            copy = learn_copy(examples.rows(training), settings, None if outcomes else report)
            # Earlier rows are the held-out ones' past, as they would be in use.
            first, last = np.flatnonzero(held)[[0, -1]]
            series = slice(0 if copy.recipe.history else max(first - _ROWS_OF_PAST, 0), last + 1)
            shown = series if copy.recipe.is_series else held
            joined = copy.join([examples.rows(shown).table], Report())
            predictions = copy.predict(joined, Report()).rows(held[shown])
        except ValueError as error:
            problems.append(f"without the held-out rows, {error}")
        else:
            outcomes.append(
                _outcomes(copy, predictions, labels.names, labels.codes[held], previous[held])
            )
            commonest = copy.commonest
        if progress:
            progress(1 / folds)
    if not outcomes:
        raise NothingToScore(problems[0] if problems else "there are too few rows to hold some out")
    if problems:
        report.caution(f"left out {count(len(problems), 'fold')}: {problems[0]}")
    which = "the latest" if over_time else "chosen at random"
    if len(outcomes) > 1:
        which = f"in {len(outcomes)} folds {'over time' if over_time else 'chosen at random'}"
    rows = count(sum(len(each.truth) for each in outcomes), "held-out row")
    return Scores(labels.names, outcomes, commonest, f"{rows}, {which}")


def _folds_over_time(has_label: Flags, times: Integers, folds: int) -> list[tuple[Any, Flags]]:
    """The latest rows in turn, each lot after all before it. Rows of one instant stay together."""
    ordered = times[has_label & (times != NO_TIME)]
    if 2 * len(ordered) < has_label.sum() or ordered[0] == ordered[-1]:
        return []
    # A fold has a fifth of the rows, but all together have at most half.
    parts = max(_PARTS, 2 * folds)
    firsts = ordered[len(ordered) * np.arange(parts - folds, parts) // parts]
    second_instant = ordered[ordered.searchsorted(ordered[0], "right")]
    starts = times.searchsorted(np.unique(np.maximum(firsts, second_instant))).tolist()
    rows = np.arange(len(times))
    return [
        (slice(start), has_label & (rows >= start) & (rows < end))
        for start, end in zip(starts, [*starts[1:], len(times)], strict=True)
    ]


def _folds_at_random(examples: Examples, folds: int) -> list[tuple[Any, Flags]]:
    """Some of each class. Equal rows stay together, or a copy would know its answers."""
    labels, parts = examples.labels, folds if folds > 1 else _PARTS
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels.codes[shuffled].astype(np.int16), kind="stable")]
    rows = by_class[labels.codes[by_class] >= 0]
    columns = (c.codes if isinstance(c, Labelled) else c for c in examples.table.columns.values())
    hashes = row_hashes(columns)[rows]
    distinct = 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))
    place = group = np.arange(len(rows))
    if distinct < len(rows) and not repeats_by_nature(distinct, len(rows)):
        _, firsts, group = np.unique(hashes, return_index=True, return_inverse=True)
        place = firsts.argsort().argsort()
    part_of_group = (place + 1) % parts
    # A class's only row is needed for training.
    part_of_group[group[labels.counts()[labels.codes[rows]] == 1]] = -1
    part = np.full(len(labels), -1)
    part[rows] = part_of_group[group]
    return [(part != fold, part == fold) for fold in range(folds) if (part == fold).any()]


def _outcomes(
    fitted: Fitted, predictions: Predictions, labels: list[str], truth: Codes, previous: Codes
) -> Outcomes:
    probabilities, missing, _, lacks_time = predictions
    predicted = Labelled(probabilities.argmax(axis=1), fitted.classes).codes_in(labels)
    is_complete = ~(lacks_time | missing[:, fitted.matters].any(axis=1))
    return Outcomes(truth, predicted, probabilities.max(axis=1), is_complete, previous)


def scores_on_unseen(
    fitted: Fitted,
    settings: Settings,
    tables: Sequence[Table],
    target: str,
    other_room: bool,
    report: Report,
) -> Scores:
    joined = fitted.join(tables, report)
    truth = _right_answers(fitted, tables, joined, target, report)
    rows = rows_with_labels(truth, fitted.steps is not None, report)
    seen = rows & (False if other_room else _rows_seen(fitted, joined, truth, report))
    advice = "; if they are another plant's, give --other-room"
    if seen.sum() == rows.sum():
        report.caution(
            "the model has seen all these rows in training, so the scores are those of copies "
            f"that learnt without the rows they are scored on{advice}"
        )
        examples = _as_examples(fitted, joined, truth)
        return held_out_scores(examples, settings, settings.usual_folds, report)
    if seen.any():
        report.caution(f"left out {count(int(seen.sum()), 'row')} that the model has seen{advice}")
    rows &= ~seen
    labels = all_labels(fitted.classes, truth[rows], report)
    codes = truth.codes_in(labels)
    previous = previous_labels(codes, joined.rows.times)
    predictions = fitted.predict(joined, report).rows(rows)
    outcomes = _outcomes(fitted, predictions, labels, codes[rows], previous[rows])
    return Scores(labels, [outcomes], fitted.commonest, count(int(rows.sum()), "row"))


def accuracy_on_all(fitted: Fitted, table: Table, sample_weight: Any, report: Report) -> float:
    joined = fitted.join([table], report)
    truth = _right_answers(fitted, [table], joined, fitted.target, report)
    rows, codes = (
        rows_with_labels(truth, fitted.steps is not None, report),
        truth.codes_in(fitted.classes),
    )
    # Folds may lie inside the period of training, so only the rows' contents can tell.
    hashes = row_hashes([*joined.rows.readings.T, codes])[rows]
    if fitted.seen.share_of(hashes) > 0.5:
        report.caution("the model has seen most of these rows; 'evaluate' leaves such rows out")
    right = fitted.predict(joined, report).probabilities.argmax(axis=1) == codes
    weights = as_sample_weight(sample_weight, len(right))
    return float(
        np.average(right[rows], weights=None if weights is None else weights[joined.order][rows])
    )


def labels_in(tables: Sequence[Table], target: str) -> Labelled:
    codes: list[Codes] = []
    names: list[str] = []
    for table in tables:
        part = labelled(table.columns[table.find(target)])
        codes.append(np.where(part.codes < 0, -1, part.codes + len(names)))
        names += part.names
    return labelled(Labelled(np.concatenate(codes), names))


def _right_answers(
    fitted: Fitted, tables: Sequence[Table], joined: Joined, target: str, report: Report
) -> Labelled:
    """In the order of `joined.rows`."""
    if fitted.steps is None:
        return labels_in(tables, target)[joined.order]
    sensor, numbers = fitted.steps.set_point, []
    for table in tables:
        times_of(table, "scoring steps")
        name = table.find(target)
        unit = unit_given(sensor, name, table.units)
        numbers.append(readings_of(sensor, table.columns[name], unit, report))
    assert joined.rows.times is not None
    set_points = np.concatenate(numbers)[joined.order]
    return fitted.steps.labels(joined.rows.times, set_points, joined.clock, report)


def _rows_seen(fitted: Fitted, joined: Joined, truth: Labelled, report: Report) -> Flags:
    """By time alone, where both the model and the rows have times."""
    seen, (times, readings) = fitted.seen, joined.rows
    if len(seen.periods) and times is not None:
        fitted.recipe.clock.require_alike(joined.clock.zone is not None, "the table")
        return seen.at(times)
    if not seen.is_recorded:
        report.caution("the model has no record of its training rows, so they may be among these")
    return seen.among(row_hashes([*readings.T, truth.codes_in(fitted.classes)]))


def _as_examples(fitted: Fitted, joined: Joined, truth: Labelled) -> Examples:
    columns, (times, readings) = {}, joined.rows
    sensors = [each.sensor for each in fitted.recipe.inputs]
    for sensor, values in zip(sensors, readings.T, strict=True):
        columns[sensor.name] = values
        if sensor.categories:
            codes = np.nan_to_num(values, nan=-1).astype(np.intp)
            columns[sensor.name] = Labelled(codes, list(sensor.categories))
    units, held = {s.name: s.unit for s in sensors}, [s.name for s in sensors if s.held]
    table = Table(columns, times, joined.clock, units=units, held=held)
    return Examples(fitted.target, truth, table, fitted.steps)


def rows_with_labels(truth: Labelled, is_steps: bool, report: Report) -> Flags:
    """A log's last row never has a step, and its gaps have been reported."""
    known = truth.codes >= 0
    if not known.any():
        why = "; these rows may be further apart than those of training" if is_steps else ""
        raise report.error(f"no row has a label to score against{why}")
    if not known.all() and not is_steps:
        report.caution(f"left out {count(int((~known).sum()), 'row')} with no label")
    return known
