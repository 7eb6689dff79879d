import tracemalloc

import numpy as np
import pytest
from plain_solvers import lstm_answer, lstm_text

import tinyml
from tinyml.problems.lstm import answer_in_chunks


def problem(steps, batch, features, hidden):
    rng = np.random.default_rng(steps + batch)
    weights = rng.normal(size=(4, features + hidden + 1, hidden)) / np.sqrt(features + hidden)
    return rng.normal(size=(steps, batch, features)), weights


# The last two take several calls of the layer, and several pieces of text for each step.
@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1, 1), (7, 3, 11, 2), (0, 2, 5, 3), (4, 0, 5, 3), (700, 7, 5, 33), (9, 4099, 1, 8)],
)
def test_agrees_with_plain_numpy(shape):
    x, weights = problem(*shape)
    assert tinyml.solve_lstm(lstm_text(x, weights)).split(" ") == lstm_answer(x, weights).split(" ")


def test_steps_without_rows_take_no_time():
    assert tinyml.solve_lstm("1e300 0 1 1" + " 0" * 12) == "\n\n"


def test_memory_does_not_follow_the_length_of_the_answer():
    text = lstm_text(*problem(2000, 16, 1, 64))
    tinyml.solve_lstm(lstm_text(*problem(1, 1, 1, 1)))
    tracemalloc.start()
    length = sum(map(len, answer_in_chunks(text)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < length / 2


@pytest.mark.parametrize(
    ("steps", "batch", "limit"), [(1, 50_000, r": B\*H"), (2100, 1000, r"T\*B")]
)
def test_an_answer_past_the_limit_is_refused(steps, batch, limit):
    text = f"{steps} {batch} 1 500" + " 0" * (steps * batch + 4 * 502 * 500)
    with pytest.raises(ValueError, match=f"too large .*{limit}"):
        next(answer_in_chunks(text))
