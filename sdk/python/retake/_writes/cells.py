"""The objects in the cells of a NumPy array, whose own bytes hold only their addresses."""

from __future__ import annotations

import marshal
import sys
from typing import Any

from . import objects
from .objects import Kind

# This bounds the time that a tool call spends here.
MAX_MEMBERS = 1_000_000
MAX_REMEMBERED = 10_000
_COLLECTIONS = (dict, list, set, tuple)

# The sizes and checksums of arrays with only text and the like, whose cells need no second look.
_unchanging: set[tuple[int, int]] = set()


def holds_objects(value: Any) -> bool:
    array = getattr(sys.modules.get("numpy"), "ndarray", ())
    return issubclass(type(value), array) and bool(value.dtype.hasobject)


def members_of(array: Any, checksum: int) -> list[Any]:
    """The cells that can change. One number stands for them all if they are plain data."""
    if (array.size, checksum) in _unchanging:
        return []
    cells = sys.modules["numpy"].asarray(array).ravel("K").tolist()
    classes = set(filter(_can_change, set(map(type, cells))))
    if not classes:
        if len(_unchanging) >= MAX_REMEMBERED:
            _unchanging.clear()
        _unchanging.add((array.size, checksum))
        return []
    cells = [cell for cell in cells if type(cell) in classes]
    size = sum(len(cell) for cell in cells if type(cell) in _COLLECTIONS)
    if size > MAX_MEMBERS or any(map(holds_objects, cells)):
        return cells
    try:
        # From version 3 on, the bytes depend on who else refers to an object.
        return [hash(marshal.dumps(cells, 2))]
    except ValueError:
        return cells


def _can_change(cls: type) -> bool:
    # These are the scalars of pandas and NumPy, such as `pandas.NA`.
    if cls.__module__.startswith("pandas") and cls.__name__ in ("NAType", "Period", "Interval"):
        return False
    is_scalar = issubclass(cls, sys.modules["numpy"].generic)
    return not is_scalar and objects.kind_of_class(cls, "") is not Kind.VALUE
