"""Opens the listening sockets, and drains them at shutdown."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web

from gateway.config.errors import ConfigError
from gateway.config.values import Listener
from gateway.core.gateway import Gateway
from gateway.downstream.http.connection import CallerConnection, Refuse
from gateway.downstream.http.direct_reply import is_answering
from gateway.net.keepalive import enable_keepalive
from gateway.runtime.shutdown import cancel_for_shutdown
from gateway.server.routes import Router

if TYPE_CHECKING:
    from gateway.server.grpc_site import GrpcSite

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_BACKLOG = 4096
_ACCEPTS_PER_ITERATION = 128
_POLL_SECONDS = 0.05
_SHUTDOWN_GRACE_SECONDS = 1


class Site:
    """One listener."""

    address: Listener

    def __init__(self, handler: Handler, refuse: Refuse, caller_timeout_seconds: float) -> None:
        self._caller_timeout_seconds = caller_timeout_seconds
        self._accept_sockets: list[socket.socket] = []
        self._attaching: set[asyncio.Task[None]] = set()
        self._http = web.Server(handler, handler_cancellation=True)
        self._new_connection = partial(CallerConnection, self._http, refuse, caller_timeout_seconds)

    async def listen(self, wanted: Listener, flag: str = "--listen") -> list[tuple[str, int]]:
        """Returns the addresses that were bound."""
        try:
            loop = asyncio.get_running_loop()
            self._server = await loop.create_server(self._on_accept, wanted.host, wanted.port, backlog=_BACKLOG)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise ConfigError(f"cannot listen on {wanted}: {cause}; choose another address with {flag}") from None
        for sock in self._server.sockets:
            with suppress(AttributeError, OSError):
                # On Linux the kernel then drops a caller that has stopped reading, wherever our data for it waits.
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(self._caller_timeout_seconds * 1000))
            with sock.dup() as listening:
                enable_keepalive(listening)
            if not isinstance(loop, asyncio.BaseEventLoop):
                self._accept_sockets.append(duplicate := sock.dup())
                duplicate.setblocking(False)
        bound = [(sock.getsockname()[0], sock.getsockname()[1]) for sock in self._server.sockets]
        self.address = wanted._replace(port=bound[0][1])
        return bound

    @property
    def is_busy(self) -> bool:
        return is_answering(self._http)

    def stop_accepting(self) -> None:
        while self._accept_sockets:
            self._accept_sockets.pop().close()
        self._server.close()

    async def close(self) -> None:
        self.stop_accepting()
        await asyncio.gather(*self._attaching)
        self._http.pre_shutdown()
        await self._http.shutdown(_SHUTDOWN_GRACE_SECONDS)

    def _on_accept(self) -> asyncio.Protocol:
        """uvloop accepts one connection per iteration, and a busy iteration is long. This accepts up to 128 more."""
        for listening in self._accept_sockets:
            with suppress(OSError):  # the backlog is empty, or descriptors ran out, which the loop handles
                for _ in range(_ACCEPTS_PER_ITERATION):
                    task = asyncio.create_task(self._attach(listening.accept()[0]))
                    self._attaching.add(task)
                    task.add_done_callback(self._attaching.discard)
        return self._new_connection()

    async def _attach(self, sock: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(self._new_connection, sock)
        except OSError:
            sock.close()


class Listeners:
    """A context manager that opens the gateway's listeners on entry, and drains them on exit."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._sites: dict[str, Site | GrpcSite] = {}

    async def __aenter__(self) -> "Listeners":
        gateway = self._gateway
        try:
            for name, address in gateway.setup.settings.listeners.items():
                site = self._new_site(name)
                for host, port in await site.listen(address, name if "." in name else "--" + name.replace("_", "-")):
                    gateway.client.dialer.add_listener(host, port)
                self._sites[name], gateway.addresses[name] = site, site.address
        except ConfigError:
            await self._close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.drain()
        await self._close()

    async def drain(self) -> None:
        """Stop accepting, let requests finish, and then end the remaining calls with an error that says why."""
        gateway, loop = self._gateway, asyncio.get_running_loop()
        gateway.draining = True
        # Monitoring goes on until the end, and so do deliveries for the calls that are still running.
        for name in self._sites.keys() & {"listen", "grpc_listen"}:
            self._sites[name].stop_accepting()
        deadline = loop.time() + gateway.setup.settings.limits.drain_seconds
        while loop.time() < deadline:
            await asyncio.sleep(_POLL_SECONDS)  # this runs at least once, so that requests in transit can arrive
            if not gateway.calls and not any(
                site.is_busy for name, site in self._sites.items() if name != "metrics_listen"
            ):
                break
        if remaining := [task for task in gateway.calls.tasks if task]:
            for task in remaining:
                cancel_for_shutdown(task)
            await asyncio.wait(remaining, timeout=_SHUTDOWN_GRACE_SECONDS)

    def _new_site(self, name: str) -> "Site | GrpcSite":
        if name == "grpc_listen":
            from gateway.server.grpc_site import GrpcSite

            return GrpcSite(self._gateway)
        router = Router(self._gateway)
        handlers: dict[str, Handler] = {"metrics_listen": router.monitoring, "push_relay.listen": router.push}
        seconds = self._gateway.setup.settings.limits.caller_timeout_seconds
        return Site(handlers.get(name, router.main), router.refuse, seconds)

    async def _close(self) -> None:
        for site in self._sites.values():
            await site.close()
        await self._gateway.close()
