"""`http.client` and the clients built on it go through the proxy, and say which agent sends."""

from __future__ import annotations

import functools
import os
import socket
from contextlib import suppress

from .. import _environment, _proxy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def standard(module: Any) -> None:
    cls = module.HTTPConnection
    putrequest, endheaders = cls.putrequest, cls.endheaders

    @functools.wraps(putrequest)
    def noted(self: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        putrequest(self, method, url, *args, **kwargs)
        self._retake_to_proxy = method == "CONNECT" or url.startswith(("http://", "https://"))
        self._retake_labels = {} if method == "CONNECT" else _proxy.labels(url)

    @functools.wraps(endheaders)
    def labelled(self: Any, *args: Any, **kwargs: Any) -> None:
        if labels := vars(self).pop("_retake_labels", None):
            # Only the open connection shows who is at its other end.
            if self.sock is None and self.auto_open:
                self.connect()
            if _is_read(self.sock):
                for name, value in labels.items():
                    self.putheader(name, value)
        endheaders(self, *args, **kwargs)

    cls.putrequest, cls.endheaders = noted, labelled
    if _proxy.URL:
        _proxy.divert(socket)
        _route(cls, lambda connection: _proxy.Opening())
        if hasattr(module, "HTTPSConnection"):
            _route(module.HTTPSConnection, lambda connection: _proxy.Opening())


def _is_read(sock: Any) -> bool:
    with suppress(AttributeError, OSError, ValueError):
        return _proxy.reads(sock.getpeername(), sock if hasattr(sock, "getpeercert") else None)
    return False


def _route(cls: Any, describe: Callable[[Any], _proxy.Opening | None]) -> None:
    original = cls.connect

    @functools.wraps(original)
    def connect(self: Any) -> None:
        # The `connect` for HTTPS calls the one for HTTP.
        opening = _proxy.opening.get() or describe(self)
        if (self.host, self.port) == _proxy.ADDRESS:
            if opening and self._tunnel_host:
                opening.host = self._tunnel_host.strip("[]")
        elif (
            self._tunnel_host or getattr(self, "proxy", None) or vars(self).get("_retake_to_proxy")
        ):
            opening = None  # The program has a proxy of its own.
        with _proxy.during(opening):
            original(self)

    cls.connect = connect


def urllib3(module: Any) -> None:
    plain = module.connection.HTTPConnection
    new_conn = plain._new_conn

    def describe(connection: Any) -> _proxy.Opening | None:
        # A class that makes its own sockets may speak SOCKS, or refuse a peer on loopback.
        if type(connection)._new_conn not in (new_conn, plain._new_conn):
            return None
        pins = ("assert_fingerprint", "assert_hostname")
        readable = all(getattr(connection, pin, None) is None for pin in pins)
        return _proxy.Opening(readable=readable, checks_name=True)

    _proxy.divert(module.util.connection)
    _route(plain, describe)
    _route(module.connection.HTTPSConnection, describe)


def requests(module: Any) -> None:
    """In requests, the environment wins over a session's own proxies and roots."""
    merge = module.Session.merge_environment_settings

    @functools.wraps(merge)
    def merged(self: Any, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        if verify is None or verify is True:
            # Retake's bundle must not hide one that the program has named since it started.
            names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") if self.trust_env else ()
            own = [name for name in names if os.environ.get(name) != _environment.given.get(name)]
            if own and os.environ.get(own[0]):
                verify = os.environ[own[0]]
            elif verify is None:
                verify = self.verify
        return merge(self, url, proxies, stream, verify, cert)

    module.Session.merge_environment_settings = merged
    module.utils.getproxies = _proxy.hidden(module.utils.getproxies)
