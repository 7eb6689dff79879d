"""From examples to a fitted model. Nothing is learnt from any row but those given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.classification import selection
from tinyml.classification.examples import Examples, Settings
from tinyml.classification.fitted import Fitted, effects_of, inputs_that_matter
from tinyml.classification.history import Term
from tinyml.classification.leaks import report_leaks
from tinyml.classification.recipe import Recipe, Rows
from tinyml.classification.seen import Seen, row_hashes
from tinyml.classification.survey import survey
from tinyml.classification.table import NO_TIME
from tinyml.classification.weights import Restraint, fit_softmax
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.models.estimators.targets import weights_of_classes
from tinyml.readings.clock import spell_duration
from tinyml.readings.labels import Codes, Labelled, labelled
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.runtime.arrays import Floats, Indices

_ROWS_FOR_LEAKS = 1000


def learn(examples: Examples, settings: Settings, report: Report, is_copy: bool = False) -> Fitted:
    """A copy is only to be scored, so it keeps no record of its rows and looks for no leak."""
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
    restraint = Restraint(1.0 if settings.C is None else float(settings.C))
    if not isinstance(rows, slice):
        search = _Search(believed, filled, missing, labels.codes, rows)
        recipe, rows = search.choose_terms(recipe, examples, settings)
        if settings.steps:
            recipe, restraint = search.validate(recipe, rows, factors, settings)
        _report_history(recipe, restraint, len(search.labelled) - len(rows), report)
    matrix, codes = recipe.matrix(believed, filled, rows), labels.codes[rows]
    estimator = fit_softmax(matrix, codes, factors, restraint)
    if len(estimator.classes_) < len(labels.names):
        raise report.error("a class has no row with both a time and a weight above zero")
    if is_copy:
        seen = Seen(np.empty((0, 2), np.int64), np.empty(0, np.uint64), False)
    else:
        seen = Seen.of(times, row_hashes([*given, labels.codes])[labels.codes >= 0])
        sample, _ = selection.sample_rows(codes, most=_ROWS_FOR_LEAKS)
        suspects = _suspects(recipe, examples, matrix[sample], filled[rows][sample])
        report_leaks(suspects, codes[sample], report)
    return Fitted(
        examples.target,
        recipe,
        examples.steps,
        labels.names,
        labels.counts(),
        restraint.C,
        estimator.coef_,
        estimator.intercept_,
        _spreads(matrix),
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


class _Search:
    """Tries recipes on the labelled rows of one log."""

    def __init__(
        self,
        believed: Rows,
        filled: Floats,
        missing: NDArray[np.bool_],
        codes: Codes,
        rows: Indices,
    ) -> None:
        self._believed, self._filled, self._missing = believed, filled, missing
        self._codes, self.labelled = codes, rows

    def choose_terms(
        self, recipe: Recipe, examples: Examples, settings: Settings
    ) -> tuple[Recipe, Indices]:
        """The recipe with its terms, and the rows that have the inputs that then matter."""
        assert recipe.history and self._believed.times is not None
        step, times = recipe.history.step, self._believed.times[self.labelled]
        length = int(np.minimum(np.diff(times), 10 * step).sum())
        set_point = examples.target if settings.steps else None
        asked, offered = selection.candidates(
            recipe.inputs, set_point, step, settings.history, length
        )
        offered += selection.rhythms(
            recipe.history, recipe.clock.local(times), self._codes[self.labelled]
        )
        rows = self._rows_with(np.ones(len(recipe.inputs), bool))
        rows = rows[selection.sample_rows(self._codes[rows], len(offered))[0]]
        matrix, codes = self._matrix(_with_terms(recipe, asked + offered), rows), self._codes[rows]
        width = matrix.shape[1] - len(offered)
        chosen = selection.choose_terms(matrix[:, :width], matrix[:, width:], codes)
        recipe = _with_terms(recipe, asked + [offered[at] for at in chosen])
        if not self._missing.any():
            return recipe, self.labelled
        matrix = matrix[:, [*range(width), *(width + at for at in chosen)]]
        trial = SoftmaxRegression().fit(matrix, codes)
        effects = effects_of(trial.coef_, _spreads(matrix))
        matters = inputs_that_matter(recipe, effects, np.bincount(codes)[trial.classes_])
        return recipe, self._rows_with(matters)

    def validate(
        self, recipe: Recipe, rows: Indices, factors: Floats | None, settings: Settings
    ) -> tuple[Recipe, Restraint]:
        """The length of history, and the penalty, that do best on later rows."""
        assert recipe.history
        sample, weights = selection.sample_rows(self._codes[rows])
        matrix, codes = self._matrix(recipe, rows[sample]), self._codes[rows[sample]]
        terms = recipe.history.terms
        cells = np.array([0] * (matrix.shape[1] - len(terms)) + [term.cells for term in terms])

        @cache
        def loss(longest: int, C: float, rank: int | None) -> float:
            features = matrix[:, cells <= longest]
            return selection.validation_loss(features, codes, weights, factors, Restraint(C, rank))

        longest, C = int(cells.max()), float(settings.C or 10)
        rank = min(selection.RANKS, key=lambda rank: loss(longest, C, rank))
        if settings.C is None:
            C = min(selection.PENALTIES, key=lambda penalty: loss(longest, penalty, rank))
        if settings.history is None:
            longest = min(np.unique(cells).tolist(), key=lambda length: loss(length, C, rank))
        return _with_terms(recipe, [t for t in terms if t.cells <= longest]), Restraint(C, rank)

    def _matrix(self, recipe: Recipe, rows: Indices) -> Floats:
        return recipe.matrix(self._believed, self._filled, rows)

    def _rows_with(self, inputs: NDArray[np.bool_]) -> Indices:
        """The operator saw what the log lacks, so such rows mislead. They go if enough are left."""
        rows = self.labelled[~self._missing[self.labelled][:, inputs].any(axis=1)]
        classes, left = (np.bincount(self._codes[x]) for x in (self.labelled, rows))
        is_enough = (
            3 * len(rows) > len(self.labelled)
            and left.astype(bool).sum() == classes.astype(bool).sum()
        )
        return rows if is_enough else self.labelled


def _with_terms(recipe: Recipe, terms: list[Term]) -> Recipe:
    assert recipe.history
    return replace(recipe, history=replace(recipe.history, terms=tuple(terms)))


def _report_history(recipe: Recipe, restraint: Restraint, left_out: int, report: Report) -> None:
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
        f", and the steps share {count(restraint.rank, 'weighted sum')}" if restraint.rank else ""
    )
    report.note(f"the penalty is C = {restraint.C:g}{shared}")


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


def _spreads(matrix: Floats) -> Floats:
    """Each column's standard deviation. The softmax has refused numbers too large to square."""
    return np.array([column.std() for column in matrix.T])
