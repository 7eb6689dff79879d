"""The default linear path, and the window that an estimator hands to its network."""

import numpy as np
import pytest

import tinyml
from tinyml import SequenceClassifier, SequenceRegressor

QUICK = {"hidden_size": 8, "max_epochs": 5, "dtype": "float32", "random_state": 0}


def windows(series, steps):
    return np.lib.stride_tricks.sliding_window_view(series, steps, axis=0).swapaxes(1, 2)


def drifting(rows=1500):
    """A simulated level that leaves the range in which it began, and is pushed by an input."""
    push, noise = np.random.default_rng(0).normal(size=(2, rows))
    level = 20 + np.cumsum(0.02 + 0.1 * np.roll(push, 3) + 0.01 * noise)
    series = np.column_stack([level, push])
    return series, windows(series[:-1], 8), level[8:]


def test_a_level_beyond_the_training_range_is_followed_to_the_noise():
    _, X, y = drifting()
    model = SequenceRegressor(**QUICK).fit(X[:700], y[:700])
    assert np.std(model.predict(X[700:]) - y[700:]) < 0.0115
    alone = SequenceRegressor(linear_path=False, **QUICK).fit(X[:700], y[:700])
    assert np.std(alone.predict(X[700:]) - y[700:]) > 1


def test_the_network_stays_only_if_it_clearly_adds_to_the_path():
    X = np.random.default_rng(0).normal(size=(1500, 3, 2))
    noisy = X[:, -1, 0] + 0.3 * np.random.default_rng(1).normal(size=1500)
    assert SequenceRegressor(**QUICK).fit(X, noisy).best_epoch_ == 0
    bent = noisy + 0.5 * X[:, -1, 1] ** 2
    model = SequenceRegressor(**QUICK | {"max_epochs": 30}).fit(X, bent)
    assert model.best_epoch_ > 0
    assert np.std(model.predict(X) - bent) < 0.35


@pytest.mark.parametrize("kind", [SequenceRegressor, SequenceClassifier])
def test_noise_gets_no_path(kind):
    rng = np.random.default_rng(0)
    model = kind(**QUICK).fit(rng.normal(size=(300, 8, 3)), rng.random(300) < 0.5)
    assert "linear path" not in model._summary()


def test_validation_data_chooses_the_path_but_is_not_trained_on():
    _, X, y = drifting()
    model = SequenceRegressor(linear_path=True, **QUICK | {"max_epochs": 0})
    model.fit(X[:700], y[:700], validation_data=(X[700:], y[700:] + 0.002))
    assert abs(np.mean(model.predict(X[:700]) - y[:700])) < 2e-5


@pytest.mark.parametrize("kind", [SequenceRegressor, SequenceClassifier])
def test_a_saved_model_streams_its_window_and_exports(kind, tmp_path):
    series, X, y = drifting(500)
    model = kind(linear_path=True, early_stopping=False, **QUICK)
    model.fit(X, y if kind is SequenceRegressor else X[:, -3, 1] > 0).save(tmp_path / "model")
    loaded = tinyml.load(tmp_path / "model")
    assert (loaded.window_, "linear path" in loaded._summary()) == (8, True)
    expected = model.predict(X)[:, None] if kind is SequenceRegressor else model.predict_proba(X)
    stream = loaded.to_network().stream()
    np.testing.assert_allclose([stream.step(it) for it in series[:-1]][7:], expected, atol=1e-4)

    runtime = pytest.importorskip("onnxruntime")
    tinyml.to_onnx(loaded, tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    [found] = session.run(None, {session.get_inputs()[0].name: X.astype("float32")})
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-3)


def test_a_short_sequence_is_not_taken_for_a_jump_from_the_training_mean():
    series, X, y = drifting()
    model = SequenceRegressor(**QUICK).fit(X[:700], y[:700])
    stream = model.to_network().stream()
    for steps in range(1, 9):
        so_far = model.predict(series[None, 1400 : 1400 + steps])
        assert abs(so_far - series[1400 + steps, 0]) < 0.3  # The mean is about 20 away.
        np.testing.assert_allclose(stream.step(series[1399 + steps]), so_far, atol=1e-4)


