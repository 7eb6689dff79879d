import numpy as np
import pytest

from tinyml import GRU, LSTM

X = np.ones((4, 2, 3))
STATE = np.zeros((1, 2, 5))


def spoiled(value, at=(2, 1, 0)):
    x = X.copy()
    x[at] = value
    return x


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            (np.ones((4, 2, 9)),),
            ValueError,
            r"\(steps, batch, 3\) or \(steps, 3\), got \(4, 2, 9\)",
        ),
        ((np.ones(3),), ValueError, "must have shape"),
        ((None,), TypeError, "not None"),
        ((X.astype(complex),), TypeError, "real numbers"),
        (([["a", "b", "c"]],), TypeError, "real numbers"),
        (([[1, 2, 3], [1]],), ValueError, "rectangular"),
        ((spoiled(np.nan),), ValueError, r"NaN at index \(2, 1, 0\)"),
        ((spoiled(-np.inf),), ValueError, "infinity"),
        ((np.ma.masked_equal(spoiled(7), 7),), ValueError, "NaN"),
        ((spoiled(np.nan), None, [1, 3]), ValueError, "NaN"),
        ((X, STATE), TypeError, r"pair \(h, c\)"),
        ((X, (STATE, STATE[:, :1])), ValueError, r"c must have shape \(1, 2, 5\)"),
        ((X, (STATE, STATE + np.inf)), ValueError, "state contains infinity"),
        ((X, None, [4]), ValueError, "each of 2 rows"),
        ((X, None, [4, 5]), ValueError, "from 0 to the 4 steps"),
        ((X, None, [-1, 2]), ValueError, "got -1"),
        ((X, None, [1.5, 2]), TypeError, "whole numbers"),
    ],
)
def test_bad_calls(arguments, error, message):
    with pytest.raises(error, match=message):
        LSTM(3, 5)(*arguments)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"hidden_size": 0}, ValueError, "hidden_size must be at least 1"),
        ({"hidden_size": 2.5}, TypeError, "whole number"),
        ({"hidden_size": 10**30}, ValueError, "the limit is"),
        ({"hidden_size": 1, "num_layers": 10**9}, ValueError, "the limit is"),
        ({"hidden_size": 2, "dtype": "float16"}, ValueError, "dtype"),
    ],
)
def test_bad_sizes(arguments, error, message):
    with pytest.raises(error, match=message):
        GRU(3, **arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight_hh_l7": np.ones(1)}, "no use for weight_hh_l7"),
        ({"bias_hh_l1": None}, "missing tensors: bias_hh_l1"),
        ({"weight_ih_l1": np.ones((20, 4))}, r"weight_ih_l1 must have shape \(20, 5\)"),
        ({"bias_ih_l0": np.full(20, np.nan)}, "bias_ih_l0 contains NaN"),
        (GRU(3, 5, 2).state_dict(), "an LSTM has 4 gates"),
    ],
)
def test_bad_weights(change, message):
    weights = LSTM(3, 5, 2).state_dict() | change
    with pytest.raises(ValueError, match=message):
        LSTM.from_state_dict({name: value for name, value in weights.items() if value is not None})


def test_a_bad_value_in_any_threads_rows_is_found(set_threads):
    set_threads(2)
    for row in (0, 63):
        x = np.ones((96, 64, 5))
        x[90, row, 4] = np.inf
        with pytest.raises(ValueError, match=rf"infinity at index \(90, {row}, 4\)"):
            LSTM(5, 32)(x)


def test_a_state_that_overflows_is_an_error():
    from tinyml.models.layers.recurrent import Variant

    weights = {name: np.full_like(value, 9) for name, value in LSTM(1, 2).state_dict().items()}
    layer = LSTM.from_state_dict(weights, variant=Variant(activation="relu"))
    with pytest.raises(ValueError, match="overflow"):
        layer(np.ones((500, 1)))
