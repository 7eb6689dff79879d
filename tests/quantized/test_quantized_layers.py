"""Quantised layers against full precision, and against the documented arithmetic in NumPy."""

import copy
import pickle

import numpy as np
import pytest

import tinyml
from tinyml.models.layers.recurrent import Variant

# The largest error in any output, with PyTorch's initial weights.
TOLERANCE = {"int16": 2e-4, "int8": 8e-3}

each_precision = pytest.mark.parametrize("precision", TOLERANCE)
each_cell = pytest.mark.parametrize("cell", [tinyml.LSTM, tinyml.GRU])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def documented_product(matrix, x):
    largest = np.maximum(np.abs(x).max(-1, keepdims=True), np.float32(1e-30))
    limit = np.float32(matrix.input_limit)
    sums = np.rint(x * (limit / largest)).astype("int64") @ matrix.integers.T.astype("int64")
    return sums * (matrix.scales * (largest / limit))


def with_weights(layer, change, **options):
    weights = layer.state_dict()
    change(weights)
    return type(layer).from_state_dict(weights, **options)


@each_precision
@each_cell
@pytest.mark.parametrize(
    ("sizes", "bidirectional"),
    [((5, 32), False), ((7, 75), True), ((33, 49, 2), True), ((64, 128, 2), False)],
    ids=str,
)
def test_close_to_full_precision(precision, cell, sizes, bidirectional):
    layer = cell(*sizes, bidirectional=bidirectional, random_state=0)
    fast, x = layer.quantize(precision), normal(20, 9, sizes[0])
    (y, state), (true_y, true_state) = fast(x), layer(x)
    assert y.dtype == fast.dtype == np.float32 and layer.quantization is None
    assert "weight_hh_l0" in fast.quantization.matrices
    # Rounded inputs err more than a rounded state, and a GRU passes on more of that.
    allowed = TOLERANCE[precision] * (2 if sizes[0] >= 32 and cell is tinyml.GRU else 1)
    assert 0 < np.abs(y - true_y).max() < allowed
    np.testing.assert_allclose(state, true_state, atol=2 * allowed)


@each_precision
def test_an_lstm_step_is_the_documented_arithmetic(precision):
    fast = tinyml.LSTM(37, 45, random_state=0).quantize(precision)
    x, (h, c) = normal(1, 8, 37), 3 * normal(2, 1, 8, 45, seed=1)  # A state need not be within ±1.
    matrices, weights = fast.quantization.matrices, fast.state_dict()
    gates = documented_product(matrices["weight_ih_l0"], x) + weights["bias_ih_l0"]
    gates += documented_product(matrices["weight_hh_l0"], h) + weights["bias_hh_l0"]
    i, f, _, o = np.split(1 / (1 + np.exp(-gates)), 4, -1)
    expected = o * np.tanh(f * c + i * np.tanh(np.split(gates, 4, -1)[2]))
    np.testing.assert_allclose(fast(x, (h, c))[0], expected, atol=2e-6)


@each_precision
@pytest.mark.parametrize("sizes", [(32, 32), (77, 45), (3000, 33)], ids=str)
def test_dense_is_the_documented_arithmetic(precision, sizes):
    layer, x = tinyml.Dense(*sizes, "tanh", random_state=0), normal(60, sizes[0])
    fast = layer.quantize(precision)
    expected = np.tanh(documented_product(fast.quantization.matrices["weight"], x) + fast.bias)
    np.testing.assert_allclose(fast(x), expected, atol=1e-6)
    np.testing.assert_allclose(fast(x), layer(x), atol=2e-3 if precision == "int16" else 3e-2)


@each_precision
@pytest.mark.parametrize("variant", [Variant(reset_before=True), Variant(gate_slope=0.2)], ids=str)
@pytest.mark.parametrize("hidden", [32, 41])
def test_other_frameworks_equations(precision, variant, hidden):
    layer = with_weights(tinyml.GRU(4, hidden, random_state=0), len, variant=variant)
    fast, x = layer.quantize(precision), normal(30, 5, 4)
    assert fast.quantization.matrices
    np.testing.assert_allclose(fast(x)[0], layer(x)[0], atol=TOLERANCE[precision])


@each_precision
@each_cell
@pytest.mark.parametrize("inputs", [3, 40])
def test_a_row_has_the_same_bits_alone_ragged_and_streamed(precision, cell, inputs):
    fast = cell(inputs, 35, 2, random_state=0).quantize(precision)
    x, lengths = normal(15, 80, inputs), np.arange(80) % 16
    y, ragged, stream = fast(x)[0], fast(x, lengths=lengths)[0], fast.stream(80)
    np.testing.assert_array_equal(fast(x[:, 77])[0], y[:, 77])
    np.testing.assert_array_equal(ragged, y * (np.arange(15)[:, None] < lengths)[..., None])
    np.testing.assert_array_equal([stream.step(reading) for reading in x], y)


