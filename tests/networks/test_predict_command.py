import io

import numpy as np
import pytest
from networks.chains import dense, network, readings

import tinyml

pd = pytest.importorskip("pandas")

X = readings(1, 40)[0].round(3)
LOG = pd.DataFrame(
    X, pd.date_range("2026-01-13", periods=40, freq="15min", name="time"), list("abc")
)


@pytest.fixture
def predict(cli, tmp_path):
    def run(model, data, *options):
        model.save(tmp_path / "model")
        if isinstance(data, np.ndarray):
            np.save(path := tmp_path / "x.npy", data)
        else:
            data.to_csv(path := tmp_path / "x.csv", index=data.index.name is not None)
        status, stdout, stderr = cli("predict", tmp_path / "model", path, *options)
        return (pd.read_csv(io.StringIO(stdout), index_col=0) if status == 0 else None), stderr

    return run


def windows(steps):
    return np.lib.stride_tricks.sliding_window_view(X, steps, 0).swapaxes(1, 2)


@pytest.mark.parametrize(
    "data", [LOG, LOG[::-1], LOG.reset_index(drop=True), X], ids=["log", "reversed", "table", "npy"]
)
def test_a_series_gives_a_result_for_each_window(predict, data):
    model = network("stack", window=6)
    found, _ = predict(model, data)
    np.testing.assert_allclose(found, model.predict(windows(6)), atol=1e-6)
    assert found.index[0] in (6, "2026-01-13 01:15:00")


def test_a_batch_of_sequences_and_results_with_steps(predict):
    model = network("autoencoder")
    found, _ = predict(model, windows(6)[:2])
    assert (found.index.tolist(), found["step"].tolist()) == (
        [1] * 5 + [2] * 5,
        [1, 2, 3, 4, 5] * 2,
    )
    np.testing.assert_allclose(found.iloc[5:, 1:], model.predict(X[1:7]), atol=1e-6)


def test_without_a_window_the_state_is_carried_and_rows_stay_rows(predict):
    found, stderr = predict(model := network("every step"), LOG)
    np.testing.assert_allclose(found, model.predict(X), atol=1e-6)
    assert "the state is carried" in stderr
    found, _ = predict(model := tinyml.Network([dense(3, 2)]), LOG[::-1])
    np.testing.assert_allclose(found, model.predict(X[::-1]), atol=1e-5)


def test_a_missing_reading_or_a_long_gap_empties_its_windows(predict):
    log = LOG.drop(LOG.index[20:30])
    log.iloc[8, 1] = np.nan
    found, stderr = predict(network("stack", window=3), log)
    assert np.flatnonzero(found["y1"].isna()).tolist() == [6, 7, 8, 18, 19]
    assert "missing reading: 3 results" in stderr
    assert "long gap in the window: 2 results" in stderr


def test_columns_and_an_unknown_window_are_asked_for(predict):
    model, wide = network("stack", window="unknown"), LOG.assign(d=1.5)[list("dcba")]
    assert "--columns" in predict(model, wide)[1]
    assert "--window 24" in predict(model, LOG)[1]
    assert "window of 50 rows, but there are 40" in predict(model, LOG, "--window", 50)[1]
    found, _ = predict(model, wide, "--columns", "A", "b", "c", "--window", 4)
    np.testing.assert_allclose(found, model.predict(windows(4)), atol=1e-6)


def test_raw_values_for_a_network_without_a_scaler_are_pointed_out(predict):
    assert "does not scale them" in predict(network("every step"), LOG * 100)[1]
    assert "does not scale them" not in predict(network("stack"), LOG * 100)[1]


def test_a_classifier_gives_labels(predict):
    labels = np.where(X[3:, 0] > 0, "up", "down")
    model = tinyml.SequenceClassifier(hidden_size=4, max_epochs=2).fit(windows(4), labels)
    found, _ = predict(model, LOG)
    assert found.columns.tolist() == ["label", "p(down)", "p(up)"]
    assert found["label"].tolist() == model.predict(windows(4)).tolist()


def test_a_keras_file_needs_no_converting(cli, cases_dir, tmp_path):
    pytest.importorskip("h5py")
    case = np.load(cases_dir / "tensorflow" / "masked.npz")
    np.save(tmp_path / "x.npy", case["x"])
    stdout = cli("predict", cases_dir / "tensorflow" / "masked.h5", tmp_path / "x.npy").stdout
    np.testing.assert_allclose(pd.read_csv(io.StringIO(stdout), index_col=0), case["y"], atol=1e-5)


def test_an_array_that_could_run_code_is_refused(predict):
    assert "not an .npy file of numbers" in predict(network("stack"), np.array([{}]))[1]
