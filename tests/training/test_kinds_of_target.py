"""Quantiles, weights, a target at every step, and lists of sequences."""

import numpy as np
import pytest

from tinyml import SequenceClassifier, SequenceRegressor, load

QUICK = {"hidden_size": 8, "max_epochs": 3, "random_state": 0}
PLAIN = QUICK | {"early_stopping": False, "shuffle": False}


def readings(rows=200, steps=6, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, steps, 2))


def ragged(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(length, 2)) for length in rng.integers(1, 9, rows)]


def padded(items, fill=np.nan):
    array = np.full((len(items), max(map(len, items)), *items[0].shape[1:]), fill)
    for row, item in enumerate(items):
        array[row, : len(item)] = item
    return array


@pytest.mark.parametrize("linear_path", [False, True])
def test_several_quantiles_follow_a_spread_that_varies(linear_path):
    X, levels = readings(6000, 2), [0.1, 0.5, 0.9]
    spread = 1 + 2 * (X[:, -1, 1] > 0)
    y = 20 + 5 * X[:, -1, 0] + spread * np.random.default_rng(1).normal(size=6000)
    settings = QUICK | {"max_epochs": 25, "linear_path": linear_path}
    model = SequenceRegressor(loss="quantile", quantile=levels, **settings).fit(X[:4000], y[:4000])
    predicted = model.predict(X[4000:])
    for rows in (spread[4000:] == 1, spread[4000:] == 3):
        below = (y[4000:, None] < predicted)[rows].mean(axis=0)
        np.testing.assert_allclose(below, levels, atol=0.05)
    assert 0.55 < model.score(X[4000:], y[4000:]) < 0.7  # The true quantiles score 0.63.


def test_quantiles_of_several_targets_are_in_order_and_saved(tmp_path):
    X = readings()
    model = SequenceRegressor(loss="quantile", quantile=np.array([0.49, 0.5, 0.51]), **PLAIN)
    predicted = model.fit(X, X[:, -1] + [0, 1000]).predict(X)
    assert predicted.shape == (200, 2, 3)
    assert (np.diff(predicted) >= 0).all()
    assert np.abs(predicted.mean(axis=0) - [[0], [1000]]).max() < 1
    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(X), predicted)


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_robust_losses_ignore_a_sensors_spikes(loss):
    X = readings(1000)
    y = X[:, -1, 0] - X[:, -3, 1] + 0.05 * np.random.default_rng(1).normal(size=1000)
    spiked = y + 500 * (np.arange(1000) % 25 == 0)
    assert SequenceRegressor(loss=loss, **QUICK).fit(X, spiked).score(X, y) > 0.99
    assert SequenceRegressor(**QUICK).fit(X, spiked).score(X, y) < 0


@pytest.mark.parametrize("kind", [SequenceRegressor, SequenceClassifier])
def test_a_weight_is_a_number_of_copies(kind):
    X, counts = readings(40), np.arange(40) % 3 + 1
    y, settings = X[:, -1, 0] > 0, PLAIN | {"batch_size": 1000, "standardize": False}
    weighed = kind(**settings).fit(X, y, sample_weight=1e6 * counts)
    copied = kind(**settings).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighed.loss_curve_, copied.loss_curve_, rtol=1e-9)


@pytest.mark.parametrize("kind", [SequenceRegressor, SequenceClassifier])
def test_rows_of_no_weight_change_nothing(kind):
    X, used = readings(), np.arange(200) % 4 > 0
    y = np.where(used, X[:, -1, 0] > 0, X[:, -1, 0] < 0)
    X[~used] *= 1e6
    weighed, left_out = (
        kind(**QUICK).fit(X, y, sample_weight=used),
        kind(**QUICK).fit(X[used], y[used]),
    )
    np.testing.assert_allclose(
        weighed.to_network().predict(X[used]), left_out.to_network().predict(X[used]), atol=1e-9
    )


