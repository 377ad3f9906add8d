"""Anthropic's tool runner."""

from __future__ import annotations

import functools
import json
from typing import Any

from .._tools import ToolCall
from .._wrap import tolerating


def runner(module: Any) -> None:
    for cls, hooked in (
        (module.BaseSyncToolRunner, _Tool),
        (module.BaseAsyncToolRunner, _AsyncTool),
    ):
        if hasattr(cls, "_run_tool"):
            cls._run_tool = _substituting(cls._run_tool, hooked)
        else:
            cls.__init__ = _substituting_all(cls.__init__, hooked)


def _substituting(run_tool: Any, hooked: type[_Tool]) -> Any:
    """Hands the runner a stand-in for the tool, so that it still words the errors itself."""

    @functools.wraps(run_tool)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with tolerating(run_tool):
            tool, tool_use, *rest = args
            args = (hooked(tool, tool_use.name, tool_use.id), tool_use, *rest)
        return run_tool(self, *args, **kwargs)

    return wrapper


def _substituting_all(initialise: Any, hooked: type[_Tool]) -> Any:
    """An older runner calls its tools straight from a table, and does not pass the call's id."""

    @functools.wraps(initialise)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        with tolerating(initialise):
            tools = self._tools_by_name
            self._tools_by_name = {name: hooked(tools[name], name, None) for name in tools}

    return wrapper


class _Tool:
    def __init__(self, tool: Any, name: str, call_id: str | None) -> None:
        self._tool = tool
        self._call = ToolCall(name, None, self._use, call_id, tool=tool)
        self._input: object = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool, name)

    def _use(self, arguments: object) -> None:
        self._input = arguments

    def call(self, input: object) -> Any:
        self._input = self._call.arguments = input
        return _content(self._call.run(lambda: self._tool.call(self._input)))


class _AsyncTool(_Tool):
    async def call(self, input: object) -> Any:
        self._input = self._call.arguments = input
        return _content(await self._call.run_async(lambda: self._tool.call(self._input)))


def _content(result: Any) -> Any:
    """The runner takes text or blocks, but the edit of a failed call may be any JSON."""
    return json.dumps(result) if isinstance(result, (dict, int, float)) else result
