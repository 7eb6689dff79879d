import numpy as np
import pytest
from conversion.torch_models import (
    ALONG_STEPS,
    MODELS,
    OF_ONE_LENGTH,
    Model,
    example_for,
    export,
    flat,
    gru,
    lstm,
    nn,
    torch,
)

import tinyml

pytest.importorskip("onnx")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_agree(network, model, x):
    for found, expected in zip(flat(network.predict(x)), flat(model(x)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-6, strict=True)


@pytest.mark.parametrize(("batch", "steps", "dynamic"), [(4, 7, True), (1, 7, False)])
@pytest.mark.parametrize("name", MODELS)
def test_the_tracing_exporter(name, batch, steps, dynamic, tmp_path):
    model = MODELS[name]()
    example = example_for(model, batch, steps)
    network = tinyml.from_onnx(export(model, example, tmp_path / "model.onnx", dynamic))
    assert_agree(network, model, example)
    assert_agree(network, model, example_for(model, 6, 9))


@pytest.mark.parametrize(
    ("name", "dynamic"), [("joined states", True), ("time major", True), ("normalised", False)]
)
def test_the_dynamo_exporter(name, dynamic, tmp_path):
    pytest.importorskip("onnxscript")
    model = MODELS[name]()
    path = export(model, example_for(model, 4, 7), tmp_path / "model.onnx", dynamic, dynamo=True)
    assert_agree(tinyml.from_onnx(path), model, example_for(model, 6, 9))


@pytest.mark.parametrize(("opset", "dynamic"), [(12, False), (17, True)])
@pytest.mark.parametrize("name", ALONG_STEPS)
def test_layers_that_work_along_the_steps(name, opset, dynamic, tmp_path):
    model, x = ALONG_STEPS[name](), torch.randn(1 + dynamic, 7, 3)
    path = export(model, x, tmp_path / "model.onnx", dynamic, opset_version=opset)
    network = tinyml.from_onnx(path)
    assert network.window == (None if dynamic else 7)
    assert_agree(network, model, torch.randn(5, 10 if dynamic else 7, 3))


@pytest.mark.parametrize("name", OF_ONE_LENGTH)
def test_a_graph_of_one_length_is_refused_at_another(name, tmp_path):
    model = OF_ONE_LENGTH[name]()
    network = tinyml.from_onnx(export(model, torch.randn(1, 7, 3), tmp_path / "model.onnx"))
    assert_agree(network, model, torch.randn(5, 7, 3))
    assert len(network.layers) < 7
    for attempt in (
        lambda: network.predict(torch.randn(5, 8, 3)),
        lambda: network.stream(window=8),
    ):
        with pytest.raises(ValueError, match="exported for exactly 7 steps"):
            attempt()


@pytest.mark.parametrize("name", ["plain RNN", "last steps"])
def test_an_example_of_one_step_proves_nothing_about_more(name, tmp_path):
    """The newer exporter unrolls the one, and drops the other's slice."""
    pytest.importorskip("onnxscript")
    model, x = ALONG_STEPS[name](), torch.randn(1, 1, 3)
    assert_agree(
        tinyml.from_onnx(export(model, x, tmp_path / "old.onnx")), model, torch.randn(2, 5, 3)
    )
    network = tinyml.from_onnx(export(model, x, tmp_path / "new.onnx", dynamo=True))
    assert_agree(network, model, torch.randn(2, 1, 3))
    with pytest.raises(ValueError, match="exported for exactly 1 step"):
        network.predict(torch.randn(2, 5, 3))


def test_a_slice_that_the_dynamo_exporter_drops_is_noticed(tmp_path):
    pytest.importorskip("onnxscript")
    model = ALONG_STEPS["last steps"]()
    network = tinyml.from_onnx(
        export(model, torch.randn(1, 3, 3), tmp_path / "m.onnx", dynamo=True)
    )
    with pytest.raises(ValueError, match="exported for exactly 3 steps"):
        network.predict(torch.randn(2, 5, 3))


def test_the_dynamo_exporters_activations(tmp_path):
    pytest.importorskip("onnxscript")
    model, x = ALONG_STEPS["spelled out"](), torch.randn(2, 7, 3)
    path = export(model, x, tmp_path / "model.onnx", dynamo=True, opset_version=18)
    assert_agree(tinyml.from_onnx(path), model, x)


def test_info_lists_every_layer_and_obstacle_of_a_refused_graph(cli, tmp_path):
    model = Model(lambda m, x: m.fc(m.rnn(x.sin())[0].cos()), rnn=gru(), fc=nn.Linear(5, 2))
    status, stdout, _ = cli("info", export(model, torch.randn(4, 7, 3), tmp_path / "m.onnx", True))
    assert status == 2
    assert "takes: x (?, ?, 3)" in stdout
    assert "GRU '/rnn/GRU', hidden_size=5, weights (1, 15, 3)" in stdout
    assert "MatMul '/fc/MatMul', weights (5, 2)" in stdout
    assert [it[:23] for it in stdout.splitlines()[-2:]] == [
        "obstacle 1: node '/Sin'",
        "obstacle 2: node '/Cos'",
    ]


@pytest.mark.parametrize("opset", [9, 13])
@pytest.mark.parametrize("name", ["joined states", "squeezed", "learnt state"])
def test_older_opsets(name, opset, tmp_path):
    model = MODELS[name]()
    path = export(model, torch.randn(4, 7, 3), tmp_path / "m.onnx", True, opset_version=opset)
    assert_agree(tinyml.from_onnx(path), model, torch.randn(2, 3, 3))


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        (lambda m, x: m.rnn(x)[0], (7, 3)),
        (lambda m, x: m.rnn(x.unsqueeze(1))[0].squeeze(1), (4, 3)),
        (lambda m, x: m.rnn(m.fc(x.unsqueeze(-1)))[0][:, -1], (4, 7)),
        (lambda m, x: m.rnn(x.permute(0, 2, 1))[0].permute(0, 2, 1), (4, 3, 7)),
        (lambda m, x: m.rnn(x)[0][0, -1], (1, 7, 3)),
        (lambda m, x: m.fc(x[:, :1]).clamp(-0.5, 0.25), (4, 3)),
    ],
    ids=["unbatched", "one step", "one feature", "channels first", "no batch out", "table"],
)
def test_other_shapes_of_input_and_output(body, shape, tmp_path):
    model, x = Model(body, rnn=gru(), fc=nn.Linear(1, 3)), torch.randn(shape)
    network = tinyml.from_onnx(export(model, x, tmp_path / "model.onnx"))
    assert_agree(network, model, x)
    network.save(tmp_path / "model.tinyml")
    assert_agree(tinyml.load(tmp_path / "model.tinyml"), model, x)


