import csv
import io
import json
import os
import warnings
import zipfile

import numpy as np
import pytest
from conversion import keras_models

import tinyml

h5py = pytest.importorskip("h5py")

X = np.random.default_rng(0).normal(size=(4, 7, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def keras():
    pytest.importorskip("torch")
    os.environ.setdefault("KERAS_BACKEND", "torch")
    return pytest.importorskip("keras")


def saved(model, path):
    """With every weight, biases and moments included, moved off its initial value."""
    rng = np.random.default_rng(1)
    model.set_weights(
        [w + rng.uniform(0, 0.3, w.shape) * bool(w.ndim) for w in model.get_weights()]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.save(path)
    return path


def assert_agree(path, model, x=X):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of masks that end.
        results = tinyml.from_keras(path).predict(x), model(x)
    found, expected = (it if isinstance(it, tuple | list) else [it] for it in results)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other.detach().numpy(), rtol=1e-5, atol=4e-6, strict=True)


def adapted(k, **options):
    layer = k.Normalization(**options)
    layer.adapt(X * 2 + 1)
    return layer


SEQUENCE = {"return_sequences": True}
CHAINS = {
    "stacked": lambda k: [
        k.LSTM(5, dropout=0.1, name="gru", **SEQUENCE),
        k.Dropout(0.2),
        k.LSTM(5, kernel_regularizer="l2"),
        k.Flatten(),
        k.Dense(4, "relu", name="normalization"),
        k.Dense(3),
        k.Activation("softmax"),
    ],
    "both reset forms": lambda k: [
        adapted(k),
        k.GRU(5, reset_after=False, recurrent_activation="hard_sigmoid", **SEQUENCE),
        k.GRU(5, **SEQUENCE),
        k.GRU(4, use_bias=False, activation="relu"),
    ],
    "two-way": lambda k: [
        k.Bidirectional(k.LSTM(4, **SEQUENCE), merge_mode="ave"),
        k.BatchNormalization(),
        k.Bidirectional(k.GRU(3)),
        k.Dense(2, "hard_sigmoid", use_bias=False),
    ],
    "every step": lambda k: [
        k.Normalization(mean=[1, 2, 3], variance=[4, 0.5, 2]),
        k.Dense(3, k.LeakyReLU(0.1)),
        k.LSTM(4, activation=None, **SEQUENCE),
        k.TimeDistributed(k.Dense(3, "leaky_relu")),
        k.Rescaling(2.0, offset=-1),
        k.ELU(0.5),
        adapted(k, invert=True),
        adapted(k, axis=None),
    ],
    "many dense layers": lambda k: [
        k.Dense(3, name) for name in ["selu", "swish", "gelu", "softplus", "softsign", "tanh"] * 2
    ],
}


@pytest.mark.parametrize("ending", ["keras", "h5"])
@pytest.mark.parametrize("name", CHAINS)
def test_sequential_models(keras, name, ending, tmp_path):
    model = keras.Sequential([keras.Input((None, 3)), *CHAINS[name](keras.layers)])
    assert_agree(saved(model, tmp_path / f"model.{ending}"), model)


@pytest.mark.parametrize("ending", ["keras", "h5"])
@pytest.mark.parametrize("name", keras_models.MODELS)
def test_models_as_people_write_them(keras, name, ending, tmp_path):
    x = keras.Input((7, 3))
    model, gaps = keras.Model(x, keras_models.MODELS[name](keras, keras.layers, x)), X.copy()
    gaps[0, 5:] = gaps[1, :2] = gaps[2, 3] = 0
    assert_agree(path := saved(model, tmp_path / f"model.{ending}"), model, gaps)
    assert tinyml.from_keras(path).window == 7


def test_states_go_in_and_come_out(keras, tmp_path):
    x, h, c = inputs = [
        keras.Input((None, 3)),
        keras.Input((5,), name="h"),
        keras.Input((5,), name="c"),
    ]
    y, *state = keras.layers.LSTM(5, return_state=True, **SEQUENCE)(x, initial_state=[h, c])
    model, first = keras.Model(inputs, [keras.layers.Dense(2)(y), *state]), X[:, :5, 0]
    assert_agree(path := saved(model, tmp_path / "model.keras"), model, [X, first, 2 * first])
    network = tinyml.from_keras(path)
    expected = network.predict(X, state={"c": 2 * first, "h": first})[0]
    stream = network.stream(4)
    stream.reset([first, 2 * first])
    np.testing.assert_allclose([stream.step(X[:, t]) for t in range(7)][-1], expected[:, -1], 1e-5)
    with pytest.raises(ValueError, match=r"c must have shape \(4, 5\)"):
        network.predict(X, state=[first, first[:2]])


def test_a_stateful_model_streams_as_its_calls_follow_on(keras, tmp_path):
    k = keras.layers
    model = keras.Sequential(
        [keras.Input((1, 3), batch_size=4), k.GRU(4, stateful=True), k.Dense(2)]
    )
    network = tinyml.from_keras(saved(model, tmp_path / "model.keras"))
    assert network.window is None
    stream = network.stream(4)
    for step in range(7):
        expected = model(X[:, step : step + 1]).detach()
        np.testing.assert_allclose(stream.step(X[:, step]), expected, atol=2e-6)


def test_a_model_of_open_length_with_one_answer_asks_for_its_window(keras, tmp_path):
    model = keras.Sequential([keras.Input((None, 3)), keras.layers.GRU(4)])
    with pytest.raises(ValueError, match="trained on windows"):
        tinyml.from_keras(saved(model, tmp_path / "model.keras")).stream()


def test_weights_are_matched_by_name(keras, cases_dir):
    """Keras lists the trainable weights first, which here are the backward direction's."""
    path = cases_dir / "models" / "forward-half-frozen.h5"
    with h5py.File(path) as file:
        group = file["model_weights/bidirectional_6/bidirectional_6"]
        roles = "kernel", "recurrent_kernel", "bias"
        halves = (group[f"{it}_lstm_16/lstm_cell"] for it in ("forward", "backward"))
        weights = [half[role][()] for half in halves for role in roles]
    model = keras.Sequential(
        [keras.Input((6, 3)), keras.layers.Bidirectional(keras.layers.LSTM(4))]
    )
    model.set_weights(weights)
    assert_agree(path, model, X[:, :6])


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_info_lists_every_layer_and_obstacle_of_a_refused_file(keras, ending, cli, tmp_path):
    k = keras.layers
    layers = [k.Conv1D(8, 3, name="a"), k.UnitNormalization(name="b"), k.LSTM(5, "elu", name="c")]
    model = keras.Sequential([keras.Input((7, 3)), *layers, k.Dense(2, "mish", name="d")])
    status, stdout, stderr = cli("info", saved(model, tmp_path / f"model.{ending}"))
    assert (status, stderr.count("\n")) == (2, 1)
    assert stdout.splitlines()[1:] == [
        "takes: (?, 7, 3)",
        "layer 1: Conv1D 'a', filters=8, kernel_size=[3], strides=[1], 80 weights, "
        "gives (batch, 5, 8)",
        "layer 2: UnitNormalization 'b'",
        "layer 3: LSTM 'c', units=5, 280 weights",
        "layer 4: Dense 'd', units=2, 12 weights",
        "obstacle 1: layer 'b' (UnitNormalization): UnitNormalization is not supported",
        "obstacle 2: layer 'c' (LSTM): activation='elu' is not supported",
        "obstacle 3: layer 'd' (Dense): the activation 'mish' is not supported",
    ]


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_a_trained_functional_model(keras, ending, tmp_path):
    x = y = keras.Input((7, 3))
    for layer in CHAINS["stacked"](keras.layers):
        y = layer(y)
    model = keras.Model(x, y)
    model.compile("adam", "mse")
    model.train_on_batch(X, X[:, 0])
    assert_agree(saved(model, tmp_path / f"model.{ending}"), model)


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_a_table_model_built_by_its_first_call(keras, ending, tmp_path):
    model = keras.Sequential([keras.layers.Dense(4), keras.layers.ReLU(), keras.layers.Dense(2)])
    model(X[0])
    assert_agree(saved(model, tmp_path / f"model.{ending}"), model, X[0])


@pytest.mark.parametrize("ending", ["keras", "h5"])
@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda k: k.UnitNormalization(name="front"), r"layer 'front' \(UnitNormalization\)"),
        (lambda k: k.Lambda(lambda x: x), "Lambda"),
        (lambda k: k.MaxPooling1D(data_format="channels_first"), "channels_first"),
        (lambda k: k.LayerNormalization(axis=[1, 2]), r"axis=\[1, 2\]"),
        (lambda k: k.Reshape((7, 3, 1)), "too many axes"),
        (lambda k: k.TimeDistributed(k.RepeatVector(2)), "RepeatVector is not supported here"),
        (lambda k: k.GRU(2, recurrent_activation="relu"), "recurrent_activation='relu'"),
        (lambda k: k.Bidirectional(k.GRU(2), merge_mode="mul"), "merge_mode='mul'"),
        (lambda k: k.Dense(2, "mish"), "'mish'"),
        (lambda k: k.Dense(2, lora_rank=1), "lora_rank"),
        (lambda k: k.BatchNormalization(axis=1), "axis=1"),
        (lambda k: k.ReLU(2.0, 0.1), "max_value"),
    ],
)
def test_what_has_no_equivalent_is_refused(keras, layer, message, ending, tmp_path):
    model = keras.Sequential([keras.Input((7, 3), batch_size=4), layer(keras.layers)])
    with pytest.raises(ValueError, match=message):
        tinyml.from_keras(saved(model, tmp_path / f"model.{ending}"))


