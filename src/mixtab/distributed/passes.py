"""Passes over the partitions. No worker keeps anything between two, so Dask can redo whatever a lost one held."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import batched
from queue import SimpleQueue
from threading import Thread
from typing import Any

import dask
import pandas as pd

_FAN_IN = 8

type Ask[Q] = Callable[[Q], Any]


def map_reduce[R](df: Any, of_partition: Callable[[pd.DataFrame, int], R], combine: Callable[[Sequence[R]], R]) -> R:
    """Combine the result for each partition and its number, on the workers and always in the same order."""
    function, combined = dask.delayed(of_partition, traverse=False), dask.delayed(combine, traverse=False)
    results = [dask.delayed(_apply)(function, part, number) for number, part in enumerate(df.to_delayed())]
    while len(results) > 1:
        results = [dask.delayed(_apply)(combined, list(group)) for group in batched(results, _FAN_IN)]
    return results[0].compute()


def _apply(function: Callable, *arguments: Any) -> Any:
    return function(*arguments)


def add(results: Sequence[Any]) -> Any:
    """The sum of numbers, arrays, or lists or dicts of those. None stands for a partition without rows."""
    if not (present := [result for result in results if result is not None]):
        return None
    if isinstance(present[0], dict):
        return {key: add([each[key] for each in present]) for key in present[0]}
    return [add(each) for each in zip(*present, strict=True)] if isinstance(present[0], list) else sum(present)


def sharing_passes[Q, R](tasks: Sequence[Callable[[Ask[Q]], R]], answer: Callable[[list[Q]], list[Any]]) -> list[R]:
    """Run the tasks side by side, and answer their questions together whenever all of them are waiting.

    Reading the rows costs more than most questions, so ten fits need hardly more time than the slowest.
    """
    inbox: SimpleQueue[tuple[int, Q, Future] | None] = SimpleQueue()
    outcomes: list[Future[R]] = [Future() for _ in tasks]

    def run(number: int) -> None:
        def ask(question: Q) -> Any:
            inbox.put((number, question, reply := Future[Any]()))
            return reply.result()

        try:
            outcomes[number].set_result(tasks[number](ask))
        except BaseException as error:
            outcomes[number].set_exception(error)
        inbox.put(None)

    for number in range(len(tasks)):
        Thread(target=run, args=(number,), daemon=True).start()
    running = len(tasks)
    while waiting := sorted(filter(None, [inbox.get() for _ in range(running)])):
        try:
            for (_, _, reply), found in zip(waiting, answer([question for _, question, _ in waiting]), strict=True):
                reply.set_result(found)
        finally:
            for _, _, reply in waiting:
                reply.cancel()  # after an error or Ctrl-C, this ends the tasks
        running = len(waiting)
    return [outcome.result() for outcome in outcomes]
