"""Wraps functions, sync or async, as tools, agents and conversations.

The callbacks here read a framework's internals. One that fails costs a warning, never the call.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Generator, Iterator
from typing import Any, Callable, TypeVar, cast

from . import _client, _conversation, _scope
from ._tools import ToolCall

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Bound = inspect.BoundArguments

# On a wrapper, the wrapper itself: `functools.wraps` copies a plain flag to others.
_TOOL_MARK = "__retake_tool__"


@contextlib.contextmanager
def tolerating(function: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        name = getattr(function, "__qualname__", "a function")
        _client.warn(
            f"the hook on {name} does not fit the installed version ({error!r}), so the call "
            "runs without it, in replays too"
        )


def _reader(
    function: Callable[..., Any], read: Callable[[Bound], T]
) -> Callable[[tuple[Any, ...], dict[str, Any]], tuple[Bound | None, T | None]]:
    signature = inspect.signature(function)

    def bind_and_read(args: Any, kwargs: Any) -> tuple[Bound | None, T | None]:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return None, None  # The function itself says what is wrong with the call.
        with tolerating(function):
            return bound, read(bound)
        return None, None

    return bind_and_read


def _is_async(function: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def as_tool(function: F, describe: Callable[[Bound], ToolCall | None]) -> F:
    """`describe` says which tool a call of `function` runs, if any."""
    if getattr(function, _TOOL_MARK, None) is function:
        return function
    read = _reader(function, describe)

    def call(*args: Any, **kwargs: Any) -> Any:
        bound, tool = read(args, kwargs)
        if bound is None or tool is None:
            return function(*args, **kwargs)
        return tool.run(lambda: function(*bound.args, **bound.kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        bound, tool = read(args, kwargs)
        if bound is None or tool is None:
            return await function(*args, **kwargs)
        return await tool.run_async(lambda: function(*bound.args, **bound.kwargs))

    wrapper = functools.wraps(function)(call_async if _is_async(function) else call)
    setattr(wrapper, _TOOL_MARK, wrapper)
    return cast(F, wrapper)


def as_agent(function: F, name_of: Callable[[Bound], str | None]) -> F:
    """`name_of` says which agent a call of `function` runs as, if any."""
    read = _reader(function, name_of)
    return _inside(function, lambda args, kwargs: _Resumable(read(args, kwargs)[1]))


def as_sub_agent(function: F, names_of: Callable[[Bound], tuple[str | None, str | None]]) -> F:
    """`names_of` says which agent a call of `function` works for, and as which sub-agent.

    A sub-agent's reply is never taken for the run's answer. So it must have a lead, which is the
    surrounding agent or the root if `names_of` knows none.
    """

    def lead_of(bound: Bound) -> str | None:
        lead, own = names_of(bound)
        needs_root = own and not lead and _scope.current.get() is None
        return _scope.ROOT_AGENT if needs_root else lead

    return as_agent(as_agent(function, lambda bound: names_of(bound)[1]), lead_of)


def as_conversation(function: F, thread_of: Callable[[Bound], object]) -> F:
    """`thread_of` says which of a framework's threads a call of `function` continues, if any."""
    read = _reader(function, thread_of)

    def place(args: Any, kwargs: Any) -> _conversation.Inside:
        return _conversation.Inside(_scope.conversation_of(read(args, kwargs)[1]))

    return _inside(function, place)


def _inside(function: F, place: Callable[[Any, Any], _Resumable | _conversation.Inside]) -> F:
    """Runs the code of `function` inside what `place` makes of a call's arguments."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with contextlib.closing(place(args, kwargs)) as inside, inside:
            return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with contextlib.closing(place(args, kwargs)) as inside, inside:
            return await function(*args, **kwargs)

    # What the consumer of a generator does between two items is not the generator's doing.
    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with contextlib.closing(place(args, kwargs)) as inside:
            generator = function(*args, **kwargs)
            resume, given = generator.send, None
            while True:
                try:
                    with inside:
                        item = resume(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = generator.send, (yield item)
                except BaseException as error:
                    resume, given = generator.throw, error

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with contextlib.closing(place(args, kwargs)) as inside:
            generator = function(*args, **kwargs)
            resume, given = generator.asend, None
            while True:
                try:
                    with inside:
                        item = await resume(given)
                except StopAsyncIteration:
                    return
                try:
                    resume, given = generator.asend, (yield item)
                except BaseException as error:
                    resume, given = generator.athrow, error

    wrapper: Callable[..., Any] = call_async if _is_async(function) else call
    if inspect.isgeneratorfunction(function):
        wrapper = generate
    elif inspect.isasyncgenfunction(function):
        wrapper = generate_async
    return cast(F, functools.wraps(function)(wrapper))


class _Resumable:
    """Swaps an agent's scope in while its code runs, and its caller's back after."""

    def __init__(self, name: str | None) -> None:
        self.other = _scope.within(name)

    def __enter__(self) -> None:
        scope, self.other = self.other, _scope.current.get()
        _scope.current.set(scope)

    def __exit__(self, *error: object) -> None:
        self.__enter__()

    def close(self) -> None:
        """An agent's scope has nothing to end."""


def observed(function: F, after: Callable[[Bound, Any], object]) -> F:
    """Calls `after` with the arguments and the result of each call that returns."""
    return surrounded(function, lambda bound: functools.partial(after, bound))


def surrounded(function: F, around: Callable[[Bound], Callable[[Any], object] | None]) -> F:
    """Calls `around` before each call. The function that it gives, if any, gets the result."""
    read = _reader(function, around)

    def finish(after: Callable[[Any], object] | None, result: T) -> T:
        if after:
            with tolerating(function):
                after(result)
        return result

    def call(*args: Any, **kwargs: Any) -> Any:
        return finish(read(args, kwargs)[1], function(*args, **kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return finish(read(args, kwargs)[1], await function(*args, **kwargs))

    return cast(F, functools.wraps(function)(call_async if _is_async(function) else call))


def patch(owner: Any, names: str, wrap: Callable[[Any, T], Any], callback: T) -> None:
    """Replaces each of the space-separated functions of a class or module with its wrapper."""
    for name in names.split():
        if isinstance(inspect.getattr_static(owner, name), (staticmethod, classmethod)):
            raise TypeError(f"{name} is not an ordinary method")
        setattr(owner, name, wrap(getattr(owner, name), callback))


def by_name(bound: Bound) -> dict[str, Any]:
    """A call's arguments as a model would write them."""
    arguments: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        if bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            arguments.update(value)
        elif name not in ("self", "cls"):
            arguments[name] = value
    return arguments


def rebind(bound: Bound, edited: dict[str, Any]) -> None:
    """The reverse of `by_name`."""
    rest = dict(edited)
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is inspect.Parameter.VAR_KEYWORD:
            bound.arguments[name], rest = rest, {}
        elif name in rest:
            bound.arguments[name] = rest.pop(name)
        elif name not in ("self", "cls"):
            bound.arguments.pop(name, None)
    if rest:
        raise TypeError(f"the tool takes no argument {next(iter(rest))!r}")
