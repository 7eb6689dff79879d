"""The softmax format: training rows by class and rows to predict in; a class for each out."""

from __future__ import annotations

import math

import numpy as np

import tinyml
from tinyml.problems.numbers import Numbers, brief
from tinyml.runtime.arrays import Floats, Indices, whole_number

# A fit takes rows × classes, which grows as the square of the file's size.
MOST_CLASSES = 1000
# Scores err by about the square root of the loss's error, so for a row near a boundary to get the
# class that it has at the minimum, the fast solver goes well past the estimator's default.
_TOLERANCES = {"auto": 1e-15, "gd": 1e-9}
# Classes that mirror each other still differ by what the solver leaves, so this close is a tie.
_TIE = 1e-6

_HEADER = "n k c0 ... c(k-1) m"
_SCORES_AT_A_TIME = 1 << 17


def solve_softmax(
    text: str | bytes,
    *,
    solver: str = "auto",
    l2: float = 1e-4,
    scale: str = "zscore",
    learning_rate: float = 5.0,
    iterations: int | None = None,
) -> str:
    """The text that `tinyml softmax` prints for this problem: one class a line.

    Minimises mean cross-entropy + (l2/2)·‖W‖² on features normalised by `scale`, "zscore" or
    "minmax". `solver="gd"` is batch gradient descent, which starts at `learning_rate`. Either
    solver runs until it converges, or for `iterations` steps.
    """
    _check_options(solver, l2, scale, learning_rate)
    if iterations is not None:
        whole_number(iterations, "iterations", least=0)
    rows, counts = _read(Numbers(text))
    del text

    classes = np.flatnonzero(counts)
    labels = np.repeat(classes, counts[classes])
    training, queries = rows[: labels.size], rows[labels.size :]
    if classes.size == 1 or not len(queries):
        return f"{classes[0]}\n" * len(queries)
    if scale == "minmax":
        # Centring moves only b, and shortens the way to the minimum. A run of so many steps is
        # wanted for where it stops, so that one keeps the features between 0 and 1.
        _scale_by_range(rows, training, centred=iterations is None)

    # With two classes, C weighs one column: the difference of the format's two.
    columns_in_one = 2 if classes.size == 2 else 1
    model = tinyml.SoftmaxRegression(
        C=columns_in_one / labels.size / l2 if l2 else math.inf,
        standardize=scale == "zscore",
        solver=solver,
        learning_rate=learning_rate,
        tol=_TOLERANCES[solver],
        max_iter=iterations,
    ).fit(training, labels)

    lines = np.array([f"{label}\n" for label in classes], object)
    stride = _SCORES_AT_A_TIME // classes.size
    tie = _TIE / (1 + l2)  # A heavy penalty shrinks every score.
    scores = (
        model.decision_function(queries[at:][:stride]) for at in range(0, len(queries), stride)
    )
    return "".join("".join(lines[_first_best(block, tie)].tolist()) for block in scores)


def _check_options(solver: str, l2: float, scale: str, learning_rate: float) -> None:
    if solver not in _TOLERANCES:
        raise ValueError(f"solver must be 'auto' or 'gd', got {solver!r}")
    if scale not in ("zscore", "minmax"):
        raise ValueError(f"scale must be 'zscore' or 'minmax', got {scale!r}")
    if not (math.isfinite(l2) and l2 >= 0):
        raise ValueError(f"l2 must be a finite number, 0 or more, got {l2}")
    if not (math.isfinite(learning_rate) and learning_rate > 0):
        raise ValueError(f"the learning rate must be a finite number above 0, got {learning_rate}")


def _read(numbers: Numbers) -> tuple[Floats, Indices]:
    """The training rows followed by the rows to predict, and how many rows each class has."""
    features, classes = numbers.header(_HEADER, 0, "nk", least=1)
    numbers.require_header(_HEADER, classes + 3)
    *counts, queries = numbers.header(_HEADER, 2, [*(f"c{i}" for i in range(classes)), "m"])
    total = sum(counts)
    sizes = f"{brief(total)} training rows, m={brief(queries)}, n={brief(features)}"
    body = numbers.body(classes + 3, (total + queries) * features, sizes)
    if not total:
        raise ValueError("the header gives no class a training row")
    if (used := classes - counts.count(0)) > MOST_CLASSES:
        raise ValueError(
            f"the problem is too large: {used:,} classes have rows; the limit is {MOST_CLASSES:,}"
        )
    return body.reshape(-1, features), np.array(counts, np.intp)


def _scale_by_range(rows: Floats, training: Floats, centred: bool) -> None:
    """In place. Each feature gets a range of 1 in the training rows or, if constant, becomes 0."""
    low, high = training.min(axis=0), training.max(axis=0)
    try:
        with np.errstate(over="raise"):
            rows -= low
            rows /= np.where(high > low, high - low, np.inf)
            if centred:
                rows -= training.mean(axis=0)
    except FloatingPointError:
        raise ValueError("the numbers are too far apart to be scaled by their range") from None


def _first_best(scores: Floats, tie: float) -> Indices:
    if scores.ndim == 1:
        return (scores > tie).astype(np.intp)
    best: Indices = (scores >= scores.max(axis=1, keepdims=True) - tie).argmax(axis=1)
    return best
