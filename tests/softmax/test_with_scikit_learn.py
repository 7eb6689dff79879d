import pickle

import numpy as np
import pytest
from plain_softmax import simulated

from tinyml import SoftmaxRegression

pytest.importorskip("sklearn")

from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils import estimator_checks


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    estimator_checks.check_estimator(SoftmaxRegression())


def test_feature_names_check():
    pytest.importorskip("pandas")
    estimator_checks.check_dataframe_column_names_consistency("softmax", SoftmaxRegression())


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.01},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {1: 3}},
    ],
    ids=str,
)
def test_the_same_probabilities(classes, standardize, options):
    X, y = simulated(300, 5, classes)
    weights = np.random.default_rng(0).uniform(0, 3, 300)
    seen = StandardScaler().fit_transform(X, sample_weight=weights) if standardize else X
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12, **options).fit(seen, y, weights)
    model = SoftmaxRegression(standardize=standardize, **options).fit(X, y, weights)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(seen), atol=1e-6)
    assert model.score(X, y, weights) == pytest.approx(peer.score(seen, y, weights))
    if not standardize:
        np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-5)
        np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=1e-4)


def test_a_pickled_search_over_a_pipeline():
    X, y = simulated(300, 3, 3)
    pipeline = make_pipeline(PolynomialFeatures(), SoftmaxRegression())
    search = GridSearchCV(pipeline, {"softmaxregression__C": [1e-6, 1]}, scoring="neg_log_loss")
    search.fit(X, y)
    assert search.best_params_ == {"softmaxregression__C": 1}
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))


def test_its_handlers_catch_our_errors_and_warnings():
    X, y = simulated(300, 3, 3)
    with pytest.warns(ConvergenceWarning):
        SoftmaxRegression(max_iter=1).fit(X, y)
    with pytest.raises(NotFittedError) as caught:
        SoftmaxRegression().predict(X)
    assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_it_is_a_classifier_to_releases_without_tags_too():
    assert is_classifier(SoftmaxRegression())
    assert SoftmaxRegression._estimator_type == "classifier"
