"""However a dense run's places are cut into bands and shares, each is done once."""

import itertools

import numpy as np

from tinyml._native.dense import Run


def test_every_layout_and_share_fills_the_same_output():
    run = Run([("rescale", np.array([[1.0, 2], [3, 4], [5, 6]]), "linear", 0.0, None)])
    random = np.random.default_rng(0)
    for steps, rows, parts in itertools.product([1, 5], [1, 47, 48, 49, 150], [1, 2, 7]):
        x, lengths = random.normal(size=(steps, rows, 2)), random.integers(steps + 1, size=rows)
        real = (np.arange(steps)[:, None] < lengths)[..., None]
        for given in (x, x.swapaxes(0, 1).copy().swapaxes(0, 1)):
            y = np.full_like(x, np.nan)
            for part in range(parts):
                run.fill(given, y, lengths.astype(np.intp), parts, part)
            np.testing.assert_allclose(y, ((x - [1, 2]) * [3, 4] + [5, 6]) * real, atol=1e-14)
