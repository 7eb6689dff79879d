"""The integer product against NumPy's 64-bit sums, which it must equal on every CPU."""

import numpy as np
import pytest

from tinyml._native import integers

each_type = pytest.mark.parametrize("dtype", ["int16", "int8"])


def product(x, weights, limit, scales=None, backwards=False, largest_input=np.inf, run=None):
    scales = np.ones(len(weights), "float32") if scales is None else scales
    packed = integers.pack(weights, scales, run or weights.shape[1], limit, largest_input)
    return integers.product(np.asarray(x, "float32"), packed, len(weights), backwards)


def exact(x, weights):
    return (x.astype("int64") @ weights.T.astype("int64")).astype("float32")


def whole_rows(random, rows, depth, limit):
    """Each holds ±limit somewhere, so its scale is 1 and rounding leaves it as it is."""
    x = random.integers(-limit, limit + 1, (rows, depth))
    x[np.arange(rows), random.integers(depth, size=rows)] = random.choice([-limit, limit], rows)
    return x


@each_type
@pytest.mark.parametrize("backwards", [False, True])
def test_every_tile_shape_gives_the_exact_sums(dtype, backwards):
    random, limit = np.random.default_rng(0), 127 if dtype == "int8" else 700
    for columns in [*range(1, 20), *range(23, 290, 11)]:
        depth = random.integers(16, 40)
        weights = random.integers(-limit, limit + 1, (columns, depth)).astype(dtype)
        for rows in [*range(1, 15), 73]:
            x = whole_rows(random, rows, depth, limit)
            found = product(x, weights, limit, backwards=backwards)
            np.testing.assert_array_equal(found, exact(x, weights), f"{rows}×{depth}×{columns}")


@each_type
def test_every_depth_and_more_rows_than_the_stack_holds(dtype):
    random = np.random.default_rng(1)
    for depth in [*range(16, 70), 513, 1001, integers.MOST_INPUTS]:
        weights = random.integers(-127, 128, (5, depth)).astype(dtype)
        x = whole_rows(random, 80, depth, 127)
        np.testing.assert_array_equal(product(x, weights, 127), exact(x, weights))


@each_type
@pytest.mark.parametrize("depth", [16, 33, integers.MOST_INPUTS])
def test_the_largest_sums_neither_saturate_nor_overflow(dtype, depth):
    ends = np.iinfo(dtype)
    weights = np.array([[ends.max], [ends.min], [ends.min + 1]], dtype).repeat(depth, 1)
    limit = min(ends.max, (2**31 - 1) // (depth * -ends.min))
    x = np.array([[limit], [-limit]]).repeat(depth, 1)
    np.testing.assert_array_equal(product(x, weights, limit), exact(x, weights))
    with pytest.raises(ValueError, match="overflow"):
        product(x, weights, limit + 1)


@pytest.mark.parametrize("run", [2, 16, 64])
def test_runs_are_summed_apart_and_added_as_floats(run):
    random, limit = np.random.default_rng(4), 2**16 // run - 1
    weights = random.choice([32767, 32001, -32767], (70, 201), p=[0.6, 0.3, 0.1]).astype("int16")
    x = np.abs(whole_rows(random, 9, 201, limit))
    found = product(x, weights, limit, run=run)
    assert found.max() > 2**31
    runs = (exact(x[:, k : k + run], weights[:, k : k + run]) for k in range(0, 201, run))
    np.testing.assert_array_equal(found, sum(runs))


@each_type
def test_rows_are_rounded_to_nearest_even_on_their_own_scale(dtype):
    random, limit = np.random.default_rng(2), np.float32(np.iinfo(dtype).max)
    x = (random.normal(size=(3000, 21)) * 10 ** random.uniform(-20, 20, (3000, 1))).astype("f")
    x[0] = [limit, *np.arange(-10, 10) + 0.5]
    largest = np.abs(x).max(1, keepdims=True)
    expected = np.rint(x * (limit / largest)) * (largest / limit)
    np.testing.assert_array_equal(product(x, np.eye(21, dtype=dtype), int(limit)), expected)


@each_type
def test_each_column_has_its_scale(dtype):
    random = np.random.default_rng(3)
    weights, x = random.integers(-9, 9, (70, 20)).astype(dtype), whole_rows(random, 7, 20, 127)
    scales = random.uniform(0.1, 1, 70).astype("float32")
    np.testing.assert_array_equal(product(x, weights, 127, scales), exact(x, weights) * scales)


@each_type
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 101])
def test_a_row_that_cannot_be_rounded_gives_no_number(dtype, bad):
    x = np.zeros((38, 37))
    x[np.arange(37), np.arange(37)] = bad
    found = product(x, np.ones((3, 37), dtype), 127, largest_input=100)
    assert np.isnan(found[:37]).all()
    assert not found[37].any()


def test_what_would_crash_it_is_refused():
    weights, scales = np.ones((3, 16), "int8"), np.ones(3, "float32")
    for wrong in (weights[:, :15].copy(), weights[:0], weights.astype("int32"), weights[:2]):
        with pytest.raises(ValueError):
            integers.pack(wrong, scales, 16, 127, np.inf)
    packed, x = integers.pack(weights, scales, 16, 127, np.inf), np.ones((2, 16), "float32")
    for arguments in ((x, packed, 4), (x[:, :8], packed, 3), (x, None, 3)):
        with pytest.raises(ValueError):
            integers.product(*arguments)
