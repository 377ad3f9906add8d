"""The public calls."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Callable, TypeVar, overload

from . import _client, _conversation, _imports, _scope, _state, _values, _wrap
from ._tools import ToolCall

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

if _client.URL:
    _imports.install(_imports.CLIENTS + _imports.TOOLS)


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
    """Marks a function, sync or async, as a tool, so that a replay does not run it again.

    `name` is the name that the model calls it by, if that is not the function's own.
    """
    if function is None:
        return lambda function: _hooked(function, name)
    if not callable(function):
        raise TypeError("retake.tool takes a function; to name it, write @retake.tool(name=...)")
    return _hooked(function, name)


def _hooked(function: F, name: str | None) -> F:
    if not _client.URL:
        return function

    def describe(bound: inspect.BoundArguments) -> ToolCall:
        shared = _wrap.by_name(bound)
        if "self" in bound.arguments:
            shared["self"] = bound.arguments["self"]
        elif inspect.ismethod(function):
            shared["self"] = function.__self__
        return ToolCall(
            name or getattr(function, "__name__", type(function).__name__),
            _wrap.by_name(bound),
            lambda edited: _wrap.rebind(bound, edited),
            shared=shared,
            tool=function,
        )

    return _wrap.as_tool(function, describe)


def state(name: str, value: T) -> T:
    """Records a value and returns it. In a fork that edits it, returns the edited value."""
    return _state.exchange(name, value) if _client.URL else value


class agent(_scope.Agent):
    """Names the agent that the code inside belongs to. Inside another, it is a sub-agent.

    Use it in a `with` statement, or as a decorator on a function, sync or async.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)

    def __call__(self, function: F) -> F:
        return _wrap.as_agent(function, lambda _: self.name) if _client.URL else function


class conversation(_conversation.Inside):
    """Says which conversation the code in a `with` statement belongs to.

    `name` is its id, such as that of a chat. With None it changes nothing.
    """

    def __init__(self, name: object) -> None:
        text = _conversation.as_name(name) if _client.URL else None
        super().__init__(_conversation.Conversation(text) if text else None)

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        self.close()


def retrieval(
    query: str, documents: Iterable[Mapping[str, Any]], *, index_version: str | None = None
) -> None:
    """Records what a search found. Each document has an `id`, a `text` and a `score`."""
    if _client.URL:
        found = [dict(document) for document in documents]
        value = {"query": query, "documents": found, "index_version": index_version}
        _scope.event("retrieval", _values.encode(value).data)
