"""Translates each Cython module once, and compiles its kernels once for each instruction set.

TINYML_BUILD_ISA=baseline,avx2 builds only the sets that it names, with their extensions.
"""

import copy
import os
import shutil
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
BASELINE_ONLY = {"cpu", "digits", "features", "screening"}

# Never -ffast-math, which hides NaN, or -march=native, which ties a wheel to one machine.
MATH_FLAGS = ["-ffp-contract=fast", "-fno-math-errno"]
# Interleaves the independent chains of an activation, as Clang does unasked.
GCC_FLAGS = ["-fschedule-insns", "-fsched-pressure"]
MSVC_FLAGS = ["/std:c++17", "/utf-8"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
# Each set's extension for integer dot products. Only the module `integers` is built for these.
X86_DOT_PRODUCTS = {"avx2": ("vnni", "-mavxvnni"), "avx512": ("vnni", "-mavx512vnni")}
ARM_DOT_PRODUCTS = {"baseline": ("dotprod", "-march=armv8.2-a+dotprod")}

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
}
# One wheel serves every Python from 3.11, except the free-threaded ones, which have no stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
MACROS = [("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")]
MACROS += [("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else []

PLATFORM = sysconfig.get_platform()


def find_clang_cl() -> str | None:
    """MSVC has no vector extensions, and setuptools ignores CC on Windows."""
    if PLATFORM != "win-amd64":
        return None
    programs = Path(os.environ["PROGRAMFILES"])
    bundled = programs.glob("Microsoft Visual Studio/*/*/VC/Tools/Llvm/x64/bin")
    folders = [*os.get_exec_path(), programs / "LLVM/bin", *bundled]
    return shutil.which("clang-cl", path=os.pathsep.join(map(str, folders)))


CLANG_CL = find_clang_cl()


def possible_instruction_sets() -> dict[str, list[str]]:
    if PLATFORM.startswith("macosx"):
        targets = os.environ.get("ARCHFLAGS") or PLATFORM
        # -Xarch keeps a flag from the Arm half of a universal build. There is no AVX-512 build:
        # macOS turns it on lazily, so detection cannot see it.
        if "x86_64" in targets or "universal" in targets:
            return {"baseline": [], "avx2": [it for flag in AVX2 for it in ("-Xarch_x86_64", flag)]}
    elif PLATFORM.endswith(("i386", "i686", "x86_64")) and sys.maxsize < 2**32:
        # The extra precision of x87 registers would undo the rounding that exp relies on.
        return {"baseline": ["-msse2", "-mfpmath=sse"]}
    elif CLANG_CL or (PLATFORM.endswith(("x86_64", "amd64")) and PLATFORM != "win-amd64"):
        return {"baseline": [], "avx2": AVX2, "avx512": AVX512}
    return {"baseline": []}


def instruction_sets() -> dict[str, list[str]]:
    possible = possible_instruction_sets()
    wanted = os.environ.get("TINYML_BUILD_ISA", "").replace(",", " ").split() or list(possible)
    if not set(wanted) <= set(possible):
        sys.exit(f"TINYML_BUILD_ISA may name only {', '.join(possible)} on {PLATFORM}")
    return {name: possible[name] for name in wanted}


def builds_of(module: str) -> dict[str, list[str]]:
    """The flags for each folder into which a module is built."""
    if module in BASELINE_ONLY:
        return {"": []}
    builds = instruction_sets()
    if module == "integers" and not PLATFORM.startswith("macosx"):
        dot_products = ARM_DOT_PRODUCTS if PLATFORM == "linux-aarch64" else X86_DOT_PRODUCTS
        for base, (suffix, flag) in dot_products.items():
            if base in builds:
                builds[f"{base}_{suffix}"] = [*builds[base], flag]
    return builds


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
            extra_compile_args=flags,
            language="c++",
            py_limited_api=STABLE_ABI,
            optional="_" in folder,  # An old compiler may not know the extension.
        )
        for module in translated
        for name in [module.name.rpartition(".")[2]]
        for folder, flags in builds_of(name).items()
    ]


class BuildEachApart(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        self.keeps_symbols = self.inplace or self.debug  # Profilers and debuggers need them.

    def build_extensions(self) -> None:
        on_windows = self.compiler.compiler_type == "msvc"
        compile_flags, link_flags = self.set_up_windows() if on_windows else self.set_up_unix()
        for ext in self.extensions:
            ext.extra_compile_args = compile_flags + ext.extra_compile_args
            ext.extra_link_args = link_flags
        super().build_extensions()

    def set_up_windows(self) -> tuple[list[str], list[str]]:
        # Left to the first compilation, this would race between the threads.
        if not self.compiler.initialized:
            self.compiler.initialize()
        if not CLANG_CL:
            self.warn("without clang-cl on x86-64, the kernels use no vectors and run far slower")
            return MSVC_FLAGS, []
        self.compiler.cc = CLANG_CL
        self.compiler.compile_options.remove("/GL")  # MSVC's own link-time code generation.
        return MSVC_FLAGS + [f"/clang:{flag}" for flag in ("-O3", *MATH_FLAGS)], []

    def set_up_unix(self) -> tuple[list[str], list[str]]:
        level = ["-O1", "-g1"] if self.debug else ["-O3", "-g0"]
        flags = ["-std=c++17", *level, *MATH_FLAGS, "-fvisibility=hidden"]
        version = subprocess.check_output([*self.compiler.compiler_cxx, "--version"])
        if b"Free Software Foundation" in version and not self.debug:
            flags += GCC_FLAGS
        if sys.platform == "darwin":
            return flags, [] if self.keeps_symbols else ["-Wl,-x"]
        # Nothing here calls the C++ library, and a musl wheel that named it would have to carry it.
        # auditwheel tells glibc from musl by the C library, so every module must name that one.
        libc = ["-Wl,--no-as-needed,-lc"] if PLATFORM.startswith("linux") else []
        return flags, [*libc, "-Wl,--as-needed"] + ([] if self.keeps_symbols else ["-s"])

    def build_extension(self, ext: Extension) -> None:
        # Modules share a source file, so each needs its own folder for the object file.
        apart = copy.copy(self)
        apart.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(apart, ext)

    def copy_extensions_to_source(self) -> None:
        for ext in self.extensions:
            if Path(self.build_lib, self.get_ext_filename(ext.name)).exists():
                Path(*ext.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


setup(
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildEachApart},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
