"""Notices what a tool changes outside the program's own data. None of that can be stored."""

from __future__ import annotations

import contextvars
from typing import Any

from .. import _classes, _scope
from . import background, fingerprint, native
from .changes import same_items
from .objects import Kind
from .reach import Reach
from .snapshot import Snapshot


class Probe:
    """Of tools that run at the same time, each gets every change that it could have made."""

    def __init__(self, scope: _scope.Scope, shared: Reach, snapshots: list[Snapshot]) -> None:
        self._scope = scope
        self._shared = shared
        self._snapshots = snapshots
        self._before = self._look()

    def changes(self) -> list[str]:
        """The places that have changed, in words."""
        # Work that ends just after this has been noted, and work that ended before is seen below.
        places = background.left_by(self._scope)
        for place, parts in self._look().items():
            if not same_items(self._before[place], parts):
                places.append(place)
        return places

    def _look(self) -> dict[str, list[Any]]:
        states = native.of_process()
        for name, value in self._shared.foreign.items():
            place = f"{name} (a {_classes.name_of(type(value))})"
            if type(value) is contextvars.ContextVar:
                states[place] = [value.get(None)]
            else:
                states[place] = fingerprint.parts_of(
                    value, self._shared.assigned, self._is_followed
                )
        return states

    def _is_followed(self, value: Any) -> bool:
        nodes = (snapshot.nodes.get(id(value)) for snapshot in self._snapshots)
        return any(node and node.kind is not Kind.FOREIGN for node in nodes)
