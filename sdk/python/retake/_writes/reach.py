"""Finds the state that a tool can change without being handed it: globals, closures and itself.

Only the program's own code is read. Of a library it is noted that the code uses it.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib.util
import re
import sys
import types
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from . import bytecode, fingerprint, known, libraries, objects
from .objects import Kind
from .variable import Variable, variable

# Where decorators and frameworks keep the function that a tool runs.
_INNER = (
    *("__wrapped__", "func", "function", "coroutine", "raw_function"),
    *("_invoke_tool_impl", "_run", "_arun", "forward", "call"),
)
_NEUTRAL_MODULES = {"abc", "builtins", "pydantic.main", "types", "typing"}
_FUNCTIONS = (types.FunctionType, types.MethodType, functools.partial)
# Python calls these for an operator or a statement, so no code names them.
_IMPLIED = re.compile(r"__(call|a?(enter|exit|iter|next)|(get|set|del)(item|attr)|i(add|sub|or))__")
_CONSTRUCTORS = ("__init__", "__post_init__")
_VALIDATORS = ("field_validators", "model_validators", "root_validators", "validators")
_ANY_LIBRARY = "any library (it runs or imports code that a text names)"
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
    # The names that the code uses.
    used: dict[str, None] = field(default_factory=dict)
    # The modules that the code names or imports, which need not be loaded yet.
    modules: set[str] = field(default_factory=set)
    # The packages whose functions, classes or objects the code names.
    packages: set[str] = field(default_factory=set)
    # The packages that are installed and hold the tool itself. Their code counts as the program's.
    homes: set[str] = field(default_factory=set)
    # Where a change would go unseen, in words.
    unseen: set[str] = field(default_factory=set)


def _package_of(function: types.FunctionType) -> str:
    """A wrapper takes the `__module__` of what it wraps, but keeps its own globals."""
    return known.package_of(function.__globals__.get("__name__"))


def _is_state(value: Any) -> bool:
    kind = objects.kind_of(value)
    if kind is Kind.FOREIGN:
        # A change to a queue or an array cannot be restored, but it must be noticed.
        return not fingerprint.can_run(type(value)) and not isinstance(value, objects.CODE)
    if kind is not Kind.RECORD:
        return kind is not Kind.VALUE
    bases = type(value).__mro__
    if all(objects.is_own_class(base) or base.__module__ in _NEUTRAL_MODULES for base in bases):
        return True
    # A library's chat history is data, but its agent, model or tool holds its own bookkeeping.
    return not fingerprint.can_run(type(value)) and not objects.is_connection(type(value))


def _is_followed(value: Any) -> bool:
    """Whether it is code, in which the search goes on by itself."""
    if isinstance(value, types.MethodType):
        return objects.is_own_class(type(value.__self__))
    return isinstance(value, (type, types.FunctionType))


def _validators_of(cls: type) -> set[str]:
    """The methods that Pydantic calls when it makes a model, and that no code names."""
    decorators = vars(cls).get("__pydantic_decorators__")
    return {name for kind in _VALIDATORS for name in getattr(decorators, kind, ())}


class Search:
    def __init__(self) -> None:
        self.found = Reach()
        self._has_own_code = False
        self.classes: dict[type, None] = {}
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, Any] = {}

    def visit(self, tool: Any) -> None:
        if id(tool) in self._seen:
            return
        if len(self._seen) >= MAX_FUNCTIONS:
            self.found.unseen.add(f"its variables (it reaches over {MAX_FUNCTIONS} functions)")
            return
        self._seen[id(tool)] = tool
        if isinstance(tool, types.MethodType):
            self._visit_method(tool.__self__, tool.__func__)
        elif isinstance(tool, types.FunctionType):
            self._visit_function(tool)
        elif isinstance(tool, functools.partial):
            self.visit(tool.func)
            for index, given in enumerate([*tool.args, *tool.keywords.values()]):
                self.take_object(f"argument {index} of a partial", given)
        else:
            self._note_code(tool)
            attributes = objects.attributes_of(tool) or {}
            for name in (*_INNER, "__call__"):
                inner = attributes.get(name)
                if callable(inner):
                    self.visit(inner)
                self._visit_method(tool, objects.class_member(type(tool), name))

    def visit_methods(self, classes: Iterable[type]) -> None:
        """Visits what the code can run on objects of these classes."""
        for cls in classes:
            for base in cls.__mro__:
                is_own = self._is_own_class(base)
                if not is_own and known.is_known(known.package_of(base.__module__)):
                    continue
                if is_own:
                    self.classes[base] = None
                validators = _validators_of(base)
                for name, member in list(vars(base).items()):
                    is_implied = is_own and (name in validators or _IMPLIED.fullmatch(name))
                    if name in self.found.used or is_implied:
                        self._visit_member(member)

    def _visit_member(self, member: Any) -> None:
        if isinstance(member, (staticmethod, classmethod)):
            member = member.__func__
        elif isinstance(member, functools.cached_property):
            member = member.func
        for code in (member.fget, member.fset) if isinstance(member, property) else (member,):
            if isinstance(code, (types.FunctionType, fingerprint.MEMOIZED)):
                self.visit(code)

    def visit_callbacks(self, functions: list[types.FunctionType]) -> None:
        """Visits the program's functions that a library's object holds, and so may call."""
        for function in functions:
            if self._is_own_function(function) or "__wrapped__" in vars(function):
                self.visit(function)

    def size(self) -> int:
        """It grows whenever something is found."""
        return len(self._seen) + len(self.found.states) + len(self.found.foreign)

    def _is_own_class(self, cls: type) -> bool:
        return objects.is_own_class(cls) or known.package_of(cls.__module__) in self.found.homes

    def _is_own_function(self, function: types.FunctionType) -> bool:
        is_own = objects.is_own_code(function.__code__, function.__globals__)
        return is_own or _package_of(function) in self.found.homes

    def _note_home(self, function: types.FunctionType) -> None:
        is_tool = not self._has_own_code and "__wrapped__" not in vars(function)
        if is_tool and not self._is_own_function(function):
            package = _package_of(function)
            if libraries.is_unknown(package):
                self.found.homes.add(package)

    def _note_code(self, code: Any) -> None:
        """Notes the library of a function or a class. Any other object has no module of its own."""
        if isinstance(code, type):
            if not issubclass(code, BaseException):
                self.found.packages.update(known.package_of(it.__module__) for it in code.__mro__)
            return
        if isinstance(code, types.FunctionType):
            package = _package_of(code)
        elif objects.is_written_in_c(type(code)) and callable(code):
            package = known.package_of(getattr(code, "__module__", None) or "builtins")
            if not known.is_known(package) and not isinstance(code, fingerprint.MEMOIZED):
                self.found.unseen.add(f"{package} ({fingerprint.NATIVE})")
                return
        else:
            return
        self.found.packages.add(package)
        name = str(getattr(code, "__qualname__", ""))
        if package == "builtins" and name in bytecode.TEXT_RUNNERS:
            self.found.unseen.add(_ANY_LIBRARY)
        if known.is_known(package) and known.is_setter(package, name):
            self.found.unseen.add(f"{package} (a setting, with {name})")

    def _visit_method(self, owner: Any, function: Any) -> None:
        if not isinstance(function, types.FunctionType):
            return
        self._note_home(function)
        if self._is_own_class(type(owner)) and self._is_own_function(function):
            self.classes[type(owner)] = None
            self._take_attributes(owner, *bytecode.names_in(function.__code__))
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
        for base in dict.fromkeys(base for cls in self.classes for base in cls.__mro__):
            if not self._is_own_class(base):
                continue
            for name, member in list(vars(base).items()):
                is_data = not name.startswith("__") and not hasattr(type(member), "__get__")
                if name in self.found.used and is_data:
                    label = f"{base.__module__}.{base.__qualname__}.{name}"
                    self._watch(label, variable(base, name), name in self.found.assigned)

    def _watch(self, label: str, held: Variable, is_assigned: bool) -> None:
        value = getattr(held, "value", None)
        is_state = _is_state(value)
        if is_assigned or is_state:
            self.found.states.setdefault(label, held)
        kind = objects.kind_of(value)
        if kind is Kind.FOREIGN and not isinstance(value, types.FunctionType):
            self.note(value)
        # A snapshot knows neither what the program sets in a client, nor a context's values.
        is_client = kind is Kind.FOREIGN and objects.is_connection(type(value))
        is_local = type(value) is contextvars.ContextVar
        if is_client or is_local or not (is_state or kind is Kind.VALUE or _is_followed(value)):
            self.take_object(label, value)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        cells = zip(code.co_freevars, function.__closure__ or ())
        closure = [(name, variable(cell, name)) for name, cell in cells]
        if "__wrapped__" in vars(function):
            self.visit(vars(function)["__wrapped__"])
        self._note_home(function)
        if not self._is_own_function(function):
            self._note_code(function)
            # A library's wrapper leads to the program's function only through its closure.
            for _, held in closure:
                if isinstance(getattr(held, "value", None), (types.FunctionType, types.MethodType)):
                    self.visit(held.value)
            return
        used, assigned = bytecode.names_in(code)
        self._has_own_code = True
        self.found.used.update(dict.fromkeys(used))
        if bytecode.runs_other_code(code):
            self.found.unseen.add(_ANY_LIBRARY)
        self.found.assigned |= assigned
        for name, held in closure:
            self._take(f"{function.__qualname__}.{name}", held, name in assigned, used)
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ())))
        defaults.update(function.__kwdefaults__ or {})
        for name in defaults:
            self._take(f"{function.__qualname__}.{name}", variable(defaults, name), False, used)
        self._take_globals([function.__globals__], used, assigned)
        for name in bytecode.imports_in(code):
            # A relative import fails outside a package.
            with contextlib.suppress(ImportError):
                self.found.modules.add(
                    importlib.util.resolve_name(name, function.__globals__.get("__package__"))
                )

    def visit_imports(self) -> None:
        """Visits the program's modules that the code imports, as far as they are loaded."""
        modules = [sys.modules.get(name) for name in sorted(self.found.modules)]
        own = [vars(it) for it in modules if it is not None and self._is_own_module(it)]
        self._take_globals(own, tuple(self.found.used), frozenset(self.found.assigned))

    def _is_own_module(self, module: types.ModuleType) -> bool:
        is_own = objects.is_own_file(vars(module).get("__file__") or "")
        return is_own or known.package_of(vars(module).get("__name__")) in self.found.homes

    def _take_globals(
        self, modules: list[dict[str, Any]], used: tuple[str, ...], assigned: frozenset[str]
    ) -> None:
        for module in modules:
            for name in used:
                value = module.get(name)
                if isinstance(value, types.ModuleType):
                    is_new = all(vars(value) is not other for other in modules)
                    if is_new and self._is_own_module(value):
                        modules.append(vars(value))
                    elif is_new:
                        self.take_object(name, value)
                elif name in module:
                    label = f"{module.get('__name__')}.{name}"
                    self._take(label, variable(module, name), name in assigned, used)

    def take_object(self, label: str, value: Any) -> None:
        if isinstance(value, (types.MethodType, types.BuiltinMethodType)):
            value = value.__self__
        self.note(value)
        self.found.foreign.setdefault(label, value)

    def note(self, value: Any) -> None:
        """Notes the library of a module, a function or a class that the code can use."""
        if isinstance(value, types.ModuleType):
            self.found.modules.add(str(vars(value).get("__name__")))
        else:
            self._note_code(value)

    def _take(self, label: str, held: Variable, is_assigned: bool, used: tuple[str, ...]) -> None:
        value = getattr(held, "value", None)
        self._watch(label, held, is_assigned)
        if isinstance(value, (*_FUNCTIONS, fingerprint.MEMOIZED)):
            self.visit(value)
            return
        cls = value if isinstance(value, type) else type(value)
        if self._is_own_class(cls):
            self.classes[cls] = None
            for name in (*used, *_CONSTRUCTORS) if value is cls else used:
                if isinstance(method := objects.class_member(cls, name), types.FunctionType):
                    self.visit(method)


def of(tool: Any) -> Search:
    """What the code of `tool`, a function or a framework's object, names."""
    search = Search()
    if tool is not None:
        search.visit(tool)
        search.take_class_variables()
    return search
