"""Which history a model gets, and how strong a penalty.

An operator goes by a few things, such as the last hour's change of load. A model that is handed
every span of every input has to find them from a few hundred steps, and learns noise as well. So
terms are added one at a time, for as long as the likelihood gains more than chance would give.
Validation over time then settles how far back the terms may look, and the penalty.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyml.classification.history import MOST_CELLS, History, Term
from tinyml.classification.inputs import Input
from tinyml.classification.pace import ROUND_PACES, rounded_pace, usual_interval, usual_phase
from tinyml.classification.weights import Shrinkage, fit_softmax
from tinyml.models.estimators.softmax.estimator import SoftmaxRegression
from tinyml.readings.clock import DAY, HOUR, MINUTE, Integers, spell_duration
from tinyml.readings.labels import Codes
from tinyml.runtime.arrays import Floats, Indices

PENALTIES, RANKS = (0.1, 1.0, 10.0, 100.0), (1, 2, None)  # A penalty is given as C.
_SPANS = [n * MINUTE for n in (10, 15, 20, 30, 45, 60, 90)]
_SPANS += [n * HOUR for n in (2, 3, 4, 6, 8, 12, 24)]
_MOST_TERMS = 12
_MOST_ROWS, _MOST_CELLS_COMPARED = 6000, 5_000_000
_TRIED_EACH_ROUND = 3
_WEAK_PENALTY, _ROUGH_TOLERANCE = 10.0, 1e-5


def cells_for(times: Integers, history: int | None) -> History:
    """Cells as long as the usual time between the rising `times`, and still no terms."""
    intervals = np.diff(times)
    step = rounded_pace(*usual_interval(intervals[intervals > 0]))
    if history is not None and history < 0.75 * step:
        raise ValueError(
            f"a history of {spell_duration(history)} is less than the time between rows, "
            f"{spell_duration(step)}"
        )
    if history is not None and history > MOST_CELLS * step:
        least = -(-history // MOST_CELLS)
        step = min((size for size in ROUND_PACES if size >= least), default=least)
    return History(step, (usual_phase(times, step) - step // 2) % step)


def candidates(
    inputs: Sequence[Input], set_point: str | None, step: int, history: int | None, length: int
) -> tuple[list[Term], list[Term]]:
    """The terms that a stated `history` asks for, and further ones for a log of this `length`."""
    if history is None:
        longest = min(max(DAY // step, 8), MOST_CELLS, length // step // 10)
    else:
        longest = max(round(history / step), 1)
    spans = {1, 2, 3, 4, 6, 8, *(round(span / step) for span in _SPANS)}
    if history is not None:
        spans |= {longest, longest // 2, longest // 4}
    terms = []
    for place, each in enumerate(inputs):
        kinds = [] if each.sensor.categories else ["change", "mean"]
        if each.name == set_point:
            kinds.append("moved")
        for kind in kinds:
            shortest = 2 if kind == "mean" else 1  # The mean of one cell is the reading itself.
            terms += [Term(kind, n, place) for n in sorted(spans) if shortest <= n <= longest]
    if step < DAY // 2 and length >= 3 * DAY:
        terms += [Term(kind, cycles) for cycles in (1, 2) for kind in ("sine", "cosine")]
        terms += [Term("after", hour) for hour in range(1, 24)]
    if length >= 21 * DAY:
        terms.append(Term("weekend"))

    def is_asked_for(term: Term) -> bool:
        is_daily = term.kind in ("sine", "cosine") and term.size == 1
        is_whole = term.kind in ("change", "mean") and term.size == longest
        return history is not None and (is_daily or is_whole)

    return [t for t in terms if is_asked_for(t)], [t for t in terms if not is_asked_for(t)]


def rhythms(history: History, local_times: Integers, codes: Codes) -> list[Term]:
    """A controller may act only every so often. For each period, the cell in which it acts most."""
    ticks = history.ticks(local_times[codes != np.bincount(codes).argmax()])
    periods = (period for period in ROUND_PACES if period % history.step == 0)
    sizes = (period // history.step for period in periods if history.step < period <= DAY)
    return [
        Term("every", size, offset=int(np.bincount(ticks % size, minlength=1).argmax()))
        for size in sizes
        if size <= MOST_CELLS
    ]


def sample_rows(codes: Codes, columns: int = 1, most: int = _MOST_ROWS) -> tuple[Indices, Floats]:
    """A few thousand rows, in order, and how many rows each stands for.

    Rare classes keep all theirs. Thinning a common one changes only a softmax's intercepts.
    """
    most = min(most, max(_MOST_CELLS_COMPARED // max(columns, 1), most // 4))
    counts = np.bincount(codes)
    rising = np.sort(counts)
    # The cap that gives `most` rows, where classes below it keep all theirs.
    caps = (most - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)
    chances = np.minimum(caps.max() / np.maximum(counts, 1), 1)[codes]
    rows = np.flatnonzero(np.random.default_rng(0).random(len(codes)) < chances)
    return rows, 1 / chances[rows]


class _Trial(NamedTuple):
    chosen: list[int]
    log_likelihood: float
    probabilities: Floats


def choose_terms(given: Floats, offered: Floats, codes: Codes) -> list[int]:
    """The columns of `offered` that earn a place beside those of `given`."""
    codes = np.unique(codes, return_inverse=True)[1]
    if not codes.any() or not offered.shape[1]:
        return []
    given, offered = _standardised(given), _standardised(offered)
    # Twice a useless term's gain is chi-squared. The best of all of them seldom reaches this.
    price = codes.max() + math.log(offered.shape[1])

    def trial(chosen: list[int]) -> _Trial:
        features = np.hstack([given, offered[:, chosen]])
        model = SoftmaxRegression(_WEAK_PENALTY, tol=_ROUGH_TOLERANCE).fit(features, codes)
        logs = model.predict_log_proba(features)
        return _Trial(chosen, float(logs[np.arange(len(codes)), codes].sum()), np.exp(logs))

    def likeliest(choices: Any) -> _Trial:
        return max(map(trial, choices), key=lambda each: each.log_likelihood)

    best = trial([])
    while len(best.chosen) < min(_MOST_TERMS, offered.shape[1]):
        features = np.hstack([given, offered[:, best.chosen]])
        gains = _expected_gains(features, offered, codes, best.probabilities)
        promising = np.argsort(-gains, kind="stable")[:_TRIED_EACH_ROUND].tolist()
        longer = likeliest([*best.chosen, column] for column in promising)
        if longer.log_likelihood < best.log_likelihood + price:
            break
        best = longer
    # An early choice may only have stood in for later ones.
    for column in best.chosen[:-1]:
        shorter = trial([other for other in best.chosen if other != column])
        if shorter.log_likelihood > best.log_likelihood - price:
            best = shorter
    return sorted(best.chosen)


def _standardised(matrix: Floats) -> Floats:
    centred = matrix - matrix.mean(axis=0)
    centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
    return np.asarray(centred, np.float32)


def _expected_gains(features: Floats, offered: Floats, codes: Codes, chances: Floats) -> Floats:
    """Rao's score statistic for each offered column, less the part that `features` hold already."""
    classes = chances.shape[1]
    doubts = 1 - (chances**2).sum(axis=1, keepdims=True)
    design = np.column_stack([features, np.ones(len(features))])
    weighted = design * doubts
    projection = np.linalg.pinv(weighted.T @ design, 1e-10) @ weighted.T
    new = offered - design.astype(np.float32) @ (projection.astype(np.float32) @ offered)
    errors = (codes[:, None] == np.arange(classes)) - chances
    slopes = new.T @ errors.astype(np.float32)
    # The classes are taken one at a time, which ranks the columns well enough to try a few.
    curvatures = (new * new).T @ (chances * (1 - chances)).astype(np.float32)
    return np.asarray((slopes**2 / (curvatures + 1e-3)).sum(axis=1))


def validation_loss(
    features: Floats,
    codes: Codes,
    weights: Floats,
    factors: Floats | None,
    shrinkage: Shrinkage,
) -> float:
    """The log-loss on each of the last three fifths of the rows, after learning from all before."""
    loss, worth = 0.0, weights if factors is None else weights * factors[codes]
    for fifth in (2, 3, 4):
        start, end = len(codes) * fifth // 5, len(codes) * (fifth + 1) // 5
        if start == end or len(np.unique(codes[:start][worth[:start] > 0])) < 2:
            continue
        earlier = features[:start], codes[:start]
        model = fit_softmax(*earlier, factors, shrinkage, weights[:start], _ROUGH_TOLERANCE)
        logs = model.predict_log_proba(features[start:end])
        loss -= worth[start:end] @ (logs * (codes[start:end, None] == model.classes_)).sum(axis=1)
    return float(loss)
