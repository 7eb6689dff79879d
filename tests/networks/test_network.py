import pickle

import numpy as np
import pytest
from recurrent import plain_recurrent

import tinyml
from tinyml.models.layers.network import plan, stages
from tinyml.models.layers.recurrent import Variant

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 6, 3))
LENGTHS = np.arange(30) % 6 + 1


def layers(bidirectional=False):
    return [
        tinyml.Rescale(3, mean=[1, 2, 3], factor=0.5),
        tinyml.GRU(3, 5, random_state=0),
        tinyml.Dense(5, 4, "tanh", random_state=1),
        tinyml.LSTM(4, 7, 2, bidirectional=bidirectional, random_state=2),
        tinyml.Dense(7 * (1 + bidirectional), 2, random_state=3),
    ]


def by_hand(chain, row, output):
    _, gru, middle, lstm, head = chain
    y = plain_recurrent.run(gru.state_dict(), (row[:, None] - [1, 2, 3]) / 2)[0]
    y = np.tanh(y @ middle.weight.T + middle.bias)
    y, (h, _) = plain_recurrent.run(lstm.state_dict(), y)
    picked = {"sequence": y[:, 0], "last": y[-1, 0], "final": h[-1 - lstm.bidirectional :].ravel()}
    return picked[output] @ head.weight.T + head.bias


@pytest.mark.parametrize("in_parts", [False, True])
@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("output", ["final", "last", "sequence"])
def test_ragged_rows_give_what_the_equations_do(
    output, bidirectional, batch_first, in_parts, monkeypatch
):
    if in_parts:
        monkeypatch.setattr(plan, "_NUMBERS_BETWEEN_LAYERS", 1)
    chain, x = layers(bidirectional), X.copy()
    x[np.arange(6) >= LENGTHS[:, None]] = np.nan
    network = tinyml.Network(chain, output, batch_first=batch_first)
    found = network.predict(x if batch_first else x.swapaxes(0, 1), LENGTHS)
    if output == "sequence":
        found = found if batch_first else found.swapaxes(0, 1)
        assert not found[np.isnan(x[..., 0])].any()
    for row in (0, 2, 5, 29):
        real = x[row, : LENGTHS[row]]
        expected = by_hand(chain, real, output)
        np.testing.assert_allclose(found[row, : len(expected)], expected, atol=1e-12)
        alone = network.predict(real)
        assert (alone.shape, alone.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(alone, expected, atol=1e-12)


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("output", ["final", "last", "sequence"])
def test_a_small_calls_shortcut_changes_nothing(output, bidirectional, batch_first, monkeypatch):
    network = tinyml.Network(layers(bidirectional), output, batch_first=batch_first)
    x = np.ascontiguousarray(X[:6])
    short = network.predict(x)
    monkeypatch.setattr(stages, "run_small", lambda *_: None)
    np.testing.assert_array_equal(short, network.predict(x), strict=True)


@pytest.mark.parametrize("output", ["final", "last", "sequence"])
def test_empty_batches_and_sequences(output):
    network = tinyml.Network(layers(True), output)
    assert network.predict(X[:0]).shape == network.predict(X)[:0].shape
    assert network.predict(X[:, :0]).shape == ((30, 0, 2) if output == "sequence" else (30, 2))


def test_without_a_recurrent_layer_a_matrix_is_rows():
    layer = tinyml.Dense(3, 2)
    np.testing.assert_array_equal(tinyml.Network([layer]).predict(X[0]), layer(X[0]))
    np.testing.assert_array_equal(tinyml.Network([layer]).predict(X), layer(X[:, -1]))


@pytest.mark.parametrize("batch_size", [None, 30])
def test_a_stream_gives_the_sequence_and_resumes_from_a_stored_state(batch_size):
    start = [RNG.random((1, 5)), tuple(RNG.random((2, 2, 7)))]
    network = tinyml.Network(layers(), "sequence", initial_state=start)
    x = X.swapaxes(0, 1) if batch_size else X[0]
    expected = network.predict(X).swapaxes(0, 1) if batch_size else network.predict(X[0])
    assert not np.allclose(network.predict(X), tinyml.Network(layers(), "sequence").predict(X))

    stream, other = network.stream(batch_size), network.stream(batch_size)
    found = [stream.step(reading) for reading in x[:3]]
    other.state, copy = stream.state, pickle.loads(pickle.dumps(stream))
    found += [other.step(reading.tolist()) for reading in x[3:]]
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_array_equal(copy.step(x[3]), found[3])
    stream.reset()
    np.testing.assert_array_equal(stream.step(x[0]), found[0])


@pytest.mark.parametrize("reading", [[np.nan, 0, 0], [1, 2], [1e300, 1e300, 1e300]])
def test_a_refused_reading_changes_no_layers_state(reading):
    ones = {name: np.ones_like(w) for name, w in tinyml.GRU(3, 3).state_dict().items()}
    ones["weight_ih_l0"][3:6] = -1  # The update gate lets the reading through.
    unbounded = tinyml.GRU.from_state_dict(ones, variant=Variant(activation="relu"))
    stream = tinyml.Network([unbounded, tinyml.Rescale(3, factor=1e100)]).stream()
    stream.step([1, 2, 3])
    before = stream.state
    with pytest.raises(ValueError, match=r"unchanged|must have shape"):
        stream.step(reading)
    np.testing.assert_array_equal(stream.state, before)


def test_a_refused_state_changes_no_layers_state():
    stream = tinyml.Network(layers()).stream()
    with pytest.raises(ValueError, match="must have shape"):
        stream.state = np.ones((1, 5)), (np.ones(3), np.ones(3))
    assert not stream.state[0].any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["SequenceRegressor", "SequenceClassifier"])
def test_an_estimators_network_takes_raw_readings(kind, dtype):
    x, y = X * [1, 10, 1] + [0, 0, 1e9], 1e6 + (X[:, -1, 0] > 0)
    model = getattr(tinyml, kind)(hidden_size=4, max_epochs=2, dtype=dtype).fit(x, y)
    expected = model.predict_proba(x) if kind == "SequenceClassifier" else model.predict(x)[:, None]
    network = model.to_network()
    np.testing.assert_allclose(network.predict(x), expected, rtol=0, atol=1e-6)
    stream = network.stream()
    np.testing.assert_allclose([stream.step(r) for r in x[0]][-1], expected[0], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: tinyml.Network([]), "at least one layer"),
        (lambda: tinyml.Network([np.tanh]), "a layer is tinyml's"),
        (lambda: tinyml.Network(layers()[::3]), r"gives 3 features, but LSTM\(4, 7"),
        (lambda: tinyml.Network(layers(), "mean"), "output must be"),
        (lambda: tinyml.Network(layers(), initial_state=[None]), "each of 2 recurrent"),
        (lambda: tinyml.Network(layers(True)).stream(), "cannot stream"),
        (lambda: tinyml.Network(layers()).predict(X[..., :2]), r"\(batch, steps, 3\)"),
        (lambda: tinyml.Network(layers()).predict(np.where(X > 2, np.nan, X)), "NaN at index"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
