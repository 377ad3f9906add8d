"""What a tool's code does with the modules of libraries, going by the members that it names."""

from __future__ import annotations

import sys
import types
from collections.abc import Collection
from typing import Any

from . import known, objects
from .objects import Kind

_PLOTTING_METHODS = ("plot", "hist", "boxplot")


class Use:
    def __init__(self, modules: Collection[str], used: Collection[str]) -> None:
        # The packages that it may call into.
        self.packages: set[str] = set()
        # The settings of known libraries that it changes, in words.
        self.setters: set[str] = set()
        # The collections that it names in known libraries, such as `sys.path`.
        self.tables: dict[str, Any] = {}
        self._used = used
        self._names = sorted(modules)
        for name in self._names:
            if name in sys.modules:
                self._read(name, sys.modules[name])
        # pandas draws on the figures of matplotlib, which the code then need not name.
        if "pandas" in sys.modules and any(name in used for name in _PLOTTING_METHODS):
            self.packages.add("matplotlib")

    def _read(self, name: str, module: Any) -> None:
        package = known.package_of(name)
        variables = objects.attributes_of(module) or {}
        members = {it: variables[it] for it in self._used if it in variables}
        if not known.is_known(package):
            is_lazy = type(module) is not types.ModuleType or "__getattr__" in variables
            if is_lazy or not members or not all(map(_is_inert, members.values())):
                self.packages.add(package)
            return
        for member, value in members.items():
            if isinstance(value, types.ModuleType):
                inner = str(vars(value).get("__name__"))
                if inner not in self._names and known.is_known(known.package_of(inner)):
                    self._names.append(inner)
            elif type(value) in (dict, list, set):
                if value is not sys.modules and not member.startswith("__"):
                    self.tables[f"{name}.{member}"] = value
            elif callable(value) and known.is_setter(package, member):
                self.setters.add(f"{package} (a setting, with {member})")


def _is_inert(member: Any) -> bool:
    """A tool that only catches a library's error, or reads its constant, does not call into it."""
    if isinstance(member, type):
        return issubclass(member, BaseException)
    return objects.kind_of(member) is Kind.VALUE
