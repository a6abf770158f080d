"""One pool of threads for work on rows, and control of the BLAS pools that would fight it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_thread = threading.local()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(CORES, "gamlab", initializer=lambda: setattr(_thread, "serial", True))


def is_serial() -> bool:
    """Whether this thread is already doing one share of some parallel work."""
    return getattr(_thread, "serial", False)


@contextmanager
def serial() -> Iterator[None]:
    """Keep work on this thread, for callers that already run in parallel."""
    before = is_serial()
    _thread.serial = True
    try:
        yield
    finally:
        _thread.serial = before


def parallel_map(function: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
    """Yield `function` of each item in order, so that sums do not depend on timing.

    Only a few items run ahead. That bounds memory, and lets Ctrl-C stop the work at once.
    """
    if len(items) < 2 or CORES == 1 or is_serial():
        yield from map(function, items)
        return
    pool = _pool(os.getpid())
    running: deque[Future[U]] = deque()
    for item in items:
        running.append(pool.submit(function, item))
        if len(running) > 3 * CORES:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


class _SingleBlas:
    """Holds BLAS to one thread while any caller is inside, then restores the user's setting.

    The setting belongs to the whole process, so overlapping callers share one limit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _blas().limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


single_blas = _SingleBlas()
