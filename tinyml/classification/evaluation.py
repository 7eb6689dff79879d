"""A fitted model's scores on labelled tables, leaving out the rows that it learnt from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyml.classification.examples import Examples, Settings
from tinyml.classification.fitted import Fitted, Joined
from tinyml.classification.inputs import readings_of
from tinyml.classification.scores import Scores, all_labels, previous_labels
from tinyml.classification.seen import row_hashes
from tinyml.classification.table import Table, times_of
from tinyml.classification.validation import Flags, held_out_scores, outcomes_of
from tinyml.models.estimators.targets import as_sample_weight
from tinyml.readings.labels import Codes, Labelled, labelled
from tinyml.readings.report import Report, count
from tinyml.readings.sensors import unit_given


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
    outcomes = outcomes_of(fitted, predictions, labels, codes[rows], previous[rows])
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
