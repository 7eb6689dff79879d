"""Interleaved timing, and the tables of ratios that every suite prints."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

Call = Callable[[], object]


def _seconds_per_call(call: Call, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def median_times(calls: Mapping[str, Call], rounds: int = 7) -> dict[str, float]:
    """Seconds for each call. Contestants take turns, so that drift in the machine hits all alike.

    Short calls are repeated for about 10 ms a turn, after one that warms the caches.
    """
    warm_up = {name: min(_seconds_per_call(call, 1) for _ in "12") for name, call in calls.items()}
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            repeats = max(1, int(0.01 / warm_up[name]))
            if repeats > 1:
                call()
            samples[name].append(_seconds_per_call(call, repeats))
    return {name: statistics.median(times) for name, times in samples.items()}


def readable(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


@dataclass
class Table:
    """Prints a Markdown table a row at a time. A ratio is the fastest peer's time over ours."""

    title: str
    target: str = ""
    ratios: list[float] = field(default_factory=list)

    def __enter__(self) -> "Table":
        print(f"\n### {self.title}\n\n| Case | tinyml | Fastest peer | Ratio | Notes |")
        print("|---|--:|---|--:|---|", flush=True)
        return self

    def add(self, case: str, times: Mapping[str, float], notes: str = "") -> None:
        """`times` holds "tinyml" and each peer."""
        ours = times["tinyml"]
        best, peer = min((time, name) for name, time in times.items() if name != "tinyml")
        self.ratios.append(best / ours)
        cells = [case, readable(ours), f"{peer}, {readable(best)}", f"{best / ours:.2f}×", notes]
        print(f"| {' | '.join(cells)} |", flush=True)

    def __exit__(self, *_: object) -> None:
        if self.ratios:
            mean, least = statistics.geometric_mean(self.ratios), min(self.ratios)
            target = self.target and f" Target: {self.target}."
            print(f"\nMean {mean:.2f}×, least {least:.2f}×.{target}", flush=True)
