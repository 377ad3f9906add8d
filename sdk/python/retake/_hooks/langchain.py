"""LangChain and LangGraph."""

from __future__ import annotations

import copy
import functools
import sys
from contextvars import ContextVar
from typing import Any, Callable

from .. import _conversation, _scope, _state, _values
from .._api import retrieval
from .._tools import ToolCall
from .._wrap import (
    Bound,
    as_conversation,
    as_sub_agent,
    as_tool,
    by_name,
    observed,
    patch,
    surrounded,
    tolerating,
)

# The nodes that every agent is made of. Any other node is taken for an agent of its own.
PLUMBING = ("__start__", "agent", "model", "tools", "pre_model_hook", "post_model_hook")

# The keys of a configuration that name a conversation: LangGraph's, LangChain's and LangSmith's.
THREAD_KEYS = ("thread_id", "session_id", "conversation_id")

# The tool whose public `run` is under way, with its input and call id.
_pending: ContextVar[tuple[Any, Any, str | None] | None] = ContextVar("retake-tool", default=None)


def tools(module: Any) -> None:
    """Hooks `_run`, the tool's own code, so that a frozen call is still validated, reported to
    callbacks and formatted by LangChain. Only `run` knows the call, so it passes that on."""
    base = module.BaseTool
    run, arun = base.run, base.arun

    def announce(tool: Any, tool_input: Any, options: dict[str, Any]) -> Any:
        with tolerating(run):
            cls = type(tool)
            # The default `_arun` only calls `_run` in a thread.
            patch(cls, "_run" if cls._arun is base._arun else "_run _arun", as_tool, _describe)
        return _pending.set((tool, tool_input, options.get("tool_call_id")))

    @functools.wraps(run)
    def announcing(self: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        token = announce(self, tool_input, kwargs)
        try:
            return run(self, tool_input, *args, **kwargs)
        finally:
            _pending.reset(token)

    @functools.wraps(arun)
    async def announcing_async(self: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        token = announce(self, tool_input, kwargs)
        try:
            return await arun(self, tool_input, *args, **kwargs)
        finally:
            _pending.reset(token)

    base.run, base.arun = announcing, announcing_async


def _describe(bound: Bound) -> ToolCall | None:
    pending = _pending.get()
    if pending is None or bound.args[:1] and bound.args[0] is not pending[0]:
        return None
    tool, given, call_id = pending
    arguments = _without_injected(tool, given) if isinstance(given, dict) else given

    def use(edited: Any) -> None:
        if isinstance(given, dict) and isinstance(edited, dict):
            edited = {**{key: given[key] for key in given if key not in arguments}, **edited}
        _, before = tool._to_args_and_kwargs(given, call_id)
        args, kwargs = tool._to_args_and_kwargs(edited, call_id)
        supplied = {
            name: value
            for name, value in {**bound.arguments, **bound.kwargs}.items()
            if name in ("config", "run_manager") and name not in before
        }
        bound.arguments = bound.signature.bind(tool, *args, **{**supplied, **kwargs}).arguments

    injected = {}
    if isinstance(given, dict):
        injected = {
            name: value
            for name, value in by_name(bound).items()
            if name in given and name not in arguments
        }
    return ToolCall(tool.name, arguments, use, call_id, shared=_shared(injected), tool=tool)


def _without_injected(tool: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the model wrote."""
    if hasattr(tool, "_filter_injected_args"):
        return dict(tool._filter_injected_args(given))
    # LangChain 0.3 has only the parts that the method is made of.
    base = sys.modules["langchain_core.tools.base"]
    injected = set(base.FILTERED_ARGS)
    if not isinstance(tool.args_schema, dict):
        annotations = base.get_all_basemodel_annotations(tool.get_input_schema())
        injected.update(
            name for name, hint in annotations.items() if base._is_injected_arg_type(hint)
        )
    return {name: value for name, value in given.items() if name not in injected}


def _shared(injected: dict[str, Any]) -> dict[str, Any]:
    """What a tool can reach through its injected arguments, its runtime and its configuration."""
    config = sys.modules["langchain_core.runnables.config"].var_child_runnable_config.get() or {}
    configurable = config.get("configurable", {})
    runtime = configurable.get("__pregel_runtime")
    shared = {name: getattr(runtime, name, None) for name in ("context", "store")}
    for name, value in configurable.items():
        # The rest is LangGraph's own bookkeeping.
        if not name.startswith(("__", "checkpoint_", "langgraph_")):
            shared[f"configurable[{name!r}]"] = value
    for name, value in injected.items():
        if type(value).__name__ == "ToolRuntime":
            shared.update(context=value.context, store=value.store)
            name, value = "state", value.state
        fields = value if isinstance(value, dict) else _values.fields_of(value)
        if fields and "messages" in fields:
            # Each call gets its own copy of the graph's state. Only the values are shared.
            shared.update({f"state[{key!r}]": member for key, member in fields.items()})
        else:
            shared[name] = value
    return shared


def retrievers(module: Any) -> None:
    def report(bound: Bound, documents: Any) -> None:
        found = [
            {
                "id": document.id or document.metadata.get("source"),
                "text": document.page_content,
                "score": document.metadata.get("score", document.metadata.get("relevance_score")),
            }
            for document in documents
        ]
        version = (bound.arguments["self"].metadata or {}).get("index_version")
        retrieval(bound.arguments["input"], found, index_version=version)

    patch(module.BaseRetriever, "invoke ainvoke", observed, report)


def _thread_in(*configs: Any) -> object:
    for config in filter(None, configs):
        for section in ("configurable", "metadata"):
            for key in THREAD_KEYS:
                if (thread := (config.get(section) or {}).get(key)) is not None:
                    return thread
    return None


def threads(module: Any) -> None:
    """Every way of running a graph goes through its streams, and so does its state."""

    def thread(bound: Bound) -> object:
        return _thread_in(bound.arguments.get("config"), bound.arguments["self"].config)

    patch(module.Pregel, "stream astream", as_conversation, thread)


def sessions(module: Any) -> None:
    """A chain that is no graph, such as one with a message history, has its configuration here."""
    config = module.var_child_runnable_config
    _conversation.finders.insert(0, lambda: _thread_in(config.get()))


def nodes(module: Any) -> None:
    def names(bound: Bound) -> tuple[str | None, str | None]:
        task = bound.arguments["task"]
        # Middleware nodes are named `Class.hook`.
        middleware, dot, hook = task.name.rpartition(".")
        node = None if task.name in PLUMBING or dot else task.name
        agent = task.config.get("metadata", {}).get("lc_agent_name") or node
        return agent, middleware if hook in ("after_model", "after_agent") else None

    def watch_reply(bound: Bound) -> Callable[[object], None] | None:
        """Middleware that asks a model about the reply, and then replaces it, is a guardrail."""
        task, middleware, scope = bound.arguments["task"], names(bound)[1], _scope.current.get()
        if not (middleware and scope and task.input.get("messages")):
            return None
        reply = task.input["messages"][-1]
        content = copy.deepcopy(reply.content)

        def report(_: object) -> None:
            adds_message = any(key == "messages" for key, _ in task.writes)
            if scope.delegated and (adds_message or reply.content != content):
                _scope.event(_scope.GUARDRAIL_TRIPPED, middleware)

        return report

    patch(module, "run_with_retry arun_with_retry", surrounded, watch_reply)
    patch(module, "run_with_retry arun_with_retry", as_sub_agent, names)


def channels(module: Any) -> None:
    """Each key of a graph's state, as it is written: before any edge or node reads it."""

    def report(bound: Bound, updated: bool) -> None:
        channel = bound.arguments["self"]
        # The messages are in each model call's context already.
        if (
            updated
            and channel.key != "messages"
            and _state.is_recordable(channel.key, channel.value)
        ):
            # The state belongs to the graph, not to the node that happens to write it.
            channel.value = _state.exchange(channel.key, channel.value, _scope.outside_agents())

    for cls in (module.LastValue, module.BinaryOperatorAggregate):
        patch(cls, "update", observed, report)
