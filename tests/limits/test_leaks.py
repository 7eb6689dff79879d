"""Long runs keep their memory flat. TINYML_LARGE=1 runs ten million steps and a thousand fits."""

import gc
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import tinyml

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
    pytest.mark.skipif(
        bool({"ASAN_OPTIONS", "QEMU_CPU"} & set(os.environ)),
        reason="sanitizers and emulators take memory of their own",
    ),
]
STEPS, FITS = (10_000_000, 1000) if os.environ.get("TINYML_LARGE") else (200_000, 100)
X = np.random.default_rng(0).normal(size=(60, 8, 5))
LABELS = np.arange(60) % 3


def usage():
    """Resident bytes, which see the kernels' own memory, and Python's live objects."""
    gc.collect()
    sys._clear_type_cache()  # It keeps up to 4,096 names of attributes alive.
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return np.array([pages * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks()])


def assert_flat(work, times):
    for _ in range(times // 4):  # Fills the allocators' pools and the libraries' caches.
        work()
    before = usage()
    for _ in range(times):
        work()
    resident, objects = usage() - before
    assert resident < 2**20
    assert objects < min(times, 1000) * 0.9


@pytest.mark.parametrize(
    "model",
    [
        tinyml.LSTM(5, 8),
        tinyml.GRU(5, 8, 2, dtype="float32"),
        tinyml.Network([tinyml.Rescale(5), tinyml.LSTM(5, 8), tinyml.Dense(8, 3, "softmax")]),
    ],
    ids=["LSTM", "GRU", "Network"],
)
def test_streaming_steps(model):
    step, reading = model.stream().step, X[0, 0]
    references = sys.getrefcount(reading)
    assert_flat(lambda: step(reading), STEPS)
    assert sys.getrefcount(reading) == references


def test_refused_calls():
    layer, bad = tinyml.LSTM(5, 64), X * [1, 1, 1, 1, np.nan]
    calls = (
        lambda: layer(bad),
        lambda: layer.stream(8).step(bad[0]),
        lambda: tinyml.SoftmaxRegression().fit(bad[:, 0], LABELS),
        lambda: tinyml.SequenceRegressor().fit(bad, LABELS),
    )

    def refuse():
        for call in calls:
            with suppress(ValueError):
                call()
                pytest.fail("NaN was taken")

    assert_flat(refuse, FITS)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (tinyml.SoftmaxRegression(), X.reshape(60, -1)),
        (tinyml.SoftmaxRegression(solver="gd", max_iter=20), X.reshape(60, -1)),
        (tinyml.SequenceRegressor(max_epochs=1, dropout=0.1), X),
        (tinyml.SequenceClassifier("gru", max_epochs=1, bidirectional=True), X),
    ],
    ids=["softmax", "descent", "regressor", "classifier"],
)
def test_fits(model, rows):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_flat(lambda: model.fit(rows, LABELS).predict(rows), FITS)
