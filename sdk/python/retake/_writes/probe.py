"""Notices what a tool changes outside the program's own data. None of that can be stored.

What the tool uses and cannot be seen into counts as changed.
"""

from __future__ import annotations

import contextvars
import sys
import types
from typing import Any

from .. import _classes, _scope
from . import background, libraries, modules, native, objects, sqlite
from .changes import same_items
from .fingerprint import Fingerprint, can_run
from .objects import Kind
from .reach import Search
from .snapshot import Node, Snapshot
from .variable import Variable

# Code with these names can get at a field without naming it.
_REFLECTION = ("getattr", "vars", "__dict__")


class Probe:
    """Of tools that run at the same time, each gets every change that it could have made."""

    def __init__(self, scope: _scope.Scope, search: Search, snapshots: list[Snapshot]) -> None:
        self._scope = scope
        self._search = search
        self._reach = search.found
        self._snapshots = snapshots
        self._stored = set(self._reach.states)
        self._module_count = len(sys.modules)
        self._before: dict[str, list[Any]] = {}
        self._settings: dict[str, list[Any]] = {}
        try:
            self._before = self._look(self._search_on())
            self._settings = native.settings()
        except Exception as error:
            self._note_failure(error)

    def changes(self) -> list[str]:
        """The places that have changed or may have, in words."""
        # Work that ends just after this has been noted, and work that ended before is seen below.
        places = background.left_by(self._scope)
        try:
            # The call may have loaded the modules that it imports.
            if len(sys.modules) != self._module_count:
                self._search_on()
            for place, parts in self._look({}).items():
                if not same_items(self._before.get(place, []), parts):
                    places.append(place)
            now = native.settings()
            places += [place for place, was in self._settings.items() if was != now[place]]
        except Exception as error:
            self._note_failure(error)
        return places + sorted(self._reach.unseen)

    def _note_failure(self, error: Exception) -> None:
        """An odd object of a library must not fail the tool."""
        self._reach.unseen.add(f"its libraries (reading them raised {type(error).__name__})")

    def _search_on(self) -> dict[str, Fingerprint]:
        """Follows the code that the tool can reach through its objects, until no more is found.

        Only a call that runs does this, so the variables that it finds are compared and not stored.
        """
        fingerprints: dict[str, Fingerprint] = {}
        while True:
            size = self._search.size()
            self._search.visit_imports()
            self._search.visit_methods(list(self._search.classes))
            for snapshot in self._snapshots:
                self._search.visit_methods(snapshot.classes)
                for node, found in snapshot.foreign:
                    if self._is_named(node):
                        self._follow_held(node.value, found)
            for place, value in self._watched().items():
                if place not in fingerprints:
                    fingerprints[place] = self._fingerprint(value)
                self._follow(fingerprints[place])
            self._search.take_class_variables()
            if self._search.size() == size:
                return fingerprints

    def _follow_held(self, value: Any, found: Fingerprint) -> None:
        if isinstance(value, (types.FunctionType, types.MethodType)):
            self._search.visit(value)
        if isinstance(value, types.MethodType):
            self._search.take_object(value.__func__.__qualname__, value)
        self._search.note(value)
        self._follow(found)

    def _follow(self, found: Fingerprint) -> None:
        root = found.parts[0]
        if self._is_only_read(root):
            fields = objects.read(root, Kind.RECORD).fields
            fields.update(fields.pop("__pydantic_private__", None) or {})
            named = [
                it
                for name, it in fields.items()
                if {name, name.lstrip("_")} & self._reach.used.keys()
            ]
            self._search.visit_methods([type(root)])
            found = Fingerprint(named, self._reach.assigned, self._is_followed)
        if found.unseen:
            self._reach.unseen.add(f"a {_classes.name_of(type(root))} ({found.unseen})")
        for cls in found.classes:
            self._search.note(cls)
            if sqlite.is_connection(cls):
                for name in sqlite.SETTERS.intersection(self._reach.used):
                    self._reach.unseen.add(f"a sqlite3.Connection (a setting, with {name})")
        self._search.visit_methods(found.classes)
        self._search.visit_callbacks(found.functions)

    def _is_only_read(self, root: Any) -> bool:
        """Whether it is an agent or a flow that the code does not run, and only takes fields from.

        The rest of it, such as the store behind its memory, is then not in use.
        """
        cls = type(root)
        if not can_run(cls) or callable(root) or objects.is_written_in_c(cls):
            return False
        members = (objects.class_member(cls, name) for name in self._reach.used)
        return not any(map(callable, members)) and not self._uses_reflection()

    def _uses_reflection(self) -> bool:
        """A tool whose code is a known library's names nothing, and may use any field too."""
        return not self._reach.used or any(name in self._reach.used for name in _REFLECTION)

    def _is_named(self, node: Node) -> bool:
        """Tools often share one context, and most of them use few of its fields."""
        while node.parent and not node.is_shared:
            how, name = node.step
            holder = type(node.parent.value)
            is_own = holder is types.SimpleNamespace or objects.is_own_class(holder)
            if how == "field" and is_own and name not in self._reach.used:
                return self._uses_reflection()
            node = node.parent
        return True

    def _watched(self) -> dict[str, Any]:
        """The objects that no snapshot holds, by their place in words."""
        watched = dict(self._reach.foreign)
        for name, held in self._reach.states.items():
            if name not in self._stored:
                watched[name] = held
        return watched

    def _fingerprint(self, value: Any) -> Fingerprint:
        if isinstance(value, Variable):
            value = getattr(value, "value", None)
        elif type(value) is contextvars.ContextVar:
            value = value.get(None)
        return Fingerprint([value], self._reach.assigned, self._is_followed)

    def _look(self, fingerprints: dict[str, Fingerprint]) -> dict[str, list[Any]]:
        states = native.of_process()
        for name, value in self._watched().items():
            found = fingerprints.get(name) or self._fingerprint(value)
            kind = "variable" if isinstance(value, Variable) else _classes.name_of(type(value))
            states[f"{name} (a {kind})"] = found.parts
        use = modules.Use(self._reach.modules, self._reach.used)
        self._reach.unseen |= use.setters
        for place, table in use.tables.items():
            states[f"{place} (a variable)"] = self._fingerprint(table).parts
        for package in sorted((use.packages | self._reach.packages) - self._reach.homes):
            if libraries.is_unknown(package):
                parts, unseen = libraries.state_of(package)
                if unseen:
                    self._reach.unseen.add(f"{package} ({unseen})")
                else:
                    states[f"{package} (its own variables)"] = parts
        return states

    def _is_followed(self, value: Any) -> bool:
        nodes = (snapshot.nodes.get(id(value)) for snapshot in self._snapshots)
        return any(node and node.kind is not Kind.FOREIGN for node in nodes)
