"""aiohttp goes through the proxy, and says which agent sends."""

from __future__ import annotations

import asyncio
import functools
import socket
from typing import Any

from .. import _proxy


def connections(module: Any) -> None:
    _label(module.ClientRequest)
    if _proxy.URL:
        # Releases without aiohappyeyeballs fail here, before anything depends on it.
        _divert(module.connector.aiohappyeyeballs)
        _route(module.TCPConnector)
        _drop_our_proxy(module.ClientRequest)


def _label(cls: Any) -> None:
    original = cls.send

    @functools.wraps(original)
    async def send(self: Any, conn: Any) -> Any:
        labels = {} if self.method == "CONNECT" else _proxy.labels(self.url.raw_path)
        if labels and conn.transport:
            info = conn.transport.get_extra_info
            if _proxy.reads(info("peername"), info("ssl_object")):
                self.headers.update(labels)
        return await original(self, conn)

    cls.send = send


def _drop_our_proxy(cls: Any) -> None:
    original = cls.__init__

    @functools.wraps(original)
    def direct(self: Any, *args: Any, **kwargs: Any) -> None:
        if _proxy.is_ours(kwargs.get("proxy")):
            kwargs.update(proxy=None, proxy_auth=None)
        original(self, *args, **kwargs)

    cls.__init__ = direct


def _route(cls: Any) -> None:
    create, resolve = cls._create_connection, cls._resolve_host

    async def routed(self: Any, req: Any, *args: Any, **kwargs: Any) -> Any:
        opening = None if req.proxy else _proxy.Opening(readable=not self._get_fingerprint(req))
        with _proxy.during(opening):
            return await create(self, req, *args, **kwargs)

    async def unresolved(self: Any, host: str, port: int, *args: Any, **kwargs: Any) -> Any:
        """The proxy needs the name, and a rerun has no DNS. A program's own resolver still runs."""
        is_usual = type(self._resolver).__module__ == "aiohttp.resolver"
        is_usual &= type(self)._resolve_host is unresolved and self.family != socket.AF_INET6
        if not (is_usual and _proxy.opening.get()):
            return await resolve(self, host, port, *args, **kwargs)
        return [{"hostname": host, "host": host, "port": port, "family": 0, "proto": 0, "flags": 0}]

    cls._create_connection, cls._resolve_host = routed, unresolved


def _divert(module: Any) -> None:
    original = module.start_connection
    proxy = (socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", _proxy.ADDRESS)

    @functools.wraps(original)
    async def start_connection(addr_infos: Any, **kwargs: Any) -> Any:
        request = _proxy.greeting(*addr_infos[0][4][:2]) if addr_infos else None
        if request is None:
            return await original(addr_infos, **kwargs)
        kwargs.pop("local_addr_infos", None)
        sock = await original([proxy], **kwargs)
        try:
            loop, reply = asyncio.get_running_loop(), _proxy.Reply()
            await loop.sock_sendall(sock, request)
            while not reply.ends_with(await loop.sock_recv(sock, 4096)):
                pass
        except BaseException:
            sock.close()
            raise
        return sock

    module.start_connection = start_connection
