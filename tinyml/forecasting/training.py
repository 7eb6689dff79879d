"""Fits the members on rolling folds, weighs them, and fits them again on the whole log."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tinyml.forecasting.blend import Predictions
from tinyml.forecasting.ensemble import Ensemble, predict
from tinyml.forecasting.members import networks
from tinyml.forecasting.members.base import Member, Request, Sample
from tinyml.forecasting.members.linear import Linear
from tinyml.forecasting.members.networks import VARIANTS, Network, Networks, Settings
from tinyml.forecasting.members.pretrained import Pretrained
from tinyml.forecasting.timing import can_fit_members
from tinyml.forecasting.weighing import adaptation_for, knots_of, unweighed, weigh
from tinyml.forecasting.windows import Windows, evenly
from tinyml.runtime.arrays import FloatType, Indices
from tinyml.runtime.threads import get_num_threads, run_parts

# Each fold trains up to one of these shares of the origins, and is scored up to the next.
_FOLDS = (0.4, 0.6, 0.8, 1.0)
_MOST_SCORED_A_FOLD = 3000
_MOST_ORIGINS, _MOST_ANSWERS = 30_000, 2_000_000  # To learn from. Answers are origins times leads.
_SCORED_KNOTS = 8
# Where the folds' networks gain this much on the linear model, the last ones train so much longer.
# Elsewhere longer training only learns noise.
_GAINS, _EFFORTS = (0.15, 0.35), (1, 2.5)

Advance = Callable[[float], object]


class Training(NamedTuple):
    networks: int
    hidden_size: int
    dtype: FloatType
    seed: int


def fit_ensemble(windows: Windows, training: Training, advance: Advance) -> Ensemble:
    """`advance` is told each share of the work as it is done."""
    reach, anchor = windows.reach, Pretrained.fit(windows)
    adaptation = adaptation_for(windows.step, reach.leads)
    knots = np.union1d(knots_of(reach.leads, _SCORED_KNOTS), adaptation.leads)
    if not can_fit_members(windows.step, windows.rows, reach):
        advance(1)
        return Ensemble([anchor], adaptation, unweighed(reach.leads), unweighed(reach.leads))

    origins = windows.rows.origins(reach.least_history, reach.leads)
    some = evenly(origins, min(_MOST_ORIGINS, _MOST_ANSWERS // reach.leads))
    sample = Sample(some, windows.changes(some), {})
    cuts = [int(len(origins) * share) for share in _FOLDS]
    # No change that a fold learns from reaches past the first origin that it is scored on.
    learnt = [sample.take(sample.origins <= origins[cut] - reach.leads) for cut in cuts[:-1]]
    folds = _fit_members(windows, dict(enumerate(learnt)), training, 1, advance)
    scored = []
    for members, first, end in zip(folds, cuts, cuts[1:], strict=False):
        some = _in_runs(origins[first:end], 3 * int(adaptation.lags[-1]))
        scored.append(predict([anchor, *members], windows, Request(some, knots, len(some))))
    origins_of, changes, spreads = zip(*scored, strict=True)
    held_out = Predictions(np.hstack(origins_of), np.hstack(changes), np.hstack(spreads))

    names = [member.name for member in folds[0]]
    misses = held_out.changes[1:] - windows.changes(held_out.origins)
    errors = dict(zip(names, np.abs(misses).mean(axis=(1, 2)) + 1e-12, strict=True))
    effort = float(np.interp(1 - errors[names[-1]] / errors["linear"], _GAINS, _EFFORTS))
    (members,) = _fit_members(windows, {len(folds): sample}, training, effort, advance)
    blend = without_lstm = weigh(windows, held_out, names, knots, adaptation)
    if training.networks:
        without_lstm = weigh(windows, held_out.of(slice(-1)), names[:-1], knots, adaptation)
    return Ensemble([anchor, *members], adaptation, blend, without_lstm)


def _in_runs(origins: Indices, run: int) -> Indices:
    """Enough of a long fold, in unbroken runs so that forecasts have their record."""
    stride = -(-len(origins) // _MOST_SCORED_A_FOLD)
    return np.extract(np.arange(len(origins)) // run % stride == 0, origins)


def _fit_members(
    windows: Windows,
    samples: dict[int, Sample],
    training: Training,
    effort: float,
    advance: Advance,
) -> list[list[Member]]:
    """Members for each fold. Each network has its own seed, so threads change nothing."""
    members: dict[int, list[Member]] = {}
    for fold, sample in samples.items():
        linear = Linear.fit(windows, sample)
        members[fold] = [linear]
        predicted = {linear.name: linear.outputs(windows, sample.origins)}
        samples[fold] = sample._replace(earlier=predicted)
    if not training.networks:
        advance(len(samples) / len(_FOLDS))
        return list(members.values())

    waiting = [(fold, number) for fold in samples for number in range(training.networks)]
    settings, done = Settings(training.hidden_size, training.dtype, effort), {}

    def work(_: int) -> None:
        try:
            while (job := _pop(waiting)) is not None:
                fold, number = job
                variant = VARIANTS[number % len(VARIANTS)]
                rng = np.random.default_rng([training.seed, fold, number])
                done[job] = Network.fit(windows, samples[fold], variant, settings, rng)
                advance(1 / (len(_FOLDS) * training.networks))
        finally:
            waiting.clear()  # After an error or Ctrl-C the other threads start nothing new.

    run_parts(work, min(get_num_threads(), len(waiting)))
    recipe = networks.Recipe.for_lookback(windows.reach.lookback)
    return [
        [*own, Networks(recipe, [done[fold, number] for number in range(training.networks)])]
        for fold, own in members.items()
    ]


def _pop(jobs: list[tuple[int, int]]) -> tuple[int, int] | None:
    with suppress(IndexError):
        return jobs.pop()
    return None
