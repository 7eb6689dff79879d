"""A trainer's loss and gradient, against PyTorch's autograd."""

import numpy as np
import pytest
from torch_chains import F, TorchChain, torch

from tinyml import GRU, LSTM, Dense, Rescale
from tinyml.models.layers.dense import ACTIVATIONS
from tinyml.models.layers.recurrent import Variant
from tinyml.models.training.chain import Chain
from tinyml.models.training.examples import Examples
from tinyml.models.training.trainer import Loss, Regularisation, Trainer

RNG = np.random.default_rng(0)
X, LENGTHS = RNG.normal(size=(13, 4, 3)), RNG.integers(1, 5, 13)
LEVELS = 0.1, 0.5, 0.8


def dense(inputs, outputs, activation="linear", dtype="float64"):
    return Dense(inputs, outputs, activation, dtype=dtype, random_state=inputs)


def stack(kind, inputs, hidden, layers=1, variant=(), **options):
    weights = kind(inputs, hidden, layers, random_state=hidden, **options).state_dict()
    tripled = {name: 3 * tensor for name, tensor in weights.items()}  # So that hard gates clip.
    return kind.from_state_dict(tripled if variant else weights, variant=Variant(*variant))


def loss_and_gradient(chain, loss, examples, **regularisation):
    trainer = Trainer(chain, loss, Regularisation(clip_norm=np.inf, **regularisation), seed=7)
    total, targets = trainer.step(examples, examples.rows, 0)
    # After one step, AdamW's first moment is a tenth of the gradient.
    return total / targets, 10 * trainer.momentum.moments[0]


def torch_losses(loss, outputs, targets):
    """One for each target."""
    if loss.name == "cross_entropy":
        return F.cross_entropy(outputs, targets[:, 0].long(), reduction="none")[:, None]
    if loss.name == "quantile":
        levels = torch.tensor(loss.quantiles, dtype=torch.float64)
        under = targets[..., None] - outputs.reshape(*targets.shape, -1)
        return torch.maximum(levels * under, (levels - 1) * under).mean(-1)
    if loss.name == "huber":
        return F.huber_loss(outputs, targets, reduction="none", delta=loss.delta)
    return {"squared": F.mse_loss, "absolute": F.l1_loss}[loss.name](
        outputs, targets, reduction="none"
    )


