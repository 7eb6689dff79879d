import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from plain_recurrent import assert_close, random_state, run

from tinyml import GRU, LSTM
from tinyml.models.layers.recurrent import Variant

every_cell = pytest.mark.parametrize("cell", [LSTM, GRU])
every_dtype = pytest.mark.parametrize("dtype", ["float64", "float32"])

# Below, at and above each vector (2 to 16 lanes), tile (6 rows) and block of rows.
HIDDEN = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 20, 31, 32, 33, 50, 64, 65, 130]
BATCHES = [1, 2, 3, 4, 5, 6, 7, 11, 12, 13, 37, 71, 72, 73]


def check(layer, weights, x, state=None, lengths=None):
    y, last = layer(x, state, lengths)
    expected_y, (h, c) = run(weights, x, state, lengths, layer.variant)
    assert y.dtype == layer.dtype
    assert_close(y, expected_y, layer.dtype)
    assert_close(last, (h, c) if isinstance(layer, LSTM) else h, layer.dtype)


@every_cell
@every_dtype
def test_sizes_around_every_vector_and_tile(cell, dtype):
    rng = np.random.default_rng(0)
    shapes = [(hidden, rng.choice(BATCHES)) for hidden in HIDDEN]
    shapes += [(rng.choice(HIDDEN), batch) for batch in BATCHES] + [(200, 100)]
    for hidden, batch in shapes:
        inputs = rng.choice([1, 2, 3, 5, 8, 9, 16, 19])
        layer = cell(inputs, hidden, dtype=dtype, random_state=rng)
        x = rng.normal(size=(2 + 30 // batch, batch, inputs)).astype(dtype)
        check(layer, layer.state_dict(), x, random_state(layer, rng, batch))


@every_cell
@pytest.mark.parametrize("layers", [1, 2, 3, 4])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_stacks_with_ragged_rows_ignore_their_padding(cell, layers, bidirectional):
    rng = np.random.default_rng(1)
    layer = cell(3, 5, layers, bidirectional=bidirectional, random_state=rng)
    x, lengths = rng.normal(size=(9, 15, 3)), np.r_[0, 9, rng.integers(0, 10, 13)]
    x[np.arange(9)[:, None] >= lengths] = np.nan
    check(layer, layer.state_dict(), x, random_state(layer, rng, 15), lengths)


@every_dtype
@pytest.mark.parametrize(
    ("cell", "variant"),
    [
        (LSTM, Variant(gate_slope=0.2)),
        (LSTM, Variant(activation="relu")),
        (GRU, Variant(reset_before=True)),
        (GRU, Variant(reset_before=True, gate_slope=1 / 6, activation="linear")),
    ],
)
def test_other_frameworks_equations(cell, variant, dtype):
    rng = np.random.default_rng(2)
    for hidden in (1, 3, 8, 13, 16, 35):
        weights = cell(4, hidden, 2, dtype=dtype, random_state=rng).state_dict()
        layer = cell.from_state_dict(weights, variant=variant)
        check(layer, weights, 3 * rng.normal(size=(5, 7, 4)).astype(dtype))
    with pytest.raises(ValueError, match="PyTorch can express"):
        layer.state_dict()


@every_cell
def test_no_steps_returns_the_state_unchanged(cell):
    layer = cell(3, 5, 2, bidirectional=True)
    state = random_state(layer, np.random.default_rng(3), 2)
    for x, lengths in (np.ones((4, 2, 3)), [0, 0]), (np.ones((0, 2, 3)), None):
        y, last = layer(x, state, lengths)
        assert y.shape == (len(x), 2, 10)
        assert not y.any()
        assert np.array_equal(last, state)
    assert layer(np.ones((4, 0, 3)))[0].shape == (4, 0, 10)


def test_any_layout_of_input_gives_the_same_output():
    layer, x = LSTM(3, 6, random_state=0), np.random.default_rng(4).integers(-3, 4, (7, 5, 3))
    expected = layer(x.astype(float))[0]
    read_only = x.astype(float)
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"." + read_only.tobytes(), offset=1).reshape(x.shape)
    spaced = np.repeat(np.repeat(read_only, 2, axis=1), 2, axis=2)[:, ::2, ::2]
    backwards = read_only[::-1].copy()[::-1]
    forms = [x, x.tolist(), x.astype(">f8"), x.astype("f2"), np.asfortranarray(read_only)]
    for form in [*forms, read_only, unaligned, spaced, backwards]:
        assert np.array_equal(layer(form)[0], expected)


def test_gate_inputs_in_the_thousands_saturate():
    layer = LSTM(2, 9, random_state=0)
    check(layer, layer.state_dict(), np.random.default_rng(5).normal(size=(4, 3, 2)) * 1e6)


@every_cell
@every_dtype
def test_a_row_has_the_same_bits_alone_in_a_batch_and_on_any_threads(cell, dtype, set_threads):
    rng = np.random.default_rng(6)
    layer = cell(5, 40, 2, bidirectional=True, dtype=dtype, random_state=0)
    x, lengths = rng.normal(size=(60, 41, 5)), rng.integers(0, 61, 41)
    set_threads(1)
    y, state = layer(x, lengths=lengths)
    for threads in (2, 3):
        set_threads(threads)
        again, state_again = layer(x, lengths=lengths)
        assert np.array_equal(again, y)
        assert np.array_equal(state_again, state)
    assert np.array_equal(layer(x[: lengths[7], 7])[0], y[: lengths[7], 7])


@every_cell
@every_dtype
@pytest.mark.parametrize("hidden", [1, 2, 3, 4, 8])
def test_folding_the_rows_of_a_narrow_layer_changes_nothing(cell, dtype, hidden):
    rng = np.random.default_rng(9)
    layer = cell(3, hidden, 2, dtype=dtype, random_state=0)
    x, state = rng.normal(size=(30, 43, 3)), random_state(layer, rng, 43)
    y, last = layer(x, state)
    assert ("_folded_stack" in vars(layer)) == (layer._fold > 1)
    layer.batch_first = True  # Its rows do not lie side by side.
    unfolded_y, unfolded_last = layer(x.swapaxes(0, 1).copy(), state)
    assert np.array_equal(y, unfolded_y.swapaxes(0, 1))
    assert np.array_equal(last, unfolded_last)


def test_a_later_call_leaves_earlier_results_alone():
    layer, x = LSTM(3, 5, random_state=0), np.ones((4, 2, 3))
    y, state = layer(x)
    kept = y.copy(), np.array(state)
    layer(2 * x, state)
    assert np.array_equal(y, kept[0])
    assert np.array_equal(state, kept[1])


def test_threads_can_share_one_layer():
    layer = LSTM(5, 32, random_state=0)
    inputs = list(np.random.default_rng(7).normal(size=(16, 60, 30, 5)))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(layer, inputs))
    for x, (y, _) in zip(inputs, together, strict=True):
        assert np.array_equal(y, layer(x)[0])


@every_cell
def test_a_pickled_layer_is_the_same_layer(cell):
    layer = cell(3, 4, 2, bidirectional=True, batch_first=True, dtype="float32")
    twin, x = pickle.loads(pickle.dumps(layer)), np.ones((2, 5, 3))
    assert repr(twin) == repr(layer)
    assert np.array_equal(twin(x)[0], layer(x)[0])


def test_from_gates_puts_each_gate_in_its_place():
    rng = np.random.default_rng(8)
    gates = {
        name: (rng.normal(size=(3, 2)), rng.normal(size=(2, 2)), rng.normal(size=2))
        for name in ("input", "forget", "output", "candidate")
    }
    x, (h, c) = rng.normal(size=(1, 3)), rng.normal(size=(2, 1, 2))
    i, f, o, g = (x @ wx + h @ wh + b for wx, wh, b in gates.values())
    new_c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    _, last = LSTM.from_gates(**gates)(x, (h, c))
    assert_close(last, (np.tanh(new_c) / (1 + np.exp(-o)), new_c), "float64")
