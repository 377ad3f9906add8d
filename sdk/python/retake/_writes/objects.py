"""Reads and writes objects directly, without running the program's properties or validators."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import logging
import os
import sys
import types
from typing import Any, NamedTuple

from .. import _classes, _values
from .variable import Variable


class Kind(enum.Enum):
    # It cannot change, as a number or a date cannot.
    VALUE = enum.auto()
    DICT = enum.auto()
    LIST = enum.auto()
    SET = enum.auto()
    # It cannot change, but its members can.
    TUPLE = enum.auto()
    # It is nothing but its fields.
    RECORD = enum.auto()
    # It is code, or a library's own business. It is never stored, and never written to.
    FOREIGN = enum.auto()


CODE = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
    types.FrameType,
    logging.Logger,
)
_KINDS: list[tuple[tuple[type, ...], Kind]] = [
    ((type(None), int, enum.Enum, *_values.SCALARS), Kind.VALUE),
    (CODE, Kind.FOREIGN),
    ((dict,), Kind.DICT),
    ((list, collections.deque), Kind.LIST),
    ((set,), Kind.SET),
    ((tuple, frozenset), Kind.TUPLE),
]
# These classes of libraries are as plain as the program's own.
_PLAIN = {
    "object",
    "abc.ABC",
    "collections.UserDict",
    "collections.UserList",
    "langgraph.store.base.BaseStore",
    "langgraph.store.base.Item",
    "langgraph.store.memory.InMemoryStore",
    "types.SimpleNamespace",
    "typing.Generic",
    "typing.Protocol",
}
_CONNECTION_METHODS = ("close", "aclose", "connect", "request", "__exit__", "__aexit__", "__del__")
HEAP_TYPE = 1 << 9
_STANDARD_LIBRARY = os.path.dirname(functools.__file__) + os.sep
_SDK = os.path.dirname(os.path.dirname(__file__)) + os.sep


def home_of(root: object) -> str:
    """The package that defines the state. It is the program's own, even if it is installed."""
    cls = type(root)
    if is_standard_file(file_of(cls)):
        return ""
    return "" if not file_of(cls) or is_connection(cls) else _package_of(cls)


def kind_of(value: Any, home: str = "") -> Kind:
    cls: type = type(value)
    return kind_of_class(cls, home)


@functools.lru_cache(maxsize=4096)
def kind_of_class(cls: type, home: str) -> Kind:
    for bases, kind in _KINDS:
        if issubclass(cls, bases):
            return kind
    if cls is Variable or dataclasses.is_dataclass(cls) or _values.is_model(cls):
        return Kind.RECORD
    if all(_is_plain(base, home) for base in cls.__mro__):
        return Kind.RECORD
    return Kind.FOREIGN


def _is_plain(cls: type, home: str) -> bool:
    if _classes.name_of(cls) in _PLAIN or cls.__module__ in ("__main__", "collections.abc"):
        return True
    # A class that is written in C keeps its state where no field shows it.
    if is_written_in_c(cls):
        return False
    if _package_of(cls) == home:
        return True
    return is_own_file(file_of(cls))


def is_own_file(file: str) -> bool:
    """Whether it is the program's own source, and no library's."""
    is_library = _is_installed(file) or file.startswith((_STANDARD_LIBRARY, _SDK))
    return file.endswith(".py") and not is_library


def is_standard_file(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and not _is_installed(file)


def is_own_class(cls: type) -> bool:
    return cls.__module__ == "__main__" or is_own_file(file_of(cls))


def is_own_code(code: types.CodeType, namespace: dict[str, Any]) -> bool:
    return namespace.get("__name__") == "__main__" or is_own_file(code.co_filename)


def allocates(cls: type) -> bool:
    """Whether the class has a `__new__` of its own that is written in C."""
    return isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)


def is_written_in_c(cls: type) -> bool:
    return allocates(cls) or not cls.__flags__ & HEAP_TYPE


def _package_of(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def file_of(cls: type) -> str:
    return str(getattr(sys.modules.get(cls.__module__), "__dict__", {}).get("__file__") or "")


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_connection(cls: type) -> bool:
    """Whether it looks like a client, a file or a lock, which no copy can stand in for."""
    return any(hasattr(cls, name) for name in _CONNECTION_METHODS)


def class_member(cls: type, name: str) -> Any:
    """Looks the name up without running a descriptor."""
    for base in cls.__mro__:
        if name in vars(base):
            member = vars(base)[name]
            return member.__func__ if isinstance(member, (staticmethod, classmethod)) else member
    return None


class Contents(NamedTuple):
    """A shallow copy of an object."""

    fields: dict[str, Any]
    # A dictionary's entries, or the members of any other collection.
    items: Any


def read(value: Any, kind: Kind) -> Contents:
    # Each copy is one call into C, so that another thread cannot change it halfway.
    items: Any = None
    if kind is Kind.DICT:
        base = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
        items = dict(list(base.items(value)))
    elif kind is not Kind.RECORD:
        items = list(value)
    return Contents(_fields_of(value), items)


def _fields_of(value: Any) -> dict[str, Any]:
    cls: type = type(value)
    if cls in (dict, list, set, tuple):
        return {}
    attributes = list((attributes_of(value) or {}).items())
    fields = {name: member for name, member in attributes if _is_field_name(name)}
    # Pydantic keeps extra fields, private fields and the names of those that are set in slots.
    for name, slot in _slots_of(cls).items():
        try:
            fields[name] = slot.__get__(value)
        except AttributeError:
            continue  # The slot is empty.
    return fields


def attributes_of(value: Any) -> dict[str, Any] | None:
    try:
        attributes: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return None
    return attributes


def _is_field_name(name: object) -> bool:
    return isinstance(name, str) and not (name.startswith("__") and name.endswith("__"))


@functools.lru_cache(maxsize=4096)
def _slots_of(cls: type) -> dict[str, Any]:
    if cls is Variable:
        return {"value": vars(cls)["value"]}
    slots = {}
    for base in reversed(cls.__mro__):
        if "__slots__" in vars(base):
            for name, member in vars(base).items():
                if isinstance(member, types.MemberDescriptorType):
                    slots[name] = member
    return slots


def set_field(value: Any, name: str, member: Any) -> None:
    cls: type = type(value)
    attributes = attributes_of(value)
    if name in _slots_of(cls):
        _slots_of(cls)[name].__set__(value, member)
    elif attributes is not None and _is_field_name(name):
        attributes[name] = member
    else:
        raise LookupError(f"it can have no field {name}")


def delete_field(value: Any, name: str) -> None:
    cls: type = type(value)
    if name not in _fields_of(value):
        return
    if name in _slots_of(cls):
        _slots_of(cls)[name].__delete__(value)
    else:
        del vars(value)[name]


def write(value: Any, kind: Kind, contents: Contents) -> None:
    """The reverse of `read`, for an object that can change."""
    for name in _fields_of(value).keys() - contents.fields.keys():
        delete_field(value, name)
    for name, member in contents.fields.items():
        set_field(value, name, member)
    if kind is Kind.DICT:
        value.clear()
        for key, member in contents.items.items():
            value[key] = member
    elif kind is Kind.LIST:
        value.clear()
        value.extend(contents.items)
    elif kind is Kind.SET:
        value.clear()
        value.update(contents.items)
