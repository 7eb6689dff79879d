"""One training epoch through `fit`. Shapes are (T, B, D, H).

Every side starts from the same weights and takes the same AdamW steps on the same batches, with
clipping. The peers are given normalised data; tinyml normalises inside its time.

The peers' set-up and compilation are not timed. tinyml's set-up is: a fit of ten epochs, the fewest
that the default patience allows, shares it, and the notes give a fit of one epoch.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import tinyml
from benchmarks import recurrent_peers as peers
from benchmarks.forward import peak_flops
from benchmarks.harness import Table, median_times

SHAPES = [(96, 64, 5, 16), (96, 64, 5, 32), (96, 64, 5, 64), (24, 32, 3, 8), (48, 37, 7, 50)]
TARGETS = {"float32": "mean 3.5×", "float64": "mean 4×"}
BATCHES, EPOCHS, RATE, DECAY = 6, 10, 0.005, 0.01


def _pytorch_epoch(model: Any, batches: list[tuple[Any, Any]]) -> peers.Call:
    _, layer, dense = model.layers
    rnn = peers.torch_module(layer).train()
    head = [torch.tensor(part, requires_grad=True) for part in (dense.weight, dense.bias)]
    parameters = [*rnn.parameters(), *head]
    optimiser = torch.optim.AdamW(parameters, RATE, weight_decay=DECAY, fused=True)
    tensors = [(torch.tensor(x), torch.tensor(y)) for x, y in batches]

    def epoch() -> float:
        total = 0.0
        for x, y in tensors:
            predicted = torch.nn.functional.linear(rnn(x)[0][-1], *head)
            loss = torch.nn.functional.mse_loss(predicted, y)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
            optimiser.step()
            total += loss.item()
        return total / BATCHES

    return epoch


def _jax_epoch(model: Any, batches: list[tuple[Any, Any]], hoisted: bool) -> peers.Call:
    def loss_of(weights: list[Any], x: Any, y: Any) -> Any:
        h = peers.jax_scan(weights[:4], x, hoisted)[-1]
        return jnp.mean((h @ weights[4].T + weights[5] - y) ** 2)

    def step(state: Any, batch: Any) -> tuple[Any, Any]:
        weights, means, squares, count = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, *batch)
        clip = jnp.minimum(1, 1 / (jnp.sqrt(sum(jnp.sum(g * g) for g in gradients)) + 1e-6))
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * clip * g, means, gradients)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * (clip * g) ** 2, squares, gradients)

        def moved(w: Any, m: Any, v: Any) -> Any:
            size = jnp.sqrt(v / (1 - 0.999**count)) + 1e-8
            return w - RATE * (DECAY * w + m / (1 - 0.9**count) / size)

        return (jax.tree.map(moved, weights, means, squares), means, squares, count + 1), loss

    _, layer, dense = model.layers
    weights = [*peers.jax_tensors(layer), jnp.array(dense.weight), jnp.array(dense.bias)]
    zeros = jax.tree.map(jnp.zeros_like, weights)
    start = weights, zeros, zeros, jnp.ones((), dense.dtype)
    data = tuple(jnp.array(part) for part in zip(*batches, strict=True))
    epoch = jax.jit(lambda state, data: jax.lax.scan(step, state, data))
    return lambda: float(epoch(start, data)[1].mean())


def _times(cell: str, dtype: str, shape: tuple[int, ...]) -> dict[str, float]:
    steps, batch, inputs, hidden = shape
    X = np.random.default_rng(0).normal(20, 3, (BATCHES * batch, steps, inputs)).astype(dtype)
    y = X[:, -3:, :1].sum(axis=1)
    ours = tinyml.SequenceRegressor(
        cell,
        hidden,
        batch_size=batch,
        learning_rate=RATE,
        weight_decay=DECAY,
        schedule="constant",
        early_stopping=False,
        shuffle=False,
        dtype=dtype,
        random_state=0,
    )
    start = ours.set_params(max_epochs=0).fit(X, y)._model
    scaled = ((X - start.scaling[0]) * start.scaling[1]).astype(dtype).swapaxes(0, 1)
    inputs_by_batch = map(np.ascontiguousarray, np.split(scaled, BATCHES, axis=1))
    batches = list(zip(inputs_by_batch, np.split((y - y.mean()) / y.std(), BATCHES), strict=True))
    calls = {
        "tinyml": lambda: ours.set_params(max_epochs=EPOCHS).fit(X, y).loss_curve_[0],
        "one epoch": lambda: ours.set_params(max_epochs=1).fit(X, y).loss_curve_[0],
        "PyTorch": _pytorch_epoch(start, batches),
        "JAX": _jax_epoch(start, batches, hoisted=False),
        "JAX (hoisted)": _jax_epoch(start, batches, hoisted=True),
    }
    losses = {name: call() for name, call in calls.items()}
    assert np.allclose(list(losses.values()), losses["tinyml"], rtol=1e-4), losses
    times = median_times(calls, rounds=3)
    return times | {"tinyml": times["tinyml"] / EPOCHS}


def _multiply_adds(cell: str, shape: tuple[int, ...]) -> int:
    """In an epoch: the gates, their weights' gradient, and the gradient for the state."""
    steps, batch, inputs, hidden = shape
    columns = hidden * {"lstm": 4, "gru": 3}[cell]
    return BATCHES * batch * steps * columns * (2 * (inputs + hidden) + hidden)


def run() -> None:
    for cell, (dtype, target) in itertools.product(("lstm", "gru"), TARGETS.items()):
        with Table(f"{cell.upper()} epoch of {BATCHES} batches, {dtype}", target) as table:
            for shape in SHAPES:
                times = _times(cell, dtype, shape)
                alone, ours = times.pop("one epoch"), times["tinyml"]
                peer = min(time for name, time in times.items() if name != "tinyml")
                share = 2 * _multiply_adds(cell, shape) / ours / peak_flops(dtype)
                notes = f"{share:.0%} of peak; {peer / alone:.2f}× as a fit of one epoch"
                table.add(str(shape), times, f"{notes}; {times['PyTorch'] / ours:.1f}× PyTorch")
