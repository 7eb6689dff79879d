"""Small PyTorch models, written in the ways that users write them."""

import warnings

import pytest

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


class Model(nn.Module):
    """`body(self, x)`, with the given modules and parameters."""

    def __init__(self, body, time_major=False, **parts):
        super().__init__()
        self.body, self.time_major = body, time_major
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.body(self, x)


def lstm(**options):
    return nn.LSTM(3, 5, batch_first=True, **options)


def gru(**options):
    return nn.GRU(3, 5, batch_first=True, **options)


def parameter(*shape):
    return nn.Parameter(torch.rand(*shape) + 0.5)


def zero_state(m, x):
    zeros = torch.zeros(2, x.size(0), 5)
    return m.fc(m.rnn(x, (zeros, zeros))[0][:, -1, :])


def learnt_state(m, x):
    state = m.h.expand(-1, x.size(0), -1).contiguous(), m.c.repeat(1, x.size(0), 1)
    return m.fc(m.rnn(x, state)[1][0][-1])


def both_ends(m, x):
    y = m.rnn(x)[0]
    return m.fc(torch.cat([y[:, 0, 5:], y[:, -1, :5]], 1))


def joined_states(m, x):
    h = m.rnn(x)[1][0]
    return m.fc(torch.cat([h[-2], h[-1]], 1)).softmax(1)


def rows_of_steps(m, x):
    y = m.rnn(x)[0]
    return m.fc(y.reshape(-1, 5)).view(x.size(0), x.size(1), -1)


def summed_halves(m, x):
    y = m.rnn(x)[0]
    return m.fc(y[..., :5] + y[..., 5:])


def with_norm():
    norm = nn.BatchNorm1d(5)
    norm.running_mean.normal_(), norm.running_var.uniform_(0.5, 2), norm.bias.data.normal_()
    head = nn.Sequential(norm, nn.Dropout(), nn.Linear(5, 4), nn.GELU(), nn.Linear(4, 4), nn.SiLU())
    return Model(lambda m, x: m.head(m.rnn(x)[0][:, -1]), rnn=gru(), head=head)


MODELS = {
    "bare LSTM": lambda: Model(lambda m, x: m.rnn(x), True, rnn=nn.LSTM(3, 5, 2)),
    "bare two-way GRU": lambda: Model(
        lambda m, x: m.rnn(x), rnn=gru(bidirectional=True, num_layers=2)
    ),
    "zero state": lambda: Model(zero_state, rnn=lstm(num_layers=2), fc=nn.Linear(5, 2)),
    "learnt state": lambda: Model(
        learnt_state,
        rnn=lstm(num_layers=2),
        fc=nn.Linear(5, 2),
        h=parameter(2, 1, 5),
        c=parameter(2, 1, 5),
    ),
    "time major": lambda: Model(
        lambda m, x: m.fc(m.rnn(x)[0][-1]), True, rnn=nn.GRU(3, 5, bias=False), fc=nn.Linear(5, 2)
    ),
    "two-way last step": lambda: Model(
        lambda m, x: m.fc(m.rnn(x)[0][:, -1]), rnn=lstm(bidirectional=True), fc=nn.Linear(10, 2)
    ),
    "backward state only": lambda: Model(
        lambda m, x: m.fc(m.rnn(x)[1][-1]), rnn=gru(bidirectional=True), fc=nn.Linear(5, 2)
    ),
    "both ends": lambda: Model(both_ends, rnn=gru(bidirectional=True), fc=nn.Linear(10, 2)),
    "joined states": lambda: Model(
        joined_states, rnn=lstm(bidirectional=True, num_layers=2), fc=nn.Linear(10, 3)
    ),
    "flattened states": lambda: Model(
        lambda m, x: m.fc(m.rnn(x)[1].transpose(0, 1).flatten(1)).log_softmax(-1),
        rnn=gru(bidirectional=True),
        fc=nn.Linear(10, 3),
    ),
    "viewed state": lambda: Model(
        lambda m, x: m.fc(m.rnn(x)[1][0].view(-1, 5).relu()), rnn=lstm(), fc=nn.Linear(5, 1)
    ),
    "head before the pick": lambda: Model(
        lambda m, x: m.fc(m.rnn(x)[0]).sigmoid()[:, -1:], rnn=lstm(), fc=nn.Linear(5, 2)
    ),
    "squeezed": lambda: Model(
        lambda m, x: m.fc(m.rnn(x)[0][:, x.size(1) - 1]).squeeze(-1), rnn=gru(), fc=nn.Linear(5, 1)
    ),
    "normalised": lambda: Model(
        lambda m, x: m.fc(m.rnn((x - m.mean) / m.std)[0]) * m.std[0] + m.mean[0],
        rnn=lstm(),
        fc=nn.Linear(5, 2),
        mean=parameter(3),
        std=parameter(3),
    ),
    "mixed cells": lambda: Model(
        lambda m, x: m.second(m.rnn(functional.leaky_relu(m.fc(x[..., 1:]), 0.3))[0].tanh())[0],
        fc=nn.Linear(2, 3),
        rnn=lstm(),
        second=nn.GRU(5, 4, batch_first=True),
    ),
    "rows of steps": lambda: Model(rows_of_steps, rnn=gru(), fc=nn.Linear(5, 2)),
    "summed halves": lambda: Model(summed_halves, rnn=lstm(bidirectional=True), fc=nn.Linear(5, 2)),
    "deep head": with_norm,
}


