"""Applies each hook when, and only if, the program imports the module that it patches.

This runs at the start of every Python process under Retake, so it imports next to nothing.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    # The distribution, its module, and the function in `_hooks` that patches that module.
    Hook = tuple[str, str, str]

CLIENTS: list[Hook] = [
    ("", "http.client", "http.standard"),
    ("aiohttp", "aiohttp", "aiohttp.connections"),
    ("httpcore", "httpcore", "httpx.connections"),
    ("httpcore2", "httpcore2", "httpx.connections"),
]
# These are applied only where Retake has a proxy.
PROXY: list[Hook] = [
    ("", "ssl", "tls.contexts"),
    ("", "subprocess", "children.processes"),
    ("httpx", "httpx", "httpx.transports"),
    ("httpx2", "httpx2", "httpx.transports"),
    ("requests", "requests", "http.requests"),
    ("urllib3", "urllib3", "http.urllib3"),
]
# These tell what a tool does to the process, beyond its variables.
TOOLS: list[Hook] = [
    ("", "asyncio.base_events", "background.loops"),
    ("", "concurrent.futures._base", "background.futures"),
    ("", "numpy.random.bit_generator", "seeds.numpy"),
    ("", "random", "seeds.standard"),
    ("", "threading", "background.threads"),
    ("", "uvloop", "background.loops"),
    ("mcp", "mcp.client.session", "mcp.sessions"),
]
SERVERS: list[Hook] = [
    ("", "wsgiref.simple_server", "servers.wsgiref"),
    ("daphne", "daphne.server", "servers.daphne"),
    ("gunicorn", "gunicorn.workers.base", "servers.gunicorn"),
    ("hypercorn", "hypercorn.app_wrappers", "servers.hypercorn"),
    ("uvicorn", "uvicorn.config", "servers.uvicorn"),
    ("waitress", "waitress.server", "servers.waitress"),
    ("werkzeug", "werkzeug.serving", "servers.werkzeug"),
]
FRAMEWORKS: list[Hook] = [
    ("", "concurrent.futures.thread", "threads.pools"),
    ("anthropic", "anthropic.lib.tools._beta_runner", "anthropic.runner"),
    ("crewai", "crewai.agent.core", "crewai.agents"),
    ("crewai", "crewai.flow.flow", "crewai.flows"),
    ("crewai", "crewai.memory.analyze", "crewai.memory"),
    ("crewai", "crewai.utilities.guardrail", "crewai.guardrails"),
    ("crewai", "crewai.tools.base_tool", "crewai.tools"),
    ("crewai", "crewai.tools.structured_tool", "crewai.structured_tools"),
    ("langchain_core", "langchain_core.retrievers", "langchain.retrievers"),
    ("langchain_core", "langchain_core.runnables.config", "langchain.sessions"),
    ("langchain_core", "langchain_core.tools.base", "langchain.tools"),
    ("langgraph", "langgraph.channels", "langchain.channels"),
    ("langgraph", "langgraph.pregel", "langchain.threads"),
    ("langgraph", "langgraph.pregel._retry", "langchain.nodes"),
    ("openai_agents", "agents.guardrail", "openai_agents.guardrails"),
    ("openai_agents", "agents.run", "openai_agents.sessions"),
    ("openai_agents", "agents.run_internal.run_loop", "openai_agents.turns"),
    ("openai_agents", "agents.tool", "openai_agents.tools"),
    ("opentelemetry_sdk", "opentelemetry.sdk.trace", "opentelemetry.spans"),
    ("pydantic_ai_slim", "pydantic_ai.agent", "pydantic_ai.agents"),
    ("pydantic_ai_slim", "pydantic_ai.toolsets.function", "pydantic_ai.tools"),
    ("pytest", "_pytest.config", "pytest.plugins"),
    ("smolagents", "smolagents.agents", "smolagents.agents"),
    ("smolagents", "smolagents.local_python_executor", "smolagents.executor"),
    ("smolagents", "smolagents.tools", "smolagents.tools"),
]

_hooks: dict[str, Hook] = {}


def install(hooks: list[Hook]) -> None:
    if not _hooks:
        sys.meta_path.insert(0, _Finder())
    for hook in hooks:
        if hook[1] not in _hooks:
            _hooks[hook[1]] = hook
            if hook[1] in sys.modules:
                _apply(hook, sys.modules[hook[1]])


class _Finder:
    def __init__(self) -> None:
        # Other import hooks may ask every finder in turn, this one included.
        self.asking: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        inside = [hook for hook in _hooks.values() if hook[1].partition(".")[0] == name]
        if not (inside or name in _hooks) or name in self.asking:
            return None
        self.asking.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self.asking.discard(name)
        if spec is None:
            return None
        for hook in inside:
            if hook[1] != name:
                _check_presence(hook, list(spec.submodule_search_locations or []))
        if name in _hooks and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, _hooks[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, hook: Hook) -> None:
        self.loader = loader
        self.hook = hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.loader
        if module.__spec__:
            module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        _apply(self.hook, module)


def _apply(hook: Hook, module: ModuleType) -> None:
    file, function = hook[2].split(".")
    try:
        getattr(__import__(f"retake._hooks.{file}", fromlist=[function]), function)(module)
    except Exception as error:
        package = sys.modules[hook[1].partition(".")[0]]
        _misfit(hook, getattr(package, "__path__", []), repr(error))


def _check_presence(hook: Hook, folders: list[str]) -> None:
    """A hook whose module has moved would otherwise never be tried, and never warn."""
    paths = [os.path.join(folder, *hook[1].split(".")[1:]) for folder in folders]
    if not any(os.path.isdir(path) or os.path.exists(f"{path}.py") for path in paths):
        _misfit(hook, folders, f"it has no {hook[1]}")


def _misfit(hook: Hook, folders: list[str], reason: str) -> None:
    import glob

    # Without the distribution beside it, the package is the program's own, such as `agents`.
    for folder in folders:
        pattern = os.path.join(glob.escape(os.path.dirname(folder)), f"{hook[0]}-*.dist-info")
        for found in glob.glob(pattern):
            from ._client import warn

            release = os.path.basename(found).removesuffix(".dist-info")
            what = hook[2].partition(".")[2].replace("_", " ")
            loss = "names of agents or conversations, state or events may be missing"
            if what in ("runner", "tools", "structured tools"):
                loss = "its tools run again in a replay, unless you add @retake.tool"
            elif hook in CLIENTS or hook in PROXY:
                loss = "its requests may not be recorded"
            elif hook in SERVERS:
                loss = "the requests that it serves are not recorded, unless you add --inbound"
            warn(
                f"the {what} hook does not fit {release} ({reason}). The agent runs without it: "
                + loss
            )
