"""Python values as readable JSON, with a separate "shape" that says how to restore them.

Plain JSON has no shape. Otherwise it is an object with `kind`, perhaps `class`, and the shapes of
the members: `each` if they share one, or `members` by key or position. The data stays free of tags
so that people can edit it, and an edited value takes the shape of the one that it replaces.
"""

from __future__ import annotations

import base64
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import math
import pathlib
import uuid
import zoneinfo
from contextvars import ContextVar
from typing import Any, Callable, NamedTuple, Optional

from . import _classes, _client

Shape = Optional[dict[str, Any]]

# Twice this, for the shape, stays within what JSON parsers accept.
MAX_DEPTH = 48


class Encoded(NamedTuple):
    data: Any
    shape: Shape = None
    # The class of a part that cannot be restored.
    lost: str | None = None


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


SCALARS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    # Only what JSON cannot hold comes here: lone surrogates, NaN and the infinities.
    str: (json.dumps, json.loads),
    float: (str, float),
    complex: (str, complex),
    bytes: (_base64, lambda text: base64.b64decode(text, validate=True)),
    datetime.datetime: (datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    datetime.date: (datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.time: (datetime.time.isoformat, datetime.time.fromisoformat),
    datetime.timedelta: (datetime.timedelta.total_seconds, lambda s: datetime.timedelta(seconds=s)),
    decimal.Decimal: (str, lambda text: decimal.Decimal(str(text))),
    fractions.Fraction: (str, fractions.Fraction),
    uuid.UUID: (str, uuid.UUID),
    type(pathlib.Path()): (str, pathlib.Path),
}
SEQUENCES = (list, tuple, set, frozenset, collections.deque)
MAPPINGS = (dict, collections.OrderedDict, collections.Counter)
FACTORIES = (list, dict, set, int, float, str)
KNOWN = {cls.__name__: cls for cls in (*SCALARS, *SEQUENCES, *MAPPINGS)}


def encode(value: Any, *, as_text: bool = False) -> Encoded:
    """A part that is not data becomes `<its class>`, or with `as_text` its `str`."""
    return _Encoder(as_text).encode(value)


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass, a Pydantic model or a named tuple."""
    cls = type(value)
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    if is_model(cls):
        return {**vars(value), **(value.__pydantic_extra__ or {})}
    return dict(value._asdict()) if _is_named_tuple(cls) else None


def is_model(cls: type) -> bool:
    return hasattr(cls, "__pydantic_validator__") and hasattr(cls, "model_construct")


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_asdict")


def _is_json(value: Any) -> bool:
    if type(value) is str:
        return value.isascii() or value.encode(errors="replace").decode() == value
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (bool, int)


class _Encoder:
    def __init__(self, as_text: bool) -> None:
        self.as_text = as_text
        self.inside: list[int] = []

    def encode(self, value: Any) -> Encoded:
        if _is_json(value):
            return Encoded(value)
        if id(value) in self.inside or len(self.inside) > MAX_DEPTH:
            return self.opaque(value, as_text=False)
        self.inside.append(id(value))
        try:
            return self.structure(value) or self.opaque(value, self.as_text)
        except Exception:
            # A property or `__str__` of the program's own failed.
            return self.opaque(value, as_text=False)
        finally:
            self.inside.pop()

    def opaque(self, value: Any, as_text: bool) -> Encoded:
        name = _classes.name_of(type(value))
        text = str(value) if as_text else f"<{name}>"
        return Encoded(text, {"kind": "opaque", "class": name}, name)

    def structure(self, value: Any) -> Encoded | None:
        cls = type(value)
        if cls is datetime.datetime and isinstance(value.tzinfo, zoneinfo.ZoneInfo):
            return Encoded(value.isoformat(), {"kind": "zoned", "zone": value.tzinfo.key})
        if cls in SCALARS:
            return Encoded(SCALARS[cls][0](value), {"kind": cls.__name__})
        if cls in SEQUENCES:
            # A set's own order changes from run to run.
            items = sorted(value, key=repr) if cls in (set, frozenset) else list(value)
            return self.members(items, {"kind": cls.__name__})
        if cls in MAPPINGS:
            return self.mapping(value, {"kind": cls.__name__})
        if cls is collections.defaultdict and value.default_factory in FACTORIES:
            factory = value.default_factory.__name__
            return self.mapping(value, {"kind": "defaultdict", "factory": factory})
        named: dict[str, Any] = {"class": _classes.name_of(cls)}
        if isinstance(value, enum.Enum):
            return self.wrapper(value.value, named)
        for base in (str, int, float):
            if isinstance(value, base) and cls(base(value)) == value:
                return self.wrapper(base.__getnewargs__(value)[0], named)  # type: ignore[arg-type]
        fields = fields_of(value)
        if fields is None:
            return None
        if is_model(cls) and (unset := sorted(set(fields) - value.model_fields_set)):
            named["unset"] = unset
        encoded = self.members(fields, {"kind": "record", **named})
        if encoded.lost and is_model(cls):
            # Pydantic knows more types than this module does, such as its URLs.
            dumped = value.model_dump_json(by_alias=True, exclude_unset=True, warnings=False)
            if cls.model_validate_json(dumped) == value:
                return Encoded(json.loads(dumped), {"kind": "model", "class": named["class"]})
        return encoded

    def wrapper(self, inner: Any, named: dict[str, Any]) -> Encoded:
        data, shape, lost = self.encode(inner)
        return Encoded(data, {"kind": "wrapper", **named, "inner": shape}, lost)

    def mapping(self, value: dict[Any, Any], shape: dict[str, Any]) -> Encoded:
        if all(type(key) is str and _is_json(key) for key in value):
            return self.members(value, shape)
        return self.members([list(pair) for pair in value.items()], {**shape, "pairs": True})

    def members(self, value: dict[str, Any] | list[Any], shape: dict[str, Any]) -> Encoded:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        parts = {str(key): self.encode(member) for key, member in items}
        data = {key: part.data for key, part in parts.items()}
        shapes = {key: part.shape for key, part in parts.items() if part.shape}
        first = next(iter(shapes.values()), None)
        if first and isinstance(value, list) and all(p.shape == first for p in parts.values()):
            shape["each"] = first
        elif shapes:
            shape["members"] = shapes
        return Encoded(
            data if isinstance(value, dict) else list(data.values()),
            None if shape in ({"kind": "list"}, {"kind": "dict"}) else shape,
            next((part.lost for part in parts.values() if part.lost), None),
        )


# The tool whose recorded result is being restored. An edit may well not fit, so it has none.
frozen_tool: ContextVar[str | None] = ContextVar("frozen_tool", default=None)


def restore(data: Any, shape: Shape, what: str) -> Any:
    """The value that `encode` was given. A part that does not fit stays data, with a warning."""
    if shape is None or data is None:
        return data
    try:
        return build(data, shape, what)
    except Exception as error:
        kind = shape.get("class") or shape.get("kind")
        problem = f"{what} cannot be restored as {kind} ({error}): the program gets plain data"
        _client.warn(problem, frozen_tool.get())
        return data


def build(data: Any, shape: dict[str, Any], what: str) -> Any:
    """Like `restore`, but it raises an error if the value as a whole does not fit."""
    kind = shape["kind"]
    if kind == "opaque":
        raise TypeError("only its text was recorded")
    if KNOWN.get(kind) in SCALARS:
        return SCALARS[KNOWN[kind]][1](data)
    if kind == "zoned":
        zone, moment = zoneinfo.ZoneInfo(shape["zone"]), datetime.datetime.fromisoformat(data)
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    if kind == "defaultdict":
        [factory] = [cls for cls in FACTORIES if cls.__name__ == shape["factory"]]
        return collections.defaultdict(factory, _mapping(data, shape, what))
    if KNOWN.get(kind) in MAPPINGS:
        return KNOWN[kind](_mapping(data, shape, what))
    if kind in KNOWN:
        return KNOWN[kind](_sequence(data, shape, what))
    cls: Any = _classes.find(shape["class"])
    if cls is None:
        raise LookupError("the program has not loaded that class")
    if kind == "wrapper" and issubclass(cls, (enum.Enum, str, int, float)):
        return cls(restore(data, shape["inner"], what))
    if kind == "model" and is_model(cls):
        return cls.model_validate_json(json.dumps(data))
    return _record(cls, _mapping(data, shape, what), shape)


def _member(shape: dict[str, Any], key: object) -> Shape:
    member: Shape = shape.get("each") or shape.get("members", {}).get(str(key))
    return member


def _sequence(data: Any, shape: dict[str, Any], what: str) -> list[Any]:
    if not isinstance(data, list):
        raise TypeError("it is not a JSON array")
    return [restore(item, _member(shape, index), what) for index, item in enumerate(data)]


def _mapping(data: Any, shape: dict[str, Any], what: str) -> dict[Any, Any]:
    if isinstance(data, dict):
        return {key: restore(item, _member(shape, key), what) for key, item in data.items()}
    if not shape.get("pairs"):
        raise TypeError("it is not a JSON object")
    return dict(_sequence(data, shape, what))


def _record(cls: Any, fields: dict[str, Any], shape: dict[str, Any]) -> Any:
    if _is_named_tuple(cls):
        return cls(**fields)
    if is_model(cls):
        unset = shape.get("unset", [])
        return cls.model_construct(_fields_set=set(fields).difference(unset), **fields)
    # Not through `__init__`: the recorded fields have been through `__post_init__` already.
    declared = dataclasses.fields(cls)
    value = object.__new__(cls)
    for field in declared:
        if field.name in fields:
            member = fields[field.name]
        elif field.default_factory is not dataclasses.MISSING:
            member = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            member = field.default
        else:
            raise TypeError(f"{field.name} is missing")
        object.__setattr__(value, field.name, member)
    return value


def revise(original: Any, edited: Any, what: str) -> Any:
    """`edited`, as the type of `original`. Members that were not edited stay the same objects."""
    data, shape, _ = encode(original)
    if json.dumps(data) == json.dumps(edited):
        return original
    members = original if type(original) is dict else fields_of(original)
    if members is None or not (isinstance(data, dict) and isinstance(edited, dict)):
        return restore(edited, shape, what)
    revised = {
        key: revise(members[key], item, what) if key in members else item
        for key, item in edited.items()
    }
    if type(original) is dict:
        return revised
    if shape and shape["kind"] == "record":
        return restore(revised, {**shape, "members": {}}, what)
    return restore(edited, shape, what)
