"""Inputs lie against a page that cannot be read, so one byte too many stops the process."""

import ctypes
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest

import tinyml

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
every_dtype = pytest.mark.parametrize("dtype", ["float64", "float32"])

# (rows, inputs, outputs): none fills a vector or a tile, but for the last.
SIZES = [(1, 1, 1), (3, 2, 3), (7, 5, 9), (37, 3, 2), (13, 17, 21), (16, 16, 16)]


def between_guards(values, at_end):
    """A read-only copy that ends just before, or starts just after, a forbidden page."""
    page, room = mmap.PAGESIZE, -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    offset = page + (room - values.nbytes if at_end else 0)
    order = "F" if values.flags.fnc else "C"
    copy = np.ndarray(values.shape, values.dtype, memory, offset, order=order)
    copy[...] = values
    copy.flags.writeable = False
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    assert protect(memory.ctypes.data, memory.size, 0) == 0
    assert protect(memory.ctypes.data + page, room, mmap.PROT_READ) == 0
    return copy


def check(function, *arrays):
    expected = function(*arrays)
    for at_end in (True, False):
        np.testing.assert_equal(function(*(between_guards(a, at_end) for a in arrays)), expected)


@pytest.mark.parametrize(("at_end", "offset"), [(True, 24), (False, -1)])
def test_the_guards_stop_a_stray_read(at_end, offset):
    program = f"""
import ctypes, resource, runpy, signal, numpy as np
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGSEGV, signal.SIG_DFL)
array = runpy.run_path({__file__!r})["between_guards"](np.ones(3), {at_end})
print(array.sum(), flush=True)
ctypes.string_at(array.ctypes.data + {offset}, 1)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "3.0\n"
    assert done.returncode < 0


@every_dtype
@pytest.mark.parametrize("cell", [tinyml.LSTM, tinyml.GRU])
@pytest.mark.parametrize(("rows", "inputs", "hidden"), SIZES)
def test_recurrent_layers(cell, dtype, rows, inputs, hidden):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, rows, inputs)).astype(dtype)
    d_y = rng.normal(size=(40, rows, 2 * hidden)).astype(dtype)
    lengths = np.r_[rng.integers(0, 41, rows - 1), 40]
    layer = cell(inputs, hidden, dtype=dtype, random_state=0)
    both_ways = cell(inputs, hidden, 2, bidirectional=True, dtype=dtype, random_state=0)

    def streamed(readings, state):
        stream = layer.stream(rows)
        stream.state = state
        return stream.step(readings)

    state = np.array(layer(x)[1])
    check(layer, x, state)
    check(layer, x[:2].copy(), state)
    check(layer, x[:, 0].copy())
    check(streamed, x[0], state)
    check(lambda readings: layer.stream().step(readings), x[0, 0])
    check(lambda x, lengths: both_ways(x, lengths=lengths), x, lengths)
    check(lambda x, d_y: tuple(both_ways.gradients(x, d_y)), x, d_y)


@every_dtype
@pytest.mark.parametrize(("rows", "inputs", "outputs"), SIZES)
def test_dense_layers_and_networks(dtype, rows, inputs, outputs):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, 3, inputs)).astype(dtype)
    weight, bias = (rng.normal(size=size).astype(dtype) for size in ((outputs, inputs), outputs))
    rescale = tinyml.Rescale(inputs, mean=1.0, factor=2.0, dtype=dtype)
    network = tinyml.Network([rescale, tinyml.GRU(inputs, outputs, dtype=dtype)])
    check(lambda x, *weights: tinyml.Dense.from_weights(*weights)(x), x, weight, bias)
    check(rescale, x)
    check(network.predict, x)
    for readings in x[0, 0], x[0, 0].astype("float32"), x[0, 0].astype("float64"):
        check(lambda readings: network.stream().step(readings), readings)


@every_dtype
@pytest.mark.parametrize(("rows", "inputs", "hidden"), SIZES[1:])
def test_sequence_estimators(dtype, rows, inputs, hidden):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(rows, 4, inputs)), rng.normal(size=(rows, 3)).astype(dtype)
    options = {"hidden_size": hidden, "max_epochs": 2, "dtype": dtype, "random_state": 0}
    regressor, classifier = (
        tinyml.SequenceRegressor(**options),
        tinyml.SequenceClassifier(**options),
    )
    check(lambda X, y: regressor.fit(X, y).predict(X), X.astype("float32"), y)
    check(lambda X, y: classifier.fit(X, y).predict_proba(X), X, np.arange(rows, dtype="i4") % 3)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32", "uint8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_softmax_regression(dtype, order):
    rng = np.random.default_rng(3)
    for rows, features, classes in (5, 1, 2), (37, 3, 3), (131, 17, 9), (9, 33, 3), (64, 16, 4):
        X = rng.integers(0, 9, (rows, features)).astype(dtype, order=order)
        y, weights = np.arange(rows, dtype="int32") % classes, rng.uniform(1, 2, rows)
        model = tinyml.SoftmaxRegression().fit(X, y)
        check(lambda *data: tinyml.SoftmaxRegression().fit(*data).coef_, X, y, weights)
        for method in model.predict, model.predict_proba, model.decision_function:
            check(method, X)
            check(method, X[:1].copy())


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_quantized_layers(precision):
    x = np.random.default_rng(0).normal(size=(3, 7, 37)).astype("float32")
    for layer in (tinyml.LSTM(37, 33), tinyml.GRU(37, 35), tinyml.Dense(37, 33)):
        check(layer.quantize(precision), x)
