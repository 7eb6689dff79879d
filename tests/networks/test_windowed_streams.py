import io
import json
import pickle

import numpy as np
import pytest
from networks.chains import CHAINS, STEPS, dense, gru, lstm, network, readings

import tinyml
from tinyml.migration import upgrade

X = readings(3, 3 * STEPS + 2)
STEP_FOR_STEP = "every step", "two-way", "masked", "masked two-way"
CARRYING = ["stack", "every step", "dilated blocks", "causal front", "linear path", "masked"]
CARRYING += ["stacked blocks"]


def stored(state):
    np.save(file := io.BytesIO(), state, allow_pickle=False)
    file.seek(0)
    return np.load(file)


def latest(model, name, x):
    try:
        y = model.predict(x)
    except ValueError:  # Too few readings.
        return None
    return y.take(-1, -2) if name in STEP_FOR_STEP else y


@pytest.mark.parametrize("batch_size", [None, 3])
@pytest.mark.parametrize("name", CHAINS)
def test_a_step_gives_what_predict_gives_on_the_latest_readings(name, batch_size):
    model, x = network(name, window=STEPS), X if batch_size else X[0]
    stream = model.stream(batch_size)
    for step in range(X.shape[1]):
        found = stream.step(x[..., step, :])
        expected = latest(model, name, x[..., max(step + 1 - STEPS, 0) : step + 1, :])
        if expected is None:
            assert found is None
            assert step < STEPS - 1
        else:
            np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize("name", CARRYING)
def test_a_window_shorter_than_a_convolutions_reach(name, window):
    model = network(name)
    stream = model.stream(window=window)
    found = [stream.step(reading) for reading in X[0, :9]][-1]
    np.testing.assert_allclose(found, latest(model, name, X[0, 9 - window : 9]), atol=1e-12)


@pytest.mark.parametrize("name", CARRYING)
def test_without_a_window_the_state_is_carried(name):
    model = network(name, window=5)
    stream = model.stream(3, window=None)
    found = [stream.step(X[:, step]) for step in range(X.shape[1])][-1]
    np.testing.assert_allclose(found, latest(model, name, X), atol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("name", "window"), [(name, STEPS) for name in CHAINS] + [(name, None) for name in CARRYING]
)
def test_any_state_can_be_stored_and_a_refused_reading_leaves_it(name, window):
    model = network(name, window=window)
    stream = model.stream()
    for reading in X[0, :17]:
        stream.step(reading)
    state = stored(stream.state)
    with pytest.raises(ValueError, match="unchanged"):
        stream.step([0, np.nan, 0])
    np.testing.assert_array_equal(stream.state, state)

    copies = [model.stream(), model.stream(), model.stream(), pickle.loads(pickle.dumps(stream))]
    copies[0].state, copies[1].state = state, stream.state
    copies[2].state = json.loads(json.dumps(state.tolist()))
    for reading in X[0, 17:]:
        expected = stream.step(reading)
        for copy in copies:
            np.testing.assert_array_equal(copy.step(reading), expected)
    stream.reset()
    np.testing.assert_array_equal(stream.state, model.stream().state)


@pytest.mark.parametrize("window", [None, 4])
def test_an_overflow_in_a_later_branch_undoes_the_earlier_one(window):
    block = tinyml.Residual([gru(3, 3)], [tinyml.Rescale(3, factor=1e200)])
    stream = tinyml.Network([block], window=window).stream()
    stream.step([1, 2, 3])
    before = stored(stream.state)
    with pytest.raises(ValueError, match="unchanged"):
        stream.step([1e200, 0, 0])
    np.testing.assert_array_equal(stream.state, before)


def test_a_window_restarts_from_the_initial_state():
    model = tinyml.Network([gru(3, 2), dense(2, 1)], window=4, initial_state=[np.ones((1, 2))])
    stream = model.stream()
    np.testing.assert_allclose([stream.step(it) for it in X[0]][-1], model.predict(X[0, -4:]))


@pytest.mark.parametrize("window", [None, STEPS])
def test_the_layers_states_of_release_0_1_0_can_be_assigned(window):
    """It gave a tuple of its layers' states, which `numpy.save` stacked if they were alike."""
    model = tinyml.Network([lstm(3, 4), dense(4, 4), lstm(4, 4)], window=window)
    _, state = model.predict(X[0, :5], return_state=True)
    for form in (state, stored(state)):
        stream = model.stream()
        stream.state = form
        np.testing.assert_allclose(stream.step(X[0, 5]), model.predict(X[0, :6]), atol=1e-12)


def test_a_window_is_saved_and_an_unknown_one_is_asked_for(tmp_path):
    network("stack", window=7).save(tmp_path / "known")
    network("stack", window="unknown").save(tmp_path / "unknown")
    assert tinyml.load(tmp_path / "known").stream().window == 7
    model = tinyml.load(tmp_path / "unknown")
    assert model.window is None
    with pytest.raises(ValueError, match=r"stream\(window=24\), or stream\(window=None\)"):
        model.stream()
    assert model.stream(window=5).window == 5


def test_an_import_of_version_1_asks_for_its_window(cases_dir):
    folder = cases_dir / "models" / "version-1"
    assert tinyml.load(folder / "network.tinyml")._window is None
    fields = tinyml.Network([gru(3, 2, batch_first=True)])._to_fields()
    assert upgrade(1, "Network", fields)["window"] == "unknown"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: network("stack").stream(window=6), "window=6, but this one has window=5"),
        (lambda: network("stack").stream(), "window=None, but this one has window=5"),
        (lambda: network("stack").stream(2, 5), "another batch size"),
        (lambda: network("every step").stream(window=5), "other layers"),
    ],
)
def test_another_streams_state_is_refused(other, message):
    with pytest.raises(ValueError, match=message):
        network("stack").stream(window=5).state = stored(other().state)


def test_what_cannot_stream_says_why():
    with pytest.raises(ValueError, match=r"Repeat\(steps=5\) needs a whole sequence"):
        tinyml.Network([gru(3, 2), tinyml.Repeat(5)], "sequence").stream()
    with pytest.raises(ValueError, match="exactly 12 steps, but gets 5"):
        network("flattened").stream(window=5)


def test_a_kept_network_and_stream_state_of_version_2(cases_dir):
    folder = cases_dir / "models" / "version-2"
    model, case = tinyml.load(folder / "every-layer.tinyml"), np.load(folder / "every-layer.npz")
    np.testing.assert_allclose(model.predict(case["x"]), case["y"], atol=1e-12)
    assert tinyml.load(folder / "sort.tinyml")([[2, 1, 4, 3]]).tolist() == [[1, 2, 3, 4]]
    staggered = tinyml.load(folder / "windowed-network.tinyml")
    for name, stream in (("replayed", model.stream()), ("staggered", staggered.stream())):
        stream.state = case[f"{name}_state"]
        np.testing.assert_allclose(stream.step([1, 2, 3]), case[f"{name}_next"], atol=1e-12)


def test_a_window_too_long_to_stagger_holds_only_its_readings():
    model, x = tinyml.Network([lstm(3, 64)], window=2**20), readings(1, 3)[0]
    stream = model.stream()
    np.testing.assert_allclose([stream.step(it) for it in x][-1], model.predict(x))
    assert stream.state.size < 4 * 2**20
