import numpy as np
import pytest

from tinyml import Dense, Network, SequenceClassifier, SequenceRegressor, SoftmaxRegression

sklearn = pytest.importorskip("sklearn")
from sklearn.base import clone  # noqa: E402
from sklearn.exceptions import UnsetMetadataPassedError  # noqa: E402
from sklearn.model_selection import GridSearchCV, cross_val_score  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import FunctionTransformer  # noqa: E402

X = np.random.default_rng(0).normal(size=(200, 3, 2))
Y = (X[:, -1, 0] > 0) & (X[:, -1, 1] > -1)
QUICK = {"hidden_size": 4, "max_epochs": 5, "linear_path": False, "random_state": 0}
CASES = [
    (SoftmaxRegression(), X[:, -1], "C", [1e-6, 1]),
    (SequenceRegressor(**QUICK), X, "learning_rate", [0, 0.05]),
    (SequenceClassifier(**QUICK), X, "learning_rate", [0, 0.05]),
]


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize(("model", "rows", "name", "values"), CASES)
def test_a_pipeline_scores_and_a_search_finds_the_better_candidate(model, rows, name, values):
    pipeline = make_pipeline(FunctionTransformer(), clone(model))
    assert pipeline.fit(rows, Y).score(rows, Y) == clone(model).fit(rows, Y).score(rows, Y)
    key = f"{type(model).__name__.lower()}__{name}"
    search = GridSearchCV(pipeline, {key: values}, cv=2, error_score="raise").fit(rows, Y)
    assert search.best_params_ == {key: values[1]}


@pytest.mark.parametrize(("model", "rows"), [case[:2] for case in CASES])
def test_weights_go_only_where_they_are_requested(model, rows):
    weights, first, second = 1 + 9 * Y, np.arange(100), np.arange(100, 200)
    options = {"cv": [(first, second)], "error_score": "raise"}
    with pytest.raises(UnsetMetadataPassedError):
        cross_val_score(model, rows, Y, params={"sample_weight": weights}, **options)
    asking = (
        clone(model).set_fit_request(sample_weight="cost").set_score_request(sample_weight=False)
    )
    [found] = cross_val_score(asking, rows, Y, params={"cost": weights}, **options)
    fitted = clone(model).fit(rows[first], Y[first], sample_weight=weights[first])
    assert found == fitted.score(rows[second], Y[second])


def test_lengths_are_routed_and_a_fine_tuner_is_cloned():
    lengths = np.arange(200) % 3 + 1
    holed = np.where((np.arange(3) >= lengths[:, None])[..., None], np.nan, X)
    model = SequenceRegressor.from_network(Network([Dense(2, 1)]), max_epochs=1)
    model.set_fit_request(lengths=True).set_score_request(lengths=True)
    scores = cross_val_score(
        model, holed, Y, params={"lengths": lengths}, cv=2, error_score="raise"
    )
    assert np.isfinite(scores).all()


def test_requests_are_checked():
    with pytest.raises(TypeError, match="has no 'groups'; it takes sample_weight"):
        SoftmaxRegression().set_fit_request(groups=True)
    sklearn.set_config(enable_metadata_routing=False)
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        SoftmaxRegression().set_fit_request(sample_weight=True)