def check(layers, output="final", loss=None, freeze=0, state=None, weighted=False, tolerance=1e-10):
    loss, rng = loss or Loss(), np.random.default_rng(1)
    chain, twin = Chain(layers, output, freeze, state), TorchChain(layers, output, state)
    places, width = X.shape[: 1 + (output == "sequence")], layers[-1].output_size
    if loss.name == "cross_entropy":
        targets = rng.integers(width, size=(*places, 1)).astype(chain.dtype)
    else:
        targets = rng.normal(size=(*places, width // (len(loss.quantiles) or 1))).astype(
            chain.dtype
        )
    weights, baseline = np.ones(targets.shape), np.zeros((*places, width), chain.dtype)
    examples = Examples(X, targets, LENGTHS)
    if weighted:
        weights, baseline = rng.uniform(0, 2, targets.shape), rng.normal(size=baseline.shape)
        targets[rng.random(targets.shape) < 0.2] = np.nan
        examples = Examples(X, targets, LENGTHS, weights, baseline)

    real = np.arange(4) < LENGTHS[:, None] if output == "sequence" else slice(None)
    outputs = torch.vstack([twin(row[:length]) for row, length in zip(X, LENGTHS, strict=True)])
    targets, weights, baseline = (
        torch.tensor(np.float64(it[real])) for it in (targets, weights, baseline)
    )
    losses = weights * torch_losses(loss, outputs + baseline, targets.nan_to_num())
    expected = losses[~targets.isnan()].mean()

    found, gradient = loss_and_gradient(chain, loss, examples)
    assert found == pytest.approx(expected.item(), rel=tolerance)
    expected_gradient = twin.gradient(expected, freeze)
    assert np.abs(expected_gradient).max() > 1e-3
    scale = np.abs(expected_gradient).max()
    np.testing.assert_allclose(gradient, expected_gradient, rtol=0, atol=tolerance * scale)


def deep_chain(dtype="float64"):
    return [
        Rescale(3, mean=[1, 0, -1], factor=[2, 0.5, 1]),
        dense(3, 18, "tanh", dtype),
        stack(GRU, 18, 5, dtype=dtype),
        Rescale(5, mean=0.1, factor=3, offset=-0.2, activation="elu", dtype=dtype),
        dense(5, 4, "relu", dtype),
        stack(LSTM, 4, 9, 2, bidirectional=True, dtype=dtype),
        dense(18, 35, "silu", dtype),
        dense(35, 6, dtype=dtype),
        Rescale(6, factor=2, offset=1),
    ]


@pytest.mark.parametrize("output", ["final", "last", "sequence"])
def test_dense_layers_before_between_and_after_recurrent_ones(output):
    check(deep_chain(), output)


def test_float32():
    check(deep_chain("float32"), "sequence", tolerance=2e-5)


@pytest.mark.parametrize("freeze", [2, 3, 6])
def test_frozen_layers_have_no_gradient_and_keep_their_weights(freeze):
    layers = deep_chain()
    check(layers, freeze=freeze)
    chain = Chain(layers, freeze=freeze)
    before = chain.parameters.copy()
    examples = Examples(X, np.zeros((13, 6)))
    Trainer(chain, Loss(), Regularisation(weight_decay=1)).step(examples, examples.rows, 0.1)
    assert set(np.flatnonzero(chain.parameters != before)) == set(chain.trained_places())


@pytest.mark.parametrize("output", ["final", "sequence"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "loss",
    [
        Loss("squared"),
        Loss("absolute"),
        Loss("huber", delta=0.7),
        Loss("quantile", LEVELS),
        Loss("cross_entropy"),
    ],
    ids=lambda loss: loss.name,
)
def test_every_loss_with_weights_a_baseline_and_missing_targets(loss, weighted, output):
    check([stack(GRU, 3, 4), dense(4, 18)], output, loss, weighted=weighted)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation(activation):
    spread = Rescale(3, factor=1 if activation == "exponential" else 8)
    check([spread, dense(3, 19, activation), dense(19, 2)], "final")


@pytest.mark.parametrize(
    ("kind", "variant"),
    [
        (LSTM, (False, 0.2, "tanh")),
        (LSTM, (False, 0, "relu")),
        (GRU, (True, 0, "tanh")),
        (GRU, (True, 0.2, "relu")),
        (GRU, (False, 1 / 6, "linear")),
    ],
)
@pytest.mark.parametrize("hidden", [3, 11])
def test_imported_equations(kind, variant, hidden):
    check([stack(kind, 3, hidden, 2, variant, bidirectional=True), dense(2 * hidden, 2)])


def test_an_initial_state():
    layers = [stack(LSTM, 3, 5, 2, bidirectional=True), stack(GRU, 10, 3), dense(3, 1)]
    rng = np.random.default_rng(0)
    check(layers, state=[tuple(rng.normal(size=(2, 4, 5))), rng.normal(size=(1, 3))])


@pytest.mark.parametrize("output", ["final", "sequence"])
@pytest.mark.parametrize("option", [{"dropout": 0.4}, {"input_noise": 0.5}])
def test_gradients_under_dropout_and_noise_match_finite_differences(option, output):
    targets = np.ones((13, 4, 6) if output == "sequence" else (13, 6))
    examples = Examples(X, targets, LENGTHS - 1)

    def nudged(nudge, **options):
        chain = Chain(deep_chain(), output)
        chain.parameters[chain.trained_places()[5]] += nudge
        chain.native.pack()
        return loss_and_gradient(chain, Loss(), examples, **options)

    loss, gradient = nudged(0, **option)
    above, below = (nudged(nudge, **option)[0] for nudge in (1e-5, -1e-5))
    assert gradient[5] == pytest.approx((above - below) / 2e-5, rel=1e-4) != 0
    assert loss != nudged(0)[0]
