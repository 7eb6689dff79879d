"""Cross-validation: scores on held-out rows of the training table.

Each fold is scored by a copy that learns everything anew without it: limits, stand-ins,
history and penalty as well as weights.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.classification.examples import Examples, Settings
from tinyml.classification.fitted import Fitted, Predictions
from tinyml.classification.scores import Outcomes, Scores, previous_labels
from tinyml.classification.seen import repeats_by_nature, row_hashes
from tinyml.classification.table import NO_TIME
from tinyml.classification.training import learn_copy
from tinyml.readings.clock import Integers
from tinyml.readings.labels import Codes, Labelled
from tinyml.readings.report import Report, count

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
                outcomes_of(copy, predictions, labels.names, labels.codes[held], previous[held])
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


def outcomes_of(
    fitted: Fitted, predictions: Predictions, labels: list[str], truth: Codes, previous: Codes
) -> Outcomes:
    probabilities, missing, _, lacks_time = predictions
    predicted = Labelled(probabilities.argmax(axis=1), fitted.classes).codes_in(labels)
    is_complete = ~(lacks_time | missing[:, fitted.matters].any(axis=1))
    return Outcomes(truth, predicted, probabilities.max(axis=1), is_complete, previous)
