"""Runs asyncio code beside a test."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event


@contextmanager
def in_background(coroutine):
    """Run a coroutine in a thread for the length of a block. An error in it is raised when the block ends."""
    stop = Event()

    async def run():
        async with asyncio.TaskGroup() as group:
            task = group.create_task(coroutine)
            await asyncio.to_thread(stop.wait)
            task.cancel()

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, run())
        try:
            yield
        finally:
            stop.set()
            outcome.result()
