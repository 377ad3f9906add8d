"""Tells the proxy, in a ClientHello, that it may decrypt a connection.

It may if the client trusts the usual roots or verifies nothing, and has no certificate of its own.
"""

from __future__ import annotations

import functools
import os
import sys
from _thread import RLock
from contextlib import suppress

from .. import _environment, _proxy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MARKER = "retake"

_SYSTEM_ROOTS = (
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/certs/ca-certificates.crt",
)


class _Setup:
    """What the program has put in a context, which `ssl` has no way to read back."""

    def __init__(self) -> None:
        self.usual_roots = False
        self.certificate = False
        self.trusts_retake = False
        self.protocols: list[str] = []


def _setup(context: Any) -> _Setup:
    setup: _Setup = vars(context).setdefault("_retake", _Setup())
    return setup


def _read(path: str) -> str:
    with suppress(OSError), open(path, encoding="latin-1") as file:
        return file.read()
    return ""


def contexts(ssl: Any) -> None:
    given = _environment.given
    authority = _read(given.get("RETAKE_CA", "")).strip()
    if not authority:
        return
    # A parent may have named a bundle of its own, whose roots the proxy does not know.
    bundles = {given[name] for name in _environment.BUNDLES if name in given}
    usual = {path for path in bundles if authority in _read(path)}
    usual.update(_SYSTEM_ROOTS, ssl._ssl.get_default_verify_paths()[1::2])
    usual.add(given.get("SSL_CERT_DIR", ""))

    def locations(context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        paths = map(os.fsdecode, filter(None, (cafile, capath)))
        _setup(context).usual_roots |= any(path in usual or _is_public(path) for path in paths)

    def defaults(context: Any) -> None:
        locations(context, os.environ.get("SSL_CERT_FILE") or _SYSTEM_ROOTS[0])

    def chain(context: Any, *args: Any, **kwargs: Any) -> None:
        _setup(context).certificate = True

    # `truststore` may have replaced the class with one that wraps a real context.
    cls = next(base for base in ssl.SSLContext.__mro__ if base.__module__ == "ssl")
    _mark_handshakes(cls, authority)
    _after(cls, "load_verify_locations", locations)
    _after(cls, "set_default_verify_paths", defaults)
    _after(cls, "load_cert_chain", chain)


def _is_public(path: str) -> bool:
    if path.endswith(("/certifi/cacert.pem", "/botocore/cacert.pem")):
        return True
    # Distributions patch certifi to name a file of their own.
    where = getattr(sys.modules.get("certifi"), "where", None)
    return where is not None and path == where()


def _after(cls: Any, name: str, note: Callable[..., None]) -> None:
    original = getattr(cls, name)

    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        note(self, *args, **kwargs)

    setattr(cls, name, method)


def _mark_handshakes(cls: Any, authority: str) -> None:
    """A connection copies its context's protocols as it is made, so they change only for that."""
    set_protocols, trust = cls.set_alpn_protocols, cls.load_verify_locations
    lock = RLock()
    os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]

    @functools.wraps(set_protocols)
    def set_alpn_protocols(self: Any, alpn_protocols: Any) -> None:
        protocols = list(alpn_protocols)
        with lock:
            set_protocols(self, protocols)
            _setup(self).protocols = protocols

    def marking(wrap: Any, name_at: int) -> Any:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            name = args[name_at] if len(args) > name_at else kwargs.get("server_hostname")
            with lock:
                if not _may_be_read(self, name):
                    return wrap(self, *args, **kwargs)
                setup = _setup(self)
                if not setup.trusts_retake:
                    trust(self, cadata=authority)
                    setup.trusts_retake = True
                set_protocols(self, [*(setup.protocols or ["http/1.1"]), MARKER])
                try:
                    return wrap(self, *args, **kwargs)
                finally:
                    set_protocols(self, setup.protocols)

        return method

    # Unlike their public callers, these two do not shake hands, so the lock is never held for long.
    cls._wrap_socket, cls._wrap_bio = marking(cls._wrap_socket, 2), marking(cls._wrap_bio, 3)
    cls.set_alpn_protocols = set_alpn_protocols


def _may_be_read(context: Any, name: str | None) -> bool:
    connection, setup = _proxy.opening.get(), _setup(context)
    if not (connection and connection.host and connection.readable) or setup.certificate:
        return False
    if name and name.rstrip(".").lower() != connection.host.rstrip(".").lower():
        return False
    if setup.protocols and "http/1.1" not in setup.protocols:
        return False
    checks_name = context.check_hostname or connection.checks_name
    return not context.verify_mode or (checks_name and setup.usual_roots)
