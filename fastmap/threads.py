"""Runs tasks on threads that live for one call.

Kernels release the GIL and write only their own slice, so no result depends on the thread count.
No thread works on after a call, because a lasting pool hangs after `fork`, which data loaders do.
"""

import os
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import count
from operator import index
from typing import Any, TypeVar

from fastmap.errors import InputError, shown
from fastmap.kernels.spawning import start_apart

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_FEWEST_ROWS_PER_THREAD = 200_000  # Fewer take less time than starting a thread.
_MOST_THREADS = 1024
_UNDONE: Any = object()

# Called on the caller's thread with a stage's name and the share of it that is done.
progress: ContextVar[Callable[[str, float], None] | None] = ContextVar("progress", default=None)


def thread_count(threads: int | None = None) -> int:
    """The count asked for, or this process's share of the CPUs that it may use."""
    if threads is not None:
        if not hasattr(threads, "__index__") or getattr(threads, "shape", None) or threads < 1:
            raise InputError(f"threads must be a whole number from 1 up, not {shown(threads)}")
        return min(index(threads), _MOST_THREADS)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    local_ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(1, (cpus or 1) // max(1, int(local_ranks) if local_ranks.isdecimal() else 1))


def even_ranges(length: int, size: int) -> list[tuple[int, int]]:
    """Cut range(length) into equal (start, stop) pieces of at most `size`; at least one piece."""
    pieces = max(1, -(-length // size))
    return [(length * i // pieces, length * (i + 1) // pieces) for i in range(pieces)]


def _start(worker: Callable[[Any], None]) -> Any:
    """Start a thread, and return the lock that it is given."""
    try:
        working = allocate_lock()
        # `threading.Thread.start` would wait for the thread to wake, which a short job feels.
        start_apart(start_new_thread, worker, (working,))
    except RuntimeError as error:
        raise MemoryError(f"{error}: out of memory or of processes; try threads=1") from None
    return working


def run_tasks(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], threads: int, stage: str = ""
) -> list[Outcome]:
    """Return [work(task) for task in tasks], raising the error of the first task that fails.

    The calling thread works too, and sees Ctrl-C between tasks, so keep each task short.
    """
    report = progress.get() if stage else None
    if len(tasks) == 1:
        return [work(tasks[0])]
    outcomes: list[Any] = [_UNDONE] * len(tasks)
    failures: dict[int, BaseException] = {}
    tickets = count()

    def drain(report: Callable[[str, float], None] | None = None) -> None:
        while not failures and (ticket := next(tickets)) < len(tasks):
            try:
                outcomes[ticket] = work(tasks[ticket])
            except Exception as error:
                failures[ticket] = error
            if report:
                report(stage, (ticket + 1) / len(tasks))

    def assist(working: Any) -> None:
        # The thread takes its own lock, so one that dies before this line is never waited for.
        if working.acquire(blocking=False):
            try:
                drain()
            finally:
                working.release()

    workers = []
    try:
        for _ in range(min(threads, len(tasks)) - 1):
            workers.append(_start(assist))
        drain(report)
    except BaseException as interruption:
        failures[-1] = interruption
    for working in workers:
        working.acquire()
    if failures:
        raise failures[min(failures)]
    if any(outcome is _UNDONE for outcome in outcomes):  # A thread could not even note its error.
        raise MemoryError
    return outcomes


def run_rows(
    work: Callable[[slice], Outcome], rows: int, threads: int, width: int = 1
) -> list[Outcome]:
    """Run a quick pass over a column in slices, one a thread, or inline if it is short."""
    size = max(1, _FEWEST_ROWS_PER_THREAD // width, -(-rows // threads))
    return run_tasks(work, [slice(*span) for span in even_ranges(rows, size)], threads)
