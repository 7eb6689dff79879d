"""From users' data to the objective that solvers minimise, and from a point back to X's units."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml._native.softmax import Design, Objective
from tinyml.models.estimators.softmax.inputs import Features
from tinyml.models.estimators.softmax.shares import run_shares
from tinyml.models.estimators.targets import (
    Codes,
    as_labels,
    as_sample_weight,
    encode_labels,
    weights_of_classes,
)
from tinyml.runtime.arrays import FLOAT32, FLOAT64, Floats, Indices

# A column that varies by less than this share of its mean holds only rounding errors.
_CONSTANT = 1e-14
# A stronger penalty leaves the same probabilities, and could overflow.
_STRONGEST = 1e100
# An error e in the gradient costs the objective at most e²/(2·penalty). From this penalty up,
# float32's errors stay far inside the default tolerance.
_WEAKEST_FOR_FLOAT32 = 1e-7
# Passes of fewer multiply-adds cost less than the Python around them.
TINY_PASS = 3e5


class Problem:
    """Mean cross-entropy on (X - centre)·scale, plus a penalty for each column.

    Solvers get well-scaled columns even without `standardize`: the penalty makes up for the scale.
    With `raw_units`, they get X itself in that case. With `may_use_float32`, they get z-scores in
    float32 where that is safe, which halves the time of a pass, until `switch_to_float64`.
    """

    def __init__(
        self,
        features: Features,
        y: Any,
        sample_weight: Any,
        *,
        C: float,
        standardize: bool,
        fit_intercept: bool,
        class_weight: Any,
        raw_units: bool,
        may_use_float32: bool,
    ) -> None:
        self.features, self.fit_intercept = features, fit_intercept
        self._read_targets(y, sample_weight, class_weight)
        # With two classes, C weighs one column: the difference of the two here.
        columns_in_one = 2 if len(self.classes) == 2 else 1
        strength = min(columns_in_one / C / self._total_weight, _STRONGEST)

        columns = features.columns
        is_large = columns.rows * len(self.classes) * (2 * columns.features + 50) > TINY_PASS
        is_safe = may_use_float32 and standardize and strength >= _WEAKEST_FOR_FLOAT32
        self.in_float32 = is_large and is_safe and not columns.single
        design = Design(columns, self._sample_weight, run_shares, self.in_float32)
        mean, variance = self._moments(design)
        centred = standardize or (fit_intercept and not raw_units)
        self.centre = mean if centred else np.zeros(len(mean))
        size = np.sqrt(variance) if centred else np.hypot(mean, np.sqrt(variance))
        useful = size > _CONSTANT * np.abs(self.centre)
        if not standardize:
            # On wide data, an even penalty keeps the solution within the span of the rows.
            wide = design.features > max(design.rows, 100) and strength > 0
            size = np.ones(len(mean)) if raw_units or wide else np.hypot(size, strength**0.5)
        self.scale = useful / np.where(useful, size, 1.0)
        design.fill(self.centre, self.scale)

        penalty = np.zeros(len(mean) + 1)
        penalty[:-1] = strength if standardize else strength * self.scale * self.scale
        self.strength = strength
        self.objective = self._objective(design, self._codes, self._weights, penalty)

    def switch_to_float64(self) -> None:
        """Replace `objective`. The old copy of X is freed first, if no solver still holds it."""
        penalty, self.in_float32 = self.objective.penalty, False
        del self.objective
        design = Design(self.features.columns, self._sample_weight, run_shares)
        design.fill(self.centre, self.scale)
        self.objective = self._objective(design, self._codes, self._weights, penalty)

    def _read_targets(self, y: Any, sample_weight: Any, class_weight: Any) -> None:
        rows = self.features.columns.rows
        if rows == 0:
            raise ValueError("X has no rows")
        classes, codes = encode_labels(as_labels(y, rows))
        weights, unit = as_sample_weight(sample_weight, rows), 1.0
        if weights is not None:
            unit = float(weights.max())
            weights = weights / unit
        self._sample_weight = weights
        totals: Floats = np.bincount(codes, weights).astype(FLOAT64)
        if weights is not None and not totals.all():  # As if those rows had been deleted.
            kept = totals > 0
            classes, totals = classes[kept], totals[kept]
            codes = np.maximum(kept.cumsum() - 1, 0).astype(np.int32)[codes]
        if len(classes) < 2:
            raise ValueError(f"y needs at least 2 classes, but has only one class: {classes[0]}")
        if class_weight is not None:
            factors = weights_of_classes(class_weight, classes, totals)
            unit, factors = unit * float(factors.max()), factors / factors.max()
            weights = factors[codes] if weights is None else factors[codes] * weights
            totals = totals * factors
        total = float(totals.sum())
        self.classes, self._codes, self._weights = classes, codes, weights
        self.class_shares, self._total_weight = totals / total, total * unit

    def _moments(self, design: Design) -> tuple[Floats, Floats]:
        """Sums taken about one of the rows lose nothing to an offset of 1e9."""
        weights = self._sample_weight
        origin = self.features.take(0 if weights is None else int(weights.argmax()))
        moments = design.moments(origin)
        if not np.isfinite(moments).all():
            self.features.require_finite()
            raise ValueError("X holds numbers too large to square: rescale it")
        offset, square = moments / (design.rows if weights is None else weights.sum())
        return origin + offset, np.abs(square - offset * offset)

    def _objective(
        self, design: Design, codes: Codes, weights: Floats | None, penalty: Floats
    ) -> Objective:
        if weights is not None:
            weights = np.ascontiguousarray(weights, FLOAT32 if design.single else FLOAT64)
        return Objective(design, codes, weights, len(self.classes), penalty, self.fit_intercept)

    def thinned(self, stride: int, penalty: Floats) -> Objective | None:
        """An objective on one row in `stride`, unless those weigh nothing."""
        weights = None if self._weights is None else self._weights[::stride].copy()
        if weights is not None and not weights.max() > 1e-9:
            return None
        design = Design(self.features.every(stride), weights, run_shares, self.in_float32)
        design.fill(self.centre, self.scale)
        return self._objective(design, self._codes[::stride].copy(), weights, penalty)

    def some_rows(self, count: int, offset: float = 0, spare: int = 0) -> Floats:
        """Evenly spaced rows that have weight, scaled, with zeros for intercepts and `spare`."""
        rows: Indices = np.arange(len(self._codes))
        if self._weights is not None:
            rows = self._weights.nonzero()[0]
        places = (np.arange(count) + offset) * len(rows) // count
        chosen = np.zeros((count + spare, len(self.scale) + 1))
        chosen[:count, :-1] = self.features.take(rows[places.astype(np.intp)])
        chosen[:count, :-1] -= self.centre
        chosen[:count, :-1] *= self.scale
        return chosen

    def lightest_row(self) -> float:
        """The least share of the weight that any row has."""
        if self._weights is None:
            return 1 / len(self._codes)
        return float(self._weights[self._weights > 0].min() / self._weights.sum())

    def to_raw(self, point: Floats) -> tuple[Floats, Floats]:
        """`coef_` and `intercept_`."""
        if len(point) == 2:
            point = point[1:] - point[:1]
        coef = point[:, :-1] * self.scale
        return coef, point[:, -1] - (coef * self.centre).sum(1)

    def from_raw(self, coef: Floats, intercept: Floats) -> Floats:
        point = np.zeros((len(self.classes), len(self.scale) + 1))
        given = point[-len(coef) :]
        np.divide(coef, self.scale, out=given[:, :-1], where=self.scale > 0)
        if self.fit_intercept:
            given[:, -1] = intercept + (coef * self.centre).sum(1)
        point -= point.mean(0)
        return point
