"""LSTM and GRU forward passes. Shapes are (T, B, D, H)."""

import itertools
import statistics
import time
from typing import Any

import numpy as np

import tinyml
from benchmarks.harness import Table, median_times
from benchmarks.recurrent_peers import Layer, forward_calls
from tinyml._native import primitives

SMALL = [
    *[(96, 1, 5, hidden) for hidden in (8, 32, 64)],
    *[(96, 64, 5, hidden) for hidden in (16, 32, 64)],
    (48, 1024, 5, 32),
    (96, 3, 5, 20),
    (96, 37, 5, 50),
]
LARGE = [(96, 1, 16, 128), (50, 1, 64, 512), (96, 32, 32, 128), (100, 64, 128, 256)]
LONG = [(5000, 1, 3, hidden) for hidden in (2, 8, 16)]


def peak_flops(dtype: str) -> float:
    rates = []
    for _ in range(7):
        start = time.perf_counter()
        operations, _ = primitives.spin_multiply_adds(2_000_000, 0.5)
        rates.append(operations / (time.perf_counter() - start))
    return statistics.median(rates) * 4 / np.dtype(dtype).itemsize


def problem(cell: str, dtype: str, shape: tuple[int, ...], **options: Any) -> tuple[Layer, Any]:
    steps, batch, inputs, hidden = shape
    layer = getattr(tinyml, cell)(inputs, hidden, dtype=dtype, random_state=0, **options)
    return layer, np.random.default_rng(0).normal(size=(steps, batch, inputs)).astype(dtype)


def add_row(table: Table, cell: str, dtype: str, shape: tuple[int, ...], **options: Any) -> None:
    layer, x = problem(cell, dtype, shape, **options)
    times = median_times({"tinyml": lambda: layer(x), **forward_calls(layer, x)})
    weights = sum(tensor.size for tensor in layer.state_dict().values() if tensor.ndim == 2)
    share = 2 * weights * x.shape[0] * x.shape[1] / times["tinyml"] / peak_flops(dtype)
    case = ", ".join([str(shape), *(f"{name}={value}" for name, value in options.items())])
    step = times["tinyml"] / shape[0] / shape[1]
    table.add(case, times, f"{share:.0%} of peak, {step * 1e9:.0f} ns a step")


def run() -> None:
    print(f"\nMultiply-add peak: {peak_flops('float32') / 1e9:.0f} GFLOP/s in float32")
    groups = {"H ≤ 64": SMALL, "H ≥ 128": LARGE, "one long sequence": LONG}
    for cell, dtype, group in itertools.product(("LSTM", "GRU"), ("float32", "float64"), groups):
        with Table(f"{cell} forward, {dtype}, {group}") as table:
            for shape in groups[group]:
                add_row(table, cell, dtype, shape)
