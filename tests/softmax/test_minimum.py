"""Default settings reach the minimum, as judged by the objective itself."""

import numpy as np
import pytest
from plain_softmax import gap_to_minimum, simulated
from public_tables import TABLES, read_table

from tinyml import SoftmaxRegression
from tinyml.models.estimators.exceptions import ConvergenceWarning

pytestmark = pytest.mark.filterwarnings("error")


def assert_minimum(X, y, weights=None, **options):
    model = SoftmaxRegression(**options).fit(X, y, weights)
    assert gap_to_minimum(model, X, y, weights) < 1e-6
    return model


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "shape",
    [(200, 5, 5), (30, 1, 2), (20_000, 10, 4), (9000, 6, 2), (1000, 50, 8), (1500, 6, 110)],
    ids=str,
)
def test_tall(shape, dtype):
    X, y = simulated(*shape)
    assert assert_minimum(X.astype(dtype), y).n_iter_[0] < 40


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(10, 40, 3), (80, 900, 2), (60, 700, 5)], ids=str)
def test_wide(shape, standardize, dtype):
    X, y = simulated(*shape)
    assert_minimum(X.astype(dtype), y, standardize=standardize)


@pytest.mark.parametrize("name", TABLES)
def test_public_tables(data_dir, name):
    assert assert_minimum(*read_table(data_dir, name)).n_iter_[0] < 30


@pytest.mark.parametrize("C", [1e-6, 1e-2, 1e4, np.inf])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_every_option(C, fit_intercept, standardize):
    X, y = simulated(3000, 8, 3)
    weights = np.random.default_rng(0).lognormal(size=3000)
    assert_minimum(X, y, weights, C=C, fit_intercept=fit_intercept, standardize=standardize)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", [(600, 10, 2), (600, 10, 6), (100, 50, 10)], ids=str)
def test_nearly_separable(shape, dtype):
    X, y = simulated(*shape, signal=100)
    assert_minimum(X.astype(dtype), y, C=1e4)


@pytest.mark.parametrize("seed", range(8))
def test_a_few_wild_readings(seed):
    X, y = simulated(3000, 6, 3, signal=10)
    X[np.random.default_rng(seed).integers(3000, size=3), 0] *= 1e6
    assert_minimum(X, y, C=1000)


def test_a_fit_that_float32_cannot_finish_ends_in_float64():
    X, y = simulated(4000, 10, 3)
    X[:, 0] += 1000 * y
    assert gap_to_minimum(SoftmaxRegression(1000).fit(X, y), X, y) < 1e-7


def test_many_columns_that_nearly_repeat_each_other():
    X, y = simulated(4000, 30, 9)
    assert_minimum(np.hstack([X, X + 1e-5 * X[::-1], X]), y, C=20)


def test_rare_categories_and_rare_classes():
    random = np.random.default_rng(0)
    X = np.hstack([np.eye(n)[np.minimum(random.zipf(1.6, 4000) - 1, n - 1)] for n in (8, 50)])
    scores = X @ random.normal(size=(58, 5)) - 1.5 * np.arange(5)
    assert_minimum(X, (scores + random.gumbel(size=scores.shape)).argmax(1))


def test_labels_in_a_cycle_that_hides_classes_from_the_thinned_rows():
    X, y = simulated(11_000, 4, 2)
    y[::11] = 2
    assert_minimum(X, y)


@pytest.mark.parametrize("standardize", [True, False])
def test_one_column_times_1e4_and_another_plus_1e9(standardize):
    X, y = simulated(2000, 6, 4)
    X[:, 0] *= 1e4
    X[:, 1] += 1e9
    assert_minimum(X, y, standardize=standardize)


@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("standardize", [True, False])
def test_duplicate_and_constant_columns(C, standardize):
    X, y = simulated(2000, 4, 3)
    padded = np.column_stack([X, X[:, :2], np.full(2000, 0.1), np.zeros(2000)])
    model = assert_minimum(padded, y, C=C, standardize=standardize)
    assert not model.coef_[:, -2:].any()
    np.testing.assert_allclose(model.coef_[:, :2], model.coef_[:, 4:6], atol=1e-2)


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_n_iter_is_the_number_of_steps_that_were_needed(solver):
    X, y = simulated(2000, 4, 3)
    X = np.column_stack([X, X[:, 0], np.ones(2000)])
    model = SoftmaxRegression(solver=solver, tol=1e-8).fit(X, y)
    coef, (steps,) = model.coef_, model.n_iter_
    np.testing.assert_array_equal(model.set_params(max_iter=steps).fit(X, y).coef_, coef)
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        assert model.set_params(max_iter=steps - 1).fit(X, y).n_iter_ == [steps - 1]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("solver", ["auto", "gd"])
@pytest.mark.parametrize("shape", [(300, 3, 2), (300, 3, 4), (20, 300, 3)], ids=str)
def test_separable_classes_without_a_penalty(shape, solver):
    X, y = simulated(*shape)
    X[:, 0] += 1000 * y
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = SoftmaxRegression(np.inf, solver=solver, max_iter=3000).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) == 1


def test_one_separable_class_without_a_penalty():
    X, y = simulated(500, 3, 3)
    X[y == 2, 0] += 1000
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = SoftmaxRegression(np.inf).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.n_iter_[0] < 100


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_tolerance_below_rounding_error_ends_quietly(dtype):
    X, y = simulated(3000, 8, 3)
    assert assert_minimum(X.astype(dtype), y, tol=0).n_iter_[0] < 100


@pytest.mark.parametrize("classes", [2, 4])
def test_a_warm_start_at_the_minimum_stays_there(classes):
    X, y = simulated(5000, 8, classes)
    model = SoftmaxRegression(warm_start=True).fit(X, y)
    assert model.n_iter_[0] > 2
    assert model.set_params(tol=1e-7).fit(X, y).n_iter_ == [0]


@pytest.mark.parametrize("change", ["C", "units", "classes", "width"])
def test_a_warm_start_from_another_problem(change):
    X, y = simulated(1000, 5, 4)
    model = SoftmaxRegression(1e-3 if change == "C" else 1, warm_start=True)
    model.fit(
        X[:, change == "width" :] * (1e-6 if change == "units" else 1),
        y % (3 if change == "classes" else 4),
    )
    assert gap_to_minimum(model.set_params(C=1).fit(X, y), X, y) < 1e-6


def test_the_judge_notices_a_near_miss():
    X, y = simulated(500, 5, 3)
    model = SoftmaxRegression().fit(X, y)
    model.coef_, model.intercept_ = 1.01 * model.coef_, 1.01 * model.intercept_
    assert gap_to_minimum(model, X, y) > 1e-6
