"""Hands a kernel's shares of work to threads."""

from collections.abc import Callable

from tinyml.runtime.threads import run_parts, threads_for


def run_shares(task: Callable[[int], object], shares: int, multiply_adds: float) -> None:
    """Call `task` on each share. Ctrl-C is noticed between shares, and stops every thread."""
    if shares == 1:
        task(0)
        return
    waiting = list(range(shares))
    queue = iter(waiting)

    def take_shares(_: int) -> None:
        try:
            for share in queue:
                task(share)
        finally:
            waiting.clear()

    run_parts(take_shares, threads_for(multiply_adds, shares))
