import numpy as np
import pytest
from plain_softmax import gap_to_minimum, loss_and_gradient, simulated

from tinyml import SoftmaxRegression
from tinyml.models.estimators.exceptions import ConvergenceWarning


def plain_descent(X, y, l2, rate, steps):
    penalty = np.append(np.full(X.shape[1], l2), 0)
    point = np.zeros((y.max() + 1, len(penalty)))
    for _ in range(steps):
        loss, gradient = loss_and_gradient(X, y, point, penalty)
        while loss_and_gradient(X, y, point - rate * gradient, penalty)[0] > loss:
            rate /= 2
        point -= rate * gradient
    return point, rate


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("standardize", [True, False])
def test_each_step_is_the_textbooks(classes, standardize):
    X, y = simulated(400, 6, classes)
    seen = (X - X.mean(0)) / X.std(0) if standardize else (X - X.min(0)) / np.ptp(X, axis=0)
    point, last_rate = plain_descent(seen, y, 1e-4, 20, 25)
    assert last_rate < 20

    C = (2 if classes == 2 else 1) / (400 * 1e-4)
    model = SoftmaxRegression(
        C, standardize=standardize, solver="gd", learning_rate=20, max_iter=25
    )
    given = X if standardize else seen
    with pytest.warns(ConvergenceWarning, match="25 steps"):
        model.fit(given, y)
    scores = seen @ point[:, :-1].T + point[:, -1]
    expected = scores[:, 1] - scores[:, 0] if classes == 2 else scores
    np.testing.assert_allclose(model.decision_function(given), expected, atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("rate", [5, 1e300])
def test_it_reaches_the_minimum(dtype, rate):
    X, y = simulated(500, 5, 4)
    X = X.astype(dtype)
    assert gap_to_minimum(SoftmaxRegression(solver="gd", learning_rate=rate).fit(X, y), X, y) < 1e-6
