import numpy as np
import pytest

import tinyml
from tinyml import GRU, LSTM, Dense, Network, Rescale, SequenceClassifier, SequenceRegressor

X = np.random.default_rng(0).normal(size=(400, 6, 3))


def chain(outputs=1, activation="linear", output="final"):
    layers = [LSTM(3, 6, random_state=0), GRU(6, 5, random_state=1)]
    layers += [Dense(5, 7, "relu", random_state=2), Dense(7, outputs, activation, random_state=3)]
    return Network(layers, output)


def weights(layer):
    return np.concatenate([*layer.state_dict().values()], axis=None)


@pytest.mark.parametrize("output", ["final", "last", "sequence"])
def test_before_any_epoch_it_predicts_what_the_network_does(output):
    ending = Rescale(2, mean=1, factor=[3, 0.1], offset=20)
    network = Network([Rescale(3, mean=1, factor=2), *chain(2).layers, ending], output)
    expected = network.predict(X)
    model = SequenceRegressor.from_network(network, max_epochs=0).fit(X, expected + 1)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-12)


@pytest.mark.parametrize(("freeze", "kept"), [(0, 0), (1, 1), (2, 2), (-1, 3)])
def test_frozen_layers_are_kept_and_the_others_learn(freeze, kept):
    network, y = chain(), 0.3 * X[:, -1, 0] + 2
    before = [weights(layer) for layer in network.layers]
    model = SequenceRegressor.from_network(network, freeze=freeze, max_epochs=20, random_state=0)
    tuned = model.fit(X, y).to_network()
    same = [
        np.array_equal(weights(new), old) for new, old in zip(tuned.layers, before, strict=False)
    ]
    assert same == [True] * kept + [False] * (4 - kept)
    assert np.mean((model.predict(X) - y) ** 2) < np.mean((network.predict(X)[:, 0] - y) ** 2)
    assert all(map(np.array_equal, map(weights, network.layers), before))
    assert tuned.window == 6


def test_it_never_ends_worse_on_the_held_out_rows_than_it_began():
    network = chain()
    y = network.predict(X)
    y[:340] += 1
    model = SequenceRegressor.from_network(network, max_epochs=3).fit(X, y)
    assert model.best_epoch_ == 0
    np.testing.assert_allclose(model.predict(X), network.predict(X), atol=1e-12)


@pytest.mark.parametrize(
    ("outputs", "activation"), [(3, "softmax"), (3, "log_softmax"), (3, "linear"), (1, "sigmoid")]
)
def test_a_classifier_starts_from_the_networks_probabilities(outputs, activation):
    network, given = chain(outputs, activation), chain(outputs, activation).predict(X)
    expected = {
        "softmax": given,
        "log_softmax": np.exp(given),
        "linear": np.exp(given) / np.exp(given).sum(axis=1, keepdims=True),
        "sigmoid": np.column_stack([1 - given, given]),
    }[activation]
    y = (X[:, -1, 0] > 0).astype(int)  # With three outputs, the last class is missing.
    model = SequenceClassifier.from_network(network, max_epochs=0, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    assert model.set_params(max_epochs=15, learning_rate=0.02).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("kind", [SequenceRegressor, SequenceClassifier])
def test_an_estimators_own_network_tunes_with_its_linear_path(kind, tmp_path):
    y = X[:, -2, 0] > 0
    first = kind(hidden_size=4, max_epochs=2, random_state=0).fit(X, y)
    model = kind.from_network(first.to_network(), max_epochs=0).fit(X, y)
    assert "linear path" in model._summary()
    np.testing.assert_allclose(model.to_network().predict(X), first.to_network().predict(X))
    model.save(tmp_path / "model")
    loaded = tinyml.load(tmp_path / "model")
    assert loaded.partial_fit(X, y).loss_curve_ == model.partial_fit(X, y).loss_curve_


@pytest.mark.parametrize("freeze", [2, 3])
def test_other_kinds_of_layer_must_be_frozen(freeze):
    front = [tinyml.Conv1D(3, 3, 2, "relu", random_state=0), tinyml.Pool1D("max", 2)]
    network = Network([*front, GRU(3, 5, random_state=0), Dense(5, 1, random_state=0)])
    y = network.predict(X)[:, 0] + 1
    with pytest.raises(ValueError, match=r"layer 2 is Pool1D.*freeze=2 keeps it"):
        SequenceRegressor.from_network(network).fit(X, y)
    model = SequenceRegressor.from_network(
        network, freeze=freeze, learning_rate=0.02, max_epochs=30
    )
    assert np.abs(model.fit(X, y).predict(X) - y).mean() < 0.1


def test_masked_steps_are_skipped_in_training_as_in_prediction():
    layers = [LSTM(3, 4, bidirectional=True, random_state=0), Dense(8, 1, random_state=0)]
    network = Network([tinyml.Masking(-1), *layers])
    holed = np.where(np.random.default_rng(1).random((400, 6, 1)) < 0.4, -1, X)
    lengths, y = np.arange(400) % 7, X[:, 0, 0]
    settings = {"max_epochs": 1, "learning_rate": 0, "early_stopping": False}
    model = SequenceRegressor.from_network(network, **settings).fit(holed, y, lengths)
    expected = np.mean((network.predict(holed, lengths)[:, 0] - y) ** 2)
    assert model.loss_curve_ == [pytest.approx(expected, rel=1e-12)]


def test_refusals():
    with pytest.raises(TypeError, match="hidden_size cannot be set"):
        SequenceRegressor.from_network(chain(), hidden_size=3)
    with pytest.raises(TypeError, match=r"must be a tinyml\.Network, not LSTM"):
        SequenceRegressor.from_network(LSTM(3, 1))
    quantised = Network([LSTM(3, 4).quantize("int8"), Dense(4, 1)])
    for model, y, message in [
        (SequenceRegressor.from_network(chain(2)), X[:, 0], "2 outputs, but y has 3"),
        (SequenceRegressor.from_network(chain(), freeze=4), X[:, 0, 0], "no layer to train"),
        (SequenceRegressor.from_network(quantised), X[:, 0, 0], "full precision"),
        (
            SequenceClassifier.from_network(chain(3)),
            ["a", "b"] * 200,
            "3 classes apart, but y has 2",
        ),
        (SequenceClassifier.from_network(chain(3, "sigmoid")), [0, 1] * 200, "ends in softmax"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)


def test_a_keras_model_adapts_to_a_sensor_that_reads_high(data_dir):
    pytest.importorskip("h5py")
    folder = data_dir / "traffic-keras"
    network = tinyml.from_keras(folder / "lstm.h5")
    flow = (
        np.loadtxt(folder / "test.csv", delimiter=",", skiprows=1, usecols=1, encoding="utf-8")
        / 197
    )
    windows = np.lib.stride_tricks.sliding_window_view(flow[:-1], 12)[..., None]
    y = 0.1 + 0.8 * flow[12:]
    model = SequenceRegressor.from_network(network, freeze=-1, max_epochs=20, random_state=0)
    tuned = model.fit(windows[:1500], y[:1500]).predict(windows[1500:])
    before = network.predict(windows[1500:])[:, 0]
    assert np.mean((tuned - y[1500:]) ** 2) < 0.6 * np.mean((before - y[1500:]) ** 2)
