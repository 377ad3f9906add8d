"""httpx and httpx2 go through the proxy, and say which agent sends."""

from __future__ import annotations

import copy
import functools
import socket
from typing import Any

from .. import _proxy


def transports(module: Any) -> None:
    """A transport is given no proxy for Retake's, as `connections` leads it there."""

    def patch(cls: Any) -> None:
        original = cls.__init__

        @functools.wraps(original)
        def direct(self: Any, *args: Any, **kwargs: Any) -> None:
            proxy = kwargs.get("proxy")
            if _proxy.is_ours(getattr(proxy, "url", proxy)):
                del kwargs["proxy"]
            original(self, *args, **kwargs)

        cls.__init__ = direct

    patch(module.HTTPTransport)
    patch(module.AsyncHTTPTransport)
    module._utils.getproxies = _proxy.hidden(module._utils.getproxies)


def connections(core: Any) -> None:
    _label(core.HTTP11Connection, core.AsyncHTTP11Connection)
    if not _proxy.URL:
        return
    _route(core.HTTPConnection, core.AsyncHTTPConnection)
    _proxy.divert(socket)
    for backend in (core.AnyIOBackend, core.TrioBackend):
        # A backend whose library is not installed is an empty class.
        if hasattr(backend, "connect_tcp"):
            _divert(backend, core)


def _label(blocking: Any, awaiting: Any) -> None:
    handle, handle_async = blocking.handle_request, awaiting.handle_async_request

    def labelled(connection: Any, request: Any) -> Any:
        target = request.url.target.decode("latin-1")
        labels = {} if request.method == b"CONNECT" else _proxy.labels(target)
        info = connection._network_stream.get_extra_info
        try:
            if not labels or not _proxy.reads(info("server_addr"), info("ssl_object")):
                return request
        except (OSError, ValueError):
            return request  # The connection has closed, which httpcore reports in its own way.
        # The pool may offer the same request to another connection.
        request = copy.copy(request)
        request.headers = request.headers + [(k.encode(), v.encode()) for k, v in labels.items()]
        return request

    @functools.wraps(handle)
    def handle_request(self: Any, request: Any) -> Any:
        return handle(self, labelled(self, request))

    @functools.wraps(handle_async)
    async def handle_async_request(self: Any, request: Any) -> Any:
        return await handle_async(self, labelled(self, request))

    blocking.handle_request, awaiting.handle_async_request = handle_request, handle_async_request


def _route(blocking: Any, awaiting: Any) -> None:
    connect, connect_async = blocking._connect, awaiting._connect

    def describe(connection: Any, request: Any) -> _proxy.Opening | None:
        # Only a request to a proxy of the program's own has another form of target.
        is_direct = request.url.target.startswith((b"/", b"*"))
        return _proxy.Opening(readable=connection._http1) if is_direct else None

    def routed(self: Any, request: Any) -> Any:
        with _proxy.during(describe(self, request)):
            return connect(self, request)

    async def routed_async(self: Any, request: Any) -> Any:
        with _proxy.during(describe(self, request)):
            return await connect_async(self, request)

    blocking._connect, awaiting._connect = routed, routed_async


def _divert(backend: Any, core: Any) -> None:
    original = backend.connect_tcp

    @functools.wraps(original)
    async def connect_tcp(
        self: Any, host: str, port: int, timeout: float | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        request = _proxy.greeting(host, port)
        if request is None:
            return await original(self, host, port, timeout, *args, **kwargs)
        kwargs.pop("local_address", None)
        stream = await original(self, *_proxy.ADDRESS, timeout, **kwargs)
        try:
            await stream.write(request, timeout)
            reply = _proxy.Reply()
            while not reply.ends_with(await stream.read(4096, timeout)):
                pass
        except BaseException as error:
            await stream.aclose()
            if isinstance(error, core.TimeoutException):
                raise core.ConnectTimeout(str(error)) from error
            if isinstance(error, (OSError, core.NetworkError)):
                raise core.ConnectError(str(error)) from error
            raise
        return stream

    backend.connect_tcp = connect_tcp
