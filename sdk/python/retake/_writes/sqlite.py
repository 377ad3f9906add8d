"""What a tool can change in an SQLite connection. What is in its files is kept with the run's."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import sys
from typing import Any

# The connection does not show what these methods change.
SETTERS = frozenset(
    """backup blobopen create_aggregate create_collation create_function create_window_function
    deserialize enable_load_extension load_extension set_authorizer set_progress_handler
    set_trace_callback setconfig setlimit""".split()  # noqa: SIM905
)
HAS_CALLBACKS = "it has functions or callbacks of its own"

_ATTRIBUTES = ("total_changes", "in_transaction", "isolation_level", "autocommit")
_FACTORIES = ("row_factory", "text_factory")
# Asking for one that only tunes speed, such as `synchronous`, may open and lock the file.
_PRAGMAS = (
    *("automatic_index", "busy_timeout", "count_changes", "defer_foreign_keys", "foreign_keys"),
    *("full_column_names", "ignore_check_constraints", "legacy_alter_table", "locking_mode"),
    *("query_only", "read_uncommitted", "recursive_triggers", "reverse_unordered_selects"),
    *("short_column_names", "trusted_schema", "writable_schema"),
)
_PRAGMAS_IN_MEMORY = ("schema_version", "user_version", "application_id")


def is_connection(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("sqlite3"), "Connection", ()))


def is_cursor(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("sqlite3"), "Cursor", ()))


def factories_of(connection: Any) -> list[Any]:
    return [getattr(connection, name) for name in _FACTORIES]


def state_of(connection: Any) -> tuple[list[Any], str | None]:
    """Its parts, and why they may stay the same though a query changes something."""
    parts = [getattr(connection, name, None) for name in _ATTRIBUTES]
    # The queries below would set them off.
    if _has_callbacks(connection):
        return parts, HAS_CALLBACKS
    sqlite = sys.modules["sqlite3"]
    try:
        cursor = sqlite.Cursor(connection)
        parts.append(repr([cursor.execute(f"PRAGMA {name}").fetchall() for name in _PRAGMAS]))
        parts += _databases_of(cursor)
        is_extended = _count_functions(cursor) != _count_standard_functions()
        parts.append(is_extended)
    except sqlite.ProgrammingError:
        # It belongs to another thread, so this one cannot change it either.
        return parts, None
    except sqlite.Error:
        return parts, "it refuses to be read"
    # Nothing leads from the connection to a function's code, which may change any variable.
    if is_extended:
        return parts, HAS_CALLBACKS
    # No query lists the savepoints of a transaction.
    return parts, "it has an open transaction" if connection.in_transaction else None


def _has_callbacks(connection: Any) -> bool:
    """Whether it has an authorizer or a tracer, which only the collector is told of."""
    factories = factories_of(connection)
    for held in gc.get_referents(connection):
        is_statement_cache = getattr(held, "__wrapped__", None) is connection
        is_expected = is_statement_cache or any(held is factory for factory in factories)
        if callable(held) and not isinstance(held, type) and not is_expected:
            return True
    return False


def _databases_of(cursor: Any) -> list[Any]:
    """Those that are attached, and the versions of those in memory, which count no rows."""
    parts = []
    for _, name, file in cursor.execute("PRAGMA database_list").fetchall():
        # The connection may give its text as bytes.
        quoted = os.fsdecode(name).replace('"', '""')
        pragmas = () if file else _PRAGMAS_IN_MEMORY
        versions = [cursor.execute(f'PRAGMA "{quoted}".{it}').fetchall()[0][0] for it in pragmas]
        # A query may open the database for temporary tables, and leave it empty.
        if quoted != "temp" or any(versions):
            parts += [name, file, *versions]
    return parts


def _count_functions(cursor: Any) -> int:
    """`PRAGMA case_sensitive_like`, which cannot be read, adds some too."""
    return len(cursor.execute("PRAGMA function_list").fetchall())


@functools.cache
def _count_standard_functions() -> int:
    with contextlib.closing(sys.modules["sqlite3"].Connection(":memory:")) as connection:
        return _count_functions(connection.cursor())
