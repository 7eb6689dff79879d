"""A chain of tinyml's layers, step by step in PyTorch, whose autograd then gives the gradients."""

import numpy as np
import pytest

from tinyml import LSTM, Dense, Rescale

torch = pytest.importorskip("torch")
F = torch.nn.functional
torch.set_num_threads(1)

ACTIVATIONS = {
    "linear": lambda x, _: x,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
    "hard_sigmoid": lambda x, alpha: (alpha * x + 0.5).clamp(0, 1),
    "gelu_tanh": lambda x, _: F.gelu(x, approximate="tanh"),
    "exponential": lambda x, _: x.exp(),
    "softmax": lambda x, _: x.softmax(-1),
    "log_softmax": lambda x, _: x.log_softmax(-1),
}


def activate(name, alpha, x):
    return ACTIVATIONS[name](x, alpha) if name in ACTIVATIONS else getattr(F, name)(x)


def cell_step(layer, tensors, x, h, c):
    reset_before, slope, squash = layer.variant
    weight_ih, weight_hh, bias_ih, bias_hh = tensors

    def gate(z):
        return activate("hard_sigmoid", slope, z) if slope else z.sigmoid()

    own, recurrent = weight_ih @ x + bias_ih, weight_hh @ h + bias_hh
    if isinstance(layer, LSTM):
        i, f, g, o = (own + recurrent).chunk(4)
        c = gate(f) * c + gate(i) * activate(squash, None, g)
        return gate(o) * activate(squash, None, c), c
    reset, update, _ = gate(own + recurrent).chunk(3)
    if reset_before:
        from_state = (weight_hh @ (reset * h) + bias_hh).chunk(3)[2]
    else:
        from_state = reset * recurrent.chunk(3)[2]
    return update * h + (1 - update) * activate(squash, None, own.chunk(3)[2] + from_state), c


def run_stack(layer, tensors, x, state):
    """Every step's output and the final one, for one sequence."""
    directions = 1 + layer.bidirectional
    shape = -1, layer.num_layers * directions, layer.hidden_size
    first = torch.tensor(np.zeros((2, *shape[1:])) if state is None else np.reshape(state, shape))
    for number in range(layer.num_layers):
        outputs = []
        for index in range(number * directions, (number + 1) * directions):
            h, c, steps = first[0, index], first[-1, index], []
            reverse = index % directions
            for reading in x.flip(0) if reverse else x:
                h, c = cell_step(layer, tensors[4 * index : 4 * index + 4], reading, h, c)
                steps.append(h)
            outputs.append((torch.stack(steps[::-1] if reverse else steps), h))
        x, final = (torch.cat(parts, -1) for parts in zip(*outputs, strict=True))
    return x, final


class TorchChain:
    def __init__(self, layers, output="final", initial_state=None):
        self.layers, self.output = layers, output
        self.recurrent = [it for it in layers if not isinstance(it, Dense | Rescale)]
        self.states = initial_state or [None] * len(self.recurrent)
        self.tensors = [
            [torch.tensor(np.float64(it), requires_grad=True) for it in self._weights(layer)]
            for layer in layers
        ]

    @staticmethod
    def _weights(layer):
        if isinstance(layer, Rescale):
            return []
        return (layer.state_dict() if isinstance(layer, Dense) else layer._tensors()).values()

    def __call__(self, sequence):
        x = torch.tensor(np.float64(sequence))
        if not self.recurrent and self.output != "sequence":
            x = x[-1]
        for layer, tensors in zip(self.layers, self.tensors, strict=True):
            if isinstance(layer, Rescale):
                mean, factor, offset = map(torch.tensor, (layer.mean, layer.factor, layer.offset))
                x = activate(layer.activation, layer.alpha, (x - mean) * factor + offset)
            elif isinstance(layer, Dense):
                x = activate(layer.activation, layer.alpha, F.linear(x, *tensors))
            else:
                x, final = run_stack(layer, tensors, x, self.states[self.recurrent.index(layer)])
                if layer is self.recurrent[-1]:
                    x = {"final": final, "last": x[-1], "sequence": x}[self.output]
        return x

    def gradient(self, loss, freeze=0):
        tensors = [tensor for own in self.tensors[freeze:] for tensor in own]
        return torch.cat([it.ravel() for it in torch.autograd.grad(loss, tensors)]).numpy()
