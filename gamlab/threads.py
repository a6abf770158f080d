"""One pool of threads for work on rows, and control of the BLAS pools that would fight it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_WAVE = 12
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

    Items are taken a few for each core at a time, which bounds the memory that waiting results hold.
    """
    if len(items) < 2 or CORES == 1 or is_serial():
        return map(function, items)
    waves = (items[start : start + _WAVE * CORES] for start in range(0, len(items), _WAVE * CORES))
    return chain.from_iterable(_share_out(function, wave) for wave in waves)


def _share_out(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """The caller works beside the pool, so a short job ends before any thread has to wake."""
    results: list[Any] = [None] * len(items)
    failures: dict[int, Exception] = {}
    positions = iter(range(len(items)))

    def work() -> None:
        for position in positions:
            try:
                results[position] = function(items[position])
            except Exception as failure:
                failures[position] = failure
                return

    others = [_pool(os.getpid()).submit(work) for _ in range(min(CORES, len(items)) - 1)]
    try:
        with serial():
            work()
    finally:
        deque(positions, maxlen=0)  # after Ctrl-C, the other threads find nothing left to take
    for other in others:
        if not other.cancel():
            other.result()
    if failures:
        raise failures[min(failures)]
    return results


class _SingleBlas:
    """Holds BLAS to one thread while any caller is inside, then restores the user's setting.

    The setting belongs to the whole process, so overlapping callers share one limit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit: Any = None

    def after_fork(self) -> None:
        """In a child, undo the limit of callers whose threads stayed behind."""
        if self._callers:
            self._limit.restore_original_limits()
        self._lock, self._callers = threading.Lock(), 0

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
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_blas.after_fork)
