"""Random networks in C and in Python: `python tools/c_export/random_networks.py [ROUNDS [SEED]]`.

Each round compiles twenty, strictly, with the next of the compilers' settings below.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import tinyml
from tinyml.models.layers.recurrent import Variant

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from c_export.programs import C99, CPP, SANITIZED, STRICT, Program, assert_close, streamed

KINDS = ["cell"] * 4 + ["conv", "block"] * 2
KINDS += ["dense", "pool", "all", "slice", "repeat", "norm", "mask"]
COMPILERS = [[*C99, *SANITIZED], [*C99, "-O2"], [*CPP, "-O3"], [*C99, "-Os"], [*C99, "-O3"]]
COMPILERS += [[*CPP, "-O2", "-std=c++20"], [*C99, "-O1", *SANITIZED]]
COMPILERS += [["clang", "-std=c99", *STRICT, "-Wno-double-promotion", "-O2"]] * bool(
    shutil.which("clang")
)


def random_layer(rng, width, depth):
    """A layer, and the width that it gives."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    size, seeded = pick(1, 2, 3, 5, 8, 17, 21), {"random_state": rng}
    match pick(*KINDS):
        case "cell":
            kind = pick(tinyml.LSTM, tinyml.GRU)
            layer = kind(width, size, pick(1, 1, 2), bidirectional=rng.random() < 0.3, **seeded)
            settings = (
                kind is tinyml.GRU and pick(False, True),
                pick(0, 0, 0.2),
                pick("tanh", "relu"),
            )
            layer = kind.from_state_dict(layer.state_dict(), variant=Variant(*settings))
            return layer, layer.output_size
        case "dense":
            return tinyml.Dense(width, size, pick("linear", "gelu", "softmax"), **seeded), size
        case "conv":
            spacing = pick({}, {}, {"stride": pick(2, 5)}, {"dilation": 3})
            spacing["padding"] = pick("valid", "same", "causal", "causal", (4, 1))
            return tinyml.Conv1D(width, size, pick(1, 2, 4), "tanh", **spacing, **seeded), size
        case "pool":
            options = {"stride": pick(1, 2, 4), "padding": pick("valid", "same", 1)}
            return tinyml.Pool1D(pick("max", "average"), pick(2, 3), **options), width
        case "all":
            return tinyml.Pool1D(pick("max", "average")), width
        case "slice":
            bounds = (pick(None, None, int(rng.integers(-9, 9))) for _ in "12")
            return tinyml.Slice1D(*bounds, pick(1, 2, -1, -3)), width
        case "repeat":
            return tinyml.Repeat(pick(None, 4)), width
        case "block" if depth < 2:
            (body, one), (shortcut, other) = (
                random_chain(rng, width, n, depth + 1) for n in (2, pick(0, 1))
            )
            return tinyml.Residual([*body, tinyml.Dense(one, other, **seeded)], shortcut), other
        case "mask":
            return tinyml.Masking(pick(0, 0, 1)), width
    return tinyml.LayerNorm(width, epsilon=0.01), width


def random_chain(rng, width, count, depth=0):
    layers = []
    for _ in range(count):
        layer, width = random_layer(rng, width, depth)
        layers.append(layer)
    return layers, width


def random_network(rng):
    """One that Python can run and stream."""
    while True:
        try:
            layers, _ = random_chain(rng, 3, rng.integers(1, 5))
            output = rng.choice(["final", "last", "sequence"])
            window = None if rng.random() < 0.5 else int(rng.integers(1, 20))
            network = tinyml.Network([tinyml.Select(3, [0, 1, 2]), *layers], output, window=window)
            network.stream()
            network.predict(np.ones((1, 24, 3)))
        except ValueError:
            continue
        return network


def check(program, key, network, rng):
    for steps in (1, 3, 11, 24, 45):
        x = rng.normal(size=(steps, 3))
        x[rng.random(steps) < 0.3] = rng.integers(2)
        try:
            expected = network.predict(x) if network._takes_rows else network.predict(x[None])[0]
        except ValueError:
            y = program.predict(key, x, 9999)
            assert np.isnan(y[y != 12345]).all()
        else:
            assert_close(program.predict(key, x, expected.shape), expected, 1e-4)
    x[9, 0] = np.nan
    expected, shape = streamed(network.stream(), x)
    assert_close(program.stream(key, x, shape), expected, 1e-4)


def main(rounds=None, first=0):
    for seed in range(first, first + (rounds or len(COMPILERS))):
        rng = np.random.default_rng(seed)
        networks = [random_network(rng) for _ in range(20)]
        models = {n: (it, {"buffer_steps": 4} if n % 2 else {}) for n, it in enumerate(networks)}
        with tempfile.TemporaryDirectory() as folder:
            program = Program(folder, models, COMPILERS[seed % len(COMPILERS)])
            for key, network in enumerate(networks):
                try:
                    check(program, key, network, rng)
                except AssertionError:
                    print(f"Round {seed}: {network}")
                    raise
        print(f"Round {seed} agrees.", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
