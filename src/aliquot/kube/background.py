"""Runs a call that may block for long in a thread of its own."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")
Item = TypeVar("Item")


def start(call: Callable[[], T]) -> Future[T]:
    """Start a call in a daemon thread. An executor's thread would delay the exit after Ctrl-C."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return answer


def within(
    seconds: float | None, call: Callable[[Item], T], items: Iterable[Item], at_a_time: int
) -> list[T]:
    """Make a call for each item, side by side, and return in any order the results that came within `seconds`."""
    results, waiting, is_over = list[T](), SimpleQueue[Item](), threading.Event()
    for item in items:
        waiting.put(item)

    def work() -> None:
        with suppress(Empty):
            while not is_over.is_set():
                results.append(call(waiting.get_nowait()))

    try:
        finished, _ = wait([start(work) for _ in range(at_a_time)], seconds)
    finally:
        is_over.set()
    for worker in finished:
        worker.result()
    return list(results)