def autoencoder(m, x):
    h, c = m.rnn(x)[1]
    return m.decoder(h[-1].unsqueeze(1).repeat(1, x.size(1), 1), (h, c))[0]


def causal_blocks(m, x):
    x = x.transpose(1, 2)
    x = (m.first(x)[:, :, :-4].relu() + m.widen(x)).relu()
    return (x + m.second(functional.pad(x, (2, 0))))[:, :, -1]


def residual(m, x):
    h = m.norm(m.rnn(x)[0][..., :3] + x)[:, -1]
    return h + m.head(h)


def pooled(m, x):
    y, h = m.rnn(x)
    return m.fc(torch.cat([y.mean(1), y.max(1)[0], y[:, -1], h[0], h[1]], 1))


def front():
    layers = [nn.Conv1d(3, 6, 4, padding="same"), nn.BatchNorm1d(6), nn.PReLU(6)]
    layers += [nn.Conv1d(6, 3, 2, 2, groups=3), nn.AvgPool1d(3, 1, 1)]
    return nn.Sequential(*layers, nn.MaxPool1d(2, ceil_mode=True))


def spelled_out():
    names = nn.Softplus(2), nn.Softsign(), nn.GELU(), nn.GELU("tanh"), nn.LayerNorm(5)
    return nn.Sequential(*(it for name in names for it in (nn.Linear(5, 5), name)))


def after_gru(body, **parts):
    return lambda: Model(
        lambda m, x: body(m, m.rnn(x)[0]), rnn=gru(), **{k: v() for k, v in parts.items()}
    )


# These work along the steps, at any length.
ALONG_STEPS = {
    "autoencoder": lambda: Model(autoencoder, rnn=lstm(), decoder=nn.LSTM(5, 5, batch_first=True)),
    "reversed decoder": lambda: Model(
        lambda m, x: m.decoder(x.flip(1), m.rnn(x)[1])[0], rnn=gru(), decoder=gru()
    ),
    "convolved": lambda: Model(
        lambda m, x: m.rnn(m.front(x.transpose(1, 2)).transpose(1, 2))[0], front=front(), rnn=gru()
    ),
    "causal blocks": lambda: Model(
        causal_blocks,
        first=nn.Conv1d(3, 4, 3, padding=4, dilation=2),
        widen=nn.Conv1d(3, 4, 1),
        second=nn.Conv1d(4, 4, 3),
    ),
    "residual": lambda: Model(residual, rnn=gru(), norm=nn.LayerNorm(3), head=nn.Linear(3, 3)),
    "pooled": lambda: Model(pooled, rnn=gru(bidirectional=True), fc=nn.Linear(40, 2)),
    "less its last value": lambda: Model(
        lambda m, x: m.rnn(x - x[:, -1:])[0][:, -1] + x[:, -1, :1], rnn=gru()
    ),
    "plain RNN": lambda: Model(
        lambda m, x: m.rnn(x)[0][:, -1], rnn=nn.RNN(3, 5, 2, "relu", batch_first=True)
    ),
    "last steps": after_gru(lambda m, y: m.fc(y[:, -3:]).squeeze(-1), fc=lambda: nn.Linear(5, 1)),
    "third step": after_gru(lambda m, y: y[:, 2]),
    "two heads": after_gru(
        lambda m, y: (y[:, -1].relu(), m.fc(y[:, -1])), fc=lambda: nn.Linear(5, 2)
    ),
    "spelled out": after_gru(lambda m, y: m.head(9 * y[:, -1]), head=spelled_out),
}
# These are right for 7 steps alone.
OF_ONE_LENGTH = {
    "flattened": after_gru(
        lambda m, y: m.fc(y.flatten(1)).view(-1, 6, 2).softmax(-1), fc=lambda: nn.Linear(35, 12)
    ),
    "across the steps": after_gru(
        lambda m, y: m.fc(y.transpose(1, 2)).transpose(1, 2), fc=lambda: nn.Linear(7, 4)
    ),
    "step by step": after_gru(
        lambda m, y: torch.stack([m.fc(it).tanh() for it in y.unbind(1)], 1),
        fc=lambda: nn.Linear(5, 2),
    ),
    "widened": after_gru(
        lambda m, y: m.up(y.transpose(1, 2)), up=lambda: nn.ConvTranspose1d(5, 2, 5, 2, 1, 1)
    ),
    "summed": after_gru(lambda m, y: y.sum(1)),
    "with positions": after_gru(lambda m, y: y + m.places, places=lambda: parameter(7, 5)),
}


def export(model, example, path, dynamic=False, dynamo=False, **options):
    if dynamic and dynamo:
        options["dynamic_shapes"] = (dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC),)
    elif dynamic:
        options |= {"input_names": ["x"], "dynamic_axes": {"x": {0: "first", 1: "second"}}}
    arguments = example if isinstance(example, tuple) else (example,)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), arguments, path, dynamo=dynamo, verbose=False, **options)
    return path


def example_for(model, batch, steps):
    return torch.randn((steps, batch, 3) if model.time_major else (batch, steps, 3))


def flat(outputs):
    if isinstance(outputs, tuple | list):
        return [array for part in outputs for array in flat(part)]
    return [outputs.detach().numpy() if hasattr(outputs, "detach") else outputs]
