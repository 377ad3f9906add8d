"""Finds the state that a tool can change without being handed it: globals, closures and itself.

Only the program's own code is read. A library's variables are that library's business.
"""

from __future__ import annotations

import contextvars
import dis
import functools
import types
from dataclasses import dataclass, field
from typing import Any

from . import fingerprint, objects
from .objects import Kind
from .variable import Variable, variable

# Where decorators and frameworks keep the function that a tool runs.
_INNER = (
    *("__wrapped__", "func", "function", "coroutine", "raw_function"),
    *("_invoke_tool_impl", "_run", "_arun", "forward", "call"),
)
_ASSIGNMENTS = {
    f"{verb}_{place}" for verb in ("STORE", "DELETE") for place in ("GLOBAL", "DEREF", "ATTR")
}
_NEUTRAL_MODULES = {"abc", "builtins", "pydantic.main", "types", "typing"}
_CONSTRUCTORS = ("__init__", "__post_init__")
# This bounds the time that a tool call spends here.
MAX_FUNCTIONS = 500


@dataclass
class Reach:
    # The variables whose changes can be stored, by name.
    states: dict[str, Any] = field(default_factory=dict)
    # The libraries' objects in which a change can only be noticed, by name.
    foreign: dict[str, Any] = field(default_factory=dict)
    # The names that the code assigns to.
    assigned: set[str] = field(default_factory=set)


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The global and attribute names that the code uses, and all the names that it assigns to."""
    used = list(code.co_names)
    assigned = {it.argval for it in dis.get_instructions(code) if it.opname in _ASSIGNMENTS}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner_used, inner_assigned = _names_in(constant)
            used += inner_used
            assigned |= inner_assigned
    return tuple(dict.fromkeys(used)), frozenset(assigned)


def _is_own_class(cls: type) -> bool:
    return cls.__module__ == "__main__" or objects.is_own_file(objects.file_of(cls))


def _is_own_function(function: types.FunctionType) -> bool:
    return objects.is_own_code(function.__code__, function.__globals__)


def _is_state(value: Any) -> bool:
    kind = objects.kind_of(value)
    if kind is Kind.FOREIGN:
        # A change to a queue or an array cannot be restored, but it must be noticed.
        return not fingerprint.can_run(type(value)) and not isinstance(value, objects.CODE)
    if kind is not Kind.RECORD:
        return kind is not Kind.VALUE
    bases = type(value).__mro__
    if all(_is_own_class(base) or base.__module__ in _NEUTRAL_MODULES for base in bases):
        return True
    # A library's chat history is data, but its agent, model or tool holds its own bookkeeping.
    return not fingerprint.can_run(type(value)) and not objects.is_connection(type(value))


def _is_followed(value: Any) -> bool:
    """Whether it is code, in which the search goes on by itself."""
    if isinstance(value, types.MethodType):
        return _is_own_class(type(value.__self__))
    return isinstance(value, (type, types.FunctionType))


class _Search:
    def __init__(self) -> None:
        self.found = Reach()
        self._used: dict[str, None] = {}
        self._classes: dict[type, None] = {}
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, Any] = {}

    def visit(self, tool: Any) -> None:
        if id(tool) in self._seen or len(self._seen) >= MAX_FUNCTIONS:
            return
        self._seen[id(tool)] = tool
        if isinstance(tool, types.MethodType):
            self._visit_method(tool.__self__, tool.__func__)
        elif isinstance(tool, types.FunctionType):
            self._visit_function(tool)
        elif isinstance(tool, functools.partial):
            self.visit(tool.func)
        else:
            attributes = objects.attributes_of(tool) or {}
            for name in (*_INNER, "__call__"):
                inner = attributes.get(name)
                if callable(inner):
                    self.visit(inner)
                self._visit_method(tool, objects.class_member(type(tool), name))

    def _visit_method(self, owner: Any, function: Any) -> None:
        if not isinstance(function, types.FunctionType):
            return
        if _is_own_class(type(owner)) and _is_own_function(function):
            self._classes[type(owner)] = None
            self._take_attributes(owner, *_names_in(function.__code__))
        self.visit(function)

    def _take_attributes(self, owner: Any, used: tuple[str, ...], assigned: frozenset[str]) -> None:
        private = objects.read(owner, Kind.RECORD).fields.get("__pydantic_private__")
        for holder in objects.attributes_of(owner) or {}, private or {}:
            for name in used:
                if name in holder:
                    label = f"{type(owner).__name__}.{name}"
                    self._watch(label, variable(holder, name), name in assigned)

    def take_class_variables(self) -> None:
        """This comes last, as any of the functions may be the one that names such a variable."""
        for base in dict.fromkeys(base for cls in self._classes for base in cls.__mro__):
            if not _is_own_class(base):
                continue
            for name, member in list(vars(base).items()):
                is_data = not name.startswith("__") and not hasattr(type(member), "__get__")
                if name in self._used and is_data:
                    label = f"{base.__module__}.{base.__qualname__}.{name}"
                    self._watch(label, variable(base, name), name in self.found.assigned)

    def _watch(self, label: str, held: Variable, is_assigned: bool) -> None:
        value = getattr(held, "value", None)
        is_state = _is_state(value)
        if is_assigned or is_state:
            self.found.states.setdefault(label, held)
        kind = objects.kind_of(value)
        # A snapshot knows neither what the program sets in a client, nor a context's values.
        is_client = kind is Kind.FOREIGN and objects.is_connection(type(value))
        is_local = type(value) is contextvars.ContextVar
        if is_client or is_local or not (is_state or kind is Kind.VALUE or _is_followed(value)):
            if isinstance(value, (types.MethodType, types.BuiltinMethodType)):
                value = value.__self__
            self.found.foreign.setdefault(label, value)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        cells = zip(code.co_freevars, function.__closure__ or ())
        closure = [(name, variable(cell, name)) for name, cell in cells]
        if "__wrapped__" in vars(function):
            self.visit(vars(function)["__wrapped__"])
        if not _is_own_function(function):
            # A library's wrapper leads to the program's function only through its closure.
            for _, held in closure:
                if isinstance(getattr(held, "value", None), (types.FunctionType, types.MethodType)):
                    self.visit(held.value)
            return
        used, assigned = _names_in(code)
        self._used.update(dict.fromkeys(used))
        self.found.assigned |= assigned
        for name, held in closure:
            self._take(f"{function.__qualname__}.{name}", held, name in assigned, used)
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ())))
        defaults.update(function.__kwdefaults__ or {})
        for name in defaults:
            self._take(f"{function.__qualname__}.{name}", variable(defaults, name), False, used)
        self._take_globals(function.__globals__, used, assigned)

    def _take_globals(
        self, namespace: dict[str, Any], used: tuple[str, ...], assigned: frozenset[str]
    ) -> None:
        modules = [namespace]
        for module in modules:
            for name in used:
                value = module.get(name)
                if isinstance(value, types.ModuleType):
                    is_new = all(vars(value) is not other for other in modules)
                    if is_new and objects.is_own_file(vars(value).get("__file__") or ""):
                        modules.append(vars(value))
                    elif is_new:
                        self.found.foreign.setdefault(name, value)
                elif name in module:
                    label = f"{module.get('__name__')}.{name}"
                    self._take(label, variable(module, name), name in assigned, used)

    def _take(self, label: str, held: Variable, is_assigned: bool, used: tuple[str, ...]) -> None:
        value = getattr(held, "value", None)
        self._watch(label, held, is_assigned)
        if isinstance(value, (types.FunctionType, types.MethodType, functools.partial)):
            self.visit(value)
            return
        cls = value if isinstance(value, type) else type(value)
        if _is_own_class(cls):
            self._classes[cls] = None
            for name in (*used, *_CONSTRUCTORS) if value is cls else used:
                if isinstance(method := objects.class_member(cls, name), types.FunctionType):
                    self.visit(method)


def of(tool: Any) -> Reach:
    """What the code of `tool`, a function or a framework's object, names."""
    search = _Search()
    if tool is not None:
        search.visit(tool)
        search.take_class_variables()
    return search.found
