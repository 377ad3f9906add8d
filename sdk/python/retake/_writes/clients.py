"""What counts in a client of a known library, whose other parts change with each request."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Set
from typing import Any

from . import known, objects

_JARS = ("cookies", "_cookies", "_cookie_jar")
_DEFAULTS = ("headers", "_headers", "_default_headers", "_custom_headers", "params", "proxies")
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
