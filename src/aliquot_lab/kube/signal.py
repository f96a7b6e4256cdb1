"""Lets coroutines sleep until some state has changed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

T = TypeVar("T")


class Signal:
    """A notification that some state has changed. The state's owner calls ``fire`` after each change."""

    def __init__(self) -> None:
        self._listeners: set[asyncio.Event] = set()

    def fire(self) -> None:
        for listener in self._listeners:
            listener.set()

    @contextmanager
    def waking(self, listener: asyncio.Event) -> Iterator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.discard(listener)


@contextmanager
def listening(*signals: Signal) -> Iterator[asyncio.Event]:
    """Yield an event that any of the signals sets."""
    changed = asyncio.Event()
    with ExitStack() as stack:
        for signal in signals:
            stack.enter_context(signal.waking(changed))
        yield changed


async def until(probe: Callable[[], T | None], *signals: Signal) -> T:
    """Return the first true value of ``probe``, asking again whenever a signal fires."""
    with listening(*signals) as changed:
        while not (value := probe()):
            await changed.wait()
            changed.clear()
        return value


async def first(*contenders: Awaitable[T]) -> T:
    """Return the outcome of whichever awaitable ends first. The others are cancelled, and waited for."""
    tasks = [asyncio.ensure_future(contender) for contender in contenders]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def forever() -> None:
    """Sleep until cancelled."""
    await asyncio.Event().wait()