@pytest.mark.parametrize("ending", ["keras", "h5"])
@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (lambda k, x: k.Multiply()([x, k.Dense(3)(x)]), "multiplying two branches"),
        (lambda k, x: k.Add()([y := k.Masking()(x), k.Dense(3)(y)]), "after Masking"),
        (lambda k, x: k.Dropout(0.5)(x, training=True), "training="),
        (lambda k, x: k.Dense(1)(k.LSTM(3, return_state=True)(x)[2]), "the cell state"),
    ],
)
def test_only_a_chain_is_taken(keras, outputs, message, ending, tmp_path):
    x = keras.Input((7, 3))
    with pytest.raises(ValueError, match=message):
        tinyml.from_keras(saved(keras.Model(x, outputs(keras.layers, x)), tmp_path / f"m.{ending}"))


@pytest.mark.parametrize("name", ["hard.h5", "bi.keras", "nested.h5", "masked.h5", "operators.h5"])
def test_files_from_keras_2(name, cases_dir):
    path = cases_dir / "tensorflow" / name
    case = np.load(path.with_suffix(".npz"))
    np.testing.assert_allclose(tinyml.from_keras(path).predict(case["x"]), case["y"], atol=2e-6)


def test_the_traffic_model_has_its_authors_error(data_dir):
    def flow(name):
        with open(data_dir / "traffic-keras" / name, encoding="utf-8-sig") as file:
            return np.array([float(row[1]) for row in list(csv.reader(file))[1:]])

    low, spread, test = flow("train.csv").min(), np.ptp(flow("train.csv")), flow("test.csv")
    windows = np.lib.stride_tricks.sliding_window_view((test[:-1] - low) / spread, 12)
    network = tinyml.from_keras(data_dir / "traffic-keras" / "lstm.h5")
    errors = network.predict(windows[..., None])[:, 0] * spread + low - test[12:]
    assert (len(errors), round(np.mean(errors**2), 2)) == (4308, 98.05)
    stream = network.stream()
    streamed = np.array([stream.step([value])[0] for value in (test[:-1] - low) / spread])
    assert round(np.mean((streamed[11:] * spread + low - test[12:]) ** 2), 2) == 98.05


