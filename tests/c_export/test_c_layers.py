"""Every layer's C against Python, under the sanitizers. All the models share one program."""

import numpy as np
import pytest
from c_export.programs import Program, assert_close, flat, needs_compiler, streamed
from networks import chains
from networks.chains import CHAINS, STEPS, TWO_WAY, conv, dense, gru, lstm, readings

import tinyml
from tinyml import Masking, Network, Pool1D, Repeat, Rescale, Residual, Slice1D
from tinyml.models.layers.dense import ACTIVATIONS
from tinyml.models.layers.recurrent import Variant

pytestmark = needs_compiler


def variant(layer, *settings):
    return type(layer).from_state_dict(layer.state_dict(), variant=Variant(*settings))


def state(rows, units):
    return np.linspace(-1, 1, rows * units).reshape(rows, units)


SAME = {"padding": "same"}
NETWORKS = {name: chains.network(name) for name in CHAINS} | {
    "variants": Network(
        [
            variant(gru(3, 9), True, 0.2, "tanh"),
            variant(lstm(9, 5), False, 1 / 6, "relu"),
            variant(gru(5, 4), False, 0.0, "linear"),
        ]
    ),
    "started": Network(
        [gru(3, 4, 2), lstm(4, 3)], initial_state=[state(2, 4), (state(1, 3), -state(1, 3))]
    ),
    "handed over": Network(
        [lstm(3, 4, 2, **TWO_WAY), Repeat(3), lstm(8, 4, 2, **TWO_WAY)],
        "sequence",
        initial_state=[None, 0],
    ),
    "masked start": Network([Masking(), gru(3, 4)], "sequence", initial_state=[state(1, 4)]),
    "looking ahead": Network(
        [gru(3, 4), Residual([conv(4, 4, 5, **SAME), conv(4, 4, 3, **SAME)]), Slice1D(9, 1, -2)],
        "sequence",
    ),
    "two-way last": Network([lstm(3, 2, 2, **TWO_WAY), dense(4, 23)], "last"),
    "from rows": Network([dense(3, 4), Repeat(None), gru(4, 2), Pool1D("max")]),
    "sampled": Network([gru(3, 2), Pool1D("max", 2, stride=5), Slice1D(-2, 2)], "sequence"),
}
CARRIED = ["stack", "every step", "dilated blocks", "causal front", "linear path"]
CARRIED += ["stacked blocks", "masked", "variants", "started"]
BARE = {
    "LSTM": lstm(3, 5, 2, **TWO_WAY),
    "Dense": dense(3, 21, "softmax"),
    "Conv1D": conv(3, 2, 3),
    "Masking": Network([Masking(1.5), Rescale(3)], "sequence"),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    # Rings of five rows are shorter than most sequences here, so rows are computed again.
    models = {name: (it, {"window": STEPS, "buffer_steps": 5}) for name, it in NETWORKS.items()}
    models |= {("carried", name): NETWORKS[name] for name in CARRIED}
    models |= {name: Rescale(19, activation=name) for name in ACTIVATIONS} | BARE
    return Program(tmp_path_factory.mktemp("layers"), models)


@pytest.mark.parametrize("name", NETWORKS)
def test_predict_equals_python_at_any_length(program, name):
    for steps in (1, 4, STEPS, 37):
        x = readings(1, steps, seed=steps)[0]
        x[0] *= steps != STEPS  # So that one sequence starts with a masked step.
        try:
            expected = NETWORKS[name].predict(x)
        except ValueError:
            assert not np.isfinite(y := program.predict(name, x, 999))[y != 12345].any()
        else:
            assert_close(program.predict(name, x, expected.shape), expected)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_follows_the_window(program, name):
    x = readings(1, 40)[0]
    x[[3, 20], 1] = np.nan, np.inf
    expected, shape = streamed(NETWORKS[name].stream(window=STEPS), x)
    assert_close(program.stream(name, x, shape), expected)


@pytest.mark.parametrize("name", CARRIED)
def test_without_a_window_a_step_carries_the_state(program, name):
    x = readings(1, 60)[0]
    x[[0, 20], 1] = np.nan, -np.inf
    expected, shape = streamed(NETWORKS[name].stream(), x)
    assert np.isnan(expected[20]).all() and np.isfinite(expected[21:]).all()
    assert_close(program.stream(("carried", name), x, shape), expected)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(program, name):
    x = np.float32(np.linspace(-30, 30, 19 * 40).reshape(40, 19))
    assert_close(program.predict(name, x, x.shape), Rescale(19, activation=name)(x), 2e-6)


def test_a_layer_alone_gives_what_its_call_does(program):
    x = readings(1)[0]
    x[4] = 1.5
    expected = [BARE["LSTM"](x)[0], BARE["Dense"](x), BARE["Conv1D"](x), BARE["Masking"].predict(x)]
    actual = [program.predict(name, x, it.shape) for name, it in zip(BARE, expected, strict=True)]
    assert_close(flat(actual), flat(expected))


def test_bad_input_gives_nan_and_never_a_plausible_number(program):
    for value in (np.nan, np.inf, 3e38):
        x = readings(1)[0]
        x[2] = value
        assert np.isnan(program.predict("linear path", x, 6)).all()
    assert np.isnan(program.predict("stack", np.empty((0, 3)), 7)).all()
    assert np.isnan(program.predict("flattened", readings(1, STEPS + 1)[0], (3, 2))).all()
    rows = program.predict("Dense", [[0, 0, 0], [0, np.nan, 0], [1, 2, 3]], (3, 21))
    assert np.isnan(rows).all(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_a_quantised_network_keeps_its_integers(tmp_path, precision):
    layers = [lstm(3, 33), gru(33, 70, **TWO_WAY), dense(140, 40, "tanh"), dense(40, 2)]
    network = Network([it.quantize(precision) for it in layers], window=6)
    wide = tinyml.LSTM(40, 32, random_state=0).quantize(precision)
    program, x = Program(tmp_path, {"net": network, "wide": wide}), readings(1, 6)[0]
    text = program.text("net")
    assert f"static const {precision}_t m0_gru2_back_candidate_weights[4900]" in text
    assert f"static const {precision}_t m0_dense3_weights[5600]" in text
    assert_close(program.predict("net", x, 2), network.predict(x), 2e-5)
    x = np.random.default_rng(0).normal(size=(2, 40))
    assert_close(program.predict("wide", x, (2, 32)), wide(x)[0], 2e-5)
    with pytest.raises(ValueError, match="too large"):
        wide(x * 1e9)
    assert np.isnan(program.predict("wide", x * 1e9, (2, 32))).all()
