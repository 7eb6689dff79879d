"""What comes with each row: its label and its weight."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from tinyml.models.estimators.exceptions import DataConversionWarning, warn
from tinyml.runtime.arrays import FLOAT64, Floats, as_floats, require_finite

Labels: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Codes: TypeAlias = "np.ndarray[Any, np.dtype[np.int32]]"


def as_labels(y: Any, rows: int) -> Labels:
    """`y` as a vector of `rows` labels."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        warn("A column-vector y was passed when a 1d array was expected", DataConversionWarning)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array, one label a row, but has shape {labels.shape}")
    if len(labels) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(labels)} labels")
    return labels


def encode_labels(labels: Labels) -> tuple[Labels, Codes]:
    """The sorted classes, and each label's place among them.

    Fractions are labels too, as steps of -0.5 and +0.5 are, unless most of them occur only once.
    """
    kind = labels.dtype.kind
    if kind in "biu" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low < len(labels) and high < 2**63:
            return _encode_small_range(labels, low)
    if kind == "O":
        return _encode_objects(labels)
    if kind == "c":
        raise ValueError("Complex data not supported: y must hold labels")
    if kind == "f":
        require_finite(labels, "y")
    if kind in "mM" and np.isnat(labels).any():
        raise ValueError("y contains a missing label (NaT)")
    classes, codes = _encode_sortable(labels)
    if kind == "f" and len(classes) > max(20, len(labels) // 2) and (classes % 1).any():
        raise ValueError(
            f"Unknown label type: y looks continuous, with {len(classes)} values in "
            f"{len(labels)} rows, and a classifier needs labels that repeat"
        )
    return classes, codes


def _encode_small_range(labels: Labels, low: int) -> tuple[Labels, Codes]:
    offsets = np.subtract(labels, low, dtype=np.intp, casting="unsafe") if low else labels
    offsets = offsets.astype(np.intp, copy=False)
    present = np.bincount(offsets) > 0
    classes = (present.nonzero()[0] + low).astype(labels.dtype)
    if len(classes) == len(present):
        return classes, offsets.astype(np.int32)
    return classes, (present.cumsum(dtype=np.int32) - np.int32(1)).take(offsets)


def _encode_sortable(labels: Labels) -> tuple[Labels, Codes]:
    """Sorts a sample, and then only those labels that the sample missed."""
    classes = np.unique(labels[:: 1 + len(labels) // 256])
    codes = classes.searchsorted(labels)
    missed = classes.take(codes, mode="clip") != labels
    if missed.any():
        classes = np.union1d(classes, labels[missed])
        codes = classes.searchsorted(labels)
    return classes, codes.astype(np.int32)


def _encode_objects(labels: Labels) -> tuple[Labels, Codes]:
    """By hashing, as sorting Python objects is slow."""
    items = labels.tolist()
    distinct = set(items)
    # NaN and NaT differ from themselves, and pandas' NA answers neither True nor False.
    if any(label is None or str(label == label) != "True" for label in distinct):
        raise ValueError("y contains a missing label (None or NaN)")
    try:
        places = {label: place for place, label in enumerate(sorted(distinct))}
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in distinct}))
        raise TypeError(f"y holds labels that cannot be put in order: {kinds}") from None
    codes = np.fromiter(map(places.__getitem__, items), np.int32, len(items))
    return np.fromiter(places, object, len(places)), codes


def as_sample_weight(sample_weight: Any, rows: int) -> Floats | None:
    """One finite float64 weight for each row, none negative and not all zero."""
    if sample_weight is None:
        return None
    weights = as_floats(sample_weight, "sample_weight", FLOAT64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), got {weights.shape}")
    require_finite(weights, "sample_weight")
    if rows and weights.min() < 0:
        raise ValueError(f"sample_weight is negative at index {weights.argmin()}")
    if not weights.any():
        raise ValueError("every sample weight is zero")
    return weights


def weights_of_classes(class_weight: Any, classes: Labels, totals: Floats) -> Floats:
    """A factor for each class, from "balanced" or a mapping. `totals` weighs each class's rows."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        balanced: Floats = totals.mean() / totals
        return balanced
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")
    # A fold may lack a class, so a spare key is a mistake only if some class has no key.
    unnamed = [label for label in classes if label not in class_weight]
    if unnamed and len(classes) - len(unnamed) < len(class_weight):
        spare = [key for key in class_weight if key not in set(classes)]
        raise ValueError(f"class_weight names {spare}, but the classes are {classes.tolist()}")
    factors = as_floats([class_weight.get(label, 1) for label in classes], "class_weight", FLOAT64)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
        raise ValueError("class_weight must be finite, not negative and not all zero")
    return factors
