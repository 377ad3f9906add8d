"""CrewAI."""

from __future__ import annotations

import contextlib
import functools
import json
import sys
from typing import Any

from .. import _scope, _state
from .._tools import ToolCall, surrounding_state
from .._wrap import (
    Bound,
    as_agent,
    as_conversation,
    as_sub_agent,
    as_tool,
    by_name,
    observed,
    patch,
    rebind,
    tolerating,
)


def _name(tool: Any) -> str:
    """The name that the model knows the tool by."""
    return str(sys.modules["crewai.utilities.string_utils"].sanitize_tool_name(tool.name))


def tools(module: Any) -> None:
    """Tools as native function calling runs them."""

    def describe(bound: Bound) -> ToolCall:
        tool = bound.arguments["self"]
        return ToolCall(
            _name(tool),
            by_name(bound),
            lambda edited: rebind(bound, edited),
            when_frozen=tool._claim_usage,
            tool=tool,
        )

    # The subclass first, so that it does not inherit a wrapper and wrap it again.
    for cls in (module.Tool, module.BaseTool):
        patch(cls, "run arun", as_tool, describe)


def structured_tools(module: Any) -> None:
    """Tools as the Thought/Action text format runs them."""

    def describe(bound: Bound) -> ToolCall:
        tool, arguments = bound.arguments["self"], bound.arguments["input"]
        with contextlib.suppress(TypeError, ValueError):
            arguments = json.loads(arguments)
        return ToolCall(
            _name(tool),
            arguments,
            lambda edited: bound.arguments.update(input=edited),
            when_frozen=tool._increment_usage_count,
            tool=tool,
        )

    patch(module.CrewStructuredTool, "invoke ainvoke", as_tool, describe)


def agents(module: Any) -> None:
    def role(bound: Bound) -> str:
        return str(bound.arguments["self"].role).strip()

    def start_task(bound: Bound) -> str:
        if bound.arguments.get("context"):
            for source in _sources(bound.arguments["self"], bound.arguments["task"]):
                if source != role(bound):
                    _scope.event("handoff", {"from": source, "to": role(bound)})
        return role(bound)

    patch(module.Agent, "execute_task aexecute_task", as_agent, start_task)
    patch(module.Agent, "kickoff kickoff_async", as_agent, role)


def _sources(agent: Any, task: Any) -> list[str]:
    """The roles whose work a task of the crew takes over."""
    earlier = task.context
    if not isinstance(earlier, list):
        tasks = getattr(agent.crew, "tasks", [])
        earlier = [before for before, after in zip(tasks, tasks[1:]) if after is task]
    return [before.agent.role.strip() for before in earlier if before.agent]


def guardrails(module: Any) -> None:
    def names(bound: Bound) -> tuple[str | None, str]:
        agent = bound.arguments.get("from_agent")
        return str(agent.role).strip() if agent else None, "guardrail"

    def report(_: Bound, result: Any) -> None:
        if not result.success:
            _scope.event(_scope.GUARDRAIL_TRIPPED, str(result.error))

    patch(module, "process_guardrail", observed, report)
    patch(module, "process_guardrail", as_sub_agent, names)


def memory(module: Any) -> None:
    after_a_task = "extract_memories_from_content analyze_for_save analyze_for_consolidation"
    patch(module, after_a_task, as_sub_agent, lambda _: (None, "memory"))


def flows(module: Any) -> None:
    def report(bound: Bound, _: object) -> None:
        flow = bound.arguments["self"]
        if _is_the_programs(flow):
            _state.exchange_fields(type(flow).__name__, flow._state, skip=("id",))

    def session(bound: Bound) -> object:
        """The input `id` names the state to carry on from, and so the session of a chat."""
        inputs = bound.arguments.get("inputs") or {}
        return inputs.get("id") if _is_the_programs(bound.arguments["self"]) else None

    execute = module.Flow._execute_method

    @functools.wraps(execute)
    async def sharing_state(self: Any, *args: Any, **kwargs: Any) -> Any:
        states = dict(surrounding_state.get() or {})
        with tolerating(execute):
            if _is_the_programs(self):
                states[f"{type(self).__name__}.state"] = self._state
        token = surrounding_state.set(states)
        try:
            return await execute(self, *args, **kwargs)
        finally:
            surrounding_state.reset(token)

    module.Flow._execute_method = sharing_state
    patch(module.Flow, "_execute_method", observed, report)
    patch(module.Flow, "kickoff_async", as_conversation, session)


def _is_the_programs(flow: Any) -> bool:
    """CrewAI runs its own agents and memory as flows too."""
    return not type(flow).__module__.startswith("crewai.")
