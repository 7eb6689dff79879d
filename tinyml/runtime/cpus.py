"""How many CPUs this process can use: those it may run on, within its container's quota."""

import math
import os


def usable_cpus() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # Threads beyond the quota would use it up early, and then all wait for the next period.
    return max(int(min(visible or 1, cpu_quota())), 1)


def cpu_quota(root: str = "/") -> float:
    """In CPUs: the least that this process's control group, or one above it, allows on Linux."""
    quota = math.inf
    for line in _text(f"{root}proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # Version 2.
            mount, files = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may see its own group as the root, under the host's name for it.
        parts = group.split("/")
        for depth in range(len(parts) + 1):
            folder = "/".join([f"{root}sys/fs/cgroup", mount, *parts[:depth]])
            words = " ".join(_text(f"{folder}/{name}") for name in files).split()
            if len(words) == 2 and words[0].isdecimal():  # No limit is `max`, or -1.
                quota = min(quota, int(words[0]) / int(words[1]))
    return quota


def _text(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
