"""Notes that a tool has called an MCP server, whose memory a frozen call would not reach."""

from __future__ import annotations

import functools

from .. import _scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def sessions(module: Any) -> None:
    original = module.ClientSession.call_tool

    @functools.wraps(original)
    async def call_tool(*args: Any, **kwargs: Any) -> Any:
        for tool in _scope.running_tools():
            tool.relayed = True
        return await original(*args, **kwargs)

    module.ClientSession.call_tool = call_tool
