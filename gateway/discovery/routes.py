"""A route: one interface of an agent, ready to be called."""

from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, NamedTuple

from gateway.discovery.agents import Agent
from gateway.net.basic import basic_line
from gateway.net.errors import EgressError
from gateway.net.policy import Policy, Zone
from gateway.net.response import Response
from gateway.protocol.bindings.dialect import Outgoing, Version
from gateway.protocol.cards.interfaces import ORIGIN_HINT, Interface
from gateway.protocol.cards.security import CLIENT_CERTIFICATE, read_requirements, read_schemes
from gateway.protocol.dialects import dialect_of
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.operations import Operation
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.schemas import Json
from gateway.protocol.urls import Url
from gateway.runtime.budget import Lease

# The JS SDK 1.x refuses application/a2a+json in JSON-RPC, and a POST with no type even when it has no body.
_CONTENT = b"Content-Type: application/json\r\nAccept: %b\r\nA2A-Version: %b\r\n"


class Source(NamedTuple):
    """What the routes of one card have in common."""

    card_url: Url | None
    zone: Zone
    credential_headers: frozenset[str]
    credential_parameters: frozenset[str]
    requires_credentials: bool
    """Every alternative in the card's security requirements names a scheme."""

    @classmethod
    def of(cls, card: Json, card_url: Url | None, zone: Zone) -> "Source":
        schemes, alternatives = read_schemes(card), read_requirements(card)
        keys = [scheme.fields for scheme in schemes.values() if scheme.kind == "apiKey"]
        headers = frozenset(key["name"].lower() for key in keys if key["location"] == "header")
        parameters = frozenset(key["name"] for key in keys if key["location"] == "query")
        # A client certificate ends at the gateway, so it says nothing about the caller.
        personal = {name for name, scheme in schemes.items() if scheme.carrier != CLIENT_CERTIFICATE}
        required = bool(alternatives) and all(personal.intersection(names) for names in alternatives)
        return cls(card_url, zone, headers, parameters, required)


class Reply(NamedTuple):
    """What came of a probe's request in one dialect."""

    speaks_a2a: bool | None
    """None if it left that open."""
    said: str
    status: int = 0
    error: EgressError | GatewayError | None = None
    """Why there was no answer at all."""


class Route:
    __slots__ = (
        "_lines",
        "_login",
        "_path",
        "_query",
        "agent",
        "bytes_encoding",
        "dialect",
        "has_served",
        "header_rules",
        "interface",
        "pool",
        "probed",
        "replies",
        "source",
        "speaks_a2a",
        "tenant",
        "trusted",
    )

    def __init__(self, agent: Agent, interface: Interface, source: Source) -> None:
        self.agent, self.interface, self.source, self.dialect = agent, interface, source, interface.dialect
        url = interface.url
        self.trusted = agent.trusts(url)
        """Whether credentials may go there."""
        policy: Policy = agent.policy if agent.settings.endpoint else agent.policy.after(source.zone)
        self.pool = agent.pool(url, policy, self.trusted)
        self._path = url.path.rstrip("/") if self.dialect.binding == "rest" else url.path or "/"
        self._query = url.query
        version = self.dialect.version.encode()
        self._lines = (_CONTENT % (b"application/json, */*", version), _CONTENT % (b"text/event-stream, */*", version))
        self._login = basic_line(url.userinfo)
        self.tenant = "" if self.dialect.is_03 else interface.tenant
        self.has_served = self.probed = False
        self.speaks_a2a: bool | None = None
        """What the last probe showed; None if it left that open."""
        self.replies: tuple[Reply, ...] = ()
        """What the last probe was told, in each version that it tried."""
        self.bytes_encoding: BytesEncoding | None = agent.settings.rest03_bytes
        self.header_rules: Any = None
        """UnknownField here for `relay.headers`, which works them out on the first call."""

    def in_version(self, version: Version, *, certain: bool = True) -> "Route":
        interface = replace(self.interface, dialect=dialect_of(self.dialect.binding, version), certain=certain)
        return self if interface == self.interface else Route(self.agent, interface, self.source)

    def same_target(self, other: "Route") -> bool:
        ours, theirs = self.interface, other.interface
        return (ours.url, ours.dialect, ours.tenant) == (theirs.url, theirs.dialect, theirs.tenant)

    @property
    def injected_credentials(self) -> frozenset[str]:
        """The credentials that the gateway adds to each call, named as `Scheme.carrier` names them."""
        settings = self.agent.settings
        extras: dict[str, object] = {
            CLIENT_CERTIFICATE: settings.tls.cert_file,
            "authorization": settings.endpoint and self._login,
        }
        extras["(query)"] = settings.endpoint and self._query  # as in the keys of Azure Functions
        return self.agent.credentials.header_names | {name for name, held in extras.items() if held}

    @property
    def origin_hint(self) -> str:
        """Advice for an endpoint that cannot be reached, if it is not where the card was found."""
        card_url = self.source.card_url
        if card_url is None or card_url.origin == self.interface.url.origin or self.agent.settings.endpoint:
            return ""
        return f" If the card names the wrong address, {ORIGIN_HINT}."

    def with_origin_hint(self, error: GatewayError) -> GatewayError:
        if error.reason is not Reason.BLOCKED:
            return error
        hint = (error.hint + self.origin_hint).strip()
        return GatewayError(error.reason, f"The endpoint {error.detail}", hint, url=self.interface.written)

    def not_a2a(self, happened: str) -> GatewayError:
        url = self.interface.written
        hint = "Put the URL of the A2A server in the card, or set endpoint and dialect for this agent."
        detail = f"The endpoint {url}, declared as {self.dialect.name}, {happened}."
        return GatewayError(Reason.ENDPOINT_NOT_A2A, detail, hint + self.origin_hint, url=url)

    def withheld(self, what: str) -> GatewayError:
        agent, url = self.agent, self.interface.url
        detail = f"The card of {agent.name} leads to {self.interface.written}, on another host, so {what} was not sent."
        hint = f"If that host is the agent's own, pass {agent.trust_flag(url)} (setting: trusted_hosts)."
        return GatewayError(Reason.CREDENTIALS_WITHHELD, detail, hint, url=self.interface.written)

    def send(
        self, operation: Operation, outgoing: Outgoing, headers: bytes, lease: Lease, seconds: float, client: str = ""
    ) -> Coroutine[Any, Any, Response]:
        """The request, with the configured credentials if they may go there. `headers` are whole lines."""
        verb, path, query, body = outgoing.verb, outgoing.path, outgoing.query, outgoing.body
        agent, streams = self.agent, operation.streams
        if self._query:
            query = f"{self._query}&{query}" if query else self._query
        target = f"{self._path}{path}?{query}" if query else self._path + path
        headers = self._lines[streams] + headers
        response = Response(lease, agent.limits.max_body_bytes, streams)
        if self.trusted:
            headers += agent.credentials.call_lines
            if agent.credentials.tokens:
                return self._send_with_token(verb, target, headers, body, response, seconds, operation, client)
        if self._login and b"\nauthorization:" not in headers.lower():
            headers += self._login
        return self.pool.request(verb, target, headers, body, response, seconds, operation.reads_only, client)

    async def _send_with_token(
        self,
        verb: str,
        target: str,
        headers: bytes,
        body: bytes,
        response: Response,
        seconds: float,
        op: Operation,
        client: str,
    ) -> Response:
        tokens = self.agent.credentials.tokens
        assert tokens
        line = await tokens.line()
        await self.pool.request(verb, target, headers + line, body, response, seconds, op.reads_only, client)
        if response.status == 401:
            tokens.reject(line)
        return response
