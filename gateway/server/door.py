"""Who may call: the checks that come before anything is done for a request."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from aiohttp import web

from gateway.config.patterns import Pattern
from gateway.config.settings import Settings
from gateway.config.values import Rate
from gateway.protocol.addresses import Address
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.text import quoted
from gateway.protocol.urls import Url, ip_of

KEY_HEADER = "A2A-Gateway-Key"
_CLUSTER_NAMES = (".svc", ".svc.cluster.local", ".localhost")


@dataclass(frozen=True, slots=True, eq=False)
class Caller:
    name: str = ""
    """Empty for a caller with no key."""
    hosts: tuple[Pattern, ...] | None = None
    names: tuple[Pattern, ...] = ()
    """Configured names in its scope. They stand for one agent each, not for a host of that name."""
    rate: Rate | None = None
    rest03_bytes: BytesEncoding | None = None

    def may_reach(self, address: Address) -> bool:
        return self.hosts is None or _is_in_scope(self, address)

    def may_see(self, agent_name: str) -> bool:
        try:
            return self.may_reach(Address.parse(agent_name))
        except ValueError:
            return self.hosts is None

    def require(self, address: Address) -> None:
        if not self.may_reach(address):
            hint = f"Add the agent to callers.{self.name}.agents."
            raise GatewayError(Reason.FORBIDDEN, f"The caller {self.name} may not reach {address}.", hint)


ANONYMOUS = Caller()


@lru_cache(4096)
def _is_in_scope(caller: Caller, address: Address) -> bool:
    return any(name.names(address) for name in caller.names) or any(host.covers(address) for host in caller.hosts or ())


class Door:
    def __init__(self, settings: Settings, via: str) -> None:
        self._settings, self._via = settings, via
        located = {pattern for pattern, agent in settings.agents.items() if agent.is_located}
        self._callers = {
            _digest(caller.key.get_secret_value()): Caller(
                name,
                caller.agents and tuple(pattern for pattern in caller.agents if pattern not in located),
                tuple(located.intersection(caller.agents or ())),
                caller.rate_limit,
                caller.rest03_bytes,
            )
            for name, caller in settings.callers.items()
        }
        self.keys_in_use = bool(self._callers)
        self.callers_of = lru_cache(4096)(self._callers_of)
        self._is_our_host = lru_cache(256)(self._check_host)

    def admit(self, headers: Mapping[str, str], key: str | None = None) -> Caller:
        self.check_origin(headers)
        if "Via" in headers and any(self._via in value for name, value in headers.items() if name.lower() == "via"):
            hint = "The agent's card or endpoint leads back to this gateway; point it at the agent itself."
            raise GatewayError(Reason.LOOP_DETECTED, "This request has already passed through this gateway.", hint)
        if not self.keys_in_use:
            return ANONYMOUS
        caller = self.identify(key or headers.get(KEY_HEADER))
        if caller is ANONYMOUS and not self._settings.allow_anonymous:
            raise _unauthenticated("The request has no key.")
        return caller

    def identify(self, key: str | None) -> Caller:
        """A wrong key is refused even where none is needed."""
        if not key or not self.keys_in_use:
            return ANONYMOUS
        # Looking up a digest leaks nothing of a key by its timing.
        if caller := self._callers.get(_digest(key.strip())):
            return caller
        raise _unauthenticated("The key is not that of any caller.")

    def check_origin(self, headers: Mapping[str, str]) -> None:
        """Keep web pages out: by their Origin, and by Host where they have had their name resolve to us."""
        host = headers.get("Host", "")
        if not self._is_our_host(host):
            hint = "If that is this gateway's name, set public_url or add it to allowed_hosts."
            raise GatewayError(Reason.FORBIDDEN, f"The Host {quoted(host)} is not one of this gateway's.", hint)
        if "Origin" in headers:
            public = self._settings.public_url
            origin = headers["Origin"].lower()
            foreign = origin.partition("://")[2] != host.lower() and not (public and origin == public.origin)
        else:
            # An image or a script tag sends no Origin. A link that a person follows is fine.
            foreign = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
            foreign = foreign and headers.get("Sec-Fetch-Dest") != "document"
        if foreign:
            hint = "Call it from a server or a command line, or from the gateway's own pages."
            raise GatewayError(Reason.FORBIDDEN, "A web page on another origin cannot use the gateway.", hint)

    def _callers_of(self, address: Address) -> frozenset[str]:
        """The names of the callers that may reach an agent. The empty name stands for those with no key."""
        names = {caller.name for caller in self._callers.values() if caller.may_reach(address)}
        return frozenset(names | {""} if self._settings.allow_anonymous or not self.keys_in_use else names)

    def agent_url(self, request: web.BaseRequest, address: Address) -> str:
        return f"{self.base_url(request)}/agents/{address.segment}"

    def base_url(self, request: web.BaseRequest) -> str:
        """This gateway's address, as the caller knows it."""
        if public := self._settings.public_url:
            return public.origin + public.path.rstrip("/")
        headers = request.headers
        scheme, host = "http", headers.get("Host") or request.host
        if self._settings.trusted_proxies and self._is_proxy(request.remote or ""):
            lines = [headers.getall(f"X-Forwarded-{what}", [""])[-1] for what in ("Proto", "Host")]
            said = [line.split(",")[-1].strip() for line in lines]
            with suppress(ValueError):
                return Url.parse(f"{said[0].lower() or scheme}://{said[1] or host}").origin
        return f"{scheme}://{host}"

    def client_ip(self, request: web.BaseRequest) -> str:
        """The nearest address that is not a trusted proxy's. Anything further left is the client's own claim."""
        claimed = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
        client = request.remote or ""
        while claimed and self._is_proxy(client) and (ip := ip_of(claimed.pop().strip())):
            client = str(ip)
        return client

    def _is_proxy(self, address: str) -> bool:
        return any(pattern.covers_host(address) for pattern in self._settings.trusted_proxies)

    def _check_host(self, header: str) -> bool:
        if not header:
            return True  # HTTP/1.0; no browser does that
        try:
            address = Address.parse(header)
        except ValueError:
            return False
        host, settings = address.host, self._settings
        return "/" not in header and bool(
            "." not in host
            or ip_of(host)
            or host.endswith(_CLUSTER_NAMES)
            or (settings.public_url and host == settings.public_url.host)
            or any(pattern.covers_host(host) for pattern in settings.allowed_hosts)
        )


def _digest(key: str) -> bytes:
    return hashlib.blake2s(key.encode(errors="replace")).digest()


def _unauthenticated(detail: str) -> GatewayError:
    return GatewayError(Reason.UNAUTHENTICATED, detail, f"Send a caller's key in the header {KEY_HEADER}.")
