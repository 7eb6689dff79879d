"""The linear model and the networks, trained on rolling folds and then on everything."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.blend import Blend, Opinions
from tinyml.forecasting.linear import Linear
from tinyml.forecasting.networks import RECIPES, Network, Sequences
from tinyml.forecasting.windows import Windows
from tinyml.runtime.arrays import Floats, FloatType, Indices
from tinyml.runtime.model_file.fields import Fields
from tinyml.runtime.threads import get_num_threads, run_parts

# Each fold trains up to one of these shares of the origins, and is scored up to the next.
_FOLDS = (0.4, 0.6, 0.8, 1.0)
_MOST_SCORED_A_FOLD = 10_000
# Where the folds' networks gain this much on the linear model, the last ones train so much longer.
# Elsewhere longer training only learns noise.
_GAINS, _EFFORTS = (0.15, 0.35), (1, 2.5)


class Training(NamedTuple):
    networks: int
    hidden_size: int
    dtype: FloatType
    seed: int


class Members(NamedTuple):
    linear: Linear
    networks: list[Network]

    def opinions(self, windows: Windows, origins: Indices) -> Opinions:
        chunks = [self._changes(windows, chunk) for chunk in windows.chunks(origins)]
        return Opinions(origins, np.concatenate(chunks, axis=1))

    def _changes(self, windows: Windows, origins: Indices) -> Floats:
        linear = self.linear.predict(windows, origins)
        if not self.networks:
            return linear[None]
        sequences = Sequences.of(windows, origins, self.networks[0].model.layer.dtype)
        total = sum(network.predict(sequences, linear) for network in self.networks)
        return np.array([linear, total / len(self.networks)])


@dataclass(frozen=True)
class Ensemble:
    members: Members
    blend: Blend
    linear_blend: Blend  # What the forecaster would be without its networks.

    @classmethod
    def fit(
        cls,
        windows: Windows,
        origins: Indices,
        training: Training,
        advance: Callable[[float], object],
    ) -> Self:
        """`advance` is told each share of the work as it is done."""
        cuts = [int(len(origins) * share) for share in _FOLDS]
        # No change that a fold learns from reaches past the first origin that it is scored on.
        learnt = [origins[origins <= origins[cut] - windows.reach.leads] for cut in cuts[:-1]]
        folds = _fit_members(windows, dict(enumerate(learnt)), training, 1, advance)
        scored = [
            fold.opinions(windows, _in_runs(origins[first:end], 8 * windows.reach.lookback))
            for fold, first, end in zip(folds, cuts, cuts[1:], strict=False)
        ]
        held_out = Opinions(
            np.concatenate([each.origins for each in scored]),
            np.concatenate([each.changes for each in scored], axis=1),
        )
        effort = float(np.interp(held_out.networks_gain(windows), _GAINS, _EFFORTS))
        (final,) = _fit_members(windows, {len(folds): origins}, training, effort, advance)
        return cls(final, Blend.fit(windows, held_out), Blend.fit(windows, held_out.linear_alone))

    def to_fields(self) -> dict[str, Any]:
        return {
            "linear": self.members.linear.to_fields(),
            "networks": [network.to_fields() for network in self.members.networks],
            "blend": self.blend.to_fields(),
            "linear_blend": self.linear_blend.to_fields(),
        }

    @classmethod
    def from_fields(cls, fields: Fields, leads: int) -> Self:
        linear = Linear.from_fields(fields.group(fields.take("linear", dict)), leads)
        networks = [Network.from_fields(fields.group(n)) for n in fields.items("networks", dict)]
        blend = Blend.from_fields(
            fields.group(fields.take("blend", dict)), 1 + bool(networks), leads
        )
        alone = Blend.from_fields(fields.group(fields.take("linear_blend", dict)), 1, leads)
        return cls(Members(linear, networks), blend, alone)


def _in_runs(origins: Indices, run: int) -> Indices:
    """Enough of a long fold, in unbroken runs so that forecasts have their record."""
    stride = -(-len(origins) // _MOST_SCORED_A_FOLD)
    return np.extract(np.arange(len(origins)) // run % stride == 0, origins)


def _fit_members(
    windows: Windows,
    sets: dict[int, Indices],
    training: Training,
    effort: float,
    advance: Callable[[float], object],
) -> list[Members]:
    """Members for each fold's origins. Each network has its own seed, so threads change nothing."""
    linears = {fold: Linear.fit(windows, origins) for fold, origins in sets.items()}
    waiting = [(fold, number) for fold in sets for number in range(training.networks)]
    share, done = 1 / (len(_FOLDS) * max(training.networks, 1)), {}

    def work(_: int) -> None:
        try:
            while (job := _pop(waiting)) is not None:
                fold, number = job
                recipe = RECIPES[number % len(RECIPES)]
                rng = np.random.default_rng([training.seed, fold, number])
                settings = recipe, training.hidden_size, training.dtype, effort, rng
                done[job] = Network.fit(windows, sets[fold], linears[fold], *settings)
                advance(share)
        finally:
            waiting.clear()  # After an error or Ctrl-C the other threads start nothing new.

    run_parts(work, max(min(get_num_threads(), len(waiting)), 1))
    return [
        Members(linear, [done[fold, number] for number in range(training.networks)])
        for fold, linear in linears.items()
    ]


def _pop(jobs: list[tuple[int, int]]) -> tuple[int, int] | None:
    with suppress(IndexError):
        return jobs.pop()
    return None