@pytest.mark.parametrize(
    ("class_weight", "expected"), [(None, 0.1), ("balanced", 0.5), ({"rare": 3}, 0.25)]
)
def test_class_weights_move_the_odds_of_what_cannot_be_told(class_weight, expected):
    X, y = readings(2000, 1) * 0, np.where(np.arange(2000) % 10, "usual", "rare")
    model = SequenceClassifier(class_weight=class_weight, **QUICK | {"max_epochs": 10}).fit(X, y)
    assert model.predict_proba(X[:1])[0, 0] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("kind", [SequenceRegressor, SequenceClassifier])
def test_a_list_of_sequences_is_a_padded_array_with_lengths(kind):
    X = ragged()
    y, lengths = [it[-1, 0] > 0 for it in X], [len(it) for it in X]
    listed, arrayed = kind(**QUICK).fit(X, y), kind(**QUICK).fit(padded(X), y, lengths)
    assert np.array_equal(listed.predict(X), arrayed.predict(padded(X), lengths))
    assert listed.score(np.array(X, object), y) == arrayed.score(padded(X), y, lengths) > 0.5
    assert listed.window_ == 8


def test_a_number_at_every_step_is_learnt_from_the_past_alone():
    X = ragged(600)
    y = [20 + np.abs(it[:, 0]) + it[:, 1].cumsum() for it in X]
    model = SequenceRegressor(**QUICK | {"max_epochs": 60}).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.98
    predicted = model.predict(X)
    assert [it.shape for it in predicted] == [it.shape for it in y]
    longest = max(range(600), key=lambda row: len(X[row]))
    stream = model.to_network().stream()
    np.testing.assert_allclose([stream.step(it)[0] for it in X[longest]], predicted[longest])

    lengths = [len(it) for it in X]
    twin = SequenceRegressor(**QUICK | {"max_epochs": 60, "output": "sequence"})
    twin.fit(padded(X[:500]), padded(y[:500]), lengths[:500])
    assert twin.loss_curve_ == model.loss_curve_


def test_a_label_at_every_step_with_weights_that_skip_some():
    X = readings(400)
    y = np.where(X[..., 0] * X[..., 1] > 0, "alike", "opposed")
    known = np.random.default_rng(0).random(y.shape) < 0.4
    model = SequenceClassifier(**QUICK | {"max_epochs": 100, "learning_rate": 0.02})
    model.fit(X, np.where(known, y, "alike"), sample_weight=known)
    assert model.predict_proba(X).shape == (400, 6, 2)
    assert model.score(X, y) == np.mean(model.predict(X) == y) > 0.93


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, [np.ones((2, 2)), np.ones((3, 1))], [0, 1], r"X\[0\] must have shape \(steps, 1\)"),
        ({}, [np.ones(2), np.ones(3)], [0, 1], r"X\[0\] must have shape \(steps, features\)"),
        ({}, [np.ones((2, 1)), np.ones((3, 1))], [[0, 1, 2], [1, 2]], r"X\[0\] has 2 steps"),
        ({}, np.ones((2, 3, 1)), np.ones((2, 4, 1)), r"start with the axes \(2, 3\)"),
        (
            {},
            np.ones((2, 3, 1)),
            [[[0], [0], [0]], [[0], [np.nan], [0]]],
            r"NaN at index \(1, 1, 0",
        ),
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, np.ones((2, 3, 1)), [0, 1], "rising"),
        ({"quantile": [0.5]}, np.ones((2, 3, 1)), [0, 1], "needs loss='quantile'"),
        ({"linear_path": "yes"}, np.ones((2, 3, 1)), [0, 1], "linear_path must be"),
        ({"freeze": 1}, np.ones((2, 3, 1)), [0, 1], "use from_network"),
    ],
)
def test_bad_fits(options, X, y, message):
    with pytest.raises(ValueError, match=message):
        SequenceRegressor(**QUICK | options).fit(X, y)


def test_one_hot_labels_are_not_taken_for_a_label_at_every_step():
    with pytest.raises(ValueError, match="one-hot"):
        SequenceClassifier(**QUICK).fit(readings(12), np.eye(6)[np.arange(12) % 6])
