"""Estimators and imported models in C, in their users' raw units."""

import numpy as np
from c_export.programs import Program, assert_close, needs_compiler

import tinyml

pytestmark = needs_compiler


def test_estimators_take_raw_units(tmp_path):
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal([21, 101_325, 800], [2, 300, 500], (200, 8, 3))).astype(float)
    y = X[:, -1, 0] + X[:, -3, 2] / 500
    labels = np.where(y > 23, "warm", np.where(y > 21, "mild", "cool"))
    settings = {"hidden_size": 6, "max_epochs": 3, "random_state": 0}
    regressor = tinyml.SequenceRegressor(**settings).fit(X, y)
    classifier = tinyml.SequenceClassifier(**settings).fit(X, labels)
    softmax = tinyml.SoftmaxRegression().fit(X[:, -1], labels)
    binary = tinyml.SoftmaxRegression().fit(X[:, -1], y > 22)
    program = Program(tmp_path, dict(enumerate([regressor, classifier, softmax, binary])))

    assert_close(program.predict(0, X[0], 1), regressor.predict(X[:1]))
    assert_close(program.predict(1, X[0], 3), classifier.predict_proba(X[:1])[0])
    assert_close(program.predict(2, X[0], (8, 3)), softmax.predict_proba(X[0]), 2e-5)
    assert_close(program.stream(3, X[0], (2,)), binary.predict_proba(X[0]), 2e-5)
    log = np.vstack(X[:3])
    windows = np.lib.stride_tricks.sliding_window_view(log, 8, 0).swapaxes(1, 2)
    assert_close(program.stream(0, log, ())[7:], regressor.predict(windows))
    assert 'y[2]  "warm"' in program.text(1)
