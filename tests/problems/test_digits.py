"""The scanner and the printer against CPython, bit for bit."""

import math
import re
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinyml._native import digits

NUMBER = rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


def scan(text):
    out = np.empty(digits.count_words(text, 0, len(text)))
    return out, digits.read_numbers(text, 0, out)


def assert_read_as_by_python(words):
    words = [word for word in words if math.isfinite(float(word))]
    found, fault = scan(" ".join(words).encode())
    assert fault == -1
    expected = np.array([float(word) for word in words])
    assert [words[i] for i in np.flatnonzero(found.view("u8") != expected.view("u8"))] == []


def any_doubles(count):
    values = np.random.default_rng(0).integers(0, 2**64, count, dtype=np.uint64).view(float)
    return values[np.isfinite(values)].tolist()


@pytest.mark.parametrize("style", ["%r", "%.18e", "%.17g", "%.4f", "%g", "%+.25E", "%.30f"])
def test_reads_what_programs_write(style):
    values = np.random.default_rng(1).normal(size=20_000) * np.logspace(-8, 8, 20_000)
    assert_read_as_by_python([style % value for value in values.tolist() + any_doubles(10_000)])


@pytest.mark.parametrize("length", [16, 17, 18, 19, 20, 25, 800])
def test_reads_numbers_beside_a_rounding_boundary(length):
    with localcontext(prec=1200):
        halves = [Decimal(v) + Decimal(math.ulp(v)) / 2 for v in any_doubles(4000)]
        assert_read_as_by_python([f"{half:.{length - 1}e}" for half in halves])


def test_reads_numbers_beside_each_power_of_two():
    whole = [str(2**bits + step) for bits in range(70) for step in (-1025, -3, -1, 0, 1, 3)]
    assert_read_as_by_python([f"{w}e{power}" for w in whole for power in (-301, -23, 0, 23, 280)])
    assert_read_as_by_python(
        [f"{2.0**bits:.{n}e}" for bits in range(-1074, 1024) for n in (16, 18)]
    )


def test_reads_extremes():
    zeros = "0" * 400
    words = "-0 +.5 5. 5.e1 0e999 1e-999 4.9e-324 2.4703282292062327e-324 1.7976931348623157e308"
    long = [f"0.{zeros}1e401", f"1{zeros}e-400", f"{zeros}7", f"-.{zeros}", f"1e-{'9' * 30}"]
    assert_read_as_by_python([*words.split(), *long, f"1e{zeros}2", str(2**64), str(2**64 * 10)])


@settings(max_examples=500)
@given(st.text("0123456789+-.eE \n\t\0_x", max_size=14))
def test_stops_at_the_first_word_that_is_no_finite_number(text):
    words = list(re.finditer(rb"\S+", text.encode()))
    bad = [w.start() for w in words if not re.fullmatch(NUMBER, w[0]) or math.isinf(float(w[0]))]
    found, fault = scan(text.encode())
    assert fault == (bad[0] if bad else -1)
    if not bad:
        assert found.tolist() == [float(word[0]) for word in words]


def test_counts_the_words_of_any_span():
    rng = np.random.default_rng(2)
    text = bytes(rng.choice(list(b"1. \t\n\r\v\f\x08\x0e\xa0"), 3000).tolist()) + b"1 " * 600
    for start, stop in np.sort(rng.integers(0, len(text) + 1, (500, 2))).tolist():
        assert digits.count_words(text, start, stop) == len(text[start:stop].split())


def test_prints_as_python_does():
    rng = np.random.default_rng(3)
    ties = (rng.integers(-(10**9), 10**9, 20_000) // 10 ** rng.integers(0, 9, 20_000) + 0.5) / 1e4
    edges = [0.0, -0.0, -1e-300, 0.99995, 9.99996, -99999.99996, 1e5, 1 / 32, math.inf, math.nan]
    spread = rng.normal(size=50_000) * np.logspace(-7, 7, 50_000)
    near = [np.nextafter(ties, 0), ties * (1 + 1e-14), ties + 2e-10, ties - 2e-10]
    for values in (ties, *near, edges, spread, any_doubles(2000), [-99999.99996] * 99, []):
        printed = digits.to_four_places(np.array(values, float))
        assert printed.split(" ") == " ".join(f"{v:.4f}" for v in values).split(" ")


def test_no_argument_reads_or_writes_out_of_bounds():
    assert digits.read_numbers(b"1 2", 0, np.empty(9)) == 3
    for call in (
        lambda: digits.count_words(b"1", 0, 2),
        lambda: digits.read_numbers(b"1", -1, np.empty(1)),
        lambda: digits.read_numbers(b"1", 0, np.empty(1, np.float32)),
        lambda: digits.read_numbers(b"1", 0, np.frombuffer(bytes(8))),
        lambda: digits.to_four_places(np.empty(8)[::2]),
    ):
        with pytest.raises(ValueError):
            call()
