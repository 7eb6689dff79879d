"""The bounds that docs/architecture.md states, against arithmetic of higher precision."""

from decimal import Decimal, localcontext

import numpy as np
import pytest

from tinyml._native import primitives

DTYPES = [np.float32, np.float64]
EXACT = {
    "exp": Decimal.exp,
    "log": Decimal.ln,
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "tanh": lambda x: ((2 * x).exp() - 1) / ((2 * x).exp() + 1),
}


def errors(name, points):
    """Absolute and relative errors, in units of the type's epsilon."""
    eps = Decimal(float(np.finfo(points.dtype).eps))
    with localcontext(prec=60):
        exact = [EXACT[name](Decimal(x)) for x in points.tolist()]
        found = primitives.apply(name, points).tolist()
        absolute = [abs(Decimal(y) - true) / eps for y, true in zip(found, exact, strict=True)]
        relative = [error / abs(true) for error, true in zip(absolute, exact, strict=True)]
    return float(max(absolute)), float(max(relative))


def spread(dtype, low, high):
    """Points over the whole range, around 1 in size, and down to tiny sizes of both signs."""
    rng = np.random.default_rng(0)
    tiny = 10.0 ** rng.uniform(-30, 0, 500) * rng.choice([-1, 1], 500)
    return np.r_[rng.uniform(low, high, 1500), rng.uniform(-2, 2, 3000), tiny].astype(dtype)


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 87), (np.float64, 708)])
def test_exp_has_small_relative_error(dtype, limit):
    assert errors("exp", spread(dtype, -limit, limit))[1] <= 3


@pytest.mark.parametrize(("dtype", "limit"), [(np.float32, 87), (np.float64, 708)])
def test_log_has_small_relative_error(dtype, limit):
    points = np.exp(spread(np.float64, -limit, limit)).astype(dtype)
    assert errors("log", points[points != 1])[1] <= 3


@pytest.mark.parametrize("dtype", DTYPES)
def test_sigmoid_has_small_absolute_error(dtype):
    assert errors("sigmoid", spread(dtype, -50, 50))[0] <= 2


@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 4), (np.float64, 13)])
def test_tanh_has_small_relative_error_down_to_zero(dtype, bound):
    assert errors("tanh", spread(dtype, -25, 25))[1] <= bound


def test_no_float32_has_a_tanh_above_one():
    every_float = np.arange(*np.float32([6, 10]).view(np.int32), dtype=np.int32).view(np.float32)
    assert primitives.apply("tanh", every_float).max() == 1


@pytest.mark.parametrize("dtype", DTYPES)
def test_zeros_infinities_and_nan(dtype):
    def apply(name, *points):
        return primitives.apply(name, np.array(points, dtype))

    assert apply("exp", 0, -0.0, -np.inf, -1e4).tolist() == [1, 1, 0, 0]
    assert apply("log", 1).tolist() == [0]
    assert apply("sigmoid", 0, np.inf, 1e4).tolist() == [0.5, 1, 1]
    assert 0 <= apply("sigmoid", -np.inf)[0] < 1e-25
    assert apply("tanh", np.inf, -np.inf, 1e4, -30).tolist() == [1, -1, 1, -1]
    assert np.signbit(apply("tanh", 0, -0.0)).tolist() == [False, True]
    for name in primitives.FUNCTIONS:
        assert np.isnan(apply(name, np.nan)[0])