def test_a_convolution_that_replicates_its_edges(tmp_path):
    class Smoother(nn.Conv1d):
        def forward(self, x):
            return super().forward(x.transpose(1, 2)).transpose(1, 2)

    model = Smoother(3, 2, 5, padding=2, padding_mode="replicate")
    network = tinyml.from_onnx(export(model, torch.randn(4, 7, 3), tmp_path / "model.onnx", True))
    assert_agree(network, model, torch.randn(2, 3, 3))


def test_float64_stays_so(tmp_path):
    model, x = MODELS["normalised"]().double(), torch.randn(4, 7, 3).double()
    found = tinyml.from_onnx(export(model, x, tmp_path / "model.onnx")).predict(x)
    np.testing.assert_allclose(found, model(x).detach().numpy(), rtol=0, atol=1e-13, strict=True)


def test_an_import_is_as_few_layers_as_its_source_and_streams(tmp_path):
    model, x = MODELS["learnt state"](), torch.randn(1, 7, 3)
    network = tinyml.from_onnx(export(model, x, tmp_path / "model.onnx"))
    assert [type(layer) for layer in network.layers] == [tinyml.LSTM, tinyml.Dense]
    stream = network.stream()
    np.testing.assert_allclose(
        [stream.step(it) for it in x[0]][-1], flat(model(x))[0][0], atol=1e-6
    )


def test_states_that_are_inputs_are_given_or_fixed(tmp_path):
    model, x, zeros = lstm(), torch.randn(4, 7, 3), torch.zeros(1, 4, 5)
    names = {"input_names": ["x", "h0", "c0"], "output_names": ["y", "h", "c"]}
    path = export(model, (x, (zeros, zeros + 1)), tmp_path / "model.onnx", **names)
    network, state = tinyml.from_onnx(path), (torch.randn(1, 4, 5), torch.randn(1, 4, 5))
    assert network.window is None
    assert_agree(network, model, x)
    for found, expected in zip(network.predict(x, state=state), flat(model(x, state)), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-6, strict=True)
    network = tinyml.from_onnx(path, fixed={"h0": 0, "c0": 1}, outputs=["y"])
    assert_agree(network, lambda x: model(x, (zeros, zeros + 1))[0], x)


def test_packed_sequences_become_lengths(tmp_path):
    class Packed(Model):
        def forward(self, x, lengths):
            y, h = self.rnn(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True))
            return nn.utils.rnn.pad_packed_sequence(y, batch_first=True)[0], h

    model, x = Packed(None, rnn=gru(bidirectional=True)), torch.randn(3, 7, 3)
    lengths = torch.tensor([7, 4, 1])
    network = tinyml.from_onnx(export(model, (x, lengths), tmp_path / "model.onnx"))
    for found, expected in zip(network.predict(x, lengths), model(x, lengths), strict=True):
        np.testing.assert_allclose(found, expected.detach(), atol=1e-6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda m, x: m.rnn(x)[0].mean(0), "a reduction along the batch"),
        (lambda m, x: m.rnn(x)[0][-1], "any row of the batch"),
        (
            lambda m, x: m.rnn(x)[0].flatten(1),
            "a reshape along the steps .* if their number is open",
        ),
        (lambda m, x: m.rnn(x)[0].reshape(x.size(1), x.size(0), 5), "mixes rows, steps|a reshape"),
        (lambda m, x: m.rnn(x)[0].softmax(1), "a softmax along the steps"),
        (lambda m, x: m.rnn(x)[0] * m.rnn(x)[0].tanh(), "multiplying two branches"),
        (lambda m, x: x / (x.abs() + 1.001), "multiplying two branches, or such arithmetic"),
        (lambda m, x: (x - x.mean(2, True)) / (x * x).mean(2, True).sqrt(), "such arithmetic"),
        (lambda m, x: m.rnn(x)[1][1].relu(), "the cell state"),
        (lambda m, x: m.rnn(x, m.rnn(x)[1][::-1])[0], "initial_h: a state computed from the input"),
        (lambda m, x: m.rnn(x + torch.eye(7)[:, :3])[0], "arithmetic along the steps"),
        (lambda m, x: m.rnn(x.int().float())[0], "a cast to int32"),
    ],
)
def test_what_has_no_equivalent_is_refused(body, message, tmp_path):
    path = export(Model(body, rnn=lstm()), torch.randn(4, 7, 3), tmp_path / "model.onnx", True)
    with pytest.raises(ValueError, match=message):
        tinyml.from_onnx(path)
