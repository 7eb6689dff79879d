"""What this copy of tinyml runs on."""

import platform

import numpy as np

from tinyml import __version__, _native
from tinyml._native import primitives
from tinyml.runtime.threads import get_num_threads


def show_config() -> None:
    """Print the version, the instruction set in use and the thread limit."""
    lanes = primitives.VECTOR_BYTES // 4
    vectors = f"{32 * lanes}-bit vectors" if lanes > 1 else "no vectors: rebuild with GCC or Clang"
    print(f"tinyml: {__version__}")
    print(f"instruction set: {_native.ISA} ({vectors})")
    print(f"available: {', '.join(_native.AVAILABLE)}")
    print(f"threads: {get_num_threads()}")
    print(f"python: {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(f"numpy: {np.__version__}")
