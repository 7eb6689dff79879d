"""Threads, forks, signals and the floating-point mode: each in a process of its own."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tinyml import LSTM, SequenceRegressor

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def output_of(program):
    header = "import os, signal, threading, numpy as np, tinyml\ntinyml.set_num_threads(2)\n"
    command = [sys.executable, "-c", header + program]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout


def test_small_calls_and_streams_start_no_thread():
    program = """
layer = tinyml.LSTM(5, 32)
layer(np.ones((96, 2, 5)))
layer.stream(64).step(np.ones((64, 5)))
print(threading.active_count())
layer(np.ones((96, 64, 5)))
print(threading.active_count())
"""
    assert output_of(program).split() == ["1", "2"]


@posix_only
def test_children_forked_after_a_fit_can_predict():
    program = """
import multiprocessing
X = np.random.default_rng(0).normal(size=(128, 60, 5))
model = tinyml.SequenceRegressor(max_epochs=1).fit(X, X[:, -1, 0])
with multiprocessing.get_context("fork").Pool(2) as pool:
    print([np.array_equal(y, model.predict(X)) for y in pool.map(model.predict, [X, X])])
"""
    assert output_of(program) == "[True, True]\n"


@posix_only
def test_ctrl_c_stops_a_fit_inside_a_single_huge_batch():
    # The one batch is hours of work, so only a look for signals inside it can end this in time.
    program = """
X = np.broadcast_to(np.arange(50.0)[:, None], (400_000, 50, 1))
model = tinyml.SequenceRegressor(hidden_size=600, batch_size=len(X), standardize=False)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 1.0)
try:
    model.fit(X, np.zeros(len(X)))
except KeyboardInterrupt:
    print("stopped", hasattr(model, "loss_curve_"), np.float64(1e-308) / 100 > 0)
"""
    assert output_of(program) == "stopped False True\n"


def test_denormals_are_flushed_inside_and_the_callers_mode_is_kept():
    weights = LSTM(1, 4, dtype="float32").state_dict()
    layer = LSTM.from_state_dict({name: np.full_like(w, 1e-40) for name, w in weights.items()})
    x = np.ones((3, 1), "float32")
    assert not layer(x)[0].any()
    assert not layer.stream().step(x[0]).any()
    assert not layer.gradients(x, np.ones((3, 4))).x.any()
    SequenceRegressor(max_epochs=1).fit(x[None], [0])
    with pytest.raises(ValueError, match="NaN"):
        layer(x * np.nan)
    assert np.float32(1e-38) / np.float32(100) > 0
