"""One call of a tool: Retake decides whether it runs, and learns what came of it."""

from __future__ import annotations

import json
import time
from collections.abc import Awaitable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Callable

from . import _client, _errors, _offload, _scope, _values
from ._writes import ledger, reach
from ._writes.check import Check
from ._writes.probe import Probe

# State that every tool can reach from here without being handed it, such as a CrewAI flow's.
surrounding_state: ContextVar[dict[str, Any] | None] = ContextVar("retake-state", default=None)


@dataclass
class ToolCall:
    name: str
    arguments: Any
    # Makes the pending call use edited arguments.
    use_arguments: Callable[[Any], object]
    call_id: str | None = None
    # The framework's own bookkeeping, for a call that is answered from the recording.
    when_frozen: Callable[[], object] = lambda: None
    # The objects that the tool shares with the program, by name. A frozen call changes them too.
    shared: dict[str, Any] = field(default_factory=dict)
    # The function or the framework's object that the call runs. What its code names is shared too.
    tool: Any = None

    def run(self, function: Callable[[], Any]) -> Any:
        if self._is_reported():
            return function()
        answer = self._start().result()
        if answer["action"] == "check":
            answer = _checked(answer, self._check(answer).fits()).result()
        if answer["action"] != "run":
            self._repeat_writes(answer)
            return self._recorded(answer)
        run = _Run(self.name, answer["step"], self._reach())
        try:
            with run:
                self._take_edits(answer)
                value = function()
        except Exception as error:
            answer = _client.report("tool/end", run.raised(error))
            if _replaces(answer):
                return self._result(None, run, answer)
            raise
        except BaseException as error:
            _client.report("tool/end", run.raised(error))
            raise
        return self._result(value, run, _client.report("tool/end", run.returned(value)))

    async def run_async(self, function: Callable[[], Awaitable[Any]]) -> Any:
        if self._is_reported():
            return await function()
        answer = await self._start_async()
        if answer["action"] != "run":
            self._repeat_writes(answer)
            await _await_cancellation(answer.get("error", {}))
            return self._recorded(answer)
        run = _Run(self.name, answer["step"], self._reach())
        try:
            with run:
                self._take_edits(answer)
                value = await function()
        except Exception as error:
            answer = await _client.report_async("tool/end", run.raised(error))
            if _replaces(answer):
                return await self._result_async(None, run, answer)
            raise
        except BaseException as error:
            # A coroutine that is being closed may not await again.
            _client.report("tool/end", run.raised(error))
            raise
        answer = await _client.report_async("tool/end", run.returned(value))
        return await self._result_async(value, run, answer)

    def _is_reported(self) -> bool:
        """Whether an outer hook, such as a framework's around `@retake.tool`, has this call."""
        scope = _scope.current.get()
        return bool(scope and scope.step and scope.name == self.name and not scope.delegated)

    def _start(self) -> Future[dict[str, Any]]:
        arguments = _values.encode(self.arguments).data
        fields = {"name": self.name, "arguments": arguments, "checks": True}
        if self.call_id:
            fields["call_id"] = self.call_id
        # Without an answer the tool must not run: this may be a replay.
        return _client.send("tool/start", {**fields, **_scope.whereabouts()})

    async def _start_async(self) -> dict[str, Any]:
        request = self._start()
        try:
            answer = await _offload.wait(request)
            if answer["action"] == "check":
                request = _checked(answer, await self._check(answer).fits_async())
                answer = await _offload.wait(request)
            return answer
        except _client.HookError:
            raise
        except BaseException as cancellation:
            # Retake has opened a step, and one that never ends cannot be replayed.
            answer = {} if request.exception() else request.result()
            if answer.get("action") == "run":
                run = _Run(self.name, answer["step"], reach.Search())
                _client.report("tool/end", run.raised(cancellation))
            elif answer.get("action") == "check":
                _client.report("tool/check", {"step": answer["step"], "fits": True})
            raise

    def _check(self, answer: dict[str, Any]) -> Check:
        return Check(answer["writes"], self._reach().found.states)

    def _reach(self) -> reach.Search:
        search = reach.of(self.tool)
        found = search.found
        found.states = {**(surrounding_state.get() or {}), **self.shared, **found.states}
        return search

    def _repeat_writes(self, answer: dict[str, Any]) -> None:
        if answer.get("writes") is not None:
            ledger.restore(self.name, answer["writes"], self._reach().found.states)

    def _recorded(self, answer: dict[str, Any]) -> Any:
        if answer["action"] == "raise":
            raise _errors.restore(answer["error"], f"the error of {self.name}")
        self.when_frozen()
        return self._restore(answer, _shape_in(answer))

    def _restore(self, answer: dict[str, Any], shape: _values.Shape) -> Any:
        token = _values.frozen_tool.set(None if answer.get("edited") else self.name)
        try:
            return _values.restore(answer.get("value"), shape, f"the result of {self.name}")
        finally:
            _values.frozen_tool.reset(token)

    def _take_edits(self, answer: dict[str, Any]) -> None:
        if "arguments" in answer:
            what = f"an argument of {self.name}"
            self.use_arguments(_values.revise(self.arguments, answer["arguments"], what))

    def _result(self, value: Any, run: _Run, answer: dict[str, Any]) -> Any:
        if "error" in answer:
            raise _errors.restore(answer["error"], f"the error of {self.name}")
        if "value" not in answer:
            return value
        # A value that is not edited is the recorded one, whose type may be another.
        shape = run.shape if answer.get("edited") else _shape_in(answer)
        return self._restore(answer, shape)

    async def _result_async(self, value: Any, run: _Run, answer: dict[str, Any]) -> Any:
        await _await_cancellation(answer.get("error", {}))
        return self._result(value, run, answer)


