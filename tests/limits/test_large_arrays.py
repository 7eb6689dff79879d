"""Arrays of more than 2³¹ elements. Pages that are never written cost no memory."""

import mmap
import os
import sys

import numpy as np
import pytest

import tinyml

pytestmark = pytest.mark.skipif(
    sys.maxsize < 2**32 or sys.platform != "linux", reason="needs a 64-bit Linux"
)
in_full = pytest.mark.skipif(
    not os.environ.get("TINYML_LARGE"), reason="TINYML_LARGE=1 runs it, in 10 GB of memory"
)
MAP_NORESERVE = 0x4000
ROWS = 2**25 + 1000  # Times 64 is just over 2³¹.


def untouched_zeros(shape, dtype="float32"):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
    return np.frombuffer(memory, dtype).reshape(shape)


def far_apart(values, axis):
    """The same values, more than 2³¹ elements apart along `axis`."""
    moved = np.moveaxis(values, axis, 0)
    spread = untouched_zeros((len(moved), 2**31 + 64))[:, : moved[0].size].reshape(moved.shape)
    spread[...] = moved
    return np.moveaxis(spread, 0, axis)


@pytest.mark.parametrize("axis", [0, 1])
def test_strides_of_more_than_2_31_elements(axis):
    x = np.random.default_rng(0).normal(size=(3, 3, 5)).astype("float32")
    spread, layer = far_apart(x, axis), tinyml.LSTM(5, 5, dtype="float32")
    assert spread.strides[axis] > 4 * 2**31
    regressor = tinyml.SequenceRegressor(max_epochs=2, dtype="float32", random_state=0)
    for function in (
        layer,
        tinyml.Dense(5, 2, dtype="float32"),
        lambda x: layer.gradients(x, x).x,
        lambda x: regressor.fit(x, [1, 2, 3]).predict(x),
        lambda x: tinyml.SoftmaxRegression().fit(x[..., 0], [0, 1, 2]).predict_proba(x[..., 1]),
    ):
        np.testing.assert_equal(function(spread), function(x))


def ending_in_noise(shape):
    x = untouched_zeros(shape)
    x[-3:] = np.random.default_rng(1).normal(size=x[-3:].shape)
    return x


@in_full
def test_a_recurrent_layer_reads_and_writes_more_than_2_31_numbers():
    x = ending_in_noise((ROWS // 8, 8, 64))
    layer = tinyml.GRU(64, 2, batch_first=True, dtype="float32")
    assert x.size > 2**31
    assert np.array_equal(layer(x)[0][-4:], layer(x[-4:])[0])
    # Rows of length 0 are only cleared, which spares minutes of arithmetic.
    x, lengths = x[..., :1], np.r_[np.zeros(len(x) - 4, int), 8, 8, 8, 8]
    layer = tinyml.GRU(1, 64, batch_first=True, dtype="float32")
    y = layer(x, lengths=lengths)[0]
    assert y.size > 2**31
    assert np.array_equal(y[-4:], layer(x[-4:])[0])


@in_full
def test_a_dense_layer_reads_and_writes_more_than_2_31_numbers():
    x, layer = ending_in_noise((ROWS, 64)), tinyml.Rescale(64, mean=1.0, dtype="float32")
    assert np.array_equal(layer(x)[-4:], x[-4:] - 1)


@in_full
def test_softmax_regression_fits_and_predicts_more_than_2_31_numbers():
    # Only rows past the 2³¹st number hold the second class and the feature that gives it away.
    X, y = untouched_zeros((ROWS, 64)), np.arange(ROWS) >= 2**25
    X[y, -1] = 1
    assert np.array_equal(tinyml.SoftmaxRegression().fit(X, y).predict(X), y)
