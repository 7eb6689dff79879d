import io
import os
from collections import namedtuple
from pathlib import Path

import pytest
from hypothesis import settings

import tinyml
from tinyml.cli.main import run_command

# The checkout has no compiled modules, so it must not shadow the installed copy in a subprocess.
os.environ["PYTHONSAFEPATH"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cases_dir():
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def data_dir():
    """Public data sets, which are other people's and stay outside the project."""
    folder = os.environ.get("TINYML_DATA")
    if not folder:
        pytest.skip("TINYML_DATA is not set")
    assert Path(folder).is_dir(), f"TINYML_DATA names a missing folder: {folder}"
    return Path(folder)


@pytest.fixture
def set_threads():
    """`tinyml.set_num_threads`, undone after the test."""
    before = tinyml.get_num_threads()
    yield tinyml.set_num_threads
    tinyml.set_num_threads(before)


Outcome = namedtuple("Outcome", "status stdout stderr")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process: `status, stdout, stderr = cli("lstm", path, stdin=b"")`."""

    def run(*arguments, stdin=b""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        capsys.readouterr()
        try:
            status = run_command([str(argument) for argument in arguments])
        except SystemExit as stop:  # --help and --version
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def write_file(tmp_path):
    """Writes text or bytes, exactly as given, to a new file, and returns its path."""

    def write(content, name=None):
        path = tmp_path / (name or f"file{len(list(tmp_path.iterdir()))}.csv")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
