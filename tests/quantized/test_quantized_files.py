"""Quantised models in files: kept ones, damaged ones, and other people's trained models."""

import numpy as np
import pytest

import tinyml
from tinyml.runtime.model_file.fields import Fields

each_precision = pytest.mark.parametrize("precision", ["int16", "int8"])


@each_precision
def test_a_kept_file_gives_its_answers(precision, cases_dir):
    folder = cases_dir / "models" / "version-2"
    network, case = (
        tinyml.load(folder / f"quantized-{precision}.tinyml"),
        np.load(folder / "quantized.npz"),
    )
    assert [len(layer.quantization.matrices) for layer in network.layers] == [2, 1]
    # A float that differs in its last bit on another CPU may round to the next integer.
    tolerance = {"int16": 5e-5, "int8": 1e-3}[precision]
    np.testing.assert_allclose(network.predict(case["x"]), case[precision], atol=tolerance)


@pytest.mark.parametrize(
    "damage",
    [
        {"integers": np.full((40, 70), 32767, "int16")},  # Its sums could overflow.
        {"integers": np.ones((40, 70), "int32")},
        {"integers": np.ones((40, 3), "int16")},
        {"scales": np.ones(39, "float32")},
        {"scales": np.full(40, 3e38, "float32")},
        {"run": 0},
        {"run": 33},
        {"run": 2**40},
        {"input_limit": 0},
        {"input_limit": 32767},
        {"largest_input": float("nan")},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_damaged_fields_are_refused(damage):
    fields = tinyml.Dense(70, 40, random_state=0).quantize("int16")._to_fields()
    tinyml.Dense._from_fields(Fields(fields))
    fields["quantization"]["matrices"]["weight"].update(damage)
    with pytest.raises((ValueError, OverflowError)):
        tinyml.Dense._from_fields(Fields(fields))


@each_precision
def test_the_traffic_models_error_moves_by_under_one_percent(precision, data_dir):
    pytest.importorskip("h5py")
    folder = data_dir / "traffic-keras"
    train, test = (
        np.loadtxt(folder / name, delimiter=",", skiprows=1, usecols=1, encoding="utf-8")
        for name in ("train.csv", "test.csv")
    )
    windows = np.lib.stride_tricks.sliding_window_view(
        (test[:-1] - train.min()) / np.ptp(train), 12
    )
    network = tinyml.from_keras(folder / "lstm.h5").quantize(precision)
    assert len(network.layers[0].quantization.matrices) == 3
    flow = network.predict(windows[..., None])[:, 0] * np.ptp(train) + train.min()
    assert np.mean((flow - test[12:]) ** 2) == pytest.approx(98.05, rel=0.01)


@pytest.mark.parametrize(("precision", "share"), [("int16", 1e-3), ("int8", 5e-2)])
@pytest.mark.parametrize(
    "name",
    [
        "activity-conv.keras",
        "engine-masking.keras",
        "indoor-temperature.h5",
        "torch-autoencoder.onnx",
        "water-last-steps.onnx",
    ],
)
def test_public_models_stay_close_to_their_own_frameworks(name, precision, share, data_dir):
    pytest.importorskip("onnx"), pytest.importorskip("h5py")
    path = data_dir / "public-models" / name
    case = np.load(path.with_suffix(".npz"))
    x, y = (case[next(key for key in sorted(case) if key[0] == it)] for it in "xy")
    network = (tinyml.from_onnx if name.endswith("onnx") else tinyml.from_keras)(path)
    np.testing.assert_allclose(network.quantize(precision).predict(x), y, atol=share * abs(y).max())
