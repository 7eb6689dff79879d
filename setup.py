"""Translates each Cython module once, and compiles its kernels once for each instruction set."""

import copy
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = "tinyml._native"
# These run before an instruction set is chosen, or gain nothing from one.
BASELINE_ONLY = {"cpu", "digits"}

# Never -ffast-math, which hides NaN, or -march=native, which ties a wheel to one machine.
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden"]
# Interleaves the independent chains of an activation, as Clang does unasked.
GCC_FLAGS = ["-fschedule-insns", "-fsched-pressure"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
}
MACROS = [("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"), ("Py_LIMITED_API", "0x030B0000")]


def instruction_sets() -> dict[str, list[str]]:
    if not sysconfig.get_platform().endswith(("x86_64", "amd64")):
        return {"baseline": []}
    # macOS turns AVX-512 on lazily, so detection cannot see it.
    wider = {"avx2": AVX2} if sys.platform == "darwin" else {"avx2": AVX2, "avx512": AVX512}
    return {"baseline": [], **wider}


def extensions() -> list[Extension]:
    sources = [
        Extension(f"{PACKAGE}.{path.stem}", [path.as_posix()], language="c++")
        for path in sorted(Path("pyx").glob("*.pyx"))
    ]
    translated = cythonize(
        sources, build_dir="build", include_path=["pyx"], compiler_directives=DIRECTIVES
    )
    return [
        Extension(
            ".".join(filter(None, [PACKAGE, folder, name])),
            module.sources,
            depends=sorted(path.as_posix() for path in Path("csrc").glob("*.hpp")),
            include_dirs=["csrc", numpy.get_include()],
            define_macros=MACROS,
            extra_compile_args=FLAGS + flags,
            language="c++",
            py_limited_api=True,
        )
        for module in translated
        for name in [module.name.rpartition(".")[2]]
        for folder, flags in ({"": []} if name in BASELINE_ONLY else instruction_sets()).items()
    ]


class BuildEachApart(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        command = [*self.compiler.compiler_cxx, "--version"]
        self.is_gcc = b"Free Software Foundation" in subprocess.check_output(command)
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        # Modules share a source file, so each needs its own folder for the object file.
        apart = copy.copy(self)
        apart.build_temp = os.path.join(self.build_temp, ext.name)
        if self.is_gcc:
            ext.extra_compile_args += GCC_FLAGS
        build_ext.build_extension(apart, ext)

    def copy_extensions_to_source(self) -> None:
        for ext in self.extensions:
            Path(*ext.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


setup(
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildEachApart},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
