"""What a function's code says, with that of the functions inside it."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Iterator

_ASSIGNMENTS = {
    f"{verb}_{place}" for verb in ("STORE", "DELETE") for place in ("GLOBAL", "DEREF", "ATTR")
}
# With these a text decides which code runs, or which variable it gets.
TEXT_RUNNERS = ("eval", "exec", "globals", "__import__")
_IMPORT = dis.opmap["IMPORT_NAME"]


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The global and attribute names that the code uses, and all the names that it assigns to."""
    used = [name for inner in _nested(code) for name in inner.co_names]
    steps = (it for inner in _nested(code) for it in dis.get_instructions(inner))
    assigned = {it.argval for it in steps if it.opname in _ASSIGNMENTS}
    return tuple(dict.fromkeys(used)), frozenset(assigned)


@functools.lru_cache(maxsize=16384)
def imports_in(code: types.CodeType) -> tuple[str, ...]:
    """The modules that its `import` statements name. A relative one starts with its dots."""
    modules = []
    for inner in _nested(code):
        # Most functions import nothing, and decoding them is slow.
        if _IMPORT not in inner.co_code[::2]:
            continue
        steps = [it for it in dis.get_instructions(inner) if it.opname != "EXTENDED_ARG"]
        for level, step in zip(steps, steps[2:]):
            if step.opcode == _IMPORT:
                modules.append("." * level.argval + step.argval)
    return tuple(modules)


@functools.lru_cache(maxsize=4096)
def runs_other_code(code: types.CodeType) -> bool:
    """Whether it may use any library, since a text says which."""
    for inner in _nested(code):
        for step in dis.get_instructions(inner):
            if step.opname == "LOAD_GLOBAL" and step.argval in TEXT_RUNNERS:
                return True
    used = set(names_in(code)[0])
    if "builtins" in used and used.intersection(TEXT_RUNNERS):
        return True
    return "import_module" in used or {"sys", "modules"} <= used
