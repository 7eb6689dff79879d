import pickle
import tracemalloc

import numpy as np
import pytest

from tinyml import SequenceClassifier, SequenceRegressor, load

QUICK = {"hidden_size": 8, "max_epochs": 3, "random_state": 0}


def sensors(rows=600, steps=8, seed=0):
    """Readings in awkward units, and a target that needs two of them at different steps."""
    unit = np.random.default_rng(seed).normal(size=(rows, steps, 3))
    return unit * [0.5, 3000, 1] + [21, 1e9, 0], 400 + 50 * (unit[:, -1, 0] + unit[:, 1, 1])


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_defaults_learn_from_raw_units(cell):
    model = SequenceRegressor(cell, dtype="float32", random_state=0).fit(*sensors())
    assert model.score(*sensors(seed=1)) > 0.95
    assert len(model.loss_curve_) == len(model.validation_loss_curve_) == model.n_iter_


def test_the_classifier_learns_labels_sorted_by_class():
    X, y = sensors(2000)
    labels = np.array(["lower", "hold", "raise"])[np.digitize(y, [370, 430])]
    order = labels.argsort()
    model = SequenceClassifier(dtype="float32", random_state=0).fit(X[order], labels[order])
    X, y = sensors(seed=1)
    assert model.score(X, np.array(["lower", "hold", "raise"])[np.digitize(y, [370, 430])]) > 0.8
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    assert np.array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(X))


def test_quantile_loss_finds_its_quantile():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 2, 1)), rng.exponential(size=4000)
    model = SequenceRegressor(loss="quantile", quantile=0.9, **QUICK | {"max_epochs": 15}).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.02)


def test_early_stopping_holds_out_the_last_rows_and_keeps_the_best_epoch():
    X, _ = sensors(200)
    noise = np.random.default_rng(1).normal(size=200)
    model = SequenceRegressor(random_state=0, batch_size=16).fit(X, noise)
    assert model.best_epoch_ == 1 + np.argmin(model.validation_loss_curve_) < model.n_iter_ < 200
    loss = np.mean((model.predict(X[170:]) - noise[170:]) ** 2) / noise[:170].var()
    assert loss == pytest.approx(min(model.validation_loss_curve_), rel=1e-9)

    explicit = SequenceRegressor(random_state=0, batch_size=16)
    explicit.fit(X[:170], noise[:170], validation_data=(X[170:], noise[170:]))
    assert np.array_equal(explicit.predict(X), model.predict(X))


def test_the_classifier_holds_out_the_last_rows_of_each_class():
    model = SequenceClassifier()
    data = model._labelled(np.zeros((10, 1, 1)), list("aababaabbc"), None, None, None)
    held = model._held_out(data, 0.5)
    assert np.flatnonzero(held).tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("kind", [SequenceRegressor, SequenceClassifier])
def test_one_seed_gives_one_model_on_any_threads(kind, set_threads):
    X, y = sensors(300, steps=30)
    lengths, results = np.random.default_rng(0).integers(0, 31, 300), []
    options = {"hidden_size": 32, "num_layers": 2, "dropout": 0.2, "input_noise": 0.1}
    for threads in (1, 2, 3):
        set_threads(threads)
        model = kind(**QUICK | options).fit(X, y > 400, lengths)
        results.append((model.loss_curve_, model.to_network().predict(X, lengths).tolist()))
    assert results[0] == results[1] == results[2]


def test_padding_is_ignored_even_in_the_normalisation():
    X, y = sensors(100)
    lengths = np.random.default_rng(0).integers(0, 9, 100)
    holes = np.where((np.arange(8) >= lengths[:, None])[..., None], np.nan, X)
    plain, holed = (SequenceRegressor(**QUICK).fit(data, y, lengths) for data in (X, holes))
    assert np.array_equal(plain.predict(X, lengths), holed.predict(holes, lengths))
    assert holed.score(holes, y, lengths) == plain.score(X, y, lengths=lengths)


def test_partial_fit_is_one_more_epoch_even_after_pickling():
    X, y = sensors(100)
    options = QUICK | {"early_stopping": False, "schedule": "constant", "dropout": 0.1}
    stepwise = SequenceRegressor(**options)
    for _ in range(3):
        stepwise = pickle.loads(pickle.dumps(stepwise.partial_fit(X, y)))
    whole = SequenceRegressor(**options).fit(X, y)
    assert stepwise.loss_curve_ == whole.loss_curve_
    assert np.array_equal(stepwise.predict(X), whole.predict(X))


