"""Every problem under tests/cases gives its answer, on every instruction set."""

import json
import os
import subprocess
import sys

import pytest

from tinyml._native import AVAILABLE

RUN_EACH = """
import json, sys
from tinyml import _native
from tinyml.cli.main import run_command
assert _native.ISA == sys.argv[1]
for command in json.load(sys.stdin):
    assert run_command(command) == 0
    print(end="|")
"""


@pytest.mark.parametrize("isa", AVAILABLE)
@pytest.mark.parametrize("command", ["lstm", "softmax", "softmax --solver gd"])
def test_every_case_gives_its_answer(cases_dir, isa, command):
    paths = sorted((cases_dir / command.split()[0]).glob("*.in"))
    assert len(paths) >= 6
    done = subprocess.run(
        [sys.executable, "-c", RUN_EACH, isa],
        input=json.dumps([[*command.split(), str(path)] for path in paths]),
        env={**os.environ, "TINYML_ISA": isa},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    for path, printed in zip(paths, done.stdout.split("|")[:-1], strict=True):
        expected = path.with_suffix(".out").read_text()
        if path.stem == "overflowing":  # Only here may the sign of a zero differ.
            printed, expected = (text.replace("-0.0000", "0.0000") for text in (printed, expected))
        assert printed == expected, path.name
