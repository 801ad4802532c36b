"""Threads that end with the call, and a BLAS that keeps to one of them."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

ThreadMap = Callable[[Callable[[Any], Any], Sequence[Any]], list]
_MAX_TASKS = 16


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()


class _BlasPin:
    """Hold BLAS to one thread, since its sums vary with their number.

    The limit is process-wide, so the first call in sets it and the last out lifts it.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.n_users = Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.n_users:
                self.limit = _native_pools().limit(limits=1, user_api="blas")
                _disown_blas()
            self.n_users += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.n_users -= 1
            if not self.n_users:
                self.limit.restore_original_limits()
                _disown_blas()


def _disown_blas() -> None:
    # From 3.8, threadpoolctl heeds only the thread that last set OpenBLAS's limit,
    # until that thread leaves a context.
    with _native_pools().limit(limits=None):
        pass


one_blas_thread = _BlasPin()
if hasattr(os, "register_at_fork"):  # the threads that held it are not in the child
    os.register_at_fork(after_in_child=one_blas_thread.reset)


def _count_threads(n_jobs: int | None) -> int:
    if n_jobs is not None:
        return joblib.effective_n_jobs(n_jobs)
    # Like KMeans, follow OpenMP, which joblib limits inside its workers.
    openmp = _native_pools().select(user_api="openmp").lib_controllers
    limits = [pool.num_threads for pool in openmp]
    return min([joblib.cpu_count(only_physical_cores=True), *limits])


def even_tasks(worthwhile: int) -> int:
    """Round a number of tasks down to a power of two, which cores share evenly."""
    return 1 << max(1, min(int(worthwhile), _MAX_TASKS)).bit_length() >> 1


def serial_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list:
    """Be the `ThreadMap` of one thread."""
    return [function(item) for item in items]


@contextmanager
def threads(n_jobs: int | None) -> Iterator[ThreadMap]:
    """Pin BLAS, and give an ordered `map` on threads that end with the context."""
    pool: ThreadPoolExecutor | None = None
    n_threads = 1

    def thread_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list:
        nonlocal pool, n_threads
        if len(items) < 2 or n_jobs == 1:
            return serial_map(function, items)
        if pool is None:
            pool = ThreadPoolExecutor(n_threads := _count_threads(n_jobs))
        return _share(function, items, pool, min(n_threads, len(items)) - 1)

    with one_blas_thread:
        try:
            yield thread_map
        finally:
            if pool is not None:
                pool.shutdown()


def _share(
    function: Callable[[Any], Any],
    items: Sequence[Any],
    pool: ThreadPoolExecutor,
    n_helpers: int,
) -> list:
    """Work beside the helpers: waking a thread for each item would cost more."""
    results, waiting = [None] * len(items), iter(range(len(items)))

    def work() -> None:
        try:
            for place in waiting:  # each step of the iterator holds the GIL
                results[place] = function(items[place])
        finally:
            deque(waiting, maxlen=0)  # after an error or an interrupt, start no more

    helpers = [pool.submit(work) for _ in range(n_helpers)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results
