"""The files in cases/models/version-1 are never remade: every release must open them."""

import pickle
import re

import numpy as np
import pytest

import tinyml
from tinyml.loading import KINDS

NAMES = ["dense", "gru", "imported-network", "lstm", "network", "rescale", "softmax-regression"]
NAMES += ["sequence-classifier", "sequence-regressor"]


def outputs(model, x):
    result = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
    result = result(x)
    return np.concatenate([np.ravel(part) for part in result]) if type(result) is tuple else result


@pytest.mark.parametrize("name", NAMES)
def test_files_of_version_1(name, cases_dir, tmp_path):
    folder = cases_dir / "models" / "version-1"
    model, case = tinyml.load(folder / f"{name}.tinyml"), np.load(folder / f"{name}.npz")
    found = outputs(model, case["x"])
    assert (found.shape, found.dtype) == (case["y"].shape, case["y"].dtype)
    np.testing.assert_allclose(found, case["y"], rtol=0, atol=2e-6)

    model.save(tmp_path / "again")
    for copy in (tinyml.load(tmp_path / "again"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        np.testing.assert_array_equal(outputs(copy, case["x"]), found)


def test_a_kept_forecaster_streams_with_numpy_alone(cases_dir):
    folder = cases_dir / "models" / "version-1"
    stream, case = (
        tinyml.load(folder / "forecaster.tinyml").stream(),
        np.load(folder / "forecaster.npz"),
    )
    stream.state = case["state"]
    times, *numbers = stream.forecast({"outdoor": case["plan"]})
    np.testing.assert_allclose(np.transpose(numbers), case["y"], atol=1e-4)
    last, step = case["times"][-1], case["times"][-1] - case["times"][-2]
    np.testing.assert_array_equal(times, last + step * np.arange(1, len(times) + 1))


def test_a_file_of_every_kind_is_kept(cases_dir):
    kept = set()
    for path in cases_dir.glob("models/version-*/*.tinyml"):
        with np.load(path) as file:  # With the layers inside networks.
            kept.update(
                re.findall(r'"\$model": ?\{\s*"kind": ?"(\w+)"', file["header.json"].decode())
            )
        assert tinyml.load(path)._kind in kept
    assert kept == set(KINDS)


def test_version_1_keeps_an_estimators_labels_names_and_parameters(cases_dir):
    model = tinyml.load(cases_dir / "models" / "version-1" / "softmax-regression.tinyml")
    assert model.classes_.tolist() == ["down", "hold", "开"]
    assert model.feature_names_in_.tolist() == ["load", "outdoor °C", "flow"]
    assert (model.C, model.class_weight) == (0.5, {"hold": 2})


@pytest.mark.parametrize(
    "labels", [[False, True], [-0.5, 0, 0.5], np.array([3, 1], np.uint8), np.array(["a", "b"], "O")]
)
def test_a_classifier_predicts_the_same_labels(labels, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(30, 2)), np.resize(labels, 30)
    model = tinyml.SoftmaxRegression(np.inf, class_weight={y[0]: 2}).fit(x, y)
    model.save(tmp_path / "model")
    loaded = tinyml.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(x), model.predict(x), strict=True)
    assert loaded.get_params() == model.get_params()


def test_an_unfitted_estimator_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        tinyml.SoftmaxRegression().save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
