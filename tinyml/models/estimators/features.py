"""The names of a DataFrame's columns, kept at `fit` and checked at prediction."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml.models.estimators.targets import Labels


def feature_names(X: Any) -> Labels | None:
    """A DataFrame's column names, if they are all text."""
    columns = getattr(X, "columns", None)
    if columns is None:
        return None
    names = np.array(columns, dtype=object)
    return names if all(isinstance(name, str) for name in names) else None


def require_same_names(fitted: Labels | None, X: Any) -> None:
    """Refuse columns that differ from the fitted ones. The wording is scikit-learn's."""
    if fitted is None or not hasattr(X, "columns"):
        return
    known, given = list(fitted), np.asarray(X.columns, dtype=object).tolist()
    if given == known or not any(isinstance(name, str) for name in given):
        return
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", set(given) - set(known)),
        ("Feature names seen at fit time, yet now missing:", set(known) - set(given)),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in sorted(names, key=str)[:5])]
            lines += ["- ..."] * (len(names) > 5)
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    raise ValueError("\n".join(lines) + "\n")
