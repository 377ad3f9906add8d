"""The variables of a library that is not known, to tell if a call has changed them."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import sys
import types
from typing import Any

from . import bytecode, fingerprint, known, objects

_EXTENSIONS = tuple(importlib.machinery.EXTENSION_SUFFIXES)
# Python notes the results of `isinstance` here.
_IGNORED = ("_abc_impl",)

# Why each of these libraries cannot be compared. That never ends, so it is found out once.
_unseen: dict[str, str] = {}


def state_of(package: str) -> tuple[list[Any], str | None]:
    """The parts of it and of the libraries that it imports, or why they cannot be compared."""
    parts: list[Any] = []
    packages = [package]
    for current in packages:
        if package in _unseen:
            break
        modules = _modules_of(current, len(sys.modules))
        if current in _unseen or current in known.STANDARD_AND_NATIVE or _has_extension(modules):
            reason = fingerprint.NATIVE if current == package else f"it uses {current}"
            _unseen[package] = reason
            break
        if sum(len(objects.attributes_of(it) or ()) for it in modules) > fingerprint.MAX_PARTS:
            _unseen[package] = fingerprint.TOO_LARGE
            break
        variables = _Variables(current, modules)
        found = fingerprint.Fingerprint(variables.values)
        parts += found.parts
        if found.unseen or len(parts) > fingerprint.MAX_PARTS:
            _unseen[package] = found.unseen or fingerprint.TOO_LARGE
        used = variables.imports | {known.package_of(cls.__module__) for cls in found.classes}
        packages += sorted(it for it in used if it not in packages and is_unknown(it))
    return ([], _unseen[package]) if package in _unseen else (parts, None)


def is_unknown(package: str) -> bool:
    """Whether it is a library that is loaded and not known."""
    if package == "__main__" or package not in sys.modules or known.is_known(package):
        return False
    files = map(_file_of, _modules_of(package, len(sys.modules)))
    return any(file and not objects.is_own_file(file) for file in files)


@functools.lru_cache(maxsize=256)
def _modules_of(package: str, module_count: int) -> list[Any]:
    """The count makes the cache miss after an import."""
    prefix = f"{package}."
    return [it for name, it in sys.modules.copy().items() if f"{name}.".startswith(prefix)]


def _file_of(module: Any) -> str:
    return str((objects.attributes_of(module) or {}).get("__file__") or "")


def _has_extension(modules: list[Any]) -> bool:
    return any(_file_of(module).endswith(_EXTENSIONS) for module in modules)


class _Variables:
    """What a package's modules, classes and closures hold, and which packages its code uses."""

    def __init__(self, package: str, modules: list[Any]) -> None:
        self.values: list[Any] = []
        self.imports: set[str] = set()
        self._package = package
        self._seen: set[int] = set()
        for module in modules:
            self._add_members(module)

    def _add_members(self, holder: Any) -> None:
        members = vars(holder) if isinstance(holder, type) else objects.attributes_of(holder) or {}
        for name, value in list(members.items()):
            is_special = str(name).startswith("__") or name in _IGNORED
            if not is_special or type(value) is types.FunctionType:
                self._add(value)

    def _add(self, value: Any) -> None:
        cls = type(value)
        if cls in (staticmethod, classmethod):
            self._add(value.__func__)
        elif issubclass(cls, types.ModuleType):
            self.imports.add(known.package_of((objects.attributes_of(value) or {}).get("__name__")))
        elif issubclass(cls, (type, types.FunctionType)):
            self._add_code(value)
        elif cls is types.BuiltinFunctionType and value.__module__:
            self.imports.add(known.package_of(value.__module__))
        elif cls is not property:
            self.values.append(value)

    def _add_code(self, code: Any) -> None:
        if id(code) in self._seen or len(self._seen) > fingerprint.MAX_PARTS:
            return
        self._seen.add(id(code))
        package = known.package_of(code.__module__)
        if package != self._package:
            self.imports.add(package)
            return
        # Each counts as a part, so that a library with too much code is too large.
        self.values.append(code)
        self._add_members(code)
        if isinstance(code, type):
            self.imports.update(known.package_of(base.__module__) for base in code.__mro__)
            return
        self.imports.update(map(known.package_of, bytecode.imports_in(code.__code__)))
        self.values += [it for it in code.__defaults__ or () if type(it) in (dict, list, set)]
        for cell in code.__closure__ or ():
            # It may be empty.
            with contextlib.suppress(ValueError):
                self._add(cell.cell_contents)
        if "__wrapped__" in vars(code):
            self._add(vars(code)["__wrapped__"])
