"""smolagents."""

from __future__ import annotations

import contextvars
import functools
from typing import Any

from .. import _scope, _state
from .._tools import ToolCall
from .._wrap import Bound, as_agent, as_tool, observed, patch

# The first ends the run and does nothing else. The second reads stdin, which Retake replays.
NOT_FROZEN = ("final_answer", "user_input")


def tools(module: Any) -> None:
    def describe(bound: Bound) -> ToolCall | None:
        tool = bound.arguments["self"]
        if tool.name in NOT_FROZEN:
            return None
        args, kwargs = bound.arguments.get("args", ()), bound.arguments.get("kwargs", {})
        whole = args[0] if len(args) == 1 and not kwargs else None
        if isinstance(whole, dict) and set(whole) <= set(tool.inputs):
            args, kwargs = (), whole
        arguments = {**dict(zip(tool.inputs, args)), **kwargs}

        def use(edited: Any) -> None:
            bound.arguments.update(args=(), kwargs=edited)

        # A `CodeAgent` passes its own variables, and `additional_args` are the program's objects.
        return ToolCall(tool.name, arguments, use, shared=arguments, tool=tool)

    patch(module.Tool, "__call__", as_tool, describe)


def agents(module: Any) -> None:
    def name(bound: Bound) -> str | None:
        agent = bound.arguments["self"]
        # Managed agents need a parent to be listed under.
        unnamed = _scope.ROOT_AGENT if agent.managed_agents else None
        return str(agent.name) if agent.name else unnamed

    patch(module.MultiStepAgent, "_run_stream", as_agent, name)


def executor(module: Any) -> None:
    timeout = module.timeout

    @functools.wraps(timeout)
    def keeping_context(*args: Any, **kwargs: Any) -> Any:
        """The agent's code runs in a new thread, which would not know whose code it is."""
        limit = timeout(*args, **kwargs)

        def decorate(function: Any) -> Any:
            @functools.wraps(function)
            def call(*args: Any, **kwargs: Any) -> Any:
                return limit(contextvars.copy_context().run)(function, *args, **kwargs)

            return call

        return decorate

    def report(bound: Bound, _: object) -> None:
        _state.exchange_fields("variables", bound.arguments["self"].state)

    module.timeout = keeping_context
    patch(module.LocalPythonExecutor, "__call__", observed, report)
