"""The parts of a library's object, such as a queue or an agent, to tell if it has changed."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
import inspect
import itertools
import re
import types
import zlib
from collections.abc import Set
from typing import Any, Callable

from . import bytecode, cells, clients, known, native, objects, sqlite
from .objects import Kind

# These bound the time that a tool call spends here. A model may hold gigabytes of weights.
MAX_PARTS = 10_000
MAX_BUFFER_IN_RUNNABLE = 1 << 20
# These are the reasons why a change may not show.
NATIVE = "it keeps state in native code"
TOO_LARGE = "it is too large to compare"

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
_UNCHANGING = (re.Pattern, types.CodeType, property)
MEMOIZED = type(functools.lru_cache(len))


class _Role(enum.Enum):
    DATA = enum.auto()
    # It is an agent, a model or a tool. All in it counts but its bookkeeping.
    RUNNABLE = enum.auto()
    # It is a module or a known library's client, which changes with each use. Little in it counts.
    SERVICE = enum.auto()
    # Only its cookies count.
    JAR = enum.auto()
    # It is a function with a cache.
    MEMO = enum.auto()
    # It keeps state that cannot be read.
    NATIVE = enum.auto()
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
    package = known.package_of(cls.__module__)
    if package in known.OBSERVERS or issubclass(cls, (*objects.CODE, *_UNCHANGING)):
        return _Role.OPAQUE
    if issubclass(cls, MEMOIZED):
        return _Role.MEMO
    if clients.is_jar(cls):
        return _Role.JAR
    if _is_native(cls):
        return _Role.NATIVE
    if can_run(cls) and not _defines(cls, _CLOSING_METHODS):
        return _Role.RUNNABLE
    return _Role.SERVICE if _is_client(cls) else _Role.DATA


def _is_native(cls: type) -> bool:
    package = known.package_of(cls.__module__)
    if package in known.WITH_NATIVE_DATA:
        return True
    if known.is_known(package):
        return False
    for base in cls.__mro__:
        if objects.is_written_in_c(base) and not known.is_known(known.package_of(base.__module__)):
            return True
    return False


def _is_client(cls: type) -> bool:
    """A class that only inherits `close`, as from a context manager, may hold any data."""
    for base in cls.__mro__:
        package = known.package_of(base.__module__)
        is_plumbing = package in known.STANDARD_PLUMBING and not inspect.isabstract(base)
        # `sqlite` reads what counts in it, and the rest is a cache of statements.
        is_plumbing = is_plumbing or (package, base.__name__) == ("sqlite3", "Connection")
        if (is_plumbing or package in known.CLIENTS) and objects.is_connection(base):
            return True
    return False


class Fingerprint:
    """`assigned` has the names of the attributes that the program's code sets.

    Data that `is_followed` as state is left out, since a change to it can be stored.
    """

    def __init__(
        self,
        roots: list[Any],
        assigned: Set[str] = frozenset(),
        is_followed: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        self.parts: list[Any] = []
        # Why the parts may stay the same though the state changes.
        self.unseen: str | None = None
        # The classes of the parts, and the functions among them, whose code may change more.
        self.classes: dict[type, None] = {}
        self.functions: list[types.FunctionType] = []
        # One of the parts is an array of objects.
        self.has_cells = False
        self._assigned = assigned
        self._is_followed = is_followed
        # Each object comes with whether it lies inside something that can run.
        self._found = [(root, False) for root in roots]
        if any(_has_no_module(type(root)) for root in roots):
            self.unseen = NATIVE
        seen = set()
        for part, is_in_runnable in self._found:
            self.parts.append(part)
            if id(part) not in seen and objects.kind_of(part) is not Kind.VALUE:
                seen.add(id(part))
                # It may be closed, or have no buffer.
                with contextlib.suppress(Exception):
                    self._read(part, is_in_runnable)

    def _read(self, part: Any, is_in_runnable: bool) -> None:
        cls: type = type(part)
        role = _role_of(cls)
        if cls is types.FunctionType:
            self.functions.append(part)
        if role is _Role.OPAQUE or self._is_followed(part) or native.is_unseeded(part):
            return
        self.classes[cls] = None
        self.parts += native.state_of(part)
        if role is _Role.NATIVE:
            self.unseen = NATIVE
        elif role is _Role.JAR:
            self.parts += clients.cookies_in(part)
        elif role is _Role.MEMO:
            self._add(_results_in(part), is_in_runnable)
        elif role is _Role.SERVICE:
            self._read_service(part)
        elif clients.has_database_in_memory(part):
            self.unseen = NATIVE
        else:
            self._read_data(part, is_in_runnable or role is _Role.RUNNABLE)

    def _read_service(self, service: Any) -> None:
        if native.is_live_process(service):
            self.unseen = "it is another process"
        if clients.has_database_in_memory(service):
            self.unseen = NATIVE
        self._add(_added_attributes(service), is_in_runnable=False)
        self.parts += clients.state_of(service, self._assigned)
        # Such a setting may keep a cache, as a URL does.
        self._add(clients.settings_of(service), is_in_runnable=True)
        if sqlite.is_connection(type(service)):
            parts, unseen = sqlite.state_of(service)
            self.parts += parts
            self.unseen = self.unseen or unseen
            self._add(sqlite.factories_of(service), is_in_runnable=False)

    def _read_data(self, part: Any, is_in_runnable: bool) -> None:
        self._add(_members(part, is_in_runnable, self._assigned), is_in_runnable)
        if type(part) in (dict, list, tuple, set):
            return
        with native.bytes_of(part) as buffer:
            if buffer.readonly and type(part).__name__ == "mmap":
                return
            if is_in_runnable and buffer.nbytes > MAX_BUFFER_IN_RUNNABLE:
                self.unseen = TOO_LARGE
                return
            checksum = zlib.crc32(buffer if buffer.c_contiguous else buffer.tobytes())
        self.parts.append(checksum)
        if cells.holds_objects(part):
            self.has_cells = True
            self._add(cells.members_of(part, checksum), is_in_runnable)

    def _add(self, members: list[Any], is_in_runnable: bool) -> None:
        room = max(MAX_PARTS - len(self._found), 0)
        if len(members) > room:
            self.unseen = self.unseen or TOO_LARGE
        self._found += [(member, is_in_runnable) for member in members[:room]]


def _has_no_module(cls: type) -> bool:
    """An extension's class that names no module passes for one of Python's own."""
    return cls.__module__ == "builtins" and bool(cls.__flags__ & objects.HEAP_TYPE)


def _results_in(memoized: Any) -> list[Any]:
    """Those that can change, since a function may hand out its one store or connection this way."""
    attributes = vars(memoized)
    if known.is_known(known.package_of(attributes.get("__module__"))):
        return []
    results: list[Any] = []
    for held in gc.get_referents(memoized):
        # Without a limit on its size, the cache is a dictionary of the results.
        if held is not attributes:
            results += held.values() if type(held) is dict else [held]
    return [it for it in results if _can_change(it)]


def _can_change(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return any(map(_can_change, value))
    # The cache's own links and markers are neither its results nor its keys.
    is_link = type(value) is object or type(value).__name__ == "_lru_list_elem"
    return not is_link and objects.kind_of(value) is not Kind.VALUE


def _added_attributes(service: Any) -> list[Any]:
    """What a subclass of a client keeps beside the client's own parts."""
    attributes = objects.attributes_of(service) or {}
    members: list[Any] = []
    for base in type(service).__mro__:
        constructor = vars(base).get("__init__")
        is_added = not known.is_known(known.package_of(base.__module__))
        if is_added and isinstance(constructor, types.FunctionType):
            members += map(attributes.get, sorted(bytecode.names_in(constructor.__code__)[1]))
    return members


def _members(part: Any, is_in_runnable: bool, assigned: Set[str]) -> list[Any]:
    cls: type = type(part)
    # A generator refers to the globals of its module, which are no part of it.
    if cls is dict and "__spec__" in part:
        return []
    if cls in (dict, list, tuple, set):
        members = itertools.chain.from_iterable(part.items()) if cls is dict else part
        return [len(part), *itertools.islice(members, MAX_PARTS)]
    if issubclass(cls, native.SUSPENDED):
        return native.variables_of(part)
    if (data := native.data_of_pandas(part)) is not None:
        return data
    # Python makes an object's dictionary on first use, which would look like a change.
    attributes = objects.attributes_of(part)
    referents = gc.get_referents(part)
    # Before Python 3.10 a cursor does not tell the collector of its connection.
    if sqlite.is_cursor(cls):
        referents.append(part.connection)
    # The arrays and types of pandas keep a cache, as an agent does.
    if not is_in_runnable and known.package_of(cls.__module__) != "pandas":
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
