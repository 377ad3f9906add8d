"""Pydantic AI."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .. import _scope, _state, _values
from .._tools import ToolCall
from .._wrap import Bound, as_tool, observed, patch, tolerating


def tools(module: Any) -> None:
    def describe(bound: Bound) -> ToolCall:
        given = bound.arguments
        context, validator = given["ctx"], given["tool"].args_validator

        def use(edited: Any) -> None:
            given["tool_args"] = validator.validate_python(_values.encode(edited).data)

        name = context.tool_name or given["name"]
        shared = {"deps": context.deps}
        tool = getattr(given["self"], "tools", {}).get(given["name"])
        call_id = context.tool_call_id
        return ToolCall(name, given["tool_args"], use, call_id, shared=shared, tool=tool)

    def report(bound: Bound, _: object) -> None:
        _state.exchange_fields("deps", bound.arguments["ctx"].deps)

    patch(module.FunctionToolset, "call_tool", as_tool, describe)
    patch(module.FunctionToolset, "call_tool", observed, report)


def agents(module: Any) -> None:
    """Every way of running an agent goes through `iter`."""
    original = module.Agent.iter

    @functools.wraps(original)
    def iterate(self: Any, *args: Any, **kwargs: Any) -> _Run:
        with tolerating(original):
            # It looks for its name among its caller's variables, and the caller is now this.
            if kwargs.get("infer_name", True) and self.name is None:
                self._infer_name(sys._getframe())
                kwargs["infer_name"] = False
        return _Run(original(self, *args, **kwargs), self.name, kwargs.get("deps"))

    module.Agent.iter = iterate


class _Run:
    def __init__(self, run: Any, name: str | None, deps: Any) -> None:
        self.run = run
        self.agent = _scope.Agent(name)
        self.deps = deps

    async def __aenter__(self) -> Any:
        self.agent.__enter__()
        try:
            with tolerating(self.run):
                _state.exchange_fields("deps", self.deps)
            return await self.run.__aenter__()
        except BaseException:
            self.agent.__exit__()
            raise

    async def __aexit__(self, *error: object) -> Any:
        try:
            return await self.run.__aexit__(*error)
        finally:
            self.agent.__exit__()
