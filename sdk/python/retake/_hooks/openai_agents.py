"""The OpenAI Agents SDK."""

from __future__ import annotations

import contextlib
import json
import sys
from types import MethodType
from typing import Any

from .. import _scope, _state
from .._tools import ToolCall
from .._wrap import Bound, as_agent, as_conversation, as_sub_agent, as_tool, observed, patch


def tools(module: Any) -> None:
    patch(module.FunctionTool, "__post_init__", observed, _hook_instance)


def _hook_instance(created: Bound, _: object) -> None:
    tool = created.arguments["self"]

    def describe(bound: Bound) -> ToolCall:
        *_, (_, context), (parameter, arguments) = bound.arguments.items()
        with contextlib.suppress(ValueError):
            arguments = json.loads(arguments or "{}")

        def use(edited: Any) -> None:
            bound.arguments[parameter] = json.dumps(edited)
            # The arguments that were parsed ahead, for an approval check.
            context._function_tool_arguments = None

        name = getattr(context, "tool_name", tool.name)
        call_id = getattr(context, "tool_call_id", None)
        shared = {"context": getattr(context, "context", None)}
        return ToolCall(name, arguments, use, call_id, shared=shared, tool=invoker)

    invoker = tool.on_invoke_tool
    if hasattr(invoker, "_invoke_tool_impl"):
        # Below the layer that turns an exception into text for the model.
        patch(invoker, "_invoke_tool_impl", as_tool, describe)
    elif isinstance(invoker, MethodType):
        # A copy of a tool binds its methods again, so this has to remain one.
        tool.on_invoke_tool = MethodType(as_tool(invoker.__func__, describe), invoker.__self__)
    else:
        tool.on_invoke_tool = as_tool(invoker, describe)


def sessions(module: Any) -> None:
    def thread(bound: Bound) -> object:
        options = bound.kwargs
        config = options.get("run_config")
        trace = sys.modules["agents.tracing"].get_current_trace()
        return (
            getattr(options.get("session"), "session_id", None)
            or options.get("conversation_id")
            or (config.get("group_id") if isinstance(config, dict) else None)
            or getattr(config, "group_id", None)
            or getattr(trace, "group_id", None)
        )

    patch(module.AgentRunner, "run run_streamed", as_conversation, thread)


def guardrails(module: Any) -> None:
    def names(bound: Bound) -> tuple[str, str]:
        return str(bound.arguments["agent"].name), str(bound.arguments["self"].get_name())

    def report(bound: Bound, result: Any) -> None:
        if result.output.tripwire_triggered:
            _scope.event(_scope.GUARDRAIL_TRIPPED, names(bound)[1])

    for guardrail in (module.InputGuardrail, module.OutputGuardrail):
        patch(guardrail, "run", observed, report)
        patch(guardrail, "run", as_sub_agent, names)


def turns(module: Any) -> None:
    def name(bound: Bound) -> str:
        return str(bound.arguments["bindings"].public_agent.name)

    def start(bound: Bound) -> str:
        with _scope.Agent(name(bound)):
            _state.exchange_fields("context", bound.arguments["context_wrapper"].context)
        return name(bound)

    def finish(bound: Bound, result: Any) -> None:
        if successor := getattr(result.next_step, "new_agent", None):
            with _scope.Agent(name(bound)):
                _scope.event("handoff", {"from": name(bound), "to": successor.name})

    patch(module, "run_single_turn run_single_turn_streamed", as_agent, start)
    patch(module, "run_single_turn run_single_turn_streamed", observed, finish)
