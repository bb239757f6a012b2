"""Keeps a connection pool for each origin, and sends requests over its connections."""

import asyncio
import secrets
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from gateway import __version__
from gateway.net.client_certificate import with_date_problem
from gateway.net.connection import READ_BYTES, Connection
from gateway.net.dialer import Dialer, Origin
from gateway.net.dns import Dns, Lookup
from gateway.net.errors import EgressError, Fault
from gateway.net.idle import IdleConnections
from gateway.net.policy import Zone
from gateway.net.response import FREE_BYTES, Response
from gateway.net.tls_session import TlsSession
from gateway.runtime.budget import Budget, Lease
from gateway.runtime.single_flight import SingleFlight
from gateway.runtime.write_batcher import WriteBatcher

if TYPE_CHECKING:
    from gateway.net.grpc_channels import Channels

USER_AGENT = b"User-Agent: a2a-gateway/%b\r\n" % __version__.encode()


class Client:
    """The client outlives a reload, so it holds no settings."""

    def __init__(self, budget: Budget, lookup: Lookup | None = None) -> None:
        self.budget = budget
        self.via = f"a2a-gateway-{secrets.token_hex(4)}"
        """This process's name in the `Via` header, which is used to detect loops."""
        self.flights, self.batcher = SingleFlight(), WriteBatcher()
        self.read_buffer = memoryview(bytearray(READ_BYTES))
        self._dns = Dns(lookup)
        self.dialer = Dialer(self._dns)
        # A pool lives as long as a route or a connection refers to it.
        self._pools: WeakValueDictionary[Origin, Pool] = WeakValueDictionary()
        self._channels: Channels | None = None
        self.connections: dict[Connection, Pool] = {}

    @property
    def channels(self) -> "Channels":
        if self._channels is None:
            from gateway.net.grpc_channels import Channels  # it loads grpcio

            self._channels = Channels(self.dialer, self.flights, lambda origin: self.pool(origin).check())
        return self._channels

    def pool(self, origin: Origin) -> "Pool":
        origin = origin._replace(url=origin.url._replace(path="", query="", userinfo=""))
        pool = self._pools.get(origin)
        if pool is None:
            self._pools[origin] = pool = Pool(self, origin)
        return pool

    async def close(self) -> None:
        await self.flights.close()
        await self._dns.close()
        if self._channels:
            await self._channels.close()
        for connection in list(self.connections):
            connection.abort()
        while self.connections:  # noqa: ASYNC110 - each connection closes within two iterations
            await asyncio.sleep(0)


class Pool:
    __slots__ = ("__weakref__", "_client", "_idle", "_lines", "_via", "origin")

    def __init__(self, client: Client, origin: Origin) -> None:
        self._client, self.origin = client, origin
        self._idle: IdleConnections[Connection] = IdleConnections()
        self._lines = f"Host: {origin.url.authority}\r\nAccept-Encoding: identity\r\n".encode()
        self._via = f"Via: 1.1 {client.via}\r\n".encode()

    async def request(
        self,
        verb: str,
        target: str,
        headers: bytes,
        body: bytes,
        response: Response,
        timeout_seconds: float,
        repeatable: bool = False,
        client: str = "",
    ) -> Response:
        """`headers` are whole lines, and `client` names the caller whose connections may be reused.

        Raises EgressError, or the GatewayError `blocked` or `overloaded`.
        """
        end = b"Content-Length: %d\r\n\r\n" % len(body) if verb == "POST" else b"\r\n"
        head = b"".join((f"{verb} {target} HTTP/1.1\r\n".encode(), self._lines, headers, self._via, end))
        reused = self._idle.take(client, repeatable)
        connection = reused or await self._connect(client)
        while True:
            try:
                await connection.send(head, body, response, timeout_seconds)
                if (response.source or response.inflating) and not response.streaming:
                    await response.read_to_end()
            except BaseException:
                response.close()
                raise
            error = response.error
            if error is None or (response.streaming and response.status):
                return response
            response.error = None
            response.close()
            raced_close = False
            if not response.status and type(error) is EgressError and error.fault is Fault.CLOSED:
                # The agent may have closed the idle connection just as it was taken, but that cannot be known.
                raced_close = reused is not None
                error = error if reused else self._explained(error, connection)
            if not (raced_close and repeatable):
                try:
                    raise error
                finally:
                    del error  # the error and this frame would form a cycle that holds the body
            reused, connection = None, await self._connect(client)

    async def post(
        self, target: str, headers: bytes, body: bytes, lease: Lease, timeout_seconds: float, client: str
    ) -> int:
        """Post once, for the status alone. The time limit includes connecting. Raises as `request` does."""
        response = Response(lease, FREE_BYTES)
        try:
            async with asyncio.timeout(timeout_seconds):
                await self.request("POST", target, headers, body, response, timeout_seconds, client=client)
        except TimeoutError:
            if not response.status:
                raise EgressError(Fault.TIMEOUT, "did not answer in time") from None
        except EgressError:
            if not response.status:  # once the status is known, a long or broken body does not matter
                raise
        finally:
            response.close()
        return response.status

    async def check(self) -> None:
        """Connect and hang up. Raises as `request` does."""
        (await self._connect("")).abort()

    async def _connect(self, client: str) -> Connection:
        shared = self._client

        def create(zone: Zone, tls: TlsSession | None) -> Connection:
            return Connection(zone, tls, client, shared.batcher, shared.read_buffer, self._idle, forget)

        def forget(connection: Connection) -> None:
            shared.connections.pop(connection, None)

        connection = await shared.dialer.dial(self.origin, create)
        if connection.closed:
            happened = "closed the connection before anything was sent"
            raise self._explained(EgressError(Fault.CONNECT, happened), connection)
        shared.connections[connection] = self
        return connection

    def _explained(self, error: EgressError, connection: Connection) -> EgressError:
        """A new connection was closed with no answer, which is how a TLS 1.3 server refuses a client certificate."""
        return with_date_problem(error, self.origin.tls) if connection.tls_is_unconfirmed() else error
