import pickle
import tracemalloc

import numpy as np
import pytest

from tinyml import GRU, LSTM


@pytest.mark.parametrize("cell", [LSTM, GRU])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("batch_size", [None, 1, 5, 130])
def test_steps_give_the_whole_sequences_bits(cell, dtype, batch_size):
    layer = cell(5, 21, 2, dtype=dtype, random_state=0)
    shape = (9, 5) if batch_size is None else (9, batch_size, 5)
    x = np.random.default_rng(0).normal(size=shape)
    stream, (y, state) = layer.stream(batch_size), layer(x)
    assert np.array_equal([stream.step(reading) for reading in x], y)
    assert np.array_equal(stream.state, state)
    stream.reset()
    assert np.array_equal(stream.step(x[0].tolist()), y[0])


@pytest.mark.parametrize("cell", [LSTM, GRU])
def test_state_survives_a_restart(cell, tmp_path):
    layer, x = cell(2, 6, 2, random_state=0), np.random.default_rng(1).normal(size=(4, 2))
    stream = layer.stream()
    for reading in x[:3]:
        stream.step(reading)
    np.save(tmp_path / "state.npy", stream.state)
    kept, pickled = stream.state, pickle.dumps(stream)
    expected = stream.step(x[3])

    assert np.array_equal(pickle.loads(pickled).step(x[3]), expected)
    for state in (kept, np.load(tmp_path / "state.npy")):
        restarted = cell.from_state_dict(layer.state_dict()).stream()
        restarted.state = state
        assert np.array_equal(restarted.step(x[3]), expected)


@pytest.mark.parametrize(
    ("last_row", "message"),
    [([0, np.nan], r"NaN at index \(29, 1\)"), ([np.inf, 0], "infinity"), ([1e300, 0], "large")],
)
def test_a_bad_reading_is_refused_and_the_state_kept(last_row, message):
    stream, x = LSTM(2, 4, dtype="float32").stream(30), np.ones((30, 2))
    stream.step(x)
    before = stream.state
    with pytest.raises(ValueError, match=message):
        stream.step(np.vstack([x[1:], last_row]))
    assert np.array_equal(stream.state, before)
    assert np.isfinite(stream.step(x)).all()


def test_misuse_is_named():
    with pytest.raises(ValueError, match="bidirectional"):
        LSTM(2, 4, bidirectional=True).stream()
    stream = GRU(2, 4).stream()
    with pytest.raises(ValueError, match=r"shape \(2,\), got \(1, 2\)"):
        stream.step(np.ones((1, 2)))
    with pytest.raises(ValueError, match="NaN"):
        stream.state = np.full((1, 4), np.nan)


def test_memory_is_flat():
    stream, x = LSTM(5, 8).stream(), np.ones(5)
    tracemalloc.start()
    for _ in range(50_000):
        stream.step(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000
