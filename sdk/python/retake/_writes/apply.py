"""Carries out recorded changes. They come from a trace, which is not trusted.

A path leads only through data, and a new object is of a class that the program has loaded and that
a recording could have stored. No constructor is called.
"""

from __future__ import annotations

import collections
import functools
from typing import Any, Callable

from .. import _classes, _values
from . import objects
from .changes import ABSENT, WAS_ABSENT, Change, is_same, outline, place, steps_of
from .objects import Contents, Kind


class Application:
    """One batch of changes, made to the state `root`. A trial only looks for problems."""

    def __init__(self, name: str, root: Any, changes: list[Change], is_trial: bool = False) -> None:
        self.root = root
        self.home = objects.home_of(root)
        # What did not go as it did in the recording, in words.
        self.problems: list[str] = []
        self._made: dict[int, Any] = {}
        self._found: dict[int, tuple[Any, Contents]] = {}
        # Paths describe the state before the batch, so all are followed before anything changes.
        prepared = []
        for change in changes:
            where = place(name, steps_of(change))
            try:
                prepared.append((where, self._prepare(change, where)))
            except Exception as error:
                self._fail(where, error)
        if is_trial:
            return
        for where, carry_out in prepared:
            try:
                carry_out()
            except Exception as error:
                self._fail(where, error)

    def undo(self) -> None:
        for target, contents in self._found.values():
            objects.write(target, self._kind_of(target), contents)

    def _fail(self, where: str, error: Exception) -> None:
        self.problems.append(f"its change to {where} cannot be restored ({error})")

    def _differs(self, where: str) -> None:
        self.problems.append(
            f"its change to {where} was repeated, but that held something else in the recording"
        )

    def _kind_of(self, value: Any) -> Kind:
        return objects.kind_of(value, self.home)

    def _contents(self, value: Any) -> Contents:
        if self._kind_of(value) in (Kind.VALUE, Kind.FOREIGN):
            raise LookupError(f"the program has a {_classes.name_of(type(value))} there")
        return objects.read(value, self._kind_of(value))

    def _follow(self, path: list[Any]) -> Any:
        value = self.root
        for how, key in path:
            fields, items = self._contents(value)
            try:
                value = fields[key] if how == "field" else items[self._build(key)]
            except (LookupError, TypeError):
                raise LookupError("the program has nothing there") from None
        return value

    def _prepare(self, change: Change, where: str) -> Callable[[], object]:
        target = self._follow(change["path"])
        kind = self._kind_of(target)
        if id(target) not in self._found:
            contents = self._contents(target)
            if kind is Kind.TUPLE:
                raise TypeError("the program has a tuple there")
            self._found[id(target)] = target, contents
        fields, items = self._found[id(target)][1]
        if "field" in change:
            name = change["field"]
            self._check(change, fields.get(name, ABSENT), where)
            if "value" not in change:
                return functools.partial(objects.delete_field, target, name)
            return functools.partial(objects.set_field, target, name, self._build(change["value"]))
        if "key" in change and kind is Kind.DICT:
            key = self._build(change["key"])
            self._check(change, items.get(key, ABSENT), where)
            if "value" not in change:
                return functools.partial(target.pop, key, None)
            return functools.partial(target.__setitem__, key, self._build(change["value"]))
        if "to_end" in change and kind is Kind.DICT:
            key = self._build(change["to_end"])
            return lambda: target.__setitem__(key, target.pop(key))
        if "at" in change and kind is Kind.LIST:
            return self._splice(change, target, items, where)
        if "add" in change and kind is Kind.SET:
            added = [self._build(member) for member in change["add"]]
            discarded = [self._build(member) for member in change["discard"]]
            return lambda: (target.difference_update(discarded), target.update(added))
        raise TypeError(f"the program has a {_classes.name_of(type(target))} there")

    def _check(self, change: Change, present: Any, where: str) -> None:
        """The tool may have worked the new value out from the old one, as a counter does."""
        if "was" in change:
            was = ABSENT if change["was"] == WAS_ABSENT else self._build(change["was"])
            if not is_same(was, present):
                self._differs(where)
        elif "outline" in change:
            is_data = self._kind_of(present) not in (Kind.VALUE, Kind.FOREIGN)
            if not is_data or outline(present, self._contents(present)) != change["outline"]:
                self._differs(where)

    def _splice(
        self, change: Change, target: Any, items: list[Any], where: str
    ) -> Callable[[], object]:
        start, end = change["at"], change["at"] + change["remove"]
        inserted = [self._build(item) for item in change["insert"]]
        if start == change["length"]:
            if len(items) != start:
                self._differs(where)
            return functools.partial(target.extend, inserted)
        was = [self._build(item) for item in change.get("was", [])]
        if len(items) != change["length"] or not all(map(is_same, was, items[start:end])):
            raise LookupError("the list held something else in the recording")
        return lambda: (target.clear(), target.extend(items[:start] + inserted + items[end:]))

    def _build(self, encoded: Any) -> Any:
        if not isinstance(encoded, dict):
            return encoded
        if "shape" in encoded:
            return _values.build(encoded["data"], encoded["shape"], "a change of state")
        if "same" in encoded:
            return self._follow(encoded["same"])
        if "again" in encoded:
            return self._made[encoded["again"]]
        return self._new(encoded)

    def _new(self, encoded: dict[str, Any]) -> Any:
        cls: Any = _classes.find(encoded["new"])
        if cls is None:
            raise LookupError(f"the program has not loaded {encoded['new']}")
        kind = objects.kind_of_class(cls, self.home)
        if kind in (Kind.VALUE, Kind.FOREIGN) or objects.is_connection(cls):
            raise TypeError(f"{encoded['new']} is not data")
        if kind is Kind.TUPLE:
            base: Any = tuple if issubclass(cls, tuple) else frozenset
            value = base.__new__(cls, [self._build(item) for item in encoded["items"]])
        else:
            value = self._made[encoded["number"]] = _empty(cls, encoded)
        fields = {name: self._build(member) for name, member in encoded.get("fields", {}).items()}
        items: Any = None
        if kind in (Kind.DICT, Kind.LIST, Kind.SET):
            items = [self._build(item) for item in encoded["items"]]
        if kind is Kind.DICT:
            items = dict(zip(map(self._build, encoded["keys"]), items))
        objects.write(value, kind, Contents(fields, items))
        return value


def _empty(cls: Any, encoded: dict[str, Any]) -> Any:
    # The nearest class that is written in C allocates it, so that none of the program's code runs.
    base = next(base for base in cls.__mro__ if objects.allocates(base))
    value = base.__new__(cls)
    if isinstance(value, collections.deque):
        collections.deque.__init__(value, (), encoded["maxlen"])
    if isinstance(value, collections.defaultdict):
        factories = {factory.__name__: factory for factory in _values.FACTORIES}
        value.default_factory = factories[encoded["factory"]]
    return value
