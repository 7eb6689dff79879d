"""The pass against NumPy, on sizes below, at and above every vector, tile and block."""

import numpy as np
import pytest
from plain_softmax import loss_and_gradient
from public_tables import read_table

from tinyml._native import softmax as native
from tinyml.models.estimators.softmax.shares import run_shares

TOLERANCE = {"float64": 1e-12, "float32": 1e-5}
ROWS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 159, 160, 161, 319, 320, 321, 500]
SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 25, 33]

each_dtype = pytest.mark.parametrize("dtype", TOLERANCE)


def objective_for(X, codes, classes, penalty, weights=None):
    design = native.Design(native.Columns(X), None, run_shares)
    design.fill(np.zeros(X.shape[1]), np.ones(X.shape[1]))
    weights = None if weights is None else weights.astype(X.dtype)
    return native.Objective(design, codes.astype(np.int32), weights, classes, penalty, True)


def check(X, codes, point, weights=None):
    penalty = np.linspace(0.02, 0, point.shape[1])
    loss, gradient = objective_for(X, codes, len(point), penalty, weights)(point)
    true_loss, true_gradient = loss_and_gradient(X.astype(float), codes, point, penalty, weights)
    tolerance = TOLERANCE[X.dtype.name]
    assert loss == pytest.approx(true_loss, rel=tolerance, abs=tolerance)
    np.testing.assert_allclose(gradient, true_gradient, rtol=tolerance, atol=tolerance)


def check_random(rows, features, classes, dtype):
    random = np.random.default_rng([rows, features, classes])
    X = random.normal(size=(rows, features)).astype(dtype)
    codes, point = random.integers(classes, size=rows), random.normal(size=(classes, features + 1))
    check(X, codes, point)
    check(X, codes, point, random.uniform(0.1, 1, rows))


@each_dtype
def test_every_number_of_rows(dtype):
    for rows in ROWS:
        for classes in (2, 3, 8):
            check_random(rows, 5, classes, dtype)


@each_dtype
def test_every_number_of_features_and_classes(dtype):
    for features in SIZES:
        for classes in [*SIZES[1:], 10, 14]:
            check_random(170, features, classes, dtype)


@each_dtype
def test_work_cut_into_shares(dtype):
    check_random(9001, 40, 11, dtype)


@each_dtype
def test_room_occupancy(data_dir, dtype):
    X, y = read_table(data_dir, "room-occupancy")
    X = ((X - X.mean(0)) / X.std(0)).astype(dtype)
    check(X, y, np.random.default_rng(0).normal(size=(4, 17)))


@each_dtype
@pytest.mark.parametrize("classes", [2, 4])
def test_scores_in_the_thousands(dtype, classes):
    X = np.array([[3000.0], [-3000.0], [0.0]] * 60, dtype)
    check(X, np.arange(180) % classes, np.arange(2.0 * classes).reshape(classes, 2))


@each_dtype
@pytest.mark.parametrize("classes", [2, 3])
def test_a_tiny_loss_keeps_its_digits(dtype, classes):
    codes = np.arange(480) % classes
    point = np.column_stack([40 * np.eye(classes), np.zeros(classes)])
    objective = objective_for(np.eye(classes, dtype=dtype)[codes], codes, classes, 0 * point[0])
    loss, gradient = objective(point)
    wrong = (classes - 1) * np.exp(-40)
    assert loss == pytest.approx(wrong, rel=1e-5, abs=0)
    assert gradient[0, 0] == pytest.approx(-wrong / classes, rel=1e-5, abs=0)


@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize("features", [1, 7, 30])
def test_with_every_term_the_preconditioner_is_the_hessian(classes, features):
    random = np.random.default_rng(features)
    X, codes = random.normal(size=(200, features)), random.integers(classes, size=200)
    point, step = random.normal(0, 0.3, (2, classes, features + 1))
    step -= step.mean(0)
    penalty = np.append(random.uniform(0, 0.1, features), 0)
    ahead, behind = (
        loss_and_gradient(X, codes, point + h * step, penalty)[1] for h in (1e-5, -1e-5)
    )

    objective = objective_for(X, codes, classes, penalty)
    objective(point)
    hessian, solved = native.FullHessian(classes, features + 1), np.empty_like(step)
    hessian.draws = np.inf
    hessian.refresh(objective, 0)
    hessian.solve((ahead - behind) / 2e-5, solved)
    np.testing.assert_allclose(solved, step, atol=1e-6)


@pytest.mark.parametrize("features", [3, 47, 70])
def test_class_blocks_in_float32_give_the_step_of_float64(features):
    random = np.random.default_rng(features)
    X, codes = random.normal(size=(500, features)), random.integers(4, size=500)
    objective = objective_for(X, codes, 4, np.append(np.full(features, 1e-3), 0))
    _, gradient = objective(random.normal(0, 0.1, (4, features + 1)))
    steps = np.empty((2, *gradient.shape))
    for single, step in zip((False, True), steps, strict=True):
        blocks = native.ClassBlocks(4, features + 1, single=single)
        blocks.draws = np.inf
        blocks.refresh(objective, 0)
        blocks.solve(gradient, step)
    assert 0 < np.abs(steps[1] - steps[0]).max() < 1e-4 * np.abs(steps[0]).max()


def test_kernels_refuse_what_would_crash_them():
    X, penalty = np.ones((4, 2)), np.zeros(3)
    for codes in ([0, 1, 2, 0], [0, 1, -1, 0], [0, 1]):
        with pytest.raises(ValueError):
            objective_for(X, np.array(codes), 2, penalty)
    with pytest.raises(ValueError):
        objective_for(X, np.zeros(4), 2, penalty)(np.zeros((2, 2)))
    for source in (X.astype(np.float16), X[0], [X[:, 0], X[0]]):
        with pytest.raises(ValueError):
            native.Columns(source)
