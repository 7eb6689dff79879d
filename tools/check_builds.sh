#!/bin/bash
# The kernel tests on builds other than the usual one. Needs x86-64 with AVX2.
# Usage: check_builds.sh [wide] [one-lane] [clang]
source "$(dirname "$0")/environment.sh"

[ $# -gt 0 ] || set -- wide one-lane clang
for variant; do
    case $variant in
    wide) # AVX-512's vectors and tiles, lowered onto AVX2.
        CPPFLAGS="-DTINYML_VECTOR_BYTES=64 -Wno-psabi" TINYML_BUILD_ISA=avx2 build wide
        run_tests wide "$python"
        ;;
    one-lane) # What plain MSVC builds.
        CPPFLAGS=-DTINYML_ONE_LANE TINYML_BUILD_ISA=baseline build one-lane
        PYTEST_ADDOPTS="-k 'not test_the_vector_path'" run_tests one-lane "$python"
        ;;
    clang)
        CC=clang CXX=clang++ build clang
        TINYML_ISA=baseline run_tests clang "$python"
        run_tests clang "$python"
        ;;
    *) echo "unknown build: $variant" >&2 && exit 2 ;;
    esac
done
