"""A build that lost its vectors gives the right answers, only several times slower."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tinyml import _native
from tinyml._native import cpu, integers, primitives

VECTOR_BYTES = {"baseline": 16, "avx2": 32, "avx512": 64}
CPUINFO = Path("/proc/cpuinfo")


def import_with(isa):
    program = "from tinyml._native import primitives; print(primitives.VECTOR_BYTES)"
    environment = {**os.environ, "TINYML_ISA": isa}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("isa", _native.AVAILABLE)
def test_the_vector_path_is_present(isa):
    assert int(import_with(isa).stdout) >= VECTOR_BYTES[isa.partition("_")[0]]


def test_the_best_instruction_set_is_the_default():
    assert (os.environ.get("TINYML_ISA") or _native.AVAILABLE[-1]) == _native.ISA
    assert Path(integers.__file__).parent.name == _native.ISA
    assert Path(primitives.__file__).parent.name == _native.ISA.partition("_")[0]


@pytest.mark.parametrize("isa", [*sorted(VECTOR_BYTES.keys() - set(_native.AVAILABLE)), "sse9"])
def test_an_instruction_set_that_cannot_run_is_refused(isa):
    done = import_with(isa)
    assert done.returncode == 1
    assert f"TINYML_ISA is '{isa}', but this machine can run only" in done.stderr


@pytest.mark.skipif("QEMU_CPU" in os.environ, reason="Linux describes the real CPU")
@pytest.mark.skipif(
    not CPUINFO.exists() or platform.machine() != "x86_64" or sys.maxsize < 2**32,
    reason="needs Linux on x86-64",
)
def test_detection_agrees_with_linux():
    flags = set(CPUINFO.read_text().split())
    assert ("avx2" in cpu.supported()) == ({"avx2", "fma"} <= flags)
    wanted = {"avx512f", "avx512dq", "avx512bw", "avx512vl"}
    assert ("avx512" in cpu.supported()) == (wanted <= flags)
    assert ("avx2_vnni" in cpu.supported()) == ({"avx2", "fma", "avx_vnni"} <= flags)
    assert ("avx512_vnni" in cpu.supported()) == (wanted | {"avx512_vnni"} <= flags)
