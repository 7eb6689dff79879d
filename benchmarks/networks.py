"""Windowed streams, and layers beyond the recurrent and dense ones, beside ONNX Runtime.

Each model is exported by PyTorch at the very shape that is timed. Shapes are (B, T, D).
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import tinyml
from benchmarks.harness import Table, median_times

WINDOWED, OTHER_WINDOWED, LAYERS = (
    "A windowed stream's step, against the whole window",
    "The same, for networks that replay their window",
    "Convolution, pooling, normalisation and blocks",
)
TARGETS = {WINDOWED: "3×", OTHER_WINDOWED: "3×", LAYERS: "1×"}
Case = tuple[str, str, tuple[int, int, int], Path]


def exported_cases(folder: Path) -> Iterator[Case]:
    import warnings

    import torch
    from torch import nn

    class Model(nn.Module):
        def __init__(self, body: Callable[..., Any], *parts: nn.Module) -> None:
            super().__init__()
            self.body, self.parts = body, nn.ModuleList(parts)

        def forward(self, x: torch.Tensor) -> Any:
            return self.body(x, *self.parts)

    def lstm(*sizes: int, **options: Any) -> nn.Module:
        return nn.LSTM(*sizes, batch_first=True, **options)

    def last_step(cell: Any, inputs: int, hidden: int, layers: int = 1) -> Model:
        rnn = cell(inputs, hidden, layers, batch_first=True)
        return Model(lambda x, rnn, head: head(rnn(x)[0][:, -1]), rnn, nn.Linear(hidden, 1))

    def along_steps(*layers: nn.Module) -> Model:
        return Model(lambda x, it: it(x.transpose(1, 2)).transpose(1, 2), nn.Sequential(*layers))

    def convolved(inputs: int) -> Model:
        front = along_steps(nn.Conv1d(inputs, 64, 3), nn.ReLU(), nn.MaxPool1d(2))
        return Model(lambda x, front, rest: rest(front(x)), front, last_step(nn.LSTM, 64, 50))

    def autoencoder(inputs: int) -> Model:
        def body(x: Any, encoder: Any, decoder: Any, head: Any) -> Any:
            return head(decoder(encoder(x)[1][0][-1][:, None].repeat(1, x.size(1), 1))[0])

        return Model(body, lstm(inputs, 32), lstm(32, 32), nn.Linear(32, inputs))

    def two_way(inputs: int) -> Model:
        rnn = lstm(inputs, 32, bidirectional=True)
        return Model(lambda x, rnn, head: head(rnn(x)[0].mean(1)), rnn, nn.Linear(64, 1))

    def normalised_block(inputs: int) -> Model:
        def body(x: Any, widen: Any, rnn: Any, norm: Any, head: Any) -> Any:
            return head(norm(rnn(y := widen(x))[0] + y)[:, -1])

        return Model(body, nn.Linear(inputs, 48), lstm(48, 48), nn.LayerNorm(48), nn.Linear(48, 1))

    def dilated_blocks(inputs: int) -> Model:
        def body(x: Any, widen: Any, *blocks: Any) -> Any:
            y = widen(x.transpose(1, 2))
            for block in blocks:
                y = (y + block(y)[:, :, : -block.padding[0]].relu()).relu()
            return y[:, :, -1]

        blocks = (nn.Conv1d(32, 32, 3, dilation=d, padding=2 * d) for d in (1, 2, 4))
        return Model(body, nn.Conv1d(inputs, 32, 1), *blocks)

    def flattened(inputs: int, steps: int) -> Model:
        head = nn.Linear(20 * steps, 4)
        return Model(lambda x, rnn, head: head(rnn(x)[0].flatten(1)), lstm(inputs, 20), head)

    torch.manual_seed(0)
    cases = [
        (WINDOWED, f"{layers} {cell.__name__} {hidden}", (1, steps, inputs), model)
        for cell in (nn.LSTM, nn.GRU)
        for steps, inputs, hidden, layers in [
            (5, 4, 64, 2), (12, 1, 8, 1), (24, 5, 32, 1), (60, 1, 50, 2), (96, 5, 64, 1),
            (30, 14, 128, 2), (300, 7, 20, 1), (50, 64, 256, 1),
        ]
        for model in [last_step(cell, inputs, hidden, layers)]
    ]  # fmt: skip
    cases.append((WINDOWED, "LSTM block, LayerNorm", (1, 48, 6), normalised_block(6)))
    cases.append((WINDOWED, "Dilated blocks", (1, 48, 6), dilated_blocks(6)))
    whole = {
        "Conv1D, pooling, LSTM": convolved,
        "Autoencoder": autoencoder,
        "Two-way, mean": two_way,
    }
    cases += [(OTHER_WINDOWED, name, (1, 48, 6), make(6)) for name, make in whole.items()]
    whole |= {"LSTM block, LayerNorm": normalised_block, "Dilated blocks": dilated_blocks}
    for rows, steps in (1, 30), (256, 100):
        models = {name: (6, make(6)) for name, make in whole.items()}
        models |= {
            "LSTM, Flatten": (6, flattened(6, steps)),
            "Conv1D 8, size 5": (1, along_steps(nn.Conv1d(1, 8, 5, padding=2), nn.ReLU())),
            "Conv1D 64, size 3": (6, along_steps(nn.Conv1d(6, 64, 3), nn.ReLU())),
            "Conv1D 128, size 3": (64, along_steps(nn.Conv1d(64, 128, 3), nn.ReLU())),
            "Conv1D 40, stride 2": (24, along_steps(nn.Conv1d(24, 40, 7, 2, 3))),
            "Max pooling": (64, along_steps(nn.MaxPool1d(2))),
            "Mean of all steps": (64, Model(lambda x: x.mean(1))),
            "LayerNorm": (50, nn.LayerNorm(50)),
        }
        cases += [(LAYERS, name, (rows, steps, width), it) for name, (width, it) in models.items()]
    for number, (title, name, shape, model) in enumerate(cases):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            example, path = (torch.zeros(shape),), folder / f"{number}.onnx"
            torch.onnx.export(model.eval(), example, path, input_names=["x"], dynamo=False)
        yield title, name, shape, path


def times(case: Case, rounds: int = 7) -> dict[str, float]:
    title, _, shape, path = case
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session, network = onnxruntime.InferenceSession(path, options), tinyml.from_onnx(path)
    feed = {"x": (x := np.random.default_rng(0).normal(size=shape).astype("f4"))}
    (expected,) = session.run(None, feed)
    if title == LAYERS:
        found, ours = network.predict(x), lambda: network.predict(x)
    else:
        stream, reading = network.stream(), x[0, -1]
        found, ours = [[stream.step(it) for it in x[0]][-1]], lambda: stream.step(reading)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
    return median_times({"tinyml": ours, "ONNX Runtime": lambda: session.run(None, feed)}, rounds)


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cases = list(exported_cases(Path(folder)))
        for title, target in TARGETS.items():
            with Table(title, target) as table:
                for case in cases:
                    if case[0] == title:
                        table.add(f"{case[1]}, {case[2]}", times(case))
