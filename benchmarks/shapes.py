"""Forward passes on shapes that the kernels were not tuned to, on two cores, and at the edges."""

import numpy as np

import tinyml
from benchmarks.forward import LARGE, SMALL, add_row, problem
from benchmarks.harness import Table, median_times

UNUSUAL = [
    ("LSTM", (96, 64, 5, 1), {}),
    ("LSTM", (96, 256, 2, 4), {}),
    ("GRU", (96, 64, 1, 3), {}),
    ("GRU", (5000, 2, 7, 24), {}),
    ("LSTM", (1, 512, 10, 12), {}),
    ("LSTM", (30, 8, 300, 10), {}),
    ("LSTM", (60, 1, 8, 48), {"num_layers": 3}),
    ("GRU", (40, 19, 6, 28), {"num_layers": 2, "bidirectional": True}),
    ("LSTM", (20, 7, 64, 500), {}),
]


def _two_cores() -> None:
    with Table("Two threads against our own one, LSTM") as table:
        for dtype in ("float32", "float64"):
            for shape in (shape for shape in SMALL + LARGE if shape[1] * shape[3] > 1024):
                layer, x = problem("LSTM", dtype, shape)

                def on(threads: int, layer: tinyml.LSTM = layer, x: np.ndarray = x) -> object:
                    tinyml.set_num_threads(threads)
                    return layer(x)

                times = median_times({"tinyml": lambda: on(2), "one thread": lambda: on(1)}, 15)
                table.add(f"{shape}, {dtype}", times)
    tinyml.set_num_threads(1)


def _edges() -> None:
    layer, x = problem("LSTM", "float32", (96, 64, 5, 32))
    tiny = {name: weights * np.float32(1e-39) for name, weights in layer.state_dict().items()}
    denormal, d_y = tinyml.LSTM.from_state_dict(tiny), np.ones((96, 64, 32), "float32")
    # With no bias and no input, the state decays through the denormal range.
    unbiased = tinyml.LSTM.from_state_dict(
        {name: weights for name, weights in layer.state_dict().items() if "weight" in name}
    )
    live = np.random.default_rng(0).normal(size=(100_000, 5)).astype("float32")
    quiet, state = np.zeros_like(live), unbiased(live[:9])[1]
    lengths = np.random.default_rng(0).integers(1, 97, 64)
    pairs = {
        "weights of 1e-40": (lambda: denormal(x), lambda: layer(x)),
        "the same, backward": (lambda: denormal.gradients(x, d_y), lambda: layer.gradients(x, d_y)),
        "100,000 zero steps": (lambda: unbiased(quiet, state), lambda: unbiased(live, state)),
        "the same, backward from the end": (
            lambda: unbiased.gradients(quiet, None, state, state=state),
            lambda: unbiased.gradients(live, live[:, :1].repeat(32, 1), state=state),
        ),
        "lengths from 1 to 96": (lambda: layer(x, lengths=lengths), lambda: layer(x)),
        "lengths from 91 to 96": (lambda: layer(x, lengths=96 - lengths // 18), lambda: layer(x)),
    }
    with Table("Hard cases against our own usual time") as table:
        for case, (hard, usual) in pairs.items():
            table.add(case, median_times({"tinyml": hard, "usual": usual}))


def run() -> None:
    for dtype in ("float32", "float64"):
        with Table(f"Other shapes, {dtype}") as table:
            for cell, shape, options in UNUSUAL:
                add_row(table, cell, dtype, shape, **options)
    _two_cores()
    _edges()