def test_more_steps_than_the_only_length_of_training_are_refused(tmp_path):
    series, X, y = drifting(200)
    longer = windows(series, 9)
    SequenceRegressor(**QUICK).fit(X, y).save(tmp_path / "model")
    model = tinyml.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"exactly 8 steps.*X\[:, -8:\]"):
        model.predict(longer)
    padded = model.predict(longer, np.full(len(X), 8))
    np.testing.assert_allclose(padded, model.predict(X), atol=1e-4)
    assert model.partial_fit(X[:, 1:], y).predict(longer).shape == (len(longer),)
    ragged = SequenceRegressor(**QUICK).fit(X, y, 7 + np.arange(len(X)) % 2)
    assert ragged.predict(longer).shape == (len(longer),)


def test_the_paths_quantiles_follow_the_sample_weights():
    X = np.random.default_rng(0).normal(size=(200, 3, 2))
    y, trusted = 3 * X[:, -1, 0], np.arange(200) % 4 == 0
    model = SequenceRegressor(loss="quantile", linear_path=True, **QUICK | {"max_epochs": 0})
    model.fit(X, np.where(trusted, y, y + 5), sample_weight=trusted + 0.01)
    assert abs(np.median(model.predict(X) - y)) < 0.1


def test_partial_fit_goes_on_from_the_path():
    _, X, y = drifting()
    model = SequenceRegressor(**QUICK).fit(X[:700], y[:700]).partial_fit(X[700:900], y[700:900])
    assert np.std(model.predict(X[900:]) - y[900:]) < 0.012


@pytest.mark.parametrize("name", ["sequence-regressor", "sequence-classifier"])
def test_a_version_1_estimator_asks_for_its_window(name, cases_dir, tmp_path):
    folder = cases_dir / "models" / "version-1"
    tinyml.load(folder / f"{name}.tinyml").save(tmp_path / "again")
    model, x = tinyml.load(tmp_path / "again"), np.load(folder / f"{name}.npz")["x"]
    network = model.to_network()
    assert model.window_ is None
    with pytest.raises(ValueError, match="window="):
        network.stream()
    stream = network.stream(window=x.shape[1])
    found = [stream.step(reading) for reading in np.concatenate(x[:2])][-1]
    np.testing.assert_allclose(found, network.predict(x)[1], atol=1e-5)
    assert model.partial_fit(x, model.predict(x)).window_ == x.shape[1]


@pytest.mark.parametrize("name", ["quantile-regressor", "tuned-classifier"])
def test_files_of_version_2(name, cases_dir):
    folder = cases_dir / "models" / "version-2"
    model, case = tinyml.load(folder / f"{name}.tinyml"), np.load(folder / f"{name}.npz")
    found = getattr(model, "predict_proba", model.predict)(case["x"])
    np.testing.assert_allclose(found, case["y"], rtol=0, atol=1e-9, strict=True)
    assert (model.window_, "linear path" in model._summary()) == (4, True)
    model.partial_fit(case["x"], case["targets"])
    assert model.loss_curve_[-1] == pytest.approx(case["next_loss"], rel=1e-9)


def table(path, **options):
    return np.ascontiguousarray(np.loadtxt(path, skiprows=1, **options))


def test_an_offices_occupancy_on_later_days(data_dir):
    def read(name):
        numbers = table(data_dir / "occupancy" / name, delimiter=",", usecols=range(2, 8))
        return windows(numbers[:, :-1], 16), numbers[15:, -1]

    model = SequenceClassifier(dtype="float32", random_state=0).fit(*read("datatraining.txt"))
    assert model.score(*read("datatest2.txt")) > 0.94


@pytest.mark.parametrize(
    ("name", "options", "target", "lead"),
    [
        ("sml2010/NEW-DATA-1.T15.txt", {"usecols": range(2, 18)}, 0, 4),
        ("ett/ETTh1.csv", {"delimiter": ",", "usecols": range(1, 8), "max_rows": 8000}, 6, 1),
    ],
)
def test_an_hour_ahead_is_within_a_tenth_of_ridge(name, options, target, lead, data_dir):
    Ridge = pytest.importorskip("sklearn.linear_model").Ridge
    series = table(data_dir / name, **options)
    X, y = windows(series[:-lead], 24), series[23 + lead :, target]
    cut = len(X) * 7 // 10
    flat = (X / X[:cut].std(axis=(0, 1))).reshape(len(X), -1)
    ridge = Ridge().fit(flat[:cut], y[:cut]).predict(flat[cut:])
    ours = SequenceRegressor(dtype="float32", random_state=0).fit(X[:cut], y[:cut]).predict(X[cut:])
    assert np.mean((ours - y[cut:]) ** 2) < 1.1 * np.mean((ridge - y[cut:]) ** 2)
