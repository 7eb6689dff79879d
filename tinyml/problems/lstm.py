"""The LSTM format: inputs and four gates in; every hidden state and the last cell state out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import tinyml
from tinyml._native import digits
from tinyml.problems.numbers import Numbers, brief
from tinyml.runtime.arrays import Floats

GATES = ("input", "forget", "output", "candidate")

# The answer can be far longer than the question, so the file's size alone does not bound it.
MOST_HIDDEN_VALUES = 1_000_000_000
MOST_STATE_VALUES = 20_000_000
MOST_STATE_VALUES_WITHOUT_STEPS = 1_000_000
LARGEST_GATE_INPUT = 1e300

_HEADER = "T B D H"
_CHUNK = 1 << 13  # Numbers printed at a time: they and their text stay in the cache.
_LEAST_STEPS = 8  # A call costs about a step, in passing the state in and out.


def solve_lstm(text: str | bytes) -> str:
    """The text that `tinyml lstm` prints for this problem."""
    return "".join(answer_in_chunks(text))


def answer_in_chunks(text: str | bytes) -> Iterator[str]:
    """The same text a piece at a time. Any refusal comes before the first piece."""
    x, gates = _read(Numbers(text))
    del text
    steps, batch, _ = x.shape
    hidden = gates["input"][2].size
    lstm = tinyml.LSTM.from_gates(**gates)

    state = None
    width = max(1, batch * hidden)
    stride = max(1, 16 * _CHUNK // width, min(_LEAST_STEPS, MOST_STATE_VALUES // width))
    for start in range(0, steps, stride):
        y, state = lstm(x[start : start + stride], state)
        if start:
            yield " "
        yield from _printed(y)
    yield "\n"
    yield from _printed(np.zeros(batch * hidden) if state is None else state[1])
    yield "\n"


def _read(numbers: Numbers) -> tuple[Floats, dict[str, tuple[Floats, Floats, Floats]]]:
    numbers.require_header(_HEADER, 4)
    steps, batch = numbers.header(_HEADER, 0, "TB")
    features, hidden = numbers.header(_HEADER, 2, "DH", least=1)
    inputs = steps * batch * features
    sizes = f"T={brief(steps)}, B={brief(batch)}, D={brief(features)}, H={brief(hidden)}"
    body = numbers.body(4, inputs + len(GATES) * (features + hidden + 1) * hidden, sizes)

    most_state = MOST_STATE_VALUES if steps else MOST_STATE_VALUES_WITHOUT_STEPS
    if batch * hidden > most_state:
        raise ValueError(f"the problem is too large ({sizes}): B*H may be {most_state:,} at most")
    if steps * batch * hidden > MOST_HIDDEN_VALUES:
        raise ValueError(
            f"the problem is too large ({sizes}): T*B*H may be {MOST_HIDDEN_VALUES:,} at most"
        )

    x = body[:inputs].reshape(steps if batch else 0, batch, features)
    weights = body[inputs:].reshape(len(GATES), features + hidden + 1, hidden)
    _require_no_overflow(x, weights)
    return x, {
        name: (rows[:features], rows[features:-1], rows[-1])
        for name, rows in zip(GATES, weights, strict=True)
    }


def _require_no_overflow(x: Floats, weights: Floats) -> None:
    """Bound every gate's input now, so that no step can fail once printing has begun."""
    largest_input = float(max(x.max(initial=1), -x.min(initial=-1)))
    largest_weight = float(max(weights.max(), -weights.min()))
    if largest_input * largest_weight * weights.shape[1] > LARGEST_GATE_INPUT:
        raise ValueError(
            f"the numbers are too large: with inputs up to {largest_input:g} and weights up to "
            f"{largest_weight:g}, a gate's input could pass {LARGEST_GATE_INPUT:g}"
        )


def _printed(array: Floats) -> Iterator[str]:
    values = array.ravel()
    for start in range(0, values.size, _CHUNK):
        if start:
            yield " "
        yield digits.to_four_places(values[start : start + _CHUNK])
