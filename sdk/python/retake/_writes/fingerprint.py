"""The parts of a library's object, such as a queue or an agent, to tell if it has changed."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
import itertools
import re
import types
import zlib
from collections.abc import Set
from typing import Any, Callable

from . import native, objects
from .objects import Kind

# These bound the time that a tool call spends here. A model may hold gigabytes of weights.
MAX_PARTS = 10_000
MAX_BUFFER_IN_RUNNABLE = 1 << 20

_RUNNING_METHODS = ("__call__", "as_tool", "call", "invoke", "kickoff", "run")
# Pydantic AI's models and toolsets have only these, and would otherwise be taken for clients.
_SERVING_METHODS = ("request_stream", "call_tool")
_CLOSING_METHODS = ("close", "aclose", "connect", "__del__")
# What an agent, a model or a tool notes down whenever it is used.
_BOOKKEEPING = re.compile(
    r"usage|cache|metric|telemetry|monitor|tracer|logger|token_count|_token_process"
    r"|(^|_)(memo|stats|statistics)$|^__pydantic_fields_set__$",
    re.IGNORECASE,
)
_OBSERVING_PACKAGES = ("logging", "opentelemetry")
_MEMOIZED = type(functools.lru_cache(len))


class _Role(enum.Enum):
    DATA = enum.auto()
    # It is an agent, a model or a tool. All in it counts but its bookkeeping.
    RUNNABLE = enum.auto()
    # It is a client or a module, which changes with each use. Only what the program sets counts.
    SERVICE = enum.auto()
    # Nothing in it counts.
    OPAQUE = enum.auto()


def can_run(cls: type) -> bool:
    return _defines(cls, _RUNNING_METHODS + _SERVING_METHODS)


def _defines(cls: type, names: tuple[str, ...]) -> bool:
    return any(name in vars(base) for base in cls.__mro__ for name in names)


@functools.lru_cache(maxsize=4096)
def _role_of(cls: type) -> _Role:
    if issubclass(cls, types.ModuleType):
        return _Role.SERVICE
    if issubclass(cls, native.SUSPENDED):
        return _Role.DATA
    is_observer = str(cls.__module__).partition(".")[0] in _OBSERVING_PACKAGES
    if is_observer or issubclass(cls, (*objects.CODE, _MEMOIZED)):
        return _Role.OPAQUE
    if can_run(cls) and not _defines(cls, _CLOSING_METHODS):
        return _Role.RUNNABLE
    return _Role.SERVICE if objects.is_connection(cls) else _Role.DATA


def parts_of(
    foreign: Any,
    assigned: Set[str] = frozenset(),
    is_followed: Callable[[Any], bool] = lambda _: False,
) -> list[Any]:
    """`assigned` has the names of the attributes that the program's code sets.

    Data that `is_followed` as state is left out, since a change to it can be stored.
    """
    parts: list[Any] = []
    # Each object comes with whether it lies inside something that can run.
    found = [(foreign, False)]
    seen = set()
    for part, is_in_runnable in found:
        parts.append(part)
        cls: type = type(part)
        if id(part) in seen or objects.kind_of(part) is Kind.VALUE:
            continue
        seen.add(id(part))
        role = _role_of(cls)
        is_in_runnable = is_in_runnable or role is _Role.RUNNABLE
        # It may be closed, or have no buffer.
        with contextlib.suppress(Exception):
            if role is _Role.OPAQUE or is_followed(part) or native.is_unseeded(part):
                continue
            parts += native.state_of(part)
            if role is _Role.SERVICE:
                parts += _assigned_members(part, assigned)
                continue
            room = MAX_PARTS - len(found)
            members = _members(part, is_in_runnable, assigned, room)[:room] if room else []
            found += [(member, is_in_runnable) for member in members]
            with memoryview(part) as buffer:
                if not is_in_runnable or buffer.nbytes <= MAX_BUFFER_IN_RUNNABLE:
                    parts.append(zlib.crc32(buffer if buffer.c_contiguous else buffer.tobytes()))
    return parts


def _assigned_members(service: Any, assigned: Set[str]) -> list[Any]:
    attributes = objects.attributes_of(service) or {}
    members = []
    for name in assigned:
        # A property usually keeps its value under its own name with an underscore.
        is_property = isinstance(objects.class_member(type(service), name), property)
        members.append(attributes.get(f"_{name}" if is_property else name))
    return members


def _members(part: Any, is_in_runnable: bool, assigned: Set[str], room: int) -> list[Any]:
    cls: type = type(part)
    # A generator refers to the globals of its module, which are no part of it.
    if cls is dict and "__spec__" in part:
        return []
    if cls in (dict, list, tuple, set):
        members = itertools.chain.from_iterable(part.items()) if cls is dict else part
        return [len(part), *itertools.islice(members, room)]
    if issubclass(cls, native.SUSPENDED):
        return native.variables_of(part)
    # Python makes an object's dictionary on first use, which would look like a change.
    attributes = objects.attributes_of(part)
    referents = gc.get_referents(part)
    if not is_in_runnable:
        return referents
    fields = objects.read(part, Kind.RECORD).fields
    named = {id(attributes), *map(id, fields.values())}
    fields.update(fields.pop("__pydantic_private__", None) or {})
    kept = [it for it in referents if id(it) not in named]
    for name, member in fields.items():
        if name in assigned or not _is_bookkeeping(name, cls):
            kept.append(member)
    return kept


def _is_bookkeeping(name: str, cls: type) -> bool:
    is_cached = isinstance(objects.class_member(cls, name), functools.cached_property)
    return is_cached or bool(_BOOKKEEPING.search(name))
