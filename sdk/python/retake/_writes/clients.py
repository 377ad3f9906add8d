"""What counts in a client of a known library, whose other parts change with each request."""

from __future__ import annotations

import sys
import types
from collections.abc import Mapping, Set
from typing import Any

from . import known, objects

_JARS = ("cookies", "_cookies", "_cookie_jar")
_DEFAULTS = ("headers", "_headers", "_default_headers", "_custom_headers", "params", "proxies")
# A client may also keep each of these under its name with an underscore.
_SETTINGS = (
    *("auth", "default_auth", "base_url", "params", "custom_query", "timeout", "max_retries"),
    *("max_redirects", "follow_redirects", "verify", "cert", "trust_env"),
    *("adapters", "mounts", "transport"),
)
# These hold the program's code, which a request runs. The last two are those of a transport.
_CALLBACKS = ("hooks", "event_hooks", "middlewares", "handler", "app")
# These lead from SQLAlchemy's sessions and connections to their engine.
_TO_ENGINE = ("session_factory", "kw", "bind", "sync_engine", "engine")


def state_of(client: Any, assigned: Set[str]) -> list[Any]:
    """Its cookies, its headers, and the attributes that the program's code sets."""
    attributes = objects.attributes_of(client) or {}
    parts = []
    for name in assigned:
        # A property usually keeps its value under its own name with an underscore.
        is_property = isinstance(objects.class_member(type(client), name), property)
        parts.append(attributes.get(f"_{name}" if is_property else name))
    if isinstance(client, type(sys)):
        return parts
    for name in _JARS:
        if name in attributes:
            parts += cookies_in(attributes[name])
    for name in _DEFAULTS:
        if isinstance(attributes.get(name), Mapping):
            parts.append(repr(list(attributes[name].items())))
    return parts


def settings_of(client: Any) -> list[Any]:
    """The objects that say how a known library's client sends, and the code that it calls."""
    if not any(known.package_of(it.__module__) in known.CLIENTS for it in type(client).__mro__):
        return []
    settings = []
    for name, value in list((objects.attributes_of(client) or {}).items()):
        if name.lstrip("_") in _SETTINGS:
            settings.append(value)
        elif name.lstrip("_") in _CALLBACKS:
            settings += _unbound(value)
    return settings


def _unbound(held: Any) -> list[Any]:
    """The callbacks in a table, with each method as its object and its function."""
    if type(held) in (dict, list, tuple):
        members = list(held.values() if type(held) is dict else held)
        return [len(members), *(part for member in members for part in _unbound(member))]
    if isinstance(held, (types.MethodType, types.BuiltinMethodType)):
        return [held.__self__, getattr(held, "__func__", held.__name__)]
    return [held]


def is_jar(cls: type) -> bool:
    return any(base.__name__ == "CookieJar" for base in cls.__mro__)


def cookies_in(jar: Any) -> list[str]:
    """Their names and values. A jar also notes the time of each request, which is no change."""
    jar = (objects.attributes_of(jar) or {}).get("jar", jar)
    tables = [("", (objects.attributes_of(jar) or {}).get("_cookies"))]
    cookies = []
    for place, table in tables:
        if hasattr(table, "value"):
            cookies.append(f"{place}={table.value}")  # type: ignore[union-attr]
        elif isinstance(table, dict):
            tables += [(f"{place}/{key}", inner) for key, inner in list(table.items())]
    return sorted(cookies)


def has_database_in_memory(client: Any) -> bool:
    """Whether it is SQLAlchemy's, and talks to no server and no SQLite file."""
    if known.package_of(type(client).__module__) not in ("sqlalchemy", "sqlmodel"):
        return False
    for name in _TO_ENGINE:
        holder = client if isinstance(client, dict) else objects.attributes_of(client) or {}
        client = holder.get(name) or client
    url = (objects.attributes_of(client) or {}).get("url")
    if url is None:
        return False
    if url.drivername.startswith("sqlite"):
        return not url.database or "memory" in str(url)
    return bool(url.drivername.startswith("duckdb"))
