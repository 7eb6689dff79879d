import numpy as np
import pytest
from plain_solvers import softmax_scores, softmax_text

import tinyml

each_solver = pytest.mark.parametrize("solver", ["auto", "gd"])
each_scale = pytest.mark.parametrize("scale", ["zscore", "minmax"])


def overlapping(classes):
    """Uneven classes on correlated features, and enough queries that some lie near a boundary."""
    rng = np.random.default_rng(classes)
    counts = rng.integers(10, 60, classes)
    mixing = (np.eye(3) + 0.5) * [1, 100, 0.01]
    centres = np.repeat(0.5 * rng.normal(size=(classes, 3)), counts, axis=0)
    training = (centres + rng.normal(size=centres.shape)) @ mixing + 20
    return training, counts, 1.5 * rng.normal(size=(3000, 3)) @ mixing + 20


def assert_picks_the_best(answer, scores, within):
    picked = scores[np.arange(len(scores)), list(map(int, answer.splitlines()))]
    assert (scores.max(axis=1) - picked).max() <= within


@each_solver
@each_scale
@pytest.mark.parametrize("l2", [0, 1e-4, 0.05])
@pytest.mark.parametrize("classes", [2, 3, 6])
def test_the_answer_is_that_of_the_minimum(solver, scale, l2, classes):
    problem = overlapping(classes)
    answer = tinyml.solve_softmax(softmax_text(*problem), solver=solver, scale=scale, l2=l2)
    assert_picks_the_best(answer, softmax_scores(*problem, l2, scale), within=1e-4)


@each_scale
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("steps", "rate"), [(1, 5), (7, 5), (7, 0.3), (7, 100)])
def test_gradient_descent_takes_the_stated_steps(cli, scale, classes, steps, rate):
    problem = overlapping(classes)
    options = ["--solver", "gd", "--scale", scale, "--iterations", steps, "--learning-rate", rate]
    status, answer, warning = cli("softmax", *options, stdin=softmax_text(*problem))
    assert status == 0
    assert warning.startswith("tinyml: warning:")
    scores = softmax_scores(*problem, scale=scale, steps=steps, rate=rate)
    assert_picks_the_best(answer, scores, within=1e-8)


@each_solver
@each_scale
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("1 1 2 2  5 6  7 8", "0\n0\n"),
        ("1 3 0 0 2 1  5 6  7", "2\n"),
        ("1 2 1 1 0  5 6", ""),
        ("1 4 0 1 0 1 2  0 9  1 8", "1\n3\n"),
        # Ties: midway between two classes, classes with the same rows, no feature that varies.
        ("1 2 2 2 1  .1 .2 .4 .5  .3", "0\n"),
        ("1 2 2 2 1  .5 .4 .2 .1  .3", "0\n"),
        ("1 3 1 2 2 1  4 4 4 4 4  9", "1\n"),
        # A constant feature contributes nothing, whatever it is in the rows to predict.
        ("2 2 2 1 2  .1 0 .1 1 .1 9  1e30 0 -1e30 9", "0\n1\n"),
        ("2 2 2 1 2  .1 0 .1 1 .1 9  -1e30 0 1e30 9", "0\n1\n"),
        ("1 2 1 1 2  1e-100 3e-100  1.9e-100 2.1e-100", "0\n1\n"),
        ("1 2 1 1 2  1e100 3e100  1.9e100 2.1e100", "0\n1\n"),
        ("1 2 1 1 2  1700000000000 1700000000002  1700000000001 1700000000001.1", "0\n1\n"),
    ],
)
def test_edge_cases(cli, solver, scale, text, answer):
    assert cli("softmax", "--solver", solver, "--scale", scale, stdin=text) == (0, answer, "")


@each_solver
def test_separable_rows_without_a_penalty_give_an_answer_and_a_warning(cli, solver):
    text = "1 3 2 2 2 3  0 1 5 6 10 11  0 5.5 12"
    status, answer, warning = cli("softmax", "--l2", 0, "--solver", solver, stdin=text)
    assert (status, answer, warning.count("\n")) == (0, "0\n1\n2\n", 1)
    assert "separa" in warning


def test_many_rows_to_predict():
    answer = tinyml.solve_softmax("1 3 1 1 1 150000  0 5 10" + " 0 10 5" * 50_000)
    assert answer.split() == ["0", "2", "1"] * 50_000


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("solver", "newton"),
        ("scale", "none"),
        ("l2", -1),
        ("l2", float("nan")),
        ("learning_rate", 0),
        ("learning_rate", float("inf")),
        ("iterations", -1),
    ],
)
def test_a_bad_option_is_refused_by_name(cli, option, value):
    text, name = "1 1 1 1 0 0", option.replace("_", ".")
    with pytest.raises(ValueError, match=name):
        tinyml.solve_softmax(text, **{option: value})
    status, stdout, stderr = cli("softmax", f"--{option.replace('_', '-')}={value}", stdin=text)
    assert (status, stdout) == (2, "")
    assert option.split("_")[0] in stderr


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_classes_with_the_same_rows_tie(cli, solver):
    text = "1 3 2 2 2 2  0 1 5 7 7 5  6 9"
    assert cli("softmax", "--solver", solver, stdin=text) == (0, "1\n1\n", "")
