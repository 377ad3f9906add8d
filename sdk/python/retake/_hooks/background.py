"""Tells a running tool of the threads, tasks, timers and jobs that its code sets going.

This runs at the start of most Python processes under Retake, so it imports next to nothing.
"""

from __future__ import annotations

import functools
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def threads(module: Any) -> None:
    _observe(module.Thread, "start", "note_thread")


def futures(module: Any) -> None:
    """Every pool makes one of these for each job, and so does `run_coroutine_threadsafe`."""
    _observe(module.Future, "__init__", "note_future")


def loops(module: Any) -> None:
    is_standard = hasattr(module, "BaseEventLoop")
    loop = module.BaseEventLoop if is_standard else module.Loop
    _observe(loop, "create_task", "note_task")
    # In asyncio `call_later` goes through `call_at`, and in uvloop it is the other way round.
    _observe(loop, "call_at" if is_standard else "call_later", "note_timer")


def _observe(cls: type, method: str, note: str) -> None:
    """The work is what the method returns, or else the object that it is called on."""
    original = getattr(cls, method)

    @functools.wraps(original)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        # A program that has not loaded this module is inside no tool.
        background = sys.modules.get("retake._writes.background")
        if hasattr(background, "left_by") and sys.modules["retake._scope"].running_tools():
            getattr(background, note)(self if result is None else result, sys._getframe(1))
        return result

    setattr(cls, method, call)
