#!/bin/bash
# The kernel tests under AddressSanitizer and UndefinedBehaviorSanitizer. Needs Linux and GCC.
# Usage: check_sanitizers.sh [baseline] [avx2] [avx512] [wide]
# "wide" is AVX-512's vectors and tiles on AVX2. By default, all that this CPU can run.
source "$(dirname "$0")/environment.sh"

targets=(baseline)
grep -qw avx2 /proc/cpuinfo && targets+=(avx2 wide)
grep -qw avx512vl /proc/cpuinfo && targets+=(avx512)
[ $# -eq 0 ] || targets=("$@")

sanitize="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
for target in "${targets[@]}"; do
    # Python's own flags hide signed overflow, and -O1 alone would not fuse multiply-adds.
    flags="$sanitize -fno-wrapv -fstrict-overflow -fexpensive-optimizations"
    [ "$target" != wide ] || flags+=" -DTINYML_VECTOR_BYTES=64 -Wno-psabi"
    CC=gcc CXX=g++ CXXFLAGS=$flags LDFLAGS=$sanitize TINYML_BUILD_ISA=${target/wide/avx2} \
        build "sanitized-$target" --debug
    # The C++ library is loaded first so that the sanitizer can wrap NumPy's exceptions.
    # Python frees little at exit, so leaks are not looked for here.
    sanitized=(env PYTHONMALLOC=malloc
        LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"
        ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2
        UBSAN_OPTIONS=print_stacktrace=1 PYTEST_ADDOPTS=--capture=sys "$python")
    run_tests "sanitized-$target" "${sanitized[@]}"
    # That took the set's dot product if this CPU has it. The integers again, without.
    (tests=(tests/{primitives,quantized}) &&
        TINYML_ISA=${target/wide/avx2} run_tests "sanitized-$target" "${sanitized[@]}")
done
