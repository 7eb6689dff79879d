"""One sequence through few units has a loop of its own, which must give the bits of a batch."""

import numpy as np
import pytest

import tinyml

every_layer = pytest.mark.parametrize("cell", [tinyml.LSTM, tinyml.GRU])


@every_layer
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_size_has_the_bits_of_a_batch(cell, dtype):
    random = np.random.default_rng(0)
    for hidden in range(1, 35):
        inputs, layers, two_way = (1, 5, 32, 33)[hidden % 4], 1 + hidden % 3, hidden % 5 < 2
        layer = cell(inputs, hidden, layers, bidirectional=two_way, dtype=dtype, random_state=0)
        x = random.normal(size=(7, 2, inputs)).astype(dtype)
        state = np.array(layer(x)[1])
        y, last = layer(x, state, lengths=[7, 5])
        alone = layer(x[:, 1:], state[..., 1:, :], lengths=[5])
        np.testing.assert_array_equal(alone[0], y[:, 1:], f"{hidden} units")
        np.testing.assert_array_equal(alone[1], np.array(last)[..., 1:, :], f"{hidden} units")


@every_layer
def test_an_infinite_input_is_refused(cell):
    x = np.ones((500, 3))
    x[321, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinity at index \(321, 2\)"):
        cell(3, 4)(x)
