"""What an estimator keeps when it is streamed, exported, quantised or given a window."""

import numpy as np
import pytest

import tinyml

X = np.random.default_rng(0).normal(size=(80, 4, 2))


@pytest.mark.parametrize("every_step", [False, True])
def test_quantiles_never_cross(every_step, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    settings = {"loss": "quantile", "quantile": [0.49, 0.5, 0.51], "max_epochs": 1}
    y = X if every_step else X[:, -1]
    model = tinyml.SequenceRegressor(hidden_size=4, linear_path=False, random_state=0, **settings)
    network = model.fit(X, y).to_network()
    unsorted = tinyml.Network(network.layers[:-1], network.output).predict(X)
    assert (np.diff(unsorted.reshape(-1, 3)) < 0).any()
    expected = np.sort(unsorted.reshape(-1, 3)).reshape(unsorted.shape)
    np.testing.assert_allclose(model.predict(X).reshape(expected.shape), expected)

    stream = network.stream(len(X))
    found = [stream.step(reading) for reading in X.swapaxes(0, 1)][-1]
    np.testing.assert_allclose(found, expected[:, -1] if every_step else expected)
    tinyml.to_onnx(model, path := tmp_path / "model.onnx")
    [found] = runtime.InferenceSession(path).run(None, {"x": X.astype("float32")})
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(tinyml.from_onnx(path).predict(X), expected, atol=1e-5)
    tuned = tinyml.SequenceRegressor.from_network(network, **settings | {"max_epochs": 0})
    np.testing.assert_allclose(tuned.fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize("linear_path", [False, True])
def test_a_quantised_classifier_keeps_its_labels(linear_path, cli, tmp_path):
    labels = np.where(X[:, -1, 0] > 0, "up", "down")
    model = tinyml.SequenceClassifier(linear_path=linear_path, max_epochs=5, random_state=0)
    model.fit(X, labels).save(source := tmp_path / "model.tinyml")
    result = cli("convert", source, small := tmp_path / "small.tinyml", "--quantize", "int16")
    assert "weights: " in result.stdout + result.stderr
    quantized = tinyml.load(small)
    assert quantized.layer_.quantization is not None
    np.testing.assert_array_equal(quantized.predict(X), model.predict(X))
    np.testing.assert_allclose(quantized.predict_proba(X), model.predict_proba(X), atol=2e-3)
    with pytest.raises(ValueError, match="full precision"):
        quantized.partial_fit(X, labels)
    assert cli("convert", source, header := tmp_path / "m.h", "--quantize", "int8").status == 0
    assert '"down"' in header.read_text()


def test_a_quantised_softmax_regression_says_which_output_is_which(cli, tmp_path):
    tinyml.SoftmaxRegression().fit(X[:, 0], ["up", "down"] * 40).save(source := tmp_path / "model")
    assert "['down', 'up']" in cli("convert", source, tmp_path / "q", "--quantize", "int8").stderr


def test_an_estimator_of_version_1_is_given_its_window(cli, cases_dir, tmp_path):
    source = cases_dir / "models" / "version-1" / "sequence-classifier.tinyml"
    assert cli("convert", source, tmp_path / "new.tinyml", "--window", "24").status == 0
    model = tinyml.load(tmp_path / "new.tinyml")
    assert model.to_network().stream().window == 24
    np.testing.assert_array_equal(model.classes_, tinyml.load(source).classes_)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_an_exported_estimator_is_fine_tuned(bidirectional, tmp_path):
    pytest.importorskip("onnx")
    y = X[:, -1, 0] + 20
    settings = {"bidirectional": bidirectional, "linear_path": True, "early_stopping": False}
    model = tinyml.SequenceRegressor(hidden_size=4, max_epochs=3, random_state=0, **settings)
    tinyml.to_onnx(model.fit(X, y + X[:, 0, 1] ** 2 / 4), path := tmp_path / "model.onnx")
    tuned = tinyml.SequenceRegressor.from_network(tinyml.from_onnx(path), max_epochs=0).fit(X, y)
    assert "linear path" in tuned._summary()
    np.testing.assert_allclose(tuned.predict(X), model.predict(X), atol=1e-4)


def test_fine_tuning_names_a_change_in_the_number_of_steps():
    network = tinyml.Network([tinyml.GRU(2, 3), tinyml.Slice1D(-2), tinyml.Dense(3, 2)], "sequence")
    for y in X, X[:, -2:]:
        with pytest.raises(ValueError, match="turns 4 steps into 2"):
            tinyml.SequenceRegressor.from_network(network, freeze=-1).fit(X, y)
