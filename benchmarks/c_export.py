"""The exported C beside keras2c's, from one Keras model, with one compiler and its flags.

keras2c's package leaves out its C library, so KERAS2C must name a checkout of its repository.
"""

import contextlib
import ctypes
import io
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import tinyml
from benchmarks.harness import Table, median_times

FLAGS = ["-Os", "-O2", "-O3 -march=native", "-O3 -march=native -ffast-math"]
# The input's shape, the layers before the last, and the outputs: probabilities if several.
MODELS = {
    "LSTM 8": ((96, 5), [("LSTM", 8)], 1),
    "LSTM 32": ((96, 5), [("LSTM", 32)], 1),
    "LSTM 50, 50": ((24, 7), [("LSTM", 50), ("LSTM", 50)], 1),
    "LSTM 128": ((96, 16), [("LSTM", 128)], 1),
    "GRU 13": ((48, 3), [("GRU", 13)], 4),
    "GRU 64": ((96, 5), [("GRU", 64)], 1),
    "Dense 64, 32": ((20,), [("Dense", 64), ("Dense", 32)], 3),
    "Softmax, 8 inputs": ((8,), [], 5),
}
_PEER_FILES = "activations", "helper_functions", "core_layers", "recurrent_layers"
_REPEAT = """
void repeat(float *x, float *y) {
    void (*volatile call)(float *, float *) = once; /* Or the calls might be merged. */
    for (int i = 0; i < %d; i++) call(x, y);
}
"""


def _calls(shape: tuple[int, ...]) -> int:
    """How many are made in one loop in C, so that ctypes takes no share of the time."""
    return 2000 if len(shape) == 1 else 4


def _keras_model(shape: tuple[int, ...], layers: list[tuple[str, int]], outputs: int) -> Any:
    import keras

    keras.utils.set_random_seed(0)
    y = x = keras.Input(shape)
    for number, (kind, units) in enumerate(layers, 1):
        option = (
            {"activation": "relu"}
            if kind == "Dense"
            else {"return_sequences": number < len(layers)}
        )
        y = getattr(keras.layers, kind)(units, **option)(y)
    return keras.Model(x, keras.layers.Dense(outputs, "softmax" if outputs > 1 else None)(y))


def _peer_source(model: Any, shape: tuple[int, ...], outputs: int) -> str:
    """Its library is in the same file, and its weights are static: both only help it."""
    import keras

    # It asks for TensorFlow only to reach Keras, and for the first version of pydantic.
    sys.modules.setdefault("tensorflow", SimpleNamespace(keras=keras))
    sys.modules["pydantic"] = import_module("pydantic.v1")
    from keras2c.keras2c_main import model2c

    with contextlib.redirect_stdout(io.StringIO()):
        model2c(model, "peer", verbose=False)
    code = re.sub(r"float \w+_(kernel|bias)_array", r"static \g<0>", Path("peer.c").read_text())
    sizes = ", ".join(map(str, (*shape, 1, 1, 1, 1)[:5]))
    library = "".join(f'#include "include/k2c_{it}.c"\n' for it in _PEER_FILES)
    return f"""{library}{code}
        static void once(float *x, float *y) {{
            k2c_tensor in = {{x, {len(shape)}, {np.prod(shape)}, {{{sizes}}}}};
            k2c_tensor out = {{y, 1, {outputs}, {{{outputs}, 1, 1, 1, 1}}}};
            peer(&in, &out);
        }}"""


def write_sources(folder: Path) -> None:
    os.environ.setdefault("KERAS_BACKEND", "jax")
    for number, (shape, layers, outputs) in enumerate(MODELS.values()):
        model, steps = _keras_model(shape, layers, outputs), shape[0] if len(shape) > 1 else 1
        with contextlib.chdir(folder):
            model.save("model.keras")
            tinyml.to_c(tinyml.from_keras("model.keras"), f"m{number}.h")
            ours = f"""#include "m{number}.h"
                static void once(float *x, float *y) {{ m{number}_predict(x, {steps}, y); }}"""
            for side, source in (
                ("tinyml", ours),
                ("keras2c", _peer_source(model, shape, outputs)),
            ):
                Path(f"{side}{number}.c").write_text(source + _REPEAT % _calls(shape))


def _library(folder: Path, side: str, number: int, flags: str) -> Path:
    return folder / f"{side}{number}{flags.replace(' ', '')}.so"


def compile_side(folder: Path, side: str) -> None:
    for flags in FLAGS:
        for number in range(len(MODELS)):
            command = ["cc", "-std=c99", *flags.split(), "-I", os.environ["KERAS2C"]]
            command += ["-fPIC", "-fno-semantic-interposition", "-shared", f"{side}{number}.c"]
            output = _library(folder, side, number, flags)
            subprocess.run([*command, "-o", output, "-lm"], cwd=folder, check=True)


def compare(folder: Path) -> None:
    for flags in FLAGS:
        with Table(f"Exported C, one call, {flags}", "2×") as table:
            for number, (name, (shape, _, outputs)) in enumerate(MODELS.items()):
                x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
                answers, calls = np.zeros((2, outputs), np.float32), {}
                for side, y in zip(("tinyml", "keras2c"), answers, strict=True):
                    repeat = ctypes.CDLL(str(_library(folder, side, number, flags))).repeat
                    calls[side] = partial(repeat, *(it.ctypes._as_parameter_ for it in (x, y)))
                    calls[side]()
                np.testing.assert_allclose(*answers, atol=1e-5)
                times = median_times(calls, rounds=5)
                table.add(name, {side: time / _calls(shape) for side, time in times.items()})


def run() -> None:
    if "KERAS2C" not in os.environ:
        print("\nSkipped the exported C: set KERAS2C to a checkout of keras2c.")
        return
    with tempfile.TemporaryDirectory() as name:
        write_sources(folder := Path(name))
        compile_side(folder, "tinyml")
        compile_side(folder, "keras2c")
        compare(folder)
