"""Train the forecaster's network on simulated logs, and write it into the package."""

import argparse
import itertools
from pathlib import Path

import numpy as np

from pretraining.examples import draw
from pretraining.simulator.logs import Logs, Timing, simulate
from tinyml import Dense
from tinyml.forecasting.members.features import LEVELS, WIDTH
from tinyml.forecasting.members.pretrained import ACTIVATION, WEIGHTS
from tinyml.models.training.chain import Chain
from tinyml.models.training.loop import Epoch, train
from tinyml.models.training.schedules import LinearDecay
from tinyml.models.training.trainer import Loss, Regularisation, Trainer

# A town is so many buildings at each timing. One town gives the examples of each epoch.
TOWN = [
    (150, Timing(step=1, physics=1, days=4)),
    (100, Timing(step=2, physics=2, days=8)),
    (400, Timing(step=5, physics=5, days=21)),
    (450, Timing(step=10, physics=5, days=24)),
    *3 * [(700, Timing(step=15, physics=5, days=28))],
    (600, Timing(step=30, physics=10, days=28)),
    *2 * [(650, Timing(step=60, physics=10, days=35))],
    (100, Timing(step=120, physics=20, days=42)),
    (70, Timing(step=360, physics=30, days=60)),
    (70, Timing(step=1440, physics=60, days=200)),
]
LAYERS = (288, 160, 96)
BATCH, EPOCH, RATE, WARM_UP = 512, 300_000, 0.002, 300


def town(rng: np.random.Generator, share: float) -> list[Logs]:
    return [simulate(rng, max(int(share * buildings), 2), timing) for buildings, timing in TOWN]


def pretrain(rng: np.random.Generator, towns: list[list[Logs]], updates: int) -> list[Dense]:
    layers = [
        Dense(inputs, outputs, ACTIVATION, dtype="float32", random_state=rng)
        for inputs, outputs in itertools.pairwise((WIDTH, *LAYERS))
    ]
    chain = Chain([*layers, Dense(LAYERS[-1], len(LEVELS), dtype="float32", random_state=rng)])
    regularisation = Regularisation(weight_decay=0.03, input_noise=0.02)
    trainer = Trainer(chain, Loss("quantile", LEVELS), regularisation, int(rng.integers(2**32)))
    size = min(EPOCH, max(updates, 20) * BATCH)
    epochs = (draw(rng, each, size) for each in itertools.cycle(towns))
    train(trainer, epochs, LinearDecay(RATE, updates, WARM_UP), BATCH, report=_report)
    return [layer for layer in chain.layers() if isinstance(layer, Dense)]


def _report(epoch: Epoch) -> None:
    if epoch.number % 10 == 1:
        print(epoch, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pretraining", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--towns", type=float, default=5, help="of about 5,000 buildings each")
    parser.add_argument("--updates", type=int, default=100_000, help=f"of {BATCH} examples each")
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    rng, count = np.random.default_rng(arguments.seed), max(round(arguments.towns), 1)
    towns = [town(rng, arguments.towns / count) for _ in range(count)]
    layers = pretrain(rng, towns, arguments.updates)
    np.savez(arguments.output, *(array for each in layers for array in (each.weight, each.bias)))


if __name__ == "__main__":
    main()
