"""A state that 0.1.0 stored in the middle of a step, from a simulated log of changes."""

import numpy as np
import pytest

import tinyml


@pytest.mark.filterwarnings("error")
def test_it_goes_on_with_the_answers_of_version_1(cases_dir, tmp_path):
    folder = cases_dir / "models" / "version-1"
    case = np.load(folder / "forecaster-of-changes.npz")
    tinyml.load(folder / "forecaster-of-changes.tinyml").save(tmp_path / "version-2")
    stream = tinyml.load(tmp_path / "version-2").stream()
    stream.state = case["state"]
    found = [
        stream.update(seconds, {"indoor": indoor, "outdoor (°C)": outdoor, "mode": mode})[1:]
        for seconds, (indoor, outdoor), mode in zip(
            case["seconds"], case["numbers"], case["mode"], strict=True
        )
    ]
    np.testing.assert_allclose(np.transpose(found, (0, 2, 1))[::10], case["y"], atol=1e-4)
