"""The difference between two snapshots, as JSON.

A change has the `path` of an object in the earlier snapshot, and one of these:

- `field` or `key`, with the new `value` unless it was deleted, and what it `was`, or for a
  collection or an object the `outline` that it had;
- `to_end`, a key that moved to the end of its dictionary;
- `at`, `remove`, `insert` and the earlier `length`, for a list;
- `add` and `discard`, for a set.

A value is a JSON scalar, `data` with a `shape`, a `new` object with its contents, the `same` object
as at a path, or a new object `again`. So objects that were shared are shared in a replay too.
"""

from __future__ import annotations

import collections
import zlib
from typing import Any, Callable

from .. import _classes, _secrets, _values
from . import objects
from .objects import Contents, Kind
from .snapshot import MAX_OBJECTS, Node, Snapshot

Change = dict[str, Any]
ABSENT: Any = object()
# A change says that it `was` this if the field or key is new.
WAS_ABSENT = {"absent": True}


class _Unstorable(Exception):
    """Its text says what the value is, and never quotes it."""


def is_same(one: Any, other: Any) -> bool:
    if one is other:
        return True
    if type(one) is not type(other) or objects.kind_of(one) is not Kind.VALUE:
        return False
    return _values.encode(one) == _values.encode(other)


class Difference:
    """It leaves out the objects in `covered`, whose changes another state has given already."""

    def __init__(self, name: str, before: Snapshot, after: Snapshot, covered: set[int]) -> None:
        self.name = name
        self.before = before
        self.after = after
        self.secrets = before.secrets | after.secrets
        self.changes: list[Change] = []
        # Each change that cannot be stored, in words.
        self.lost: list[str] = []
        self._numbers: dict[int, int] = {}
        if not (before.complete and after.complete):
            self.lost.append(f"{name} (it has over {MAX_OBJECTS:,} objects)")
            return
        for key, old in before.nodes.items():
            if key in after.nodes and key not in covered:
                covered.add(key)
                self._compare(old, after.nodes[key])

    def _compare(self, old: Node, new: Node) -> None:
        self._compare_entries(old, "field", old.contents.fields, new.contents.fields)
        was, now = old.contents.items, new.contents.items
        if old.kind is Kind.DICT:
            self._compare_entries(old, "key", was, now)
            for key in _moved_keys(was, now):
                self._note(old, [], self._move, key)
        elif old.kind is Kind.LIST and not same_items(was, now):
            self._note(old, [], self._splice, was, now)
        elif old.kind is Kind.SET and set(was) != set(now):
            self._note(old, [], self._set_change, set(was), set(now))
        elif old.kind is Kind.FOREIGN and not same_items(was, now):
            self.lost.append(f"{self._place(old.steps())} (a {_classes.name_of(type(old.value))})")

    def _compare_entries(
        self, node: Node, how: str, was: dict[Any, Any], now: dict[Any, Any]
    ) -> None:
        for key in [*(key for key in was if key not in now), *now]:
            old, new = was.get(key, ABSENT), now.get(key, ABSENT)
            if not is_same(old, new):
                self._note(node, [(how, key)], self._entry, how, key, old, new)

    def _note(
        self, node: Node, last: list[tuple[str, Any]], build: Callable[..., Change], *given: Any
    ) -> None:
        numbered = len(self._numbers)
        try:
            if node.secret:
                raise _Unstorable("a credential")
            self.changes.append({"path": self._path(node), **build(*given)})
        except _Unstorable as reason:
            self.lost.append(f"{self._place(node.steps() + last)} ({reason})")
            # Later changes cannot refer to objects that this one would have made.
            while len(self._numbers) > numbered:
                self._numbers.popitem()

    def _entry(self, how: str, key: Any, old: Any, new: Any) -> Change:
        change = {how: self._key(key)}
        if new is not ABSENT:
            change["value"] = self._member(key, new, 0)
        if old is ABSENT:
            change["was"] = WAS_ABSENT
        elif not _secrets.is_credential_name(key) and self._is_showable(old):
            change["was"] = self._value(old)
        elif (node := self.before.nodes.get(id(old))) and self._can_outline(node):
            change["outline"] = outline(node.value, node.contents)
        return change

    def _can_outline(self, node: Node) -> bool:
        """A checksum would let someone guess a short credential."""
        if node.kind is Kind.FOREIGN or node.secret:
            return False
        plain = [it for it in _members(node.contents) if objects.kind_of(it) is Kind.VALUE]
        return all(self._is_showable(it) and not _secrets.is_credential_name(it) for it in plain)

    def _move(self, key: Any) -> Change:
        return {"to_end": self._key(key)}

    def _splice(self, was: list[Any], now: list[Any]) -> Change:
        shorter = min(len(was), len(now))
        start = end = 0
        while start < shorter and is_same(was[start], now[start]):
            start += 1
        while end < shorter - start and is_same(was[-1 - end], now[-1 - end]):
            end += 1
        removed = was[start : len(was) - end]
        inserted = [self._encode(item, 0) for item in now[start : len(now) - end]]
        change = {"at": start, "remove": len(removed), "insert": inserted, "length": len(was)}
        if removed and all(map(self._is_showable, removed)):
            change["was"] = [self._value(item) for item in removed]
        return change

    def _set_change(self, was: set[Any], now: set[Any]) -> Change:
        # Sorting by JSON makes the order the same in each run.
        return {
            "add": sorted((self._encode(member, 0) for member in now - was), key=str),
            "discard": sorted((self._key(member) for member in was - now), key=str),
        }

    def _path(self, node: Node) -> list[Any]:
        path = []
        for how, key in node.steps():
            if how == "member":
                raise _Unstorable("an object in a set")
            path.append([how, self._key(key)])
        return path

    def _place(self, steps: list[tuple[str, Any]]) -> str:
        shown = []
        for how, key in steps:
            shown.append((how, key if self._is_showable(key) else ...))
            if _secrets.is_credential_name(key):
                break
        return place(self.name, shown)

    def _is_showable(self, value: Any) -> bool:
        if self.after.kind_of(value) is not Kind.VALUE:
            return False
        try:
            self._value(value)
        except _Unstorable:
            return False
        return True

    def _key(self, key: Any) -> Any:
        """A key is found again by equality, so it is stored as a value even if it is a tuple."""
        fields = _values.fields_of(key) or {}
        if any(map(_secrets.is_credential_name, fields)):
            raise _Unstorable("a credential")
        return self._value(key)

    def _value(self, value: Any) -> Any:
        data, shape, lost = _values.encode(value)
        if lost:
            raise _Unstorable(f"a {lost}")
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(data)
        if _secrets.has_url_password(text) or any(secret in text for secret in self.secrets):
            raise _Unstorable("a credential")
        return {"data": data, "shape": shape} if shape else data

    def _member(self, name: Any, value: Any, depth: int) -> Any:
        is_flag = value is None or isinstance(value, bool)
        if _secrets.is_credential_name(name) and not is_flag and id(value) not in self.before.nodes:
            raise _Unstorable("a credential")
        return self._encode(value, depth)

    def _encode(self, value: Any, depth: int) -> Any:
        if self.after.kind_of(value) is Kind.VALUE:
            return self._value(value)
        old = self.before.nodes.get(id(value))
        # Python shares equal constants, so where else a tuple is found says nothing about it.
        if old and (old.kind is not Kind.TUPLE or old.secret):
            return {"same": self._path(old)}
        if id(value) in self._numbers:
            return {"again": self._numbers[id(value)]}
        return self._new(self.after.nodes.get(id(value)), type(value), depth)

    def _new(self, node: Node | None, cls: type, depth: int) -> dict[str, Any]:
        if node is None or node.kind is Kind.FOREIGN or objects.is_connection(cls):
            raise _Unstorable(f"a {_classes.name_of(cls)}")
        if depth > _values.MAX_DEPTH:
            raise _Unstorable("nested too deeply")
        new: dict[str, Any] = {"new": _classes.name_of(cls)}
        if node.kind is not Kind.TUPLE:
            new["number"] = self._numbers[id(node.value)] = len(self._numbers)
        fields, items = node.contents
        if fields:
            new["fields"] = {name: self._member(name, fields[name], depth + 1) for name in fields}
        if node.kind is Kind.DICT:
            new["keys"] = [self._key(key) for key in items]
            new["items"] = [self._member(key, items[key], depth + 1) for key in items]
        elif items is not None:
            new["items"] = [self._encode(item, depth + 1) for item in items]
        if isinstance(node.value, (set, frozenset)):
            new["items"].sort(key=str)
        if isinstance(node.value, collections.deque):
            new["maxlen"] = node.value.maxlen
        if isinstance(node.value, collections.defaultdict):
            if node.value.default_factory not in _values.FACTORIES:
                raise _Unstorable("a defaultdict with a factory of its own")
            new["factory"] = node.value.default_factory.__name__
        return new


