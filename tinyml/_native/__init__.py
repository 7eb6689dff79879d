"""The compiled modules.

Kernels are built into one folder for each instruction set. The chosen folder joins this package's
path, so `from tinyml._native import recurrent` gives the right build. A set with a suffix,
such as avx2_vnni, has only the integer products in its folder, and the rest in its base's.
"""

import os

try:
    from tinyml._native.cpu import supported
except ModuleNotFoundError as error:
    raise ImportError(
        f"tinyml's compiled modules are not in {__path__[0]}. If that is a source checkout, it "
        "shadows any installed copy: run from another folder, or build it with 'pip install -e .'"
    ) from error

AVAILABLE = tuple(name for name in supported() if os.path.isdir(os.path.join(__path__[0], name)))
ISA = os.environ.get("TINYML_ISA", "").strip().lower() or AVAILABLE[-1]
if ISA not in AVAILABLE:
    raise ValueError(f"TINYML_ISA is {ISA!r}, but this machine can run only {', '.join(AVAILABLE)}")
__path__.extend(os.path.join(__path__[0], name) for name in (ISA, ISA.partition("_")[0]))
