import numpy as np
import pytest

from tinyml._native import primitives


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("backwards", [False, True])
def test_every_tile_shape_gives_the_exact_product(dtype, backwards):
    rng = np.random.default_rng(0)
    lanes = primitives.VECTOR_BYTES // np.dtype(dtype).itemsize
    widths = {max(1, vectors * lanes + off) for vectors in range(19) for off in (-1, 0, 1)}
    for rows in range(21):
        for columns in widths:
            depth = rng.integers(0, 9)
            # Small whole numbers multiply exactly.
            left = rng.integers(-9, 10, (rows, depth)).astype(dtype)
            right = rng.integers(-9, 10, (depth, columns)).astype(dtype)
            assert np.array_equal(primitives.product(left, right, backwards), left @ right)


def test_a_row_has_the_same_bits_in_any_tile():
    rng = np.random.default_rng(1)
    left, right = rng.normal(size=(17, 40)), rng.normal(size=(40, 75))
    whole = primitives.product(left, right)
    for rows in range(1, 17):
        assert np.array_equal(primitives.product(left[:rows], right), whole[:rows])
