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
        task = asyncio.create_task(coroutine)
        await asyncio.to_thread(stop.wait)
        # A pod of the lab's that is stopping at that moment can swallow one cancellation.
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for other in others:
                other.cancel()
            await asyncio.wait(others, timeout=1)
        if not task.cancelled():
            task.result()

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, run())
        try:
            yield
        finally:
            stop.set()
            outcome.result()
