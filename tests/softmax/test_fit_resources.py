"""Threads, memory, imports and signals."""

import _thread
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from plain_softmax import simulated

from tinyml import SoftmaxRegression
from tinyml.models.estimators.softmax.shares import run_shares


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", [(40_000, 20, 5), (700, 900, 6)], ids=str)
def test_the_same_bits_on_any_number_of_threads(set_threads, shape, dtype):
    X, y = simulated(*shape)
    X, results = X.astype(dtype), set()
    for threads in (1, 2, 3):
        set_threads(threads)
        model = SoftmaxRegression(0.01).fit(X, y)
        results.add(model.coef_.tobytes() + model.predict_proba(X).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("kind", ["float64", "float32", "int64", "frame"])
def test_a_fit_holds_one_copy_of_X_and_no_rows_by_classes_array(kind):
    X, y = simulated(50_000, 24, 30, signal=1)
    size = X.nbytes // (2 if kind == "float32" else 1)
    if kind == "frame":
        X = pytest.importorskip("pandas").DataFrame(X).astype({3: int})
    else:
        X = X.astype(kind)
    assert peak_of_fit(X, y) < 1.5 * size


def test_a_wide_fit_holds_no_features_by_features_array():
    X, y = simulated(256, 6000, 3)  # The copy is padded to whole panels, of up to 32 rows.
    assert peak_of_fit(X, y) < 2 * X.nbytes


def peak_of_fit(X, y):
    model = SoftmaxRegression(0.01)
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_small_fit_loads_no_other_package_and_starts_no_thread():
    script = """
import sys, threading, tinyml
tinyml.SoftmaxRegression().fit([[0], [1], [2]], ["a", "b", "c"]).predict([[1]])
assert not {"sklearn", "scipy", "pandas"} & set(sys.modules)
assert threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("rows", "threads"), [(100, 1), (30_000, 2)])
def test_ctrl_c_stops_a_fit_that_would_take_hours(set_threads, rows, threads):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    set_threads(threads)
    X, y = simulated(rows, 20, 5)
    model = SoftmaxRegression(solver="gd", learning_rate=1e-9, max_iter=2**31)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        model.fit(X, y)
    assert not hasattr(model, "coef_")
    assert SoftmaxRegression().fit(X, y).score(X, y) > 0.4


def test_every_share_is_run_once(set_threads):
    set_threads(3)
    done = []
    run_shares(done.append, 64, 1e12)
    assert sorted(done) == list(range(64))


def test_the_floating_point_mode_is_left_as_it_was():
    X, y = simulated(500, 3, 3)
    SoftmaxRegression().fit(X, y).predict_proba(X)
    assert np.float64(1e-308) / 100 > 0
