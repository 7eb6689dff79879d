import numpy as np
import pytest
from plain_recurrent import random_state

from tinyml import GRU, LSTM


@pytest.mark.parametrize("cell", [LSTM, GRU])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_gradients_match_finite_differences(cell, bidirectional):
    rng = np.random.default_rng(0)
    layer = cell(3, 5, 2, bidirectional=bidirectional, random_state=rng)
    lengths = [40, 0, 3, 17, 40]  # Several spans of steps, and a row with none.
    d_y, d_last = rng.normal(size=(40, 5, layer.output_size)), random_state(layer, rng, 5)
    x, state = rng.normal(size=(40, 5, 3)), np.array(random_state(layer, rng, 5))
    point = {**layer.state_dict(), "x": x, "state": state}

    def loss(x, state, **weights):
        y, last = cell.from_state_dict(weights)(x, state, lengths)
        return np.vdot(y, d_y) + np.vdot(last, d_last)

    found = layer.gradients(x, d_y, d_last, state=state, lengths=lengths)
    for name, gradient in {**found.weights, "x": found.x, "state": found.state}.items():
        nudge = 1e-6 * rng.normal(size=point[name].shape)
        above, below = (loss(**{**point, name: point[name] + way * nudge}) for way in (1, -1))
        assert np.vdot(gradient, nudge) == pytest.approx((above - below) / 2, rel=1e-6), name


def test_gradients_have_the_same_bits_on_any_threads(set_threads):
    rng = np.random.default_rng(1)
    layer, x = LSTM(5, 24, dtype="float32", random_state=0), rng.normal(size=(12, 400, 5))
    d_y, results = rng.normal(size=(12, 400, 24)), []
    for threads in (1, 2, 3):
        set_threads(threads)
        results.append(layer.gradients(x, d_y).weights["weight_hh_l0"])
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])
    halves = [layer.gradients(x[:, rows], d_y[:, rows]) for rows in np.split(np.arange(400), 2)]
    total = sum(half.weights["weight_hh_l0"] for half in halves)
    np.testing.assert_allclose(results[0], total, atol=1e-4)
