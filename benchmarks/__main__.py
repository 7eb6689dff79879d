"""Time tinyml beside its peers: `python -m benchmarks [SUITE ...]`.

A suite is a module here with a `run()` that checks that the answers agree and prints tables.
"""

import argparse
import os
from importlib import import_module

SUITES = [
    "forecasting",
    "planning",
    "chiller",
    "c_export",
    "commands",
    "defaults",
    "forward",
    "imported",
    "quantized",
    "networks",
    "serve",
    "shapes",
    "softmax",
    "streaming",
    "training",
    "tables",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    chosen = parser.parse_args().suites or SUITES
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")

    # One thread on both sides. Libraries read these as they load.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TINYML_NUM_THREADS"):
        os.environ[variable] = "1"
    import_module("tinyml").show_config()
    for suite in chosen:
        import_module(f"benchmarks.{suite}").run()


main()
