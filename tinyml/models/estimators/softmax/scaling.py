"""The standardised copy of X on which solvers work, and the way back to X's own units."""

from __future__ import annotations

import numpy as np

from tinyml._native.softmax import Design
from tinyml.models.estimators.softmax.inputs import Features
from tinyml.models.estimators.softmax.shares import spread
from tinyml.runtime.arrays import Floats

# A column that varies by less than this share of its mean holds only rounding errors.
_CONSTANT = 1e-14


class Scaling:
    """`design` holds (X - centre)·scale. A column with nothing to give has scale 0."""

    def __init__(
        self, features: Features, weights: Floats | None, *, centred: bool, scaled: bool
    ) -> None:
        self.design = Design(features.columns, weights, spread)
        # Sums taken about one of the rows lose nothing to an offset of 1e9.
        origin = features.row(0 if weights is None else int(weights.argmax()))
        moments = self.design.moments(origin)
        if not np.isfinite(moments).all():
            features.require_finite()
            raise ValueError("X holds numbers too large to square: rescale it")
        offset, square = moments / (self.design.rows if weights is None else weights.sum())
        mean, deviation = origin + offset, np.sqrt(np.abs(square - offset * offset))
        self.centre = mean if centred else np.zeros(len(mean))
        size = deviation if centred else np.hypot(mean, deviation)
        varies = size > _CONSTANT * np.abs(self.centre)
        self.scale = varies / np.where(varies, size, 1.0) if scaled else varies.astype(float)
        self.design.fill(self.centre, self.scale)

    def to_raw(self, point: Floats) -> tuple[Floats, Floats]:
        """Coefficients and intercepts for X itself."""
        coef = point[:, :-1] * self.scale
        return coef, point[:, -1] - (coef * self.centre).sum(1)

    def from_raw(self, coef: Floats, intercept: Floats) -> Floats:
        weights = np.divide(coef, self.scale, out=np.zeros(coef.shape), where=self.scale > 0)
        return np.column_stack([weights, intercept + (coef * self.centre).sum(1)])
