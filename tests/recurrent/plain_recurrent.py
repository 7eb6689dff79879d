"""The equations in plain NumPy and float64, one row and one step at a time."""

import numpy as np

from tinyml.models.layers.recurrent import PYTORCH

ACTIVATIONS = {"tanh": np.tanh, "relu": lambda z: np.maximum(z, 0), "linear": lambda z: z}


def step(x, h, c, wx, wh, bx, bh, variant):
    squash, slope = ACTIVATIONS[variant.activation], variant.gate_slope

    def gate(z):
        return np.clip(slope * z + 0.5, 0, 1) if slope else 0.5 + 0.5 * np.tanh(z / 2)

    if len(wh) == 4 * len(h):
        i, f, g, o = np.split(wx @ x + bx + wh @ h + bh, 4)
        c = gate(f) * c + gate(i) * squash(g)
        return gate(o) * squash(c), c
    (xr, xz, xg), (hr, hz, hg) = np.split(wx @ x + bx, 3), np.split(wh @ h + bh, 3)
    r, z = gate(xr + hr), gate(xz + hz)
    g = squash(xg + (np.split(wh @ (r * h) + bh, 3)[2] if variant.reset_before else r * hg))
    return (1 - z) * g + z * h, c


def run(weights, x, state=None, lengths=None, variant=PYTORCH):
    """The output and (h, c), for (T, B, D) input. A GRU's c is just passed along."""
    weights = {name: np.asarray(value, np.float64) for name, value in weights.items()}
    suffixes = ["", "_reverse"] if "weight_ih_l0_reverse" in weights else [""]
    layers, hidden = len(weights) // 4 // len(suffixes), weights["weight_hh_l0"].shape[1]
    steps, batch, _ = x.shape
    h, c = both = np.zeros((2, layers * len(suffixes), batch, hidden))
    both[:] = 0 if state is None else np.asarray(state)
    for layer in range(layers):
        y = np.zeros((steps, batch, len(suffixes), hidden))
        for reverse, suffix in enumerate(suffixes):
            names = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
            tensors = [weights[f"{name}_l{layer}{suffix}"] for name in names]
            for row in range(batch):
                at = layer * len(suffixes) + reverse, row
                for t in range(steps if lengths is None else lengths[row])[:: -1 if reverse else 1]:
                    h[at], c[at] = step(x[t, row], h[at], c[at], *tensors, variant)
                    y[t, row, reverse] = h[at]
        x = y.reshape(steps, batch, len(suffixes) * hidden)
    return x, (h, c)


def random_state(layer, rng, *batch):
    shape = (layer.num_layers * (1 + layer.bidirectional), *batch, layer.hidden_size)
    h, c = rng.uniform(-1, 1, (2, *shape)).astype(layer.dtype)
    return (h, c) if type(layer).__name__ == "LSTM" else h


def assert_close(found, expected, dtype, scale=1):
    """Within 1e-12 in float64 and 1e-5 in float32."""
    tolerance = scale * (1e-12 if np.dtype(dtype) == np.float64 else 1e-5)
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)
