"""The threads and tasks that a tool sets going, which may change anything after it has returned.

What a known library starts for itself, such as a tracer's exporter, does not count.
"""

from __future__ import annotations

import functools
import types
from typing import Any, Callable

from .. import _scope
from . import known, libraries, objects

# A tool may start any number of tasks, so those that are done are forgotten this often.
_TIDY_EVERY = 256
# These only pass work on, so the one who asked for it is further up the stack.
_GO_BETWEENS = ("asyncio.", "concurrent.futures.", "retake._hooks.")


def note_thread(thread: Any, caller: types.FrameType) -> None:
    fields = vars(thread)
    code = [fields.get("_target"), fields.get("function"), type(thread).run]
    if _counts(caller) or any(map(_is_own_function, code)):
        # A timer that was cancelled does nothing more, though its thread takes a moment to end.
        cancelled = fields.get("finished") if "interval" in fields else None
        _note("thread", lambda: thread.is_alive() and not (cancelled and cancelled.is_set()))


def note_task(task: Any, caller: types.FrameType) -> None:
    code = getattr(task.get_coro(), "cr_code", None)
    if _is_asked_by_program(caller) or (code and objects.is_own_file(code.co_filename)):
        _note("task", lambda: not task.done())


def note_timer(timer: Any, caller: types.FrameType) -> None:
    if _is_asked_by_program(caller):
        _note("callback", lambda: not timer.cancelled() and getattr(timer, "_scheduled", True))


def note_future(future: Any, caller: types.FrameType) -> None:
    if _is_asked_by_program(caller):
        _note("job", lambda: not future.done())


def left_by(tool: _scope.Scope) -> list[str]:
    """The kinds of work that are not done, in words."""
    kinds = sorted({kind for kind, is_pending in tool.background if is_pending()})
    tool.background.clear()
    return [f"the background (a {kind} that it leaves running)" for kind in kinds]


def _note(kind: str, is_pending: Callable[[], bool]) -> None:
    for tool in _scope.running_tools():
        tool.background.append((kind, is_pending))
        if len(tool.background) % _TIDY_EVERY == 0:
            tool.background[:] = [work for work in tool.background if work[1]()]


def _is_asked_by_program(frame: types.FrameType | None) -> bool:
    while frame and str(frame.f_globals.get("__name__")).startswith(_GO_BETWEENS):
        # Above the loop's own dispatch is only the code that started the loop.
        if frame.f_code.co_name == "_run":
            return False
        frame = frame.f_back
    return frame is not None and _counts(frame)


def _counts(frame: types.FrameType) -> bool:
    if objects.is_own_code(frame.f_code, frame.f_globals):
        return True
    return libraries.is_unknown(known.package_of(frame.f_globals.get("__name__")))


def _is_own_function(function: Any) -> bool:
    if isinstance(function, functools.partial):
        function = function.func
    if isinstance(function, types.MethodType):
        function = function.__func__
    if not isinstance(function, types.FunctionType):
        return False
    return objects.is_own_code(function.__code__, function.__globals__)
