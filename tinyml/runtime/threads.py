"""The thread limit, and one lazily made pool for calls that release the GIL.

These are Python threads and not OpenMP, whose runtime hangs in a forked child.
"""

import os
from _thread import allocate_lock, get_ident
from collections.abc import Callable
from operator import index

# A hand-off costs tens of microseconds, so a thread must get about 100 µs of work.
_MULTIPLY_ADDS_PER_THREAD = 3_000_000
SERIAL_MULTIPLY_ADDS = 2 * _MULTIPLY_ADDS_PER_THREAD

_limit: int | None = None


def set_num_threads(n: int) -> None:
    """Use at most `n` threads in each call. Results do not depend on `n`."""
    global _limit
    if index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, got {n}")
    _limit = index(n)


def get_num_threads() -> int:
    """The limit: `set_num_threads`, TINYML_NUM_THREADS, OMP_NUM_THREADS, then the usable CPUs."""
    global _limit
    if _limit is None:
        _limit = _limit_from_environment()
    return _limit


def _limit_from_environment() -> int:
    if own := os.environ.get("TINYML_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"TINYML_NUM_THREADS must be a whole number above 0, got {own!r}")
        return int(own)
    # OpenMP allows a list, one entry for each level of nesting.
    shared = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if shared.isdecimal() and int(shared) > 0:
        return int(shared)
    from tinyml.runtime.cpus import usable_cpus

    return usable_cpus()


def threads_for(multiply_adds: float, pieces: int) -> int:
    """How many threads this much work repays, when it comes in `pieces` independent pieces."""
    if multiply_adds < SERIAL_MULTIPLY_ADDS:
        return 1
    return max(1, min(get_num_threads(), pieces, int(multiply_adds // _MULTIPLY_ADDS_PER_THREAD)))


class _Worker:
    """A thread that sleeps on a bare lock: a hand-off through an executor costs twice as much."""

    def __init__(self) -> None:
        from threading import Thread

        self._wake, self._done = allocate_lock(), allocate_lock()
        self._wake.acquire()
        self._done.acquire()
        self._job: tuple[Callable[[int], object], int] | None = None
        self._error: BaseException | None = None
        self._thread = Thread(target=self._serve, name="tinyml", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while self._wake.acquire() and self._job is not None:
            try:
                self._job[0](self._job[1])
            except BaseException as error:
                self._error = error
            self._job = None
            self._done.release()

    def start(self, task: Callable[[int], object], part: int) -> None:
        self._job, self._error = (task, part), None
        self._wake.release()

    def finish(self) -> BaseException | None:
        try:
            self._done.acquire()
        except BaseException:  # Ctrl-C while waiting.
            self.abandon()
            raise
        _abandoned.discard(self._thread.ident)
        return self._error

    def abandon(self) -> None:
        _abandoned.add(self._thread.ident)


_idle: list[_Worker] = []
_abandoned: set[int | None] = set()  # Threads whose caller has failed, or was interrupted.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_abandoned.clear)


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread, so long tasks of `run_parts` call this often."""
    if _abandoned and get_ident() in _abandoned:
        raise InterruptedError("the call that started this work has failed")


def _idle_worker() -> _Worker:
    try:
        return _idle.pop()
    except IndexError:
        return _Worker()


def run_parts(task: Callable[[int], object], parts: int) -> None:
    """Call `task(0)` … `task(parts - 1)` at once, the first on this thread, and wait for all."""
    workers: list[_Worker] = []
    try:  # noqa: SIM105 (it is on the hot path)
        workers.extend(_idle_worker() for _ in range(1, parts))
    except RuntimeError:  # The system has no room for another thread, so its parts stay here.
        pass
    for part, worker in enumerate(workers, 1):
        worker.start(task, part)
    try:
        task(0)
        for part in range(len(workers) + 1, parts):
            task(part)
    except BaseException:
        for worker in workers:
            worker.abandon()
        raise
    finally:
        errors = [worker.finish() for worker in workers]
        _idle.extend(workers)
    for error in errors:
        if error is not None:
            raise error