def _members(contents: Contents) -> list[Any]:
    """All that an object holds directly, with the names and the keys."""
    members = [*contents.fields, *contents.fields.values(), *(contents.items or ())]
    if isinstance(contents.items, dict):
        members += contents.items.values()
    return members


def outline(value: Any, contents: Contents) -> int:
    """A checksum of an object's plain members, and of the classes of the others."""
    texts = []
    for member in _members(contents):
        is_plain = objects.kind_of(member) is Kind.VALUE
        texts.append(ascii(_values.encode(member).data if is_plain else type(member).__name__))
    # A set's own order changes from run to run.
    if isinstance(value, (set, frozenset)):
        texts.sort()
    return zlib.crc32(",".join(texts).encode())


def steps_of(change: Change) -> list[Any]:
    """The path of the place that changes."""
    return [*change["path"], *([how, change[how]] for how in ("field", "key") if how in change)]


def place(name: str, steps: list[Any]) -> str:
    """A path as Python spells it, such as `deps.orders[0]`."""
    for how, key in steps:
        if how != "field":
            name += "[...]" if key is ... else f"[{key!r}]"
        else:
            name += f".{key}"
    return name


def same_items(was: list[Any], now: list[Any]) -> bool:
    return len(was) == len(now) and all(map(is_same, was, now))


def _moved_keys(was: dict[Any, Any], now: dict[Any, Any]) -> list[Any]:
    """The keys to move to the end, once new ones are added, to give the order of `now`."""
    unmoved = iter([*(key for key in was if key in now), *(key for key in now if key not in was)])
    keys = list(now)
    for index, key in enumerate(keys):
        # The search uses up the iterator, so it succeeds only while the keys are in order.
        if key not in unmoved:
            return keys[index:]
    return []
