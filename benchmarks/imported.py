"""Whole models, exported by PyTorch, beside ONNX Runtime on the same file. Shapes are (B, T)."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import nn

import tinyml
from benchmarks.harness import Table, median_times

FEATURES = 5
SHAPES = [(1, 12), (1, 96), (64, 96), (1024, 48)]


class Model(nn.Module):
    def __init__(self, rnn: nn.RNNBase, *head: nn.Module, every_step: bool = False) -> None:
        super().__init__()
        self.rnn, self.head, self.every_step = rnn, nn.Sequential(*head), every_step
        self.mean, self.deviation = torch.randn(FEATURES), torch.rand(FEATURES) + 1

    def forward(self, x: torch.Tensor, *state: torch.Tensor) -> Any:
        """With a state, the next state too: the form in which ONNX Runtime can stream."""
        first = state[0] if len(state) == 1 else state or None
        y, last = self.rnn((x - self.mean) / self.deviation, first)
        y = self.head(y if self.every_step else y[:, -1])
        return (y, last) if state else y


def models() -> dict[str, Model]:
    torch.manual_seed(0)
    first = {"batch_first": True}
    return {
        "LSTM 8, Dense": Model(nn.LSTM(FEATURES, 8, **first), nn.Linear(8, 1)),
        "LSTM 32, Dense": Model(nn.LSTM(FEATURES, 32, **first), nn.Linear(32, 1)),
        "GRU 20, 2 Dense, softmax": Model(
            nn.GRU(FEATURES, 20, **first),
            *(nn.Linear(20, 16), nn.ReLU(), nn.Linear(16, 5), nn.Softmax(-1)),
        ),
        "2 LSTM 64, Dense": Model(nn.LSTM(FEATURES, 64, 2, **first), nn.Linear(64, 12)),
        "Two-way GRU 16, Dense each step": Model(
            nn.GRU(FEATURES, 16, bidirectional=True, **first), nn.Linear(32, 3), every_step=True
        ),
    }


def exported(model: Model, inputs: dict[str, np.ndarray], path: Path) -> Any:
    """A session on the model's export at these very shapes, which suits ONNX Runtime best."""
    example = tuple(map(torch.tensor, inputs.values()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), example, path, input_names=list(inputs), dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def add_batch(table: Table, name: str, model: Model, shape: tuple[int, int], path: Path) -> None:
    feed = {"x": (x := np.random.default_rng(0).normal(size=(*shape, FEATURES)).astype("f4"))}
    session, network = exported(model, feed, path), tinyml.from_onnx(path)
    np.testing.assert_allclose(network.predict(x), session.run(None, feed)[0], rtol=0, atol=1e-5)
    calls = {"tinyml": lambda: network.predict(x), "ONNX Runtime": lambda: session.run(None, feed)}
    layer = network.layers[1]
    times = median_times(calls | {"layer": lambda: layer(x)})
    share = times["tinyml"] / times.pop("layer")
    table.add(f"{name}, {shape}", times, f"{share:.2f} of its recurrent layer's own time")


def add_step(table: Table, name: str, model: Model, path: Path) -> None:
    reading = np.random.default_rng(0).normal(size=FEATURES).astype("f4")
    feed = {"x": reading[None, None]}
    exported(model, feed, path)
    stream = tinyml.from_onnx(path).stream(window=None)
    states = ["h", "c"][: 1 + isinstance(model.rnn, nn.LSTM)]
    feed |= dict.fromkeys(states, np.zeros((model.rnn.num_layers, 1, model.rnn.hidden_size), "f4"))
    session = exported(model, feed, path)

    def peer_step() -> Any:
        y, *state = session.run(None, feed)
        feed.update(zip(states, state, strict=True))
        return y

    for _ in range(3):
        np.testing.assert_allclose(stream.step(reading), peer_step()[0], rtol=0, atol=1e-5)
    calls = {"tinyml": lambda: stream.step(reading), "ONNX Runtime": peer_step}
    table.add(name, median_times(calls))


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        with Table("Imported models, float32", "the layers' mean 2.5×, none under 1.3×") as table:
            for name, model in models().items():
                for shape in SHAPES:
                    add_batch(table, name, model, shape, path)
        with Table("Imported models, one streaming step", "10× for H ≤ 32") as table:
            for name, model in models().items():
                if not model.rnn.bidirectional:
                    add_step(table, name, model, path)
