"""SoftmaxRegression against scikit-learn: time to within 1e-6 of the minimum, and prediction.

tinyml runs with its defaults on raw X. The peer gets standardised X for free, and the solver and
the loosest tolerance that reach the same accuracy soonest.
"""

import os
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import tinyml
from benchmarks.harness import Table, median_times
from tests.softmax.public_tables import TABLES, read_table

SHAPES = [(200, 5, 5), (10_000, 10, 5), (200_000, 20, 5), (20_000, 200, 20)]
ACCURACY = 1e-6


def simulated(rows, features, classes, causes=None):
    """Correlated features in unequal units, and labels drawn from a softmax model."""
    random = np.random.default_rng(0)
    hidden = random.normal(size=(rows, causes or features))
    mixing = random.normal(size=(hidden.shape[1], features)) / hidden.shape[1] ** 0.5
    X = hidden @ mixing + 0.3 * random.normal(size=(rows, features))
    scores = 2 * hidden @ random.normal(size=(len(mixing), classes)) / len(mixing) ** 0.5
    y = (scores + random.gumbel(size=scores.shape)).argmax(1)
    return X * random.uniform(0.5, 20, features) + random.normal(0, 10, features), y


def one_hot(rows, classes):
    random = np.random.default_rng(0)
    X = np.hstack([np.eye(n)[np.minimum(random.zipf(1.5, rows), n) - 1] for n in (5, 12, 30, 80)])
    scores = X @ random.normal(size=(X.shape[1], classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(1)


def label(shape):
    return "×".join(f"{size:,}" for size in shape)


def usual_sets():
    for shape in SHAPES:
        yield f"simulated {label(shape)}", *simulated(*shape)
    yield "digits", *load_digits(return_X_y=True)
    if folder := os.environ.get("TINYML_DATA"):
        for name in TABLES:
            yield name, *read_table(Path(folder), name)


def other_sets():
    yield "two classes, 50,000×50×2", *simulated(50_000, 50, 2)
    yield "many classes, 5,000×30×100", *simulated(5000, 30, 100)
    yield "wide, 300×3,000×4", *simulated(300, 3000, 4, causes=20)
    yield "one-hot, 10,000×127×6", *one_hot(10_000, 6)
    X, y = simulated(30_000, 30, 7)
    yield "Fortran order, 30,000×30×7", np.asfortranarray(X), y
    yield "float32, 30,000×30×7", X.astype(np.float32), y


def objective(model, X, y):
    """Σ cross-entropy + ½‖W‖², where W is for standardised features."""
    X = X.astype(float)
    scores = X @ model.coef_.T + model.intercept_
    if scores.shape[1] == 1:
        scores = np.column_stack([0 * scores, scores])
    scores -= scores.max(1, keepdims=True)
    picked = np.take_along_axis(scores, model.classes_.searchsorted(y)[:, None], 1)
    penalty = np.square(model.coef_ * X.std(0)).sum() / 2
    return np.log(np.exp(scores).sum(1)).sum() - picked.sum() + penalty


def fastest_peer(Z, y, least):
    """Tightens each solver until it is accurate, or slower than one that already is."""
    best, best_time = None, np.inf
    solvers = ["newton-cg", "lbfgs"]
    if Z.shape[1] * len(np.unique(y)) < 1000:  # Beyond that, one of its steps outlasts the others.
        solvers.insert(1, "newton-cholesky")
    if len(np.unique(y)) == 2:
        solvers.append("liblinear")
    for solver in solvers:
        for tol in 10.0 ** -np.arange(3, 10, 0.5):
            peer = LogisticRegression(solver=solver, tol=tol, max_iter=2000)
            start = time.perf_counter()
            peer.fit(Z, y)
            if (seconds := time.perf_counter() - start) > best_time:
                break
            found = objective(peer, Z, y)
            assert found > least * (1 - ACCURACY), "the peer found a lower minimum"
            if found < least * (1 + ACCURACY):
                best, best_time = peer, seconds
                break
    assert best is not None, "no peer reached the same objective"
    return best


def time_fits(title, sets):
    with Table(title) as table:
        for name, X, y in sets:
            model = tinyml.SoftmaxRegression().fit(X, y)
            least = objective(tinyml.SoftmaxRegression(tol=1e-13).fit(X.astype(float), y), X, y)
            gap = objective(model, X, y) / least - 1
            assert gap < ACCURACY
            Z = StandardScaler().fit_transform(X)
            peer = fastest_peer(Z, y, least)
            calls = {"tinyml": partial(model.fit, X, y), peer.solver: partial(peer.fit, Z, y)}
            notes = f"{model.n_iter_[0]} steps, {abs(gap):.0e} from the minimum"
            table.add(name, median_times(calls, rounds=3 if X.size > 1e5 else 7), notes)


def time_prediction():
    X, y = simulated(200_000, 20, 5)
    model = tinyml.SoftmaxRegression().fit(X, y)
    peer = LogisticRegression()
    peer.coef_, peer.intercept_, peer.classes_ = model.coef_, model.intercept_, model.classes_
    with Table("Softmax predict_proba, 20 features, 5 classes") as table:
        for rows in (1, 100, 200_000):
            ours, theirs = (partial(each.predict_proba, X[:rows]) for each in (model, peer))
            np.testing.assert_allclose(ours(), theirs(), atol=1e-12)
            table.add(f"{rows:,} rows", median_times({"tinyml": ours, "scikit-learn": theirs}))


def run():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn|scipy")
        time_fits("Softmax fit", usual_sets())
        time_fits("Softmax fit, other kinds of data", other_sets())
    time_prediction()
