"""Keeps the hooks' sockets off an event loop's thread, where `langgraph dev` forbids them.

The hooks of a conversation are sent one after another, so that its tasks reach Retake, and go on,
in the order in which they asked. Other conversations do not wait, as a breakpoint may hold a hook.
"""

from __future__ import annotations

import concurrent.futures
import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable, TypeVar

from . import _conversation

T = TypeVar("T")

# Threads are started only as they are needed.
MOST_THREADS = 256
# A hook that takes longer is at a breakpoint. The next may be holding the loop, and so goes ahead.
PATIENCE_SECONDS = 2

# By process id, as a forked child does not inherit the thread.
_workers: dict[int, ThreadPoolExecutor] = {}
# The newest call of each conversation, until it is done.
_newest: dict[str | None, Future[Any]] = {}


def start(function: Callable[..., T], *args: Any) -> Future[T]:
    """Calls the function: in a worker if this thread runs an asyncio loop, and otherwise here."""
    if is_on_loop():
        try:
            return _in_turn(lambda: function(*args))
        except RuntimeError:
            pass  # The main thread has ended, and Python starts no more work.
    future: Future[T] = Future()
    try:
        future.set_result(function(*args))
    except Exception as error:
        future.set_exception(error)
    return future


def _in_turn(function: Callable[[], T]) -> Future[T]:
    conversation = _conversation.current() or _conversation.inbound.get()
    earlier = _newest.get(conversation)

    def call() -> T:
        if earlier:
            concurrent.futures.wait([earlier], PATIENCE_SECONDS)
        return function()

    def forget(done: Future[T]) -> None:
        if _newest.get(conversation) is done:
            _newest.pop(conversation, None)

    workers = _workers.setdefault(os.getpid(), ThreadPoolExecutor(MOST_THREADS, "retake"))
    future = _newest[conversation] = workers.submit(call)
    future.add_done_callback(forget)
    return future


async def wait(future: Future[T]) -> T:
    """Lets other tasks run meanwhile. If this task is cancelled, the call is still made."""
    if not is_on_loop():
        return future.result()
    import asyncio

    return await asyncio.shield(asyncio.wrap_future(future))


def is_on_loop() -> bool:
    # A program that has not imported asyncio has no loop, and need not pay for the import.
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return running_loop is not None and running_loop() is not None
