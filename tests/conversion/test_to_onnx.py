import json

import numpy as np
import pytest
from networks import chains

import tinyml
from tinyml._native.dense import ACTIVATIONS
from tinyml.models.layers.recurrent import Variant

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

RNG = np.random.default_rng(0)
INPUTS = [RNG.normal(size=(*shape, 3)).astype(np.float32) for shape in [(1, 1), (5, 9), (2, 30)]]


def check(model, function, tmp_path, inputs=INPUTS, dtype="float32", comes_back=True):
    """The export is valid, and gives `function`'s outputs in ONNX Runtime and when read back."""
    tinyml.to_onnx(model, path := tmp_path / "model.onnx", dtype=dtype)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    back = tinyml.from_onnx(path) if comes_back else None
    for x in inputs:
        expected, results = function(x), [session.run(None, {"x": x})]
        expected = expected if isinstance(expected, tuple) else (expected,)
        if back:
            results.append(y if isinstance(y := back.predict(x), tuple) else (y,))
        for found in results:
            for one, other in zip(found, expected, strict=True):
                assert (one.shape, one.dtype) == (other.shape, dtype)
                tolerance = 3e-6 if dtype == "float32" else 1e-13
                np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)
    return session


@pytest.mark.parametrize(
    "variant", [Variant(), Variant(True, 0.2, "relu"), Variant(False, 1 / 6, "linear")]
)
@pytest.mark.parametrize(("layers", "two_way", "batch_first"), [(1, False, False), (2, True, True)])
@pytest.mark.parametrize("cell", [tinyml.LSTM, tinyml.GRU])
def test_recurrent_layers(cell, layers, two_way, batch_first, variant, tmp_path):
    weights = cell(3, 5, layers, bidirectional=two_way, random_state=0).state_dict()
    layer = cell.from_state_dict(weights, batch_first=batch_first, variant=variant)

    def outputs(x):
        y, state = layer(x)
        return (y, *state) if cell is tinyml.LSTM else (y, state)

    check(layer, outputs, tmp_path)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_dense_layers(activation, tmp_path):
    layer = tinyml.Dense(3, 4, activation, random_state=0)
    check(layer, layer, tmp_path, [5 * x[0] for x in INPUTS])


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("output", ["final", "last", "sequence"])
def test_networks(output, batch_first, tmp_path):
    layers = [
        tinyml.Rescale(3, mean=[1, 2, 3], factor=0.5, offset=1),
        tinyml.GRU(3, 4, random_state=0),
        tinyml.LSTM(4, 5, 2, bidirectional=True, random_state=0),
        tinyml.Dense(10, 2, "elu", alpha=0.5, random_state=0),
    ]
    start = [RNG.random((1, 4)), RNG.random((2, 4, 5))]
    network = tinyml.Network(layers, output, batch_first=batch_first, initial_state=start)
    check(network, network.predict, tmp_path)


@pytest.mark.parametrize("name", chains.CHAINS)
def test_every_kind_of_layer(name, tmp_path):
    network = chains.network(name)
    shapes = [(4, 12), (1, 12 if name == "flattened" else 9)]
    inputs = [chains.readings(*shape).astype(np.float32) for shape in shapes]
    check(network, network.predict, tmp_path, inputs, comes_back="masked" not in name)


@pytest.mark.parametrize("name", ["stack", "every step", "linear path", "causal front", "masked"])
def test_a_runtime_can_carry_the_state(name, tmp_path):
    network, x = chains.network(name), chains.readings(4).astype(np.float32)
    tinyml.to_onnx(network, path := tmp_path / "model.onnx", state=True)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    inputs = session.get_inputs()[1:]
    names = [it.name for it in inputs]
    assert names[:2] in (["h0", "c0"], ["h0", "past0_1"], ["h0_1", "c0_1"], ["h0_1", "h0_2"])
    state = [np.zeros((it.shape[0], 4, it.shape[2]), np.float32) for it in inputs]
    for part in np.split(x, [1, 2, 3, 4, 5, 6], 1):
        y, *state = session.run(None, {"x": part} | dict(zip(names, state, strict=True)))
    expected = network.predict(x)
    last = (y[:, -1], expected[:, -1]) if y.ndim == 3 else (y, expected)
    np.testing.assert_allclose(*last, atol=3e-6)


def test_a_state_that_is_not_all_the_memory_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot carry Conv1D"):
        tinyml.to_onnx(chains.network("convolved"), tmp_path / "model.onnx", state=True)


@pytest.mark.parametrize("columns", [0, slice(1), slice(2)])
def test_regressors_take_and_give_raw_units(columns, tmp_path):
    x = 10 * INPUTS[1] + 20
    model = tinyml.SequenceRegressor(hidden_size=4, max_epochs=2).fit(x, x[:, -1, columns] + 100)
    check(model, model.predict, tmp_path, [10 * it + 20 for it in INPUTS[:2]])


def test_a_sequence_classifier_names_its_classes(tmp_path):
    model = tinyml.SequenceClassifier("gru", 4, bidirectional=True, max_epochs=2)
    model.fit(INPUTS[1], ["up", "down", "up", "hold", "down"])
    session = check(model, model.predict_proba, tmp_path, INPUTS[:2])
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [
        "down",
        "hold",
        "up",
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("classes", [2, 3])
def test_softmax_regression(classes, dtype, tmp_path):
    x = (INPUTS[2][0] * 3 + 5).astype(dtype)
    model = tinyml.SoftmaxRegression().fit(x, np.arange(30) % classes)
    check(model, model.predict_proba, tmp_path, [x, x[:1]], dtype)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (tinyml.SoftmaxRegression(), "not fitted"),
        ("model", "not str"),
        (tinyml.Rescale(1, mean=1e300), "too large for float32"),
    ],
)
def test_a_refused_export_leaves_the_old_file(model, message, tmp_path):
    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises((ValueError, TypeError), match=message):
        tinyml.to_onnx(model, path)
    assert path.read_text() == "old"
