import os
import threading

import pytest

from fastmap import threads


def test_a_thread_that_cannot_start_is_a_memory_error(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "start_new_thread", refuse)
    with pytest.raises(MemoryError, match="threads=1"):
        threads.run_tasks(abs, [1, 2], 2)


def test_a_thread_that_dies_as_it_starts_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(threads, "start_new_thread", lambda *_: None)
    assert threads.run_tasks(abs, [-1, -2], 2) == [1, 2]


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize("cpus", [1, None])
def test_workers_may_use_exactly_the_cpus_of_their_caller(cpus):
    before, both_running = os.sched_getaffinity(0), threading.Barrier(2, timeout=10)
    allowed = set(sorted(before)[:cpus])

    def own_cpus(_):
        both_running.wait()
        return os.sched_getaffinity(0)

    os.sched_setaffinity(0, allowed)
    try:
        assert threads.run_tasks(own_cpus, [0, 1], 2) == [allowed, allowed]
    finally:
        os.sched_setaffinity(0, before)
