"""Keeps a gRPC channel for each origin. A channel is given one checked address, so grpcio resolves no name itself."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from gateway import __version__
from gateway.net.dialer import Dialer, Origin
from gateway.net.errors import EgressError, Fault
from gateway.net.grpc_library import FLOW_CONTROL, grpc
from gateway.net.tls import default_context
from gateway.protocol.urls import IpAddress, bracketed
from gateway.runtime.single_flight import SingleFlight

# After this a channel takes no new calls, so that DNS and the address policy are consulted again.
_LIFETIME_SECONDS = 120
_MAX_HEADER_BYTES = 1 << 16
_OPTIONS = (
    *FLOW_CONTROL,
    ("grpc.enable_retries", 0),  # it would send a call again after a GOAWAY
    ("grpc.use_local_subchannel_pool", 1),  # a new channel would share the back-off of an old one
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.primary_user_agent", f"a2a-gateway/{__version__}"),
    ("grpc.max_metadata_size", _MAX_HEADER_BYTES),
)


class Target(NamedTuple):
    """All that decides whether two calls may share a channel."""

    origin: Origin
    ca_file: Path | None
    cert_file: Path | None
    key_file: Path | None
    max_message_bytes: int


class Channel:
    def __init__(self, channel: Any) -> None:
        self.grpc, self.calls = channel, 0
        self.expiry: asyncio.TimerHandle | None = None
        """None once the channel is retired."""


class Channels:
    def __init__(self, dialer: Dialer, flights: SingleFlight, diagnose: Callable[[Origin], Awaitable[None]]) -> None:
        """`diagnose` connects to an origin without grpcio, and raises what it meets."""
        self._dialer, self._flights, self._diagnose = dialer, flights, diagnose
        self._current: dict[Target, Channel] = {}
        self._open: set[Channel] = set()
        self._closing: set[asyncio.Task[None]] = set()

    async def take(self, target: Target) -> Channel:
        """A connected channel, to be given back. Raises EgressError or `blocked`, and then nothing has been sent.

        grpcio reports a refused connection and one that broke after a call alike, so a call never starts a connection.
        """
        channel = self._current.get(target)
        if channel is None or channel.grpc.get_state() is not grpc.ChannelConnectivity.READY:
            connected = await self._flights.join(target, lambda: self._connect(target))
            if isinstance(connected, EgressError):
                raise EgressError(connected.fault, str(connected), connected.hint)
            if connected not in self._open:  # it was retired before this call's turn came
                raise EgressError(Fault.CONNECT, "closed the connection before anything was sent")
            channel = connected
        channel.calls += 1
        return channel

    def give_back(self, channel: Channel) -> None:
        channel.calls -= 1
        self._close_if_done(channel)

    def avoid(self, target: Target, channel: Channel) -> None:
        """Give this channel no more calls. After a break, grpcio still reports it as ready for a moment."""
        if self._current.get(target) is channel:
            self._retire(target)

    async def close(self) -> None:
        for target in list(self._current):
            self._retire(target)
        await asyncio.gather(*self._closing, *(channel.grpc.close() for channel in self._open))

    async def _connect(self, target: Target) -> Channel | EgressError:
        """An error is returned, since several calls may be waiting for it."""
        self._retire(target)
        try:
            origin = await self._dialer.with_scheme_by_policy(target.origin)
            addresses = await self._dialer.allowed(origin)
            proxies = await self._dialer.proxy_addresses(origin.proxy, origin) if origin.proxy else None
            if ready := await _first_ready(target._replace(origin=origin), list(filter(None, proxies or addresses))):
                self._current[target] = channel = Channel(ready)
                channel.expiry = asyncio.get_running_loop().call_later(_LIFETIME_SECONDS, self._retire, target)
                self._open.add(channel)
                return channel
            # grpcio does not say why it could not connect. The gateway's own dialer does, if it fails too.
            await self._diagnose(origin)
        except EgressError as error:
            return error.with_traceback(None)
        how = "with TLS" if origin.url.scheme == "https" else "without TLS"
        hint = "Check that this is the agent's gRPC port, whether it expects TLS, and if it wants a client certificate."
        return EgressError(Fault.CONNECT, f"took the connection, but did not answer as a gRPC server {how}", hint)

    def _retire(self, target: Target) -> None:
        if (channel := self._current.pop(target, None)) and channel.expiry:
            channel.expiry.cancel()
            channel.expiry = None
            self._close_if_done(channel)

    def _close_if_done(self, channel: Channel) -> None:
        if channel.expiry is None and not channel.calls and channel in self._open:
            self._open.remove(channel)
            self._closing.add(closing := asyncio.create_task(channel.grpc.close()))
            closing.add_done_callback(self._closing.discard)


def _new_channel(target: Target, address: IpAddress) -> Any:
    """`address` is that of the proxy, if the origin has one, and else the agent's."""
    url, proxy = target.origin.url, target.origin.proxy
    authority = f"{bracketed(url.host)}:{url.port}"
    options: list[tuple[str, Any]] = [
        *_OPTIONS,
        ("grpc.default_authority", authority),  # the certificate's name is checked against it
        ("grpc.max_receive_message_length", min(target.max_message_bytes, 2**31 - 1)),
        ("grpc.enable_http_proxy", int(proxy is not None)),
    ]
    if proxy:
        login = f"{proxy.userinfo}@" if proxy.userinfo else ""
        options.append(("grpc.http_proxy", f"http://{login}{bracketed(str(address))}:{proxy.port}"))
    name = f"dns:///{authority}" if proxy else f"ipv{address.version}:{bracketed(str(address))}:{url.port}"
    if url.scheme == "http":
        return grpc.aio.insecure_channel(name, options)
    return grpc.aio.secure_channel(name, _credentials(target), options)


def _credentials(target: Target) -> Any:
    """The roots are those of the gateway's own TLS context, and not the ones that grpcio brings with it."""
    try:
        certificates = (target.origin.tls or default_context()).get_ca_certs(binary_form=True)
        # The context lists only the certificates of CAs, so it would leave out a server's own self-signed one.
        configured = target.ca_file.read_bytes() if target.ca_file else b""
        chain = target.cert_file.read_bytes() if target.cert_file else None
        key = target.key_file.read_bytes() if target.key_file else chain
    except OSError as error:
        raise EgressError(Fault.TLS, f"was not connected to: {error.filename} cannot be read") from None
    roots = "".join(map(ssl.DER_cert_to_PEM_cert, certificates)).encode() + configured
    return grpc.ssl_channel_credentials(roots or None, key, chain)


async def _first_ready(target: Target, addresses: list[IpAddress]) -> Any:
    """A channel to the first address that connects, or None. One that is silent gets half of the time that is left."""
    loop, seconds = asyncio.get_running_loop(), target.origin.timeout_seconds
    deadline = loop.time() + seconds
    for address in addresses:
        is_last = address == addresses[-1]
        try:
            async with asyncio.timeout((deadline - loop.time()) / (1 if is_last else 2)):
                if channel := await _ready(_new_channel(target, address)):
                    return channel
        except TimeoutError:
            if is_last:
                raise EgressError(Fault.CONNECT, f"could not be connected to: no answer in {seconds:g} s") from None
    return None


async def _ready(channel: Any) -> Any:
    """The channel once it is connected, or None if it cannot connect."""
    states, state = grpc.ChannelConnectivity, None
    try:
        while (state := channel.get_state(try_to_connect=True)) in (states.IDLE, states.CONNECTING):
            await channel.wait_for_state_change(state)
    finally:
        if state is not states.READY:
            await channel.close()
    return channel if state is states.READY else None
