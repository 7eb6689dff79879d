"""From examples to a fitted model. Nothing is learnt from any row but those given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tinyml.classification import selection
from tinyml.classification.examples import Examples, Settings
from tinyml.classification.fitted import Fitted
from tinyml.classification.leaks import report_leaks
from tinyml.classification.recipe import Recipe
from tinyml.classification.search import Search
from tinyml.classification.seen import Seen, row_hashes
from tinyml.classification.survey import survey
from tinyml.classification.table import NO_TIME
from tinyml.classification.weights import Shrinkage, fit_softmax
from tinyml.models.estimators.targets import weights_of_classes
from tinyml.readings.clock import spell_duration
from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.runtime.arrays import Floats, Indices

_ROWS_FOR_LEAKS = 1000


def learn(examples: Examples, settings: Settings, report: Report) -> Fitted:
    return _learn(examples, settings, report, report, is_copy=False)


def learn_copy(examples: Examples, settings: Settings, leaks: Report | None) -> Fitted:
    """A model that is only to be scored: it keeps no record of its rows, and tells only leaks."""
    return _learn(examples, settings, Report(), leaks, is_copy=True)


def _learn(
    examples: Examples, settings: Settings, report: Report, leaks: Report | None, is_copy: bool
) -> Fitted:
    if not settings.has_history and (examples.labels.codes < 0).any():
        examples = examples.rows(examples.labels.codes >= 0)
    labels, times = _present_classes(examples, report), examples.table.times
    rows: Indices | slice = slice(None)
    cells = None
    if settings.has_history and times is not None:
        rows = np.flatnonzero((labels.codes >= 0) & (times != NO_TIME))
        cells = selection.cells_for(times[rows], settings.history)
    recipe, given, believed = survey(examples, cells, report)
    filled, missing = recipe.filled(believed)
    recipe.report_missing(missing, report)
    factors = _class_factors(settings.class_weight, labels)
    shrinkage = Shrinkage(1.0 if settings.C is None else float(settings.C))
    if not isinstance(rows, slice):
        search = Search(believed, filled, missing, labels.codes, rows)
        recipe, rows = search.choose_terms(recipe, examples, settings)
        if settings.steps:
            recipe, shrinkage = search.validate(recipe, rows, factors, settings)
        _report_history(recipe, shrinkage, len(search.labelled) - len(rows), report)
        matrix = search.matrix(recipe, rows)
    else:
        matrix = recipe.matrix(believed, filled)
    codes = labels.codes[rows]
    estimator = fit_softmax(matrix, codes, factors, shrinkage)
    if len(estimator.classes_) < len(labels.names):
        raise report.error("a class has no row with both a time and a weight above zero")
    if is_copy:
        seen = Seen(np.empty((0, 2), np.int64), np.empty(0, np.uint64), False)
    else:
        seen = Seen.of(times, row_hashes([*given, labels.codes])[labels.codes >= 0])
    if leaks:
        sample, _ = selection.sample_rows(codes, most=_ROWS_FOR_LEAKS)
        suspects = _suspects(recipe, examples, matrix[sample], filled[rows][sample])
        report_leaks(suspects, codes[sample], leaks)
    return Fitted(
        examples.target,
        recipe,
        examples.steps,
        labels.names,
        labels.counts(),
        shrinkage.C,
        estimator.coef_,
        estimator.intercept_,
        np.array([feature.std() for feature in matrix.T]),
        seen,
    )


def _present_classes(examples: Examples, report: Report) -> Labelled:
    labels = examples.labels
    present = labels.counts() > 0
    names = [name for name, is_present in zip(labels.names, present, strict=True) if is_present]
    if len(names) < 2:
        found = f"only {listed(names)}" if names else "no labels"
        raise report.error(
            f"{quoted(examples.target)} has {found}; at least two classes are needed"
        )
    return Labelled(np.append(present.cumsum() - 1, -1)[labels.codes], names)


def _class_factors(class_weight: Any, labels: Labelled) -> Floats | None:
    if class_weight is None:
        return None
    if isinstance(class_weight, Mapping):  # The key 0.5 means the class `+0.5`.
        places = labelled(list(class_weight)).codes_in(labels.names)
        class_weight = {
            labels.names[place] if place >= 0 else key: weight
            for place, (key, weight) in zip(places, class_weight.items(), strict=True)
        }
    return weights_of_classes(class_weight, np.array(labels.names, object), labels.counts() * 1.0)


def _report_history(recipe: Recipe, shrinkage: Shrinkage, left_out: int, report: Report) -> None:
    assert recipe.history
    if left_out:
        report.caution(
            f"left out {count(left_out, 'row')} in which an input that matters is missing"
        )
    terms = recipe.features[len(recipe.features) - len(recipe.history.terms) :]
    cells, step = recipe.history.cells, recipe.history.step
    length = f"history of {spell_duration(cells * step)}" if cells else "no trend or mean helps"
    report.note(length + (f": {listed(terms, 30)}" if terms else ""))
    shared = (
        f", and the steps share {count(shrinkage.rank, 'weighted sum')}" if shrinkage.rank else ""
    )
    report.note(f"the penalty is C = {shrinkage.C:g}{shared}")


def _suspects(
    recipe: Recipe, examples: Examples, matrix: Floats, readings: Floats
) -> Iterator[tuple[str, Floats]]:
    """What could give the label away: an input, a term, or the next set-point beside this one."""
    names = [each.name for each in recipe.inputs]
    for name, column in zip(names, readings.T, strict=True):
        yield name, column
        if examples.target in names and name != examples.target:
            yield name, (column - readings[:, names.index(examples.target)]).round(4)
    first = matrix.shape[1] - len(recipe.history.terms if recipe.history else ())
    yield from zip(recipe.features[first:], matrix.T[first:], strict=True)
