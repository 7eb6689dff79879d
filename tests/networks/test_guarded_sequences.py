"""The layers that work along the steps read nothing outside their input."""

import numpy as np
import pytest
from portability.test_guard_pages import SIZES, check, every_dtype, pytestmark  # noqa: F401

import tinyml


@every_dtype
@pytest.mark.parametrize(("rows", "inputs", "outputs"), SIZES)
def test_layers_along_the_steps(dtype, rows, inputs, outputs):
    x = np.random.default_rng(1).normal(size=(rows, 20, inputs)).astype(dtype)
    convolution = tinyml.Conv1D(inputs, outputs, 3, padding="causal", dtype=dtype)
    norm = tinyml.LayerNorm(inputs, dtype=dtype)
    for layer in convolution, norm, tinyml.Pool1D("max", 3, padding=1), tinyml.Pool1D("average"):
        check(layer, x)
    check(tinyml.Network([tinyml.Residual([norm])], "sequence").predict, x)
    check(lambda it: tinyml.Network([convolution]).stream(rows).step(it), x[:, 0].copy())
