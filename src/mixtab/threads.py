"""Spreads work that releases Python's lock over the cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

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


def one_blas_thread() -> Any:
    """A context in which BLAS threads neither spin on our cores nor make results depend on their number."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
