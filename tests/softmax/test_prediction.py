import numpy as np
import pytest
from plain_softmax import log_softmax

from tinyml import SoftmaxRegression, load
from tinyml.models.estimators.exceptions import NotFittedError

METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]


def model_with(coef, intercept):
    model = SoftmaxRegression()
    model.coef_, model.intercept_, model.classes_ = (
        coef,
        intercept,
        10 + np.arange(max(len(coef), 2)),
    )
    return model


def check(model, X):
    scores = X.astype(float) @ np.transpose(model.coef_) + model.intercept_
    binary = scores.shape[1] == 1
    logs = log_softmax(np.column_stack([0 * scores, scores]) if binary else scores)
    tolerance = 1e-6 if X.dtype == np.float32 else 1e-12
    for found, expected in (
        (model.decision_function(X), scores[:, 0] if binary else scores),
        (model.predict_log_proba(X), logs),
        (model.predict_proba(X), np.exp(logs)),
    ):
        assert (found.shape, found.dtype) == (expected.shape, X.dtype)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_array_equal(model.predict(X), 10 + logs.argmax(1))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("rows", [0, 1, 2, 15, 16, 17, 160, 161])
def test_against_numpy(rows, dtype):
    random = np.random.default_rng(rows)
    for features, free in [
        (1, 1),
        (5, 1),
        (4, 3),
        (17, 7),
        (256, 13),
        (257, 4),
        (3, 256),
        (3, 257),
    ]:
        model = model_with(random.normal(size=(free, features)), random.normal(size=free))
        X = random.normal(size=(rows, 2 * features)).astype(dtype)[:, ::-2]
        check(model, X)
        check(model, X.copy())


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("free", [1, 3])
def test_scores_in_the_thousands(rows, free):
    model = model_with(np.arange(1.0, free + 1)[:, None], np.zeros(free))
    for value in (-5000.0, 5000.0):
        check(model, np.full((rows, 1), value))
        assert model.predict_proba(np.full((rows, 1), value)).min() == 0


@pytest.mark.parametrize("rows", [1, 50])
def test_a_tie_goes_to_the_lowest_class(rows):
    X = np.ones((rows, 1))
    assert set(model_with(np.array([[0.0], [1], [1]]), np.zeros(3)).predict(X)) == {11}
    assert set(model_with(np.zeros((1, 1)), np.zeros(1)).predict(X)) == {10}
    assert set(SoftmaxRegression().fit(np.ones((9, 1)), np.arange(9) % 3).predict(X)) == {0}


@pytest.mark.parametrize("rows", [1, 50])
def test_changes_to_the_coefficients_take_effect(rows):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    model = SoftmaxRegression().fit([[0, 1], [1, 0], [1, 1]], [10, 11, 12])
    check(model, X)
    model.coef_[0] += 3
    check(model, X)
    model.coef_, model.intercept_ = [[1, 2], [3, 4], [5, 0]], 0
    check(model, X)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [1, 200])
def test_refusals(method, rows):
    X = np.ones((rows, 2))
    with pytest.raises(NotFittedError, match="call fit"):
        getattr(SoftmaxRegression(), method)(X)
    call = getattr(model_with(np.array([[0.0, 9]] * 3), np.zeros(3)), method)
    with pytest.raises(ValueError, match=r"X has 1 features, but .* expecting 2"):
        call(X[:, :1])
    for row, message in ([np.nan, 0], "NaN"), ([np.inf, 0], "infinity"), ([0, 1e308], "overflow"):
        X[-1] = row
        with pytest.raises(ValueError, match=message):
            call(X)


def test_assigned_coefficients_are_saved_only_if_they_can_be_loaded(tmp_path):
    model, path = model_with(np.ones((3, 2)), np.arange(3.0)), tmp_path / "model"
    model.save(path)
    for coef, message in [(np.full((3, 2), np.nan), "NaN"), (np.ones((4, 2)), "classes_")]:
        model.coef_, model.intercept_ = coef, np.zeros(len(coef))
        with pytest.raises(ValueError, match=message):
            model.save(path)
    assert load(path).predict([[1, 2]]) == [12]


def test_text_labels_are_not_scored_against_numbers():
    with pytest.raises(ValueError, match="text never equals a number"):
        model_with(np.ones((1, 1)), np.zeros(1)).score([[1.0]], ["11"])
