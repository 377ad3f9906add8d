"""Which conversation, agent and tool the running code is inside."""

from __future__ import annotations

import re
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Callable
from urllib.parse import quote

from . import _client, _conversation

ROOT_AGENT = "main"
# The event which says that the replies so far are not the run's answer.
GUARDRAIL_TRIPPED = "guardrail-tripped"
# A tool that only asks for embeddings, or posts to a chat service's `/messages`, is no sub-agent.
MODEL_CALL = re.compile(
    r"(/completions|/responses|/v1/messages|/api/chat|[gG]enerateContent)(\?|$)"
)


@dataclass
class Scope:
    """An agent, or with a `step` a running tool."""

    name: str
    outer: Scope | None
    step: str | None = None
    # The tool has called a model.
    delegated: bool = False
    # The tool has called an MCP server.
    relayed: bool = False
    # The work that the tool has set going: what each is, and how to tell that it is not done.
    background: list[tuple[str, Callable[[], bool]]] = field(default_factory=list)


current: ContextVar[Scope | None] = ContextVar("retake", default=None)
before_model_call: list[Callable[[], None]] = []


def _chain() -> list[Scope]:
    """From the outermost scope to the current one."""
    chain = []
    scope = current.get()
    while scope:
        chain.append(scope)
        scope = scope.outer
    return chain[::-1]


def running_tools() -> list[Scope]:
    return [scope for scope in _chain() if scope.step]


def outside_agents() -> dict[str, str]:
    """The fields of a hook that belongs to the conversation, and to no agent in it."""
    fields = {"conversation": _conversation.current(), "inbound": _conversation.inbound.get()}
    return {name: value for name, value in fields.items() if value}


def whereabouts() -> dict[str, str]:
    """The `conversation`, `agent` and `parent` fields of a hook."""
    fields = outside_agents()
    path: list[str] = []
    chain = _chain()
    for scope, inner in zip(chain, [*chain[1:], None]):
        if scope.step is None:
            path.append(scope.name)
            continue
        fields["parent"] = scope.step
        if inner and inner.step is None:
            path = path or [ROOT_AGENT]
        elif scope.delegated:
            # A tool that talks to a model is a sub-agent, even if nothing named it.
            path = [*(path or [ROOT_AGENT]), scope.name]
    if path:
        fields["agent"] = "/".join(" ".join(name.split()).replace("/", "-") for name in path)
    return fields


def request_headers(url: str) -> dict[str, str]:
    """Says where a request comes from, and notes it if it is a model call."""
    if MODEL_CALL.search(url):
        for scope in _chain():
            scope.delegated = True
        for callback in before_model_call:
            callback()
    return {
        f"x-retake-{name}": quote(value, errors="replace") for name, value in whereabouts().items()
    }


def event(name: str, value: Any) -> None:
    _client.report("event", {"name": name, "value": value, **whereabouts()})


def conversation_of(thread: object) -> _conversation.Conversation | None:
    """The conversation that a framework's run on `thread` starts here, if it starts one.

    A sub-agent with a thread of its own still works for the user who is waiting for it.
    """
    name, outer = _conversation.as_name(thread), _conversation.entered.get()
    is_sub_agent = outer is not None and (outer.is_open or current.get() is not None)
    return None if name is None or is_sub_agent else _conversation.Conversation(name)


def within(name: str | None) -> Scope | None:
    """The scope of the agent `name` here. Frameworks enter the same agent at several levels."""
    agents = [scope.name for scope in _chain() if scope.step is None]
    return current.get() if not name or agents[-1:] == [name] else Scope(name, current.get())


# Kept in the context, not in the `Agent`, which several threads or tasks may be inside at once.
_entered_from: ContextVar[tuple[Scope | None, ...]] = ContextVar("retake-entered", default=())


class Agent:
    """A context manager for the code of one agent. Without a name it changes nothing."""

    def __init__(self, name: str | None) -> None:
        self.name = name

    def __enter__(self) -> None:
        _entered_from.set((*_entered_from.get(), current.get()))
        current.set(within(self.name))

    def __exit__(self, *error: object) -> None:
        # A generator can be closed in another context than the one that it started in.
        if stack := _entered_from.get():
            current.set(stack[-1])
            _entered_from.set(stack[:-1])