@each_precision
@each_cell
def test_errors_do_not_grow_over_100000_steps(precision, cell):
    layer, x = cell(3, 32, dtype="float32", random_state=0), normal(100_000, 3)
    errors = np.abs(layer.quantize(precision)(x)[0] - layer(x)[0])
    assert errors.max() < TOLERANCE[precision]
    assert errors[-10_000:].mean() < 1.1 * errors[:10_000].mean()


@each_precision
@pytest.mark.parametrize("inputs", [4, 48])
@pytest.mark.parametrize("units", ["watts", "kelvin"])
def test_inputs_in_raw_units_stay_in_float(precision, inputs, units):
    factor = np.where(np.arange(inputs) % 2, 5000 if units == "watts" else 1, 1)
    offset = 290 if units == "kelvin" else 0

    def take_raw_units(weights):
        weights["weight_ih_l0"] /= factor
        weights["bias_ih_l0"] -= offset * weights["weight_ih_l0"].sum(1)

    layer = with_weights(tinyml.LSTM(inputs, 64, random_state=0), take_raw_units)
    fast, x = layer.quantize(precision), normal(30, 4, inputs) * factor + offset
    assert list(fast.quantization.kept_in_float) == ["weight_ih_l0"]
    np.testing.assert_allclose(fast(x)[0], layer(x)[0], atol=TOLERANCE[precision])


def test_a_dense_layer_on_raw_units_stays_in_float():
    weight = tinyml.Dense(40, 40, random_state=0).weight / np.geomspace(1, 1e4, 40)
    fast = tinyml.Dense.from_weights(weight).quantize("int8")
    assert "raw units" in fast.quantization.kept_in_float["weight"]
    np.testing.assert_array_equal(fast.weight, weight.astype("float32"))


@each_cell
def test_inputs_too_large_for_the_integers_are_refused(cell):
    fast, x = cell(40, 64, random_state=0).quantize("int8"), normal(5, 40)
    stream = fast.stream()
    stream.step(x[0])
    before, x[3, 7] = stream.state, 12_000
    with pytest.raises(ValueError, match="quantised weights"):
        fast(x)
    with pytest.raises(ValueError, match="quantised weights"):
        stream.step(x[3])
    np.testing.assert_array_equal(stream.state, before)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_what_is_not_finite_is_named(bad):
    x = normal(3, 40)
    x[1, 5] = bad
    for layer in (tinyml.LSTM(40, 40), tinyml.Dense(40, 40)):
        with pytest.raises(ValueError, match=r"at index \(1, 5\)"):
            layer.quantize("int8")(x)


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (tinyml.LSTM(10, 20), "too small"),
        (tinyml.Dense(200, 1), "too small"),
        (with_weights(tinyml.LSTM(40, 40), len, variant=Variant(activation="relu")), "no bound"),
    ],
    ids=str,
)
def test_what_cannot_gain_or_be_safe_stays_in_float(layer, reason):
    fast = layer.quantize("int8")
    assert not fast.quantization.matrices
    assert reason in fast._summary()["weights"]


@each_precision
def test_zero_and_extreme_weights(precision):
    weight = np.ones((40, 5000)) * np.geomspace(1e-42, 1e30, 40)[:, None]
    weight[3] = 0
    fast, x = tinyml.Dense.from_weights(weight).quantize(precision), np.ones(5000)
    assert fast.quantization.matrices
    np.testing.assert_allclose(fast(x), weight @ x, rtol=2e-3, atol=1e-26)


@each_precision
@pytest.mark.parametrize("make", [tinyml.LSTM, tinyml.GRU, tinyml.Dense])
def test_saved_smaller_and_loaded_to_the_bit(precision, make, tmp_path):
    layer, x = make(256, 256, dtype="float32", random_state=0), normal(4, 256)
    fast = layer.quantize(precision)
    layer.save(full := tmp_path / "full")
    fast.save(small := tmp_path / "small")
    assert small.stat().st_size / full.stat().st_size < (0.52 if precision == "int16" else 0.27)
    for twin in (tinyml.load(small), pickle.loads(pickle.dumps(fast)), copy.copy(fast)):
        assert repr(twin) == f"{layer!r}.quantize({precision!r})"
        np.testing.assert_equal(twin(x), fast(x))


def test_refusals():
    layer = tinyml.GRU(3, 32)
    for wrong in ("int4", "float16", 8, None):
        with pytest.raises(ValueError, match="'int16' or 'int8'"):
            layer.quantize(wrong)
    fast = layer.quantize("int16")
    with pytest.raises(ValueError, match="quantised layer has no gradients"):
        fast.gradients(np.ones((2, 3)), np.ones((2, 32)))
    with pytest.raises(ValueError, match="model that it came from"):
        fast.quantize("int8")