class _Run:
    """A call that really runs: a context for the tool's code, and then the body of `tool/end`."""

    def __init__(self, name: str, step: str, search: reach.Search) -> None:
        self.scope = _scope.Scope(name, _scope.current.get(), step)
        self.watch = ledger.Watch(self.scope, search.found.states)
        self.probe = Probe(self.scope, search, self.watch.snapshots())
        self.started = time.monotonic()
        self.shape: _values.Shape = None

    def __enter__(self) -> None:
        _scope.current.set(self.scope)

    def __exit__(self, *error: object) -> None:
        _scope.current.set(self.scope.outer)

    def raised(self, error: BaseException) -> dict[str, Any]:
        recorded = _errors.encode(error)
        recorded["data"]["seconds"] = round(time.monotonic() - self.started, 3)
        return self._end({"error": recorded})

    def returned(self, value: Any) -> dict[str, Any]:
        data, self.shape, lost = _values.encode(value, as_text=True)
        fields = {"value": data}
        if self.shape:
            fields["type"] = json.dumps(self.shape, separators=(",", ":"))
        if lost:
            fields["unrestorable"] = True
            _client.warn(
                f"{self.scope.name} returned a {lost}, which is kept only as text, so a rerun runs "
                "it again if the sandbox makes that safe. Return data to keep it frozen"
            )
        return self._end(fields)

    def _end(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields = {"step": self.scope.step, **fields}
        if self.scope.delegated:
            fields["delegated"] = True
        if self.scope.relayed:
            fields["relayed"] = True
        if writes := self.watch.finish(self.probe.changes()):
            fields["writes"] = writes
        return fields


def _replaces(answer: dict[str, Any]) -> bool:
    return "value" in answer or "error" in answer


def _shape_in(answer: dict[str, Any]) -> _values.Shape:
    try:
        shape = json.loads(answer.get("type") or "null")
    except ValueError:
        return None  # Another SDK recorded it.
    return shape if isinstance(shape, dict) else None


def _checked(answer: dict[str, Any], fits: bool) -> Future[dict[str, Any]]:
    return _client.send("tool/check", {"step": answer["step"], "fits": fits})


async def _await_cancellation(error: dict[str, Any]) -> None:
    """A tool that was cancelled, by a timeout say, waits to be cancelled the same way again."""
    if error.get("type") == "asyncio.exceptions.CancelledError":
        import asyncio

        await asyncio.sleep(2 * error.get("data", {}).get("seconds", 0) + 1)
