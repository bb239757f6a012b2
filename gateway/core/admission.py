"""Admission: the checks that come before anything is done for a request, whichever way it came in."""

from collections.abc import Mapping
from functools import lru_cache

from gateway.config.settings import Settings
from gateway.core.callers import ANONYMOUS, KEY_HEADER, Caller, Callers
from gateway.core.ratelimit import RateLimiter
from gateway.discovery.agents import Agent, Directory
from gateway.protocol.addresses import Address
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.text import quoted
from gateway.protocol.urls import ip_of
from gateway.telemetry.record import CallRecord

_CLUSTER_NAMES = (".svc", ".svc.cluster.local", ".localhost")


class Admission:
    """The `headers` of a request are a mapping that ignores case."""

    def __init__(self, settings: Settings, directory: Directory, limiter: RateLimiter) -> None:
        self._settings, self._directory, self._limiter = settings, directory, limiter
        self._via = directory.client.via
        self._is_our_host = lru_cache(256)(self._check_host)
        self.callers = Callers(settings)

    async def admit(
        self, headers: Mapping[str, str], name: str, record: CallRecord, key: str | None = None
    ) -> tuple[Caller, Agent]:
        """Who calls which agent, if that is allowed. `name` is the agent as it stands in the gateway's URLs."""
        caller = self.authenticate(headers, key)
        agent = self._directory.lookup(name)
        record.caller, record.agent = caller.name, agent.name
        if caller is not ANONYMOUS:
            await self.authorize(caller, agent)
        return caller, agent

    def authenticate(self, headers: Mapping[str, str], key: str | None = None) -> Caller:
        """`key` stands in for the key header."""
        self.check_origin(headers)
        if "Via" in headers:
            self.check_loop(headers)
        return self.callers.identify(key or headers.get(KEY_HEADER)) if self.callers.keys_in_use else ANONYMOUS

    def check_loop(self, headers: Mapping[str, str]) -> None:
        if any(self._via in value for name, value in headers.items() if name.lower() == "via"):
            hint = "The agent's card or endpoint leads back to this gateway; point it at the agent itself."
            raise GatewayError(Reason.LOOP_DETECTED, "This request has already passed through this gateway.", hint)

    async def authorize(self, caller: Caller, agent: Agent) -> None:
        """Check the caller's scope, and count the request against its rate."""
        if not caller.may_reach(agent.address):
            hint = f"Add the agent to callers.{caller.name}.agents."
            raise GatewayError(Reason.FORBIDDEN, f"The caller {caller.name} may not reach {agent.address}.", hint)
        if caller.rate:
            await self._limiter.spend(caller.rate, "caller", caller.name, f"callers.{caller.name}.rate_limit")

    def check_origin(self, headers: Mapping[str, str]) -> None:
        """Refuse requests from web pages: by their Origin, and by their Host in case of DNS rebinding."""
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
