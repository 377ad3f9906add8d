"""Keeps the hooks' sockets off an event loop's thread, where `langgraph dev` forbids them.

One worker sends them all, so that tasks reach Retake, and go on, in the order in which they asked.
"""

from __future__ import annotations

import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable, TypeVar

T = TypeVar("T")

# By process id, as a forked child does not inherit the thread.
_workers: dict[int, ThreadPoolExecutor] = {}


def start(function: Callable[..., T], *args: Any) -> Future[T]:
    """Calls the function: in the worker if this thread runs an asyncio loop, and otherwise here."""
    if _is_on_loop():
        worker = _workers.setdefault(os.getpid(), ThreadPoolExecutor(1, "retake"))
        try:
            return worker.submit(function, *args)
        except RuntimeError:
            pass  # The main thread has ended, and Python starts no more work.
    future: Future[T] = Future()
    try:
        future.set_result(function(*args))
    except Exception as error:
        future.set_exception(error)
    return future


async def wait(future: Future[T]) -> T:
    """Lets other tasks run meanwhile. If this task is cancelled, the call is still made."""
    if not _is_on_loop():
        return future.result()
    import asyncio

    return await asyncio.shield(asyncio.wrap_future(future))


def _is_on_loop() -> bool:
    # A program that has not imported asyncio has no loop, and need not pay for the import.
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return running_loop is not None and running_loop() is not None
