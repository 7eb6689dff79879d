"""Input as people save it, and what is refused."""

import re

import numpy as np
import pytest

import tinyml
from tinyml.problems.numbers import Numbers

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
    "one line": lambda text: " ".join(text.split()).encode(),
    "commas": lambda text: text.replace(" ", ",").encode(),
    "commas and spaces": lambda text: text.replace(" ", ", ").encode(),
    "commas in rows": lambda text: text.replace(" ", ",").replace(",", " ", 5).encode(),
    "semicolons": lambda text: text.replace(" ", ";").replace("\n", ";;\n").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "full-width spaces": lambda text: text.replace(" ", "\u3000").encode(),
    "full-width commas": lambda text: text.replace(" ", "，").encode(),
    "minus signs": lambda text: text.replace("-", "−").encode(),
    "exponents": lambda text: " ".join(f"{float(w):+.18e}" for w in text.split()).encode(),
    "bare points": lambda text: re.sub(r"\b0\.", ".", text).encode(),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("case", ["lstm/unsaturated", "softmax/sample-1", "softmax/empty-class"])
def test_a_saved_file_gives_the_clean_answer(cli, cases_dir, case, way):
    saved = SAVED[way]((cases_dir / f"{case}.in").read_text())
    answer = (cases_dir / f"{case}.out").read_text()
    assert cli(case.split("/")[0], stdin=saved) == (0, answer, "")


GATES = " 1 1 0" * 4
REFUSED = [
    ("lstm", "", "empty"),
    ("softmax", " \r\n\ufeff", "empty"),
    ("lstm", "1 1 1 1\r\n\r\nwarm" + GATES, "line 3: 'warm' is not a finite number"),
    ("lstm", "1 1 1 1\rnan" + GATES, "line 2: 'nan'"),
    ("softmax", "1 1 1 1\n0\n-inf", "line 3: '-inf'"),
    ("softmax", "1 1 1 1\n0\n1e999", "line 3: '1e999'"),
    ("softmax", "1 1 1 1\n0 1_000", "line 2: '1_000'"),
    ("softmax", "1 1 1 1\n0 10²", "line 2: '10²'"),
    ("softmax", "1 1 1 1\n0 1.2.3", "line 2: '1.2.3'"),
    ("softmax", "1 1 1 1\n0 " + "x" * 999, r"line 2: 'x{40}\.\.\.'"),
    ("softmax", b"1 1 1 1\n0\xa01", "line 2: .*UTF-8"),
    ("lstm", "1 -1 1 1" + GATES, "line 1: .* B must be a whole number, 0 or more, not -1"),
    ("lstm", "\n1 1 1\n1.5 0" + GATES, "line 3: .* H must be a whole number, 1 or more, not 1.5"),
    ("lstm", "1 1 0 1 1 0 1 0 1 0 1 0", "D must be"),
    ("softmax", "1 2 1 -1 0", "c1 must be"),
    ("softmax", "1 2 1 1 .5 0 1", "m must be"),
    ("softmax", "0 2 1e12 1e12 1e12", "n must be"),
    ("softmax", "1 0 0", "k must be"),
    ("softmax", "1 2 0 0 1 7", "no class a training row"),
    ("lstm", "1 1 5", "expected 4 in the header .* found 3"),
    ("lstm", "1 1 1 1" + GATES, r"too few numbers: expected 13 .* found 12$"),
    ("lstm", "1 1 1 1 0,5" + GATES, "too many numbers: expected 13 .* found 14; .*decimal commas"),
    ("softmax", "1 2 1 1 1 0 1 2 3", r"too many numbers: expected 3 .* found 4$"),
    # Decimal commas in a file that is also short, so that the count comes out right.
    ("softmax", "2 2 2 1 1\n1,5;2,5\n3,5;4,5", "line 2: .*decimal commas"),
    ("softmax", "1 2 2 1 1\n1,5\n3,05", "line 3: .*decimal commas"),
    # Headers that would ask for more memory or time than there is.
    ("lstm", "1e9 1e9 1e9 1e9 0", "too few"),
    ("lstm", "1e308 1e308 1e308 1e308", "expected about 1e924"),
    ("softmax", "1 1e15 1 1", "too few"),
    ("softmax", "1 2 1e308 1e308 1 0", "too few"),
    ("lstm", "0 1e12 1 1" + GATES, "too large"),
    ("lstm", "1 1 1 1 1e308" + " 9 1 0" * 4, "too large"),
    ("softmax", "1 1001" + " 1" * 2004, "1,001 classes"),
]


@pytest.mark.parametrize(("command", "text", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_a_refusal_is_one_line_and_no_output(cli, command, text, message):
    status, stdout, stderr = cli(command, stdin=text)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert re.search(message, stderr)
    with pytest.raises(ValueError, match=message):
        getattr(tinyml, f"solve_{command}")(text)


def test_a_path_is_not_the_text(cases_dir):
    with pytest.raises(TypeError, match="text"):
        tinyml.solve_lstm(cases_dir / "lstm/sample-1.in")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_text_is_read_in_parts(set_threads, threads):
    set_threads(threads)
    values = np.random.default_rng(0).normal(size=200_000)
    lines = list(map(repr, values.tolist()))
    assert np.array_equal(Numbers("\n".join(lines)).body(0, values.size, ""), values)
    lines[120_000], lines[190_000] = "first", "second"
    with pytest.raises(ValueError, match="line 120001: 'first'"):
        Numbers("\n".join(lines))
