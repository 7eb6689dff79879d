import pickle

import numpy as np
import pytest

import tinyml
from tinyml._native.dense import ACTIVATIONS


def torch_activation(name):
    torch = pytest.importorskip("torch")
    functions = torch.nn.functional
    special = {
        "linear": lambda x: x,
        "hard_sigmoid": lambda x: (x / 6 + 0.5).clamp(0, 1),
        "gelu_tanh": lambda x: functions.gelu(x, approximate="tanh"),
        "softplus": lambda x: functions.softplus(x, threshold=100),
        "exponential": torch.exp,
        "softmax": lambda x: x.softmax(-1),
        "log_softmax": lambda x: x.log_softmax(-1),
    }
    return lambda x: (special.get(name) or getattr(functions, name))(torch.tensor(x)).numpy()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_pytorchs(name, dtype):
    x = np.random.default_rng(0).normal(size=(60, 19)) * np.geomspace(1e-6, 20, 60)[:, None]
    x = np.vstack([x, np.zeros(19), np.linspace(-1e4, 80, 19)]).astype(dtype)
    found = tinyml.Rescale(19, activation=name, dtype=dtype)(x)
    tolerance = 8 * np.finfo(dtype).eps
    expected = torch_activation(name)(x.astype(float))
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("rows", [0, 1, 7, 48, 49, 300])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (5, 3), (16, 33), (130, 17), (3, 200)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_products_of_every_size(rows, inputs, outputs, dtype, tolerance):
    layer = tinyml.Dense(inputs, outputs, dtype=dtype, random_state=0)
    x = np.random.default_rng(1).normal(size=(rows, inputs)).astype(dtype)
    expected = x.astype(float) @ layer.weight.T + layer.bias
    np.testing.assert_allclose(layer(x), expected, rtol=0, atol=tolerance)


def test_any_leading_axes_and_strides():
    layer, x = tinyml.Dense(3, 2, random_state=0), np.random.default_rng(0).random((4, 5, 6, 3))
    for view in (x, x[0, 0, 0], x[::-1, 1, ::2], np.asfortranarray(x[0]), x[0, 0].tolist()):
        np.testing.assert_allclose(layer(view), np.asarray(view) @ layer.weight.T + layer.bias)


def test_threads_give_the_same_bits(set_threads):
    layer, x = tinyml.Dense(64, 64, "tanh"), np.random.default_rng(0).normal(size=(4001, 64))
    set_threads(1)
    alone = layer(x)
    set_threads(3)
    np.testing.assert_array_equal(layer(x), alone)


def test_a_linear_modules_state_dict():
    torch = pytest.importorskip("torch")
    model, x = torch.nn.ModuleDict({"fc": torch.nn.Linear(4, 3)}), torch.randn(5, 4)
    layer = tinyml.Dense.from_state_dict(model.state_dict(), prefix="fc")
    np.testing.assert_allclose(layer(x), model["fc"](x).detach(), atol=1e-6, strict=True)
    with pytest.raises(ValueError, match=r"try prefix='fc\.'"):
        tinyml.Dense.from_state_dict(model.state_dict())
    with pytest.raises(ValueError, match="no use for scale"):
        tinyml.Dense.from_state_dict(layer.state_dict() | {"scale": 1.0})


def test_rescale_subtracts_first_so_a_large_mean_costs_no_precision():
    layer = tinyml.Rescale(2, mean=[2.0**23, 1], factor=0.1, offset=[0, 5], dtype="float32")
    np.testing.assert_allclose(layer([2.0**23 + 3, 11]), [0.3, 6], rtol=2e-7)


def test_layers_pickle_and_their_weights_cannot_be_changed_in_vain():
    layer = tinyml.Dense(3, 2, "elu", alpha=0.5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(layer))([-9] * 3), layer([-9] * 3))
    with pytest.raises(ValueError, match="read-only"):
        layer.weight[0, 0] = 1


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: tinyml.Dense(2, 2, "mish"), "no activation 'mish'"),
        (lambda: tinyml.Dense(2, 2, "relu", alpha=0.1), "relu takes no alpha"),
        (lambda: tinyml.Dense(10**6, 10**6), "the limit is"),
        (lambda: tinyml.Dense.from_weights([[1, np.nan]]), "weight contains NaN"),
        (lambda: tinyml.Dense.from_weights([[1, 2]], [1, 2]), r"bias must have shape \(1,\)"),
        (lambda: tinyml.Rescale(3, mean=[1, 2]), "a number or 3 of them"),
        (lambda: tinyml.Dense(2, 2)([1, 2, 3]), "x must have shape"),
        (lambda: tinyml.Dense(2, 2, "tanh")([1, np.inf]), r"infinity at index \(1,\)"),
        (lambda: tinyml.Rescale(1, activation="exponential")([1e3]), "overflows"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
