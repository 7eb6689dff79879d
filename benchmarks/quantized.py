"""Quantised forward passes, against the fastest peer in float32 and at any precision."""

import numpy as np

from benchmarks.forward import problem
from benchmarks.harness import Call, Table, median_times
from benchmarks.recurrent_peers import as_steps_first, forward_calls, reduced_precision_calls

SHAPES = [
    *[(96, rows, 5, hidden) for rows in (1, 64) for hidden in (32, 64)],
    (48, 1024, 5, 32),
    (96, 37, 5, 50),
    (96, 1, 16, 128),
    (80, 3, 20, 150),
    (50, 1, 64, 512),
    (96, 32, 32, 128),
    (100, 64, 128, 256),
]
PRECISIONS = "int16", "int8"


def contestants(cell: str, shape: tuple[int, ...]) -> tuple[dict[str, Call], dict[str, float]]:
    """Every call, and the largest error of each that is not in full precision."""
    layer, x = problem(cell, "float32", shape)
    reduced = reduced_precision_calls(layer, x)
    for precision in PRECISIONS:
        reduced[precision] = lambda fast=layer.quantize(precision): fast(x)[0]  # noqa: B008
    expected = layer(x)[0]
    errors = {
        name: float(np.abs(as_steps_first(call(), expected.shape) - expected).max())
        for name, call in reduced.items()
    }
    assert errors["int16"] < 1e-3 and errors["int8"] < 0.05, errors
    return forward_calls(layer, x) | reduced, errors


def run() -> None:
    for cell in ("LSTM", "GRU"):
        results = {}
        for shape in SHAPES:
            calls, errors = contestants(cell, shape)
            results[shape] = median_times(calls), errors
        for precision, peers in (("int16", "in float32"), ("int8", "at any precision")):
            with Table(f"{cell} in {precision}, against peers {peers}") as table:
                for shape, (times, errors) in results.items():
                    left_out = errors if precision == "int16" else PRECISIONS
                    rivals = {name: time for name, time in times.items() if name not in left_out}
                    shown = [precision, *(name for name in errors if name in rivals)]
                    notes = "errors: " + ", ".join(f"{name} {errors[name]:.1e}" for name in shown)
                    table.add(str(shape), {"tinyml": times[precision], **rivals}, notes)
