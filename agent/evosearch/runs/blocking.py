"""Waits for a coroutine from ordinary code, inside a notebook's event loop too."""

import asyncio
from collections.abc import Coroutine
from concurrent import futures
from typing import Any


def wait_for[T](work: Coroutine[Any, Any, T]) -> T:
    """On Ctrl-C the work is cancelled, and has cleaned up before the interrupt is raised."""
    if not _in_a_loop():
        return asyncio.run(work)
    started = futures.Future[asyncio.Task[T]]()

    async def supervised() -> T:
        started.set_result(task := asyncio.create_task(work))
        return await task

    with futures.ThreadPoolExecutor(1, "evo") as thread:
        outcome = thread.submit(asyncio.run, supervised())
        try:
            return outcome.result()
        finally:
            if not (task := started.result()).done():
                task.get_loop().call_soon_threadsafe(task.cancel)


def _in_a_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
