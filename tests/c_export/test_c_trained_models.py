"""Estimators and imported models in C, in their users' raw units."""

from pathlib import Path

import numpy as np
import pytest
from c_export.programs import (
    CPP,
    Program,
    assert_close,
    compiled,
    flat,
    needs_compiler,
    run,
    streamed,
)

import tinyml

pytestmark = needs_compiler


def test_estimators_take_raw_units(tmp_path):
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal([21, 101_325, 800], [2, 300, 500], (200, 8, 3))).astype(float)
    y = X[:, -1, 0] + X[:, -3, 2] / 500
    labels = np.where(y > 23, "warm", np.where(y > 21, "mild", "cool"))
    settings = {"hidden_size": 6, "max_epochs": 3, "random_state": 0}
    regressor = tinyml.SequenceRegressor(**settings).fit(X, y)
    classifier = tinyml.SequenceClassifier(**settings).fit(X, labels)
    softmax = tinyml.SoftmaxRegression().fit(X[:, -1], labels)
    binary = tinyml.SoftmaxRegression().fit(X[:, -1], y > 22)
    program = Program(tmp_path, dict(enumerate([regressor, classifier, softmax, binary])))

    assert_close(program.predict(0, X[0], 1), regressor.predict(X[:1]))
    assert_close(program.predict(1, X[0], 3), classifier.predict_proba(X[:1])[0])
    assert_close(program.predict(2, X[0], (8, 3)), softmax.predict_proba(X[0]), 2e-5)
    assert_close(program.stream(3, X[0], (2,)), binary.predict_proba(X[0]), 2e-5)
    log = np.vstack(X[:3])
    windows = np.lib.stride_tricks.sliding_window_view(log, 8, 0).swapaxes(1, 2)
    assert_close(program.stream(0, log, ())[7:], regressor.predict(windows))
    assert 'y[2]  "warm"' in program.text(1)


def test_quantiles_that_cross_are_put_in_order(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4, 2)), rng.normal(size=(30, 2))
    settings = {"loss": "quantile", "quantile": [0.49, 0.5, 0.51], "max_epochs": 1}
    settings["linear_path"] = False
    model = tinyml.SequenceRegressor(hidden_size=4, random_state=0, **settings).fit(X, y)
    program, x = Program(tmp_path, {0: model}), 9 * X[:4]
    unsorted = tinyml.Network(model.to_network().layers[:-1])
    assert not np.allclose(unsorted.predict(x).ravel(), model.predict(x).ravel())
    assert_close([program.predict(0, it, (2, 3)) for it in x], model.predict(x))


def test_states_go_in_and_out_as_in_the_source(tmp_path):
    pytest.importorskip("onnx")
    layers = [tinyml.LSTM(3, 4, 2, random_state=0), tinyml.GRU(4, 5, random_state=0)]
    tinyml.to_onnx(tinyml.Network(layers, "sequence"), tmp_path / "m.onnx", state=True)
    network = tinyml.from_onnx(tmp_path / "m.onnx")
    program, rng = Program(tmp_path, {"m": network}), np.random.default_rng(0)
    x, inputs = rng.normal(size=(1, 6, 3)), network.signature.state_inputs
    states = [rng.normal(size=it.columns.shape) for it in inputs]
    assert len(states) == 3
    expected = flat(network.predict(x, state=states))
    assert_close(program.predict_from("m", states, x[0], len(expected)), expected)
    assert_close(program.predict("m", x[0], len(expected)), flat(network.predict(x)))


def test_public_models_give_their_frameworks_answers(data_dir, tmp_path):
    pytest.importorskip("onnx"), pytest.importorskip("h5py")
    folder, models, cases = data_dir / "public-models", {}, {}
    for case in sorted(folder.glob("*.npz")):
        (path,) = (it for it in folder.glob(f"{case.stem}.*") if it != case)
        load = tinyml.from_onnx if path.suffix == ".onnx" else tinyml.from_keras
        models[case.stem], cases[case.stem] = load(path), np.load(case)
    program = Program(tmp_path, models)
    assert len(models) == 8

    for name, case in cases.items():
        x = [case[key][0] for key in case if key.startswith("x")]
        y = flat([case[key][0] for key in case if key.startswith("y")])
        if len(x) > 1:
            actual = program.predict_from(name, x[1:], x[0], len(y))
        else:
            actual = program.predict(name, x[0], len(y))
        np.testing.assert_allclose(actual, y, atol=2e-5 * max(1, abs(y).max()), err_msg=name)

    x = np.vstack(cases["indoor-temperature"]["x"])
    expected, shape = streamed(models["indoor-temperature"].stream(), x)
    assert_close(program.stream("indoor-temperature", x, shape), expected, 1e-4)


def test_the_sketch_forecasts_once_its_window_is_full(tmp_path):
    network = tinyml.Network([tinyml.GRU(3, 4, random_state=0), tinyml.Dense(4, 1)], window=3)
    tinyml.to_c(network, tmp_path / "room.h")
    sketch = Path(__file__).parents[2] / "examples" / "room_sketch" / "room_sketch.ino"
    source = f"""
        #include <stdio.h>
        static unsigned long now;
        static unsigned long millis() {{ return now; }}
        static struct {{
            void begin(long) {{}}
            void println(const char *text) {{ puts(text); }}
            void println(float value) {{ printf("%f\\n", (double)value); }}
        }} Serial;
        {sketch.read_text("utf-8")}
        int main() {{
            for (setup(); now < 3600000; now += 60000) loop();
        }}"""
    lines = run(compiled(tmp_path, source, CPP)).decode().splitlines()
    assert lines[:2] == ["No forecast yet."] * 2
    assert_close(np.float64(lines[2:]), network.predict([[24.5, 29, 0]] * 3).repeat(2))
