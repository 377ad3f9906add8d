"""A shallow copy of each object in a state, with the way to it."""

from __future__ import annotations

import collections
from dataclasses import dataclass
from typing import Any

from .. import _secrets
from . import fingerprint, objects
from .objects import Contents, Kind
from .variable import Variable

# This bounds the time that a tool call spends here.
MAX_OBJECTS = 100_000
# A shorter secret would be found in other text by chance.
MIN_SECRET_LENGTH = 6


@dataclass
class Node:
    # Holding the object keeps its id from being used again.
    value: Any
    kind: Kind
    parent: Node | None
    # How the parent holds it: as a "field", under a "key", at an "index" or as a set's "member".
    step: tuple[str, Any]
    # It lies under a name that suggests a credential.
    secret: bool
    contents: Contents
    # There is another way to it too.
    is_shared: bool = False

    def steps(self) -> list[tuple[str, Any]]:
        steps = []
        node = self
        while node.parent:
            steps.append(node.step)
            node = node.parent
        return steps[::-1]


class Snapshot:
    def __init__(self, root: Any) -> None:
        self.home = objects.home_of(root)
        self.nodes: dict[int, Node] = {}
        # The text of the credentials, so that a copy of one under another name is known too.
        self.secrets: set[str] = set()
        self.complete = True
        # The classes of its data and its foreign objects, whose code a tool may run.
        self.classes: dict[type, None] = {}
        self.foreign: list[tuple[Node, fingerprint.Fingerprint]] = []
        self._unread: collections.deque[Node] = collections.deque()
        self._add(root, None, ("", None), secret=False)
        while self._unread:
            self._add_members(self._unread.popleft())
        if isinstance(root, Variable):
            root.has_cells = any(found.has_cells for _, found in self.foreign)

    def kind_of(self, value: Any) -> Kind:
        return objects.kind_of(value, self.home)

    def _add_members(self, node: Node) -> None:
        fields, items = node.contents
        groups: list[tuple[str, Any]] = [("field", fields.items())]
        if node.kind is Kind.DICT:
            groups.append(("key", items.items()))
        elif items:
            is_set = isinstance(node.value, (set, frozenset))
            groups.append(("member" if is_set else "index", enumerate(items)))
        for how, members in groups:
            for key, member in members:
                if member is not None and type(member) not in (int, float, bool):
                    secret = node.secret or _secrets.is_credential_name(key)
                    self._add(member, node, (how, key), secret)

    def _add(self, value: Any, parent: Node | None, step: tuple[str, Any], secret: bool) -> None:
        kind = self.kind_of(value)
        if kind is Kind.VALUE:
            if secret and isinstance(value, str) and len(value) >= MIN_SECRET_LENGTH:
                self.secrets.add(value)
        elif id(value) in self.nodes:
            self.nodes[id(value)].is_shared = True
        elif len(self.nodes) >= MAX_OBJECTS:
            self.complete = False
        elif kind is Kind.FOREIGN:
            found = fingerprint.Fingerprint([value])
            node = Node(value, kind, parent, step, secret, Contents({}, found.parts))
            self.nodes[id(value)] = node
            self.foreign.append((node, found))
        else:
            node = Node(value, kind, parent, step, secret, objects.read(value, kind))
            self.nodes[id(value)] = node
            self.classes[type(value)] = None
            self._unread.append(node)
