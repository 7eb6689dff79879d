"""What every command shares: exit status, one-line messages, and output that cannot be written."""

import os
import subprocess
import sys
import warnings

import pytest

import tinyml
from tinyml.cli import problem_file
from tinyml.cli.main import COMMANDS
from tinyml.runtime.extras import MissingExtraError

LONG_ANSWER = b"100000 1 1 1" + b" 1" * 100_012


def spawn(*arguments, python=("-m", "tinyml"), env=(), **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    command = [sys.executable, *python, *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, **dict(env)}, **streams)


def test_version_and_info(cli):
    assert cli("--version") == (0, f"tinyml {tinyml.__version__}\n", "")
    status, stdout, _ = cli("info")
    assert status == 0
    assert f"threads: {tinyml.get_num_threads()}\n" in stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_numpy(command):
    without_numpy = "import sys; sys.modules['numpy'] = None; import tinyml.__main__"
    done = spawn(command, "--help", python=["-c", without_numpy])
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(f"usage: tinyml {command}".encode())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "choose a command"),
        (["fly"], "invalid choice"),
        (["lstm", "--fast"], "--fast"),
        (["lstm", "absent.in"], "absent.in: No such file"),
    ],
)
def test_bad_arguments(cli, arguments, message):
    status, stdout, stderr = cli(*arguments)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr


@pytest.mark.parametrize(
    ("error", "status", "stderr"),
    [
        (ValueError("two\nlines"), 2, "tinyml: error: two lines\n"),
        (TypeError("wrong"), 2, "tinyml: error: wrong\n"),
        (MissingExtraError("install"), 2, "tinyml: error: install\n"),
        (MemoryError(), 2, "tinyml: error: out of memory.\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_how_a_command_ends(cli, monkeypatch, error, status, stderr):
    def fail():
        raise error

    monkeypatch.setattr(tinyml, "show_config", fail)
    assert cli("info") == (status, "", stderr)


def test_a_warning_is_one_plain_line(cli, monkeypatch):
    monkeypatch.setattr(tinyml, "show_config", lambda: warnings.warn("take\ncare", stacklevel=1))
    assert cli("info") == (0, "", "tinyml: warning: take care\n")


def test_an_unknown_instruction_set():
    done = spawn("lstm", input=LONG_ANSWER, env={"TINYML_ISA": "mmx"})
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (2, b"", 1)
    assert b"TINYML_ISA" in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe as a bad argument")
@pytest.mark.parametrize("command", ["lstm", "info"])
def test_a_closed_pipe_ends_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = spawn(command, input=LONG_ANSWER, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["lstm", "info", "--help"])
def test_a_full_disk_is_an_error(command):
    with open("/dev/full", "wb") as full:
        done = spawn(command, input=LONG_ANSWER, stdout=full)
    assert (done.returncode, done.stderr) == (2, b"tinyml: error: No space left on device\n")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_cut_short_is_an_error(tmp_path, unbuffered):
    pytest.importorskip("resource")
    limited = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9, 9)); import tinyml.__main__"
    with open(tmp_path / "answer", "wb") as file:
        done = spawn(
            "softmax",
            python=["-B", "-c", limited],
            input=b"1 1 1 20" + b" 0" * 21,
            stdout=file,
            env={"PYTHONUNBUFFERED": unbuffered},
        )
    assert (done.returncode, done.stderr) == (2, b"tinyml: error: File too large\n")


def test_a_pipe_longer_than_one_read():
    done = spawn("softmax", input=b"1 2 1 1 1 0 9" + b" " * 3_000_000 + b"8")
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"1", b"")


@pytest.mark.skipif(os.name != "posix", reason="needs an endless device")
def test_input_past_the_limit_is_refused(cli, monkeypatch):
    monkeypatch.setattr(problem_file, "MOST_BYTES", 3 << 20)
    for outcome in (cli("lstm", "/dev/zero"), cli("lstm", stdin=b" " * (4 << 20))):
        assert outcome.status == 2
        assert "too large" in outcome.stderr
