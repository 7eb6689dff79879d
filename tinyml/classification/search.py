"""The search for a log's recipe: its terms, the rows to learn from, and the shrinkage."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tinyml.classification import selection
from tinyml.classification.examples import Examples, Settings
from tinyml.classification.fitted import effects_of, inputs_that_matter
from tinyml.classification.history import OF_AN_INPUT, Term
from tinyml.classification.recipe import Recipe, Rows
from tinyml.classification.weights import Shrinkage
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.deciding import is_meter
from tinyml.readings.labels import Codes
from tinyml.runtime.arrays import Floats, Indices


class Search:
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
        if not settings.time_of_day:
            asked, offered = ([t for t in x if t.kind in OF_AN_INPUT] for x in (asked, offered))
        rows = self._rows_with(np.ones(len(recipe.inputs), bool))
        rows = rows[selection.sample_rows(self._codes[rows], len(offered))[0]]
        matrix, codes = self.matrix(_with_terms(recipe, asked + offered), rows), self._codes[rows]
        width = matrix.shape[1] - len(offered)
        chosen = selection.choose_terms(matrix[:, :width], matrix[:, width:], codes)
        recipe = _with_terms(recipe, asked + [offered[at] for at in chosen])
        if not self._missing.any():
            return recipe, self.labelled
        matrix = matrix[:, [*range(width), *(width + at for at in chosen)]]
        trial = SoftmaxRegression().fit(matrix, codes)
        effects = effects_of(trial.coef_, matrix.std(axis=0))
        matters = inputs_that_matter(recipe, effects, np.bincount(codes)[trial.classes_])
        return recipe, self._rows_with(matters)

    def validate(
        self, recipe: Recipe, rows: Indices, factors: Floats | None, settings: Settings
    ) -> tuple[Recipe, Shrinkage]:
        """The length of history, and the penalty, that do best on later rows."""
        assert recipe.history
        sample, weights = selection.sample_rows(self._codes[rows])
        matrix, codes = self.matrix(recipe, rows[sample]), self._codes[rows[sample]]
        terms = recipe.history.terms
        cells = np.array([0] * (matrix.shape[1] - len(terms)) + [term.cells for term in terms])

        @cache
        def loss(longest: int, C: float, rank: int | None) -> float:
            features = matrix[:, cells <= longest]
            return selection.validation_loss(features, codes, weights, factors, Shrinkage(C, rank))

        longest, C = int(cells.max()), float(settings.C or 10)
        rank = min(selection.RANKS, key=lambda rank: loss(longest, C, rank))
        if settings.C is None:
            C = min(selection.PENALTIES, key=lambda penalty: loss(longest, penalty, rank))
        if settings.history is None:
            longest = min(np.unique(cells).tolist(), key=lambda length: loss(length, C, rank))
        return _with_terms(recipe, [t for t in terms if t.cells <= longest]), Shrinkage(C, rank)

    def matrix(self, recipe: Recipe, rows: Indices) -> Floats:
        """Features to learn from. A meter's count and its means are blank, and so get no weight.

        They grow for ever, so that any weight would come to decide every step.
        """
        assert recipe.history
        matrix, terms = recipe.matrix(self._believed, self._filled, rows), recipe.history.terms
        is_level = [True] * (matrix.shape[1] - len(terms)) + [t.kind == "mean" for t in terms]
        meters = [place for place, each in enumerate(recipe.inputs) if is_meter(each.sensor)]
        matrix[:, np.isin(recipe.sources, meters) & is_level] = 0
        return matrix

    def _rows_with(self, inputs: NDArray[np.bool_]) -> Indices:
        """The operator saw what the log lacks, so such rows mislead. They go if enough are left."""
        rows = self.labelled[~self._missing[self.labelled][:, inputs].any(axis=1)]
        classes, left = (len(np.unique(self._codes[some])) for some in (self.labelled, rows))
        return rows if 3 * len(rows) > len(self.labelled) and left == classes else self.labelled


def _with_terms(recipe: Recipe, terms: list[Term]) -> Recipe:
    assert recipe.history
    return replace(recipe, history=replace(recipe.history, terms=tuple(terms)))
