"""A variable of a module, closure or class, as an object whose one field is compared and set."""

from __future__ import annotations

import marshal
import types
import weakref
from typing import Any, Union

Holder = Union[dict[str, Any], types.CellType, type]


class Variable:
    __slots__ = ("__weakref__", "_holder", "_name", "has_cells")

    def __init__(self, holder: Holder, name: str) -> None:
        self._holder = holder
        self._name = name
        # Its last snapshot found an array of objects, of which `marshal` takes only the addresses.
        self.has_cells = False

    @property
    def value(self) -> Any:
        """Raises `AttributeError` if the variable is unset, as an empty slot does."""
        try:
            if isinstance(self._holder, dict):
                return self._holder[self._name]
            if isinstance(self._holder, type):
                return vars(self._holder)[self._name]
            return self._holder.cell_contents
        except (KeyError, ValueError):
            raise AttributeError(self._name) from None

    @value.setter
    def value(self, value: Any) -> None:
        if isinstance(self._holder, dict):
            self._holder[self._name] = value
        elif isinstance(self._holder, type):
            type.__setattr__(self._holder, self._name, value)
        else:
            self._holder.cell_contents = value

    @value.deleter
    def value(self) -> None:
        if isinstance(self._holder, dict):
            del self._holder[self._name]
        elif isinstance(self._holder, type):
            type.__delattr__(self._holder, self._name)
        else:
            del self._holder.cell_contents

    def fingerprint(self) -> int | None:
        """Tells quickly whether a large table of plain data has changed. Other values have none."""
        if self.has_cells:
            return None
        try:
            # From version 3 on, the bytes depend on who else refers to an object.
            return hash(marshal.dumps(self.value, 2))
        except (AttributeError, ValueError):
            return None


_in_use: weakref.WeakValueDictionary[tuple[int, str], Variable] = weakref.WeakValueDictionary()


def variable(holder: Holder, name: str) -> Variable:
    """Tools that share a variable get the same object, so that their changes are kept in order."""
    return _in_use.setdefault((id(holder), name), Variable(holder, name))