@pytest.mark.parametrize("kind", [SequenceRegressor, SequenceClassifier])
def test_a_saved_estimator_goes_on_learning_as_if_never_saved(kind, tmp_path):
    X, y = sensors(100)
    y = np.where(y > 400, "up", "down") if kind is SequenceClassifier else y
    model = kind("gru", dropout=0.1, dtype=np.float32, verbose=id, **QUICK).fit(X, y)
    for _ in range(2):
        model.save(tmp_path / "model")
        loaded = load(tmp_path / "model")
        assert np.array_equal(loaded.predict(X), model.predict(X))
        assert loaded.partial_fit(X, y).loss_curve_ == model.partial_fit(X, y).loss_curve_


def test_a_constant_feature_changes_nothing_until_training_sees_it_vary():
    X, y = sensors(100)
    shut = X * [1, 1, 0]
    model = SequenceRegressor(**QUICK).partial_fit(shut, y)
    assert np.array_equal(model.predict(X), model.predict(shut))
    model.partial_fit(X, y)
    assert not np.allclose(model.predict(X), model.predict(shut))


def test_partial_fit_takes_classes_that_the_first_rows_lack():
    X, _ = sensors(4)
    model = SequenceClassifier(**QUICK).partial_fit(X, [0.5] * 4, classes=[0.5, -0.5, 0])
    assert model.partial_fit(X, [0, 0, -0.5, 0]).classes_.tolist() == [-0.5, 0, 0.5]
    with pytest.raises(ValueError, match="label 7"):
        model.partial_fit(X, [0, 0, 7, 0])


@pytest.mark.parametrize("rate", [30, 1e12, 1e300])
def test_divergence_is_an_error_that_leaves_the_last_fit_whole(rate):
    X, y = sensors(300)
    model = SequenceRegressor(dtype="float32", **QUICK).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate=rate).fit(X, y)
    assert np.array_equal(model.predict(X), before)


def test_overlapping_windows_are_never_copied():
    series = np.random.default_rng(0).normal(size=(20_000, 4))
    windows = np.lib.stride_tricks.sliding_window_view(series, 50, axis=0).swapaxes(1, 2)
    model = SequenceRegressor(dtype="float32", **QUICK | {"max_epochs": 1})
    tracemalloc.start()
    model.fit(windows[:-1], series[50:, 0]).predict(windows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < windows.size * 4 / 4


def test_progress_goes_to_a_callable_or_to_standard_error(capsys):
    seen = []
    model = SequenceRegressor(verbose=seen.append, **QUICK).fit(*sensors(50))
    assert [epoch.loss for epoch in seen] == model.loss_curve_
    model.set_params(verbose=True).fit(*sensors(50))
    assert capsys.readouterr() == ("", "".join(f"{epoch}\n" for epoch in seen))


def test_grid_search():
    selection = pytest.importorskip("sklearn.model_selection")
    X, y = sensors(300)
    search = selection.GridSearchCV(SequenceRegressor(**QUICK), {"max_epochs": [0, 30]}, cv=2)
    assert search.fit(X, y).best_params_ == {"max_epochs": 30}


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, lambda X, y: (X[0], y), r"\(rows, steps, features\)"),
        ({}, lambda X, y: (X, y[1:]), "y must have shape"),
        ({}, lambda X, y: (X, y * np.nan), "y contains NaN"),
        ({}, lambda X, y: (np.where(X[-1, 2, 1] == X, np.inf, X), y), r"X contains infinity"),
        ({}, lambda X, y: (X, y, None, (X[..., :2], y)), "expecting 3 features"),
        ({"cell": "rnn"}, None, "cell must be"),
        ({"dropout": 1}, None, "dropout must be"),
        ({"quantile": 0.9}, None, "needs loss='quantile'"),
        ({"learning_rate": float("nan")}, None, "learning_rate must be"),
    ],
)
def test_bad_fits(options, change, message):
    data = sensors(20)
    model = SequenceRegressor(**QUICK | options)
    with pytest.raises(ValueError, match=message):
        model.fit(*(change(*data) if change else data))
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(data[0])
