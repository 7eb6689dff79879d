"""Other people's trained models, against the outputs of their own frameworks."""

import numpy as np
import pytest

import tinyml

pytest.importorskip("onnx"), pytest.importorskip("h5py")

WINDOWS = {
    "activity-conv.keras": 128,
    "decoder.h5": None,
    "ecg-autoencoder.h5": 64,
    "encoder.h5": None,
    "engine-masking.keras": 30,
    "indoor-temperature.h5": 5,
    "torch-autoencoder.onnx": 30,
    "water-last-steps.onnx": 120,
}


@pytest.mark.parametrize("name", WINDOWS)
def test_imported_saved_exported_and_streamed(name, data_dir, tmp_path):
    path = data_dir / "public-models" / name
    case = np.load(path.with_suffix(".npz"))
    inputs, expected = ([case[key] for key in sorted(case) if key[0] == it] for it in "xy")
    (tinyml.from_onnx if name.endswith("onnx") else tinyml.from_keras)(path).save(tmp_path / "own")
    network = tinyml.load(tmp_path / "own")
    assert network.window == WINDOWS[name]

    tinyml.to_onnx(network, tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    names = [it.name for it in session.get_inputs()]
    found = network.predict(inputs[0], state=inputs[1:] or None)
    for results in (
        found if isinstance(found, tuple) else [found],
        session.run(None, dict(zip(names, inputs, strict=True))),
    ):
        for one, other in zip(results, expected, strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-4, atol=2e-5, strict=True)

    if network.window:
        stream, x = network.stream(), inputs[0][0]
        latest = [stream.step(reading) for reading in np.concatenate([x[::-1], x])][-1]
        np.testing.assert_allclose(latest, expected[0][0], rtol=1e-4, atol=2e-5)
