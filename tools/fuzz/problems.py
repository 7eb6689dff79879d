"""The two problem formats. The first byte picks the command and its options."""

import math
import re

import numpy as np

import tinyml
from tinyml._native import digits
from tools.fuzz.verdict import ROOT

RAW_SHARE, MOST_BYTES = 0.3, 4096
WORDS = b"""0 1 2 3 -1 -0 7 1000 1e9 1e18 1e150 -1e150 1e300 -1e308 1.7e308 1e-160 1e-308 5e-324 .5
    1e15 1000000000000001 9007199254740993 1,5 1e nan 0.00005 709.9 -745.2""".split()


def seeds():
    for path in sorted(ROOT.glob("tests/cases/*/*.in")):
        if len(text := path.read_bytes()) < MOST_BYTES:
            yield bytes([path.parent.name == "softmax"]) + text
    yield b"\x001 1 1 1 .5 " + b"1 -1 .25 " * 4
    for options in range(1, 32, 2):
        yield bytes([options]) + b"2 3 2 1 2 2  0 1 1 1  5 2  9 0 8 3  1 1 7 7"


def mutate(data, rng):
    """Swap whole numbers, so that the count stays right."""
    words = data[1:].split() or [b""]
    for _ in range(rng.choice([1, 1, 2, 8])):
        words[rng.randrange(len(words))] = rng.choice(WORDS if rng.random() < 0.7 else words)
    return (data[:1] if rng.random() < 0.8 else rng.randbytes(1)) + b" ".join(words)


def check(data):
    options, text = (data or b"\0")[0], data[1:]
    check_scanner(text)
    if options & 1:
        answer = tinyml.solve_softmax(
            text,
            solver="gd" if options & 2 else "auto",
            scale="minmax" if options & 4 else "zscore",
            l2=[1e-4, 0, 1e6, 1e-300][options >> 3 & 3],
            iterations=300 if options & 2 else None,
        )
        assert re.fullmatch(r"(\d+\n)*", answer)
    else:
        assert re.fullmatch(r"((-?\d+\.\d{4} ?)*\n){2}", tinyml.solve_lstm(text))


def check_scanner(text):
    """The compiled scanner reads the words that `float` reads, to the same bits."""
    words = text.split()
    assert digits.count_words(text, 0, len(text)) == len(words)
    values = np.full(len(words), np.nan)
    digits.read_numbers(text, 0, values)
    for word, value in zip(words, values.tolist(), strict=True):
        number = re.fullmatch(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", word)
        if not (number and math.isfinite(float(word))):
            break
        assert value.hex() == float(word).hex()