KERNEL = "layers/dense/vars/0"


def rewritten(cases_dir, path, change):
    with zipfile.ZipFile(cases_dir / "tensorflow" / "bi.keras") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config, stream = json.loads(members["config.json"]), io.BytesIO(members["model.weights.h5"])
    with h5py.File(stream, "r+") as weights:
        change(config["config"]["layers"], weights)
    members |= {"config.json": json.dumps(config), "model.weights.h5": stream.getvalue()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def kernel(**options):
    return lambda _, file: (file.pop(KERNEL), file.create_dataset(KERNEL, dtype="f4", **options))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda layers, _: layers.pop(), "no layer has a use for the weights /layers/dense"),
        (lambda layers, _: layers[-1].update(module="mine"), r"mine\.Dense is not supported"),
        (lambda layers, _: layers[-1]["config"].update(novelty=3), "novelty=3"),
        (lambda _, file: file.pop("layers/dense"), "its weights are missing"),
        (kernel(shape=(10**6, 10**6), chunks=True), "the limit is"),
        (kernel(shape=(8, 2)), "has no data"),
        (kernel(shape=(8, 2), external="elsewhere.bin"), "stored in another file"),
        (kernel(data=np.full((8, 2), np.nan)), "NaN"),
    ],
)
def test_altered_files(change, message, cases_dir, tmp_path):
    with pytest.raises(ValueError, match=message):
        tinyml.from_keras(rewritten(cases_dir, tmp_path / "model.keras", change))


@pytest.mark.parametrize("name", ["hard.h5", "bi.keras"])
def test_truncated_files(name, cases_dir, tmp_path):
    content = (cases_dir / "tensorflow" / name).read_bytes()
    for size in (0, 3, 100, len(content) // 2, len(content) - 1):
        (tmp_path / name).write_bytes(content[:size])
        with pytest.raises(ValueError, match=name):
            tinyml.from_keras(tmp_path / name)
