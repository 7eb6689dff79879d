import itertools

import numpy as np
import pytest
from plain_recurrent import assert_close, random_state

import tinyml

torch = pytest.importorskip("torch")
rnn = torch.nn.utils.rnn
BOTH = [False, True]


def leaves(state):
    parts = state if isinstance(state, tuple) else (state,)
    return [torch.tensor(part, requires_grad=True) for part in parts]


@pytest.mark.parametrize("cell", ["LSTM", "GRU"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("layers", [1, 2, 3])
def test_outputs_states_and_gradients_for_every_option(cell, dtype, layers):
    rng = np.random.default_rng(layers)
    torch.manual_seed(0)
    for two_way, batch_first, has_state, form in itertools.product(
        BOTH, BOTH, BOTH, ["batch", "ragged", "unbatched"]
    ):
        inputs, hidden = int(rng.choice([1, 5, 9, 18])), int(rng.choice([1, 3, 8, 9, 16, 21, 33]))
        steps, rows = int(rng.integers(1, 14)), int(rng.choice([1, 2, 7, 19, 40]))
        peer = getattr(torch.nn, cell)(
            inputs, hidden, layers, bidirectional=two_way, batch_first=batch_first
        ).to(getattr(torch, dtype))
        layer = getattr(tinyml, cell).from_state_dict(
            dict(peer.named_parameters()), batch_first=batch_first
        )
        batch = () if form == "unbatched" else (rows,)
        axes = (*batch, steps) if batch_first else (steps, *batch)
        x = rng.normal(size=(*axes, inputs)).astype(dtype)
        d_y = rng.normal(size=(*axes, layer.output_size)).astype(dtype)
        state = random_state(layer, rng, *batch) if has_state else None
        d_last = random_state(layer, rng, *batch)
        lengths = rng.integers(1, steps + 1, rows) if form == "ragged" else None

        (peer_x,), first = leaves(x), leaves(state) if has_state else None
        given = peer_x
        if lengths is not None:
            given = rnn.pack_padded_sequence(peer_x, lengths, batch_first, enforce_sorted=False)
        peer_y, last = peer(given, first and (tuple(first) if cell == "LSTM" else first[0]))
        if lengths is not None:
            peer_y, _ = rnn.pad_packed_sequence(peer_y, batch_first, total_length=steps)
        last = torch.stack(last) if cell == "LSTM" else last
        torch.autograd.backward([peer_y, last], [torch.tensor(d_y), torch.tensor(np.array(d_last))])

        y, our_last = layer(x, state, lengths)
        assert_close(y, peer_y.detach().numpy(), dtype)
        assert_close(our_last, last.detach().numpy(), dtype)
        found = layer.gradients(x, d_y, d_last, state=state, lengths=lengths)
        assert_close(found.x, peer_x.grad.numpy(), dtype)
        for name, tensor in peer.named_parameters():
            size = max(1, float(tensor.grad.abs().max()))
            assert_close(found.weights[name], tensor.grad.numpy(), dtype, size)
        if has_state:
            expected = np.array([part.grad.numpy() for part in first])
            assert_close(found.state, expected if cell == "LSTM" else expected[0], dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_real_homes_readings(data_dir, dtype):
    columns = (2, 21, 17, 5, 7)  # Indoors, outdoors, sun, CO2 and humidity.
    readings = np.loadtxt(data_dir / "sml2010" / "NEW-DATA-1.T15.txt", usecols=columns)
    x = ((readings - readings.mean(axis=0)) / readings.std(axis=0)).astype(dtype)
    torch.manual_seed(0)
    peer = torch.nn.LSTM(5, 32).to(getattr(torch, dtype))
    with torch.no_grad():
        expected = peer(torch.tensor(x))[0].numpy()
    assert_close(tinyml.LSTM.from_state_dict(peer.state_dict())(x)[0], expected, dtype)


def test_state_dicts_go_both_ways():
    layer = tinyml.GRU(3, 4, 2, bidirectional=True, random_state=0)
    peer = torch.nn.GRU(3, 4, 2, bidirectional=True).double()
    peer.load_state_dict({name: torch.tensor(value) for name, value in layer.state_dict().items()})
    x = torch.ones(5, 2, 3, dtype=torch.float64)
    assert_close(layer(x)[0], peer(x)[0].detach().numpy(), "float64")


def test_a_whole_models_state_dict():
    model = torch.nn.ModuleDict(
        {"rnn": torch.nn.LSTM(3, 4, bias=False), "head": torch.nn.Linear(4, 1)}
    )
    with pytest.raises(ValueError, match=r"try prefix='rnn\.'"):
        tinyml.LSTM.from_state_dict(model.state_dict())
    layer, x = tinyml.LSTM.from_state_dict(model.state_dict(), prefix="rnn."), torch.ones(5, 3)
    assert_close(layer(x)[0], model["rnn"](x)[0].detach().numpy(), "float32")
    with pytest.raises(ValueError, match="no use for weight_hr_l0"):
        tinyml.LSTM.from_state_dict(torch.nn.LSTM(3, 4, proj_size=2).state_dict())
