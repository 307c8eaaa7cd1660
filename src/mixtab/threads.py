"""Spreads work that releases Python's lock over the cores."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache

from threadpoolctl import ThreadpoolController


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T], cores: int) -> list[R]:
    """Results in order. An error or Ctrl-C cancels what has not begun."""
    items = list(items)
    if cores == 1 or len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(cores)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _BlasLimit:
    """The limit holds for the whole process, so of overlapping users the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_BLAS_LIMIT = _BlasLimit()


def one_blas_thread() -> AbstractContextManager[None]:
    """A context in which BLAS threads neither spin on our cores nor make results depend on their number."""
    return _BLAS_LIMIT


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
