"""From a URL to an open connection: look up, check, connect, tunnel, shake hands."""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import Callable
from typing import NamedTuple

import aiohappyeyeballs

from gateway.net.client_certificate import with_date_problem
from gateway.net.connection import Connection
from gateway.net.dns import Dns
from gateway.net.errors import EgressError, Fault
from gateway.net.keepalive import enable_keepalive
from gateway.net.policy import Policy, Zone, internal_flag, zone_of
from gateway.net.proxies import open_tunnel
from gateway.net.tls import default_context
from gateway.net.tls_session import TlsSession
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.urls import IpAddress, Url, ip_of

_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305
_IS_IT_RUNNING = "Check that the agent is running and listens on that port."
_CHECK_THE_PROXY = "Check the setting proxy or HTTPS_PROXY, or list the host in NO_PROXY."


class Origin(NamedTuple):
    """All that decides whether two requests may share a connection."""

    url: Url
    policy: Policy
    tls: ssl.SSLContext | None
    proxy: Url | None
    timeout_seconds: float


class Dialer:
    def __init__(self, dns: Dns) -> None:
        self._dns = dns
        self.own_listeners: set[tuple[IpAddress | None, int]] = set()

    async def scheme_for(self, host: str, port: int | None, policy: Policy, timeout_seconds: float) -> str:
        """https, unless the host is at a private address and the narrowest of its grants is for plain http."""
        if not any(grant.pattern.network or grant.pattern.covers_host(host) for grant in policy.grants):
            return "https"
        try:
            addresses = await self._dns.addresses(host, timeout_seconds)
        except EgressError:
            return "https"  # the fetch will meet the same failure, and report it
        private = [ip for ip in addresses if zone_of(ip) is not Zone.PUBLIC]
        grants = [grant for ip in private for grant in policy.grants_for(host, port or 80, ip)]
        deciding = max(grants, key=lambda g: (not g.configured, g.pattern.narrowness, not g.plain_http), default=None)
        return "http" if deciding and deciding.plain_http else "https"

    async def with_scheme_by_policy(self, origin: Origin) -> Origin:
        """A gRPC address cannot say that it has no TLS, so it is dialled without only where plain http is allowed."""
        url = origin.url
        if url.scheme == "https":
            return origin
        scheme = await self.scheme_for(url.host, url.port, origin.policy, origin.timeout_seconds)
        # As with HTTP, only TLS goes through a proxy.
        return origin._replace(url=url._replace(scheme=scheme), proxy=origin.proxy if scheme == "https" else None)

    async def allowed(self, origin: Origin) -> dict[IpAddress | None, Zone]:
        """The addresses of an origin that may be dialled. Raises `blocked` when there is none."""
        url, policy = origin.url, origin.policy
        try:
            addresses = await self._dns.addresses(url.host, origin.timeout_seconds)
        except EgressError:
            if not origin.proxy:
                raise
            return {None: policy.check(url, None)}  # often only the proxy can resolve outside names
        allowed: dict[IpAddress | None, Zone] = {}
        refusals = []
        for ip in addresses:
            try:
                self._refuse_ourselves(url, ip)
                allowed[ip] = policy.check(url, ip)
            except GatewayError as refusal:
                refusals.append(refusal.without_traceback())
        # A proxy makes its own choice among the addresses, so all of them must be allowed.
        if refusals and (origin.proxy or not allowed):
            raise refusals[0]
        return allowed

    async def dial(self, origin: Origin, protocol: Callable[[Zone, TlsSession | None], Connection]) -> Connection:
        url, proxy = origin.url, origin.proxy
        zones = await self.allowed(origin)
        strictest = Zone.PUBLIC if Zone.PUBLIC in zones.values() else Zone.PRIVATE
        fault, sock = Fault.CONNECT, None
        try:
            async with asyncio.timeout(origin.timeout_seconds):
                if proxy:
                    sock = await _connect(await self.proxy_addresses(proxy, origin), proxy.port)
                    await open_tunnel(sock, proxy, url)
                else:
                    sock = await _connect(zones, url.port)
                enable_keepalive(sock)
                tls = None
                if url.scheme == "https":
                    fault, tls = Fault.TLS, TlsSession(origin.tls or default_context(), url.host)
                    await tls.handshake(sock)
                handed, sock = sock, None
                loop = asyncio.get_running_loop()
                _, connection = await loop.create_connection(lambda: protocol(strictest, tls), sock=handed)
                return connection
        except OSError as error:
            raise _explained(error, fault, origin) from error
        finally:
            if sock:
                sock.close()

    async def proxy_addresses(self, proxy: Url, origin: Origin) -> dict[IpAddress | None, Zone]:
        try:
            return await self.allowed(origin._replace(url=proxy, policy=Policy().granting(proxy), proxy=None))
        except EgressError as error:
            happened = f"was not reached: the proxy {proxy.origin} {error}"
            raise EgressError(error.fault, happened, _CHECK_THE_PROXY) from error

    def _refuse_ourselves(self, url: Url, ip: IpAddress) -> None:
        for host, port in self.own_listeners:
            if port == url.port and (host == ip or (host and host.is_unspecified and _is_local(ip))):
                problem = "is this gateway itself"
                raise GatewayError(Reason.BLOCKED, f"{url.origin} {problem}.", url=url.origin, problem=problem)

    def add_listener(self, host: str, port: int) -> None:
        self.own_listeners.add((ip_of(host), port))


def _family(ip: IpAddress) -> int:
    return socket.AF_INET if ip.version == 4 else socket.AF_INET6


def _is_local(ip: IpAddress) -> bool:
    try:
        with socket.socket(_family(ip), socket.SOCK_DGRAM) as sock:
            sock.bind((str(ip), 0))
    except OSError:
        return False
    return True


async def _connect(addresses: dict[IpAddress | None, Zone], port: int) -> socket.socket:
    infos = [(_family(ip), socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (str(ip), port)) for ip in addresses if ip]
    return await aiohappyeyeballs.start_connection(infos, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)


def _explained(error: OSError, fault: Fault, origin: Origin) -> Exception:
    if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM):
        detail = "The gateway has no file descriptor or memory left for another connection."
        return GatewayError(Reason.OVERLOADED, detail, "Raise its ulimit -n.", retry_after=1, transient=True)
    if isinstance(error, ssl.SSLCertVerificationError):
        hint = "Fix the certificate, or give its CA as tls.ca_file for this agent."
        return EgressError(Fault.TLS, f"has a certificate that is not trusted: {error.verify_message}", hint)
    if isinstance(error, ssl.SSLError):
        cause = str(error.reason or "handshake failure").lower().replace("_", " ")
    elif isinstance(error, TimeoutError):
        cause = f"no answer in {origin.timeout_seconds:g} s"
    else:
        cause = os.strerror(error.errno) if error.errno else "the connection was refused or closed"
    if fault is Fault.TLS:
        hint = (
            f"If it serves plain http at a private address, pass {internal_flag(origin.url.host)}; "
            "if it wants a client certificate, set tls.cert_file."
        )
        failed = EgressError(fault, f"failed the TLS handshake: {cause}", hint)
        ended_by_server = "alert" in cause or isinstance(error, ConnectionError)
        return with_date_problem(failed, origin.tls) if ended_by_server else failed
    if origin.proxy:
        return EgressError(fault, f"was not reached through the proxy {origin.proxy.origin}: {cause}", _CHECK_THE_PROXY)
    return EgressError(fault, f"could not be connected to: {cause}", _IS_IT_RUNNING)
