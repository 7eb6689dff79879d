import pickle

import numpy as np
import pytest
from networks.chains import CHAINS, STEPS, by_hand, conv, dense, gru, lstm, network, readings

import tinyml
from tinyml import Conv1D, Flatten, LayerNorm, Masking, Network, Pool1D, Repeat, Residual, Slice1D
from tinyml.models.layers import sliding
from tinyml.models.layers.network import plan

X = readings(90)


@pytest.mark.parametrize("name", CHAINS)
def test_rows_give_what_the_equations_do(name, tmp_path, monkeypatch):
    model = network(name)
    found = model.predict(X)
    for row in (0, 59):
        np.testing.assert_allclose(found[row], by_hand(name, X[row]), atol=1e-12, strict=True)
        np.testing.assert_allclose(model.predict(X[row]), found[row], atol=1e-12, strict=True)
    assert model.predict(X[:0]).shape == found[:0].shape

    model.save(tmp_path / "model")
    for copy in (tinyml.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        np.testing.assert_array_equal(copy.predict(X), found)

    monkeypatch.setattr(plan, "_NUMBERS_BETWEEN_LAYERS", 1)
    monkeypatch.setattr(sliding, "_NUMBERS_GATHERED", 1)
    by_step = network(name, batch_first=False).predict(X.swapaxes(0, 1))
    np.testing.assert_array_equal(by_step.swapaxes(0, 1) if found.ndim == 3 else by_step, found)


@pytest.mark.parametrize("name", [name for name in CHAINS if name != "flattened"])
def test_a_short_row_is_a_sequence_of_its_own(name):
    lengths, x = STEPS - np.arange(90) % 8, X.copy()
    x[np.arange(STEPS) >= lengths[:, None]] = np.nan
    found = network(name).predict(x, lengths)
    assert found.shape == network(name).predict(X).shape
    for row in (0, 3, 7, 58):
        expected = by_hand(name, x[row, : lengths[row]])
        np.testing.assert_allclose(found[row, : len(expected)], expected, atol=1e-12)
        assert not found[row, len(expected) :].any()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", CHAINS)
def test_no_layer_hides_a_bad_reading(name, value):
    x = X[:2].copy()
    x[1, -2, 1] = value
    with pytest.raises(ValueError, match=r"at index \(1, 10, 1\)"):
        network(name).predict(x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [1, 7, 16, 37])
def test_layers_alone_agree_with_pytorch(width, dtype):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    x = np.random.default_rng(0).normal(5, 2, (3, 20, width)).astype(dtype)
    channels = torch.tensor(x).mT
    layer = conv(width, 9, 3, stride=2, dilation=3, padding=2, dtype=dtype)
    weights = torch.tensor(layer.weight), torch.tensor(layer.bias)
    for ours, theirs in [
        (layer, functional.conv1d(channels, *weights, 2, 2, 3).mT),
        (Pool1D("max", 3, stride=2, padding=1), functional.max_pool1d(channels, 3, 2, 1).mT),
        (Pool1D("average", 4), functional.avg_pool1d(channels, 4).mT),
        (Pool1D("average"), channels.mean(2)),
        (LayerNorm(width, dtype=dtype), functional.layer_norm(channels.mT, [width])),
    ]:
        tolerance = 1e-5 if dtype == "float32" else 1e-12
        np.testing.assert_allclose(ours(x), theirs.numpy(), atol=tolerance, strict=True)


def test_a_decoder_starts_from_its_encoders_state():
    encoder, decoder = lstm(3, 4, batch_first=True), lstm(4, 4, batch_first=True)
    model = Network([encoder, Repeat(5), decoder], "sequence", initial_state=[None, 0])
    state = encoder(X)[1]
    expected = decoder(state[0][0][:, None].repeat(5, 1), state)[0]
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-12)


@pytest.mark.parametrize("x", [X, X[0]], ids=["batch", "one sequence"])
def test_a_returned_state_continues_the_sequence(x):
    model = network("every step")
    first, state = model.predict(x[..., :5, :], return_state=True)
    rest = model.predict(x[..., 5:, :], state=state)
    np.testing.assert_allclose(np.concatenate([first, rest], -2), model.predict(x), atol=1e-12)


def test_a_result_never_shares_the_inputs_memory():
    model = Network([Slice1D(-3), tinyml.Select(3, [0, 1, 2]), Slice1D(-2)], "sequence")
    assert not np.shares_memory(model.predict(X[:1]), X)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: network("flattened").predict(X[:, 1:]), "exactly 12 steps, but gets 11"),
        (lambda: network("convolved").predict(X[:, :2]), "window of 3 steps gets only 2"),
        (lambda: Network([gru(3, 2), Slice1D(20)]).predict(X), "leaves nothing of 12"),
        (lambda: Network([Residual([conv(3, 3, 2)])], "sequence").predict(X), "give 11 steps"),
        (lambda: Network([Residual([dense(3, 4)])]), "give 4 features, but its shortcut gives 3"),
        (lambda: Network([gru(3, 2), Flatten(4), gru(8, 2)]), "put a Repeat before it"),
        (lambda: Network([gru(3, 2), Pool1D()], "sequence"), "leave one vector"),
        (lambda: Network([dense(3, 5), tinyml.Reshape(2)]), "cannot be cut into 2"),
        (lambda: Network([Pool1D()]), "how many features"),
        (lambda: Network([gru(3, 2), gru(2, 3)], initial_state=[None, 0]), "a like state"),
        (lambda: Network([gru(3, 2)], window=0), "window must be at least 1"),
        (lambda: Residual([Masking()]), "before a residual block"),
        (lambda: Pool1D("median"), "'max' or 'average'"),
        (lambda: Pool1D("max", 2, padding=2), "less than the size"),
        (lambda: Conv1D(3, 2, 3, padding="full"), "'valid' or 'causal' or 'same'"),
        (lambda: Conv1D.from_weights(np.ones((2, 3))), "outputs, inputs, kernel_size"),
        (lambda: Repeat(10**9), "the limit is"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


@pytest.mark.parametrize(("precision", "tolerance"), [("int16", 1e-3), ("int8", 3e-2)])
def test_a_quantised_network_is_close_saves_and_streams(precision, tolerance, tmp_path):
    layers = [conv(3, 32, 3, "tanh"), Residual([conv(32, 32, 3, padding="same")]), LayerNorm(32)]
    model = Network([*layers, gru(32, 32), dense(32, 32)], window=STEPS)
    model.quantize(precision).save(tmp_path / "model")
    fast = tinyml.load(tmp_path / "model")
    assert fast._summary()["layer 2.1 weights"] == fast._summary()["layer 5 weights"] == precision
    found = fast.predict(X)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, model.predict(X), atol=tolerance)
    stream = fast.stream()
    np.testing.assert_allclose([stream.step(it) for it in X[0]][-1], found[0], atol=1e-6)
