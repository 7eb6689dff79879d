"""Fuzz one parser with atheris: `python -m tools.fuzz TARGET [--minutes 10]`.

A target is a module here with `seeds()`, `mutate(data, rng)` and `check(data)`. `check` may return
or refuse; any other exception, a slow case or a large allocation is a fault. The smallest input
for each fault is kept, and `--replay FILE` runs one again.
"""

import argparse
import os
import random
import resource
import signal
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

import atheris

from tools.fuzz.verdict import TARGETS, judge

MOST_SECONDS, MOST_MEMORY = 10, 2 << 30


class TooSlow(BaseException):
    pass


def stop(*_):
    raise TooSlow


def cap_memory():
    """For each case afresh: atheris never frees the results of the array comparisons it traces."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MOST_MEMORY, resource.RLIM_INFINITY))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--minutes", type=float, default=10, help="of processor time")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    parser.add_argument("--replay", type=Path)
    options = parser.parse_args()
    os.environ["TINYML_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if options.replay:
        print(judge(import_module(f"tools.fuzz.{options.target}"), options.replay.read_bytes()))
        return

    folder = options.folder / options.target
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    target = instrumented(options.target)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    faults, runs, answers, end = {}, 0, 0, time.process_time() + 60 * options.minutes

    def one(data):
        nonlocal runs, answers
        runs += 1
        cap_memory()
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        try:
            answers += judge(target, data) is None
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            at = next(
                (f for f in reversed(frames) if "tinyml" in Path(f.filename).parts), frames[-1]
            )
            name = f"{type(error).__name__}-{Path(at.filename).stem}-{at.lineno}"
            if len(data) < faults.get(name, sys.maxsize):
                faults[name] = len(data)
                (folder / name).write_bytes(data)
                (folder / f"{name}.txt").write_text(traceback.format_exc())
        signal.setitimer(signal.ITIMER_PROF, 0)
        if time.process_time() > end:
            print(f"{runs:,} inputs, {answers:,} answered; faults: {sorted(faults)}", flush=True)
            os._exit(bool(faults))

    def mutate(data, most, seed):
        rng = random.Random(seed)
        if rng.random() >= target.RAW_SHARE and (changed := target.mutate(data, rng)):
            return changed if len(changed) <= most else data
        return atheris.Mutate(data, most)

    signal.signal(signal.SIGPROF, stop)
    flags = [str(corpus), f"-artifact_prefix={folder}/", f"-max_len={target.MOST_BYTES}"]
    atheris.Setup(
        [sys.argv[0], *flags, "-timeout=600", "-rss_limit_mb=0"], one, custom_mutator=mutate
    )
    atheris.Fuzz()


def instrumented(name):
    """The target, with coverage of tinyml alone. Running the seeds loads what it loads lazily."""
    with atheris.instrument_imports(include=["tinyml"], enable_loader_override=False):
        target = import_module(f"tools.fuzz.{name}")
        for seed in target.seeds():
            judge(target, seed)
    return target


main()
