"""From a true quantity to what a log holds on its grid."""

import itertools
from dataclasses import replace

import numpy as np

from pretraining.simulator.chance import Array, Chance


def logged(chance: Chance, truth: Array, every: int) -> Array:
    """A row for `every` so many steps, with NaN where nothing was read."""
    read = chance.lagged(truth, chance.log_uniform(0.02, 1))
    unsteadiness = np.exp(chance.flag(0.15) * 1.2 * chance.levels(chance.log_uniform(0.05, 0.5)))
    read += chance.flag(0.6) * chance.log_uniform(0.003, 0.1) * unsteadiness * chance.noise()
    # Moved, knocked or calibrated again.
    read += chance.flag(0.1) * chance.log_uniform(0.2, 2) * chance.levels(0.05)
    resolutions = np.array([0.001, 0.01, 0.0625, 0.1, 0.28, 0.5, 1], np.float32)
    resolution = resolutions[chance.choice(0.3, 0.18, 0.1, 0.3, 0.05, 0.05, 0.02)]
    read = (read / resolution).round() * resolution
    read = _on_change(read, chance.flag(0.12) * chance.log_uniform(0.08, 0.5))

    cells = read.reshape(-1, every, chance.buildings)
    rows = np.where(chance.flag(0.65), cells.mean(axis=1), cells[:, -1])
    return _with_faults(replace(chance, steps_a_day=chance.steps_a_day // every), rows)


def _on_change(read: Array, threshold: Array) -> Array:
    """A battery sensor reports only once its reading has moved far enough."""
    for before, row in itertools.pairwise(read):
        np.copyto(row, before, where=np.abs(row - before) < threshold)
    return read


def _with_faults(chance: Chance, rows: Array) -> Array:
    spikes = chance.moments(chance.flag(0.08) * chance.log_uniform(0.02, 0.5))
    rows += spikes * chance.noise() * rows.std(axis=0)
    # A sensor may be slower than the grid, or stick, while its last reading is repeated.
    place = np.arange(len(rows))[:, None]
    skipped = place % (1 + chance.flag(0.05) * chance.rng.integers(1, 4, chance.buildings)) > 0
    stuck = chance.spells(
        chance.flag(0.2) * chance.log_uniform(0.02, 1), chance.log_uniform(0.5, 6)
    )
    rows = np.take_along_axis(rows, np.maximum.accumulate(place * ~(skipped | stuck)), axis=0)

    lost = chance.spells(chance.flag(0.35) * chance.log_uniform(0.05, 1), chance.log_uniform(1, 10))
    lost |= chance.spells(chance.flag(0.3) * chance.log_uniform(0.02, 0.2), chance.uniform(20, 110))
    rows[lost] = np.nan
    return rows
