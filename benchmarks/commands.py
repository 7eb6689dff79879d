"""Whole processes, from start-up to the last line printed, and the cost of importing tinyml."""

import compileall
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tinyml
from benchmarks.harness import Table, median_times, readable

SCRIPTS = Path(__file__).parent / "scripts"


def python(*arguments: object) -> bytes:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def write_problem(path: Path, header: list[int], blocks: list[np.ndarray], style: str) -> None:
    with path.open("w") as file:
        print(*header, file=file)
        for block in blocks:
            np.savetxt(file, block, style)


def time_lstm(path: Path) -> None:
    shape = steps, batch, features, hidden = 500, 32, 5, 32
    rng = np.random.default_rng(0)
    x = rng.normal(size=(steps * batch, features))
    weights = rng.normal(size=(4 * (features + hidden + 1), hidden)) / np.sqrt(hidden)
    write_problem(path, list(shape), [x, weights], "%.4f")
    calls = {
        "tinyml": partial(python, "-m", "tinyml", "lstm", path),
        "plain Python": partial(python, SCRIPTS / "plain_lstm.py", path),
    }
    assert calls["tinyml"]() == calls["plain Python"]()
    with Table("`tinyml lstm`, whole process", "25×") as table:
        table.add(str(shape), median_times(calls, rounds=3))


def time_softmax(path: Path) -> None:
    rows, features, classes, queries = 200_000, 20, 5, 1000
    rng = np.random.default_rng(0)
    labels = np.r_[np.sort(rng.integers(classes, size=rows)), rng.integers(classes, size=queries)]
    independent = 0.4 * rng.normal(size=(classes, features))[labels]
    independent += rng.normal(size=independent.shape)
    x = independent @ rng.normal(size=(features, features))
    header = [features, classes, *np.bincount(labels[:rows]), queries]
    with Table("`tinyml softmax`, whole process", "8×") as table:
        for style in ("%.4f", "%.18e"):
            write_problem(path, header, [x], style)
            calls = {
                "tinyml": partial(python, "-m", "tinyml", "softmax", path),
                "scikit-learn": partial(python, SCRIPTS / "sklearn_softmax.py", path),
            }
            assert calls["tinyml"]() == calls["scikit-learn"]()
            notes = f"written as `{style}`, {path.stat().st_size / 1e6:.0f} MB"
            table.add(f"{rows:,}×{features}×{classes}", median_times(calls, rounds=3), notes)


def time_imports() -> None:
    print("\n### Start-up\n\n| After `import numpy` | Time |\n|---|--:|")
    for statement in (
        "import tinyml",
        "import tinyml; tinyml.LSTM",
        "import tinyml; tinyml.SoftmaxRegression",
    ):
        program = f"import numpy, time; t = time.perf_counter(); {statement}; "
        program += "print(time.perf_counter() - t)"
        seconds = statistics.median(float(python("-c", program)) for _ in range(7))
        print(f"| `{statement}` | {readable(seconds)} |")
    print("\nTarget: at most 15 ms.", flush=True)


def run() -> None:
    compileall.compile_dir(Path(tinyml.__file__).parent, quiet=1)  # As pip does on installing.
    time_imports()
    with TemporaryDirectory() as folder:
        time_lstm(Path(folder, "lstm.in"))
        time_softmax(Path(folder, "softmax.in"))
