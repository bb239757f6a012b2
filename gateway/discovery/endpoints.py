"""The endpoints that a card gives, each with the rules on how it may be called."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gateway.discovery.agents import Agent
from gateway.discovery.fetch import FetchedCard
from gateway.discovery.steps import Steps
from gateway.net.dialer import Origin
from gateway.net.policy import Zone
from gateway.protocol.bindings.dialect import Dialect, Version
from gateway.protocol.cards.interfaces import Interface, declared_interfaces, usable_interfaces
from gateway.protocol.cards.reading import field, flag, parse_card
from gateway.protocol.cards.security import CLIENT_CERTIFICATE, read_requirements, read_schemes
from gateway.protocol.dialects import CALLER_DIALECTS, dialect_of
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.schemas import Json
from gateway.protocol.urls import Url
from gateway.protocol.versions import major_minor, spoken_as

QUERY_CREDENTIAL = "(query)"
"""This stands in for a header name when a configured endpoint has a key in its query, as with Azure Functions."""


class CardFacts(NamedTuple):
    """What the endpoints of one card have in common."""

    url: Url | None
    zone: Zone
    credential_headers: frozenset[str]
    credential_parameters: frozenset[str]
    required_credentials: tuple[frozenset[str], ...]
    """The card's alternative security requirements. Each names its credentials as `Scheme.carrier` does."""
    version: str | None
    """The card's own `protocolVersion`, as major.minor."""
    streams: bool
    offers_10: bool

    @classmethod
    def of(cls, document: Json, card: FetchedCard) -> "CardFacts":
        schemes = read_schemes(document)
        keys = [scheme.fields for scheme in schemes.values() if scheme.kind == "apiKey"]
        required = (
            frozenset(schemes[name].carrier or QUERY_CREDENTIAL for name in names if name in schemes)
            for names in read_requirements(document)
        )
        return cls(
            card.url,
            card.zone,
            frozenset(key["name"].lower() for key in keys if key["location"] == "header"),
            frozenset(key["name"] for key in keys if key["location"] == "query"),
            tuple(set(required)),
            major_minor(field(document, "protocolVersion")),
            bool(flag(field(document, "capabilities"), "streaming")),
            any(spoken_as(entry.version) == "1.0" for entry in declared_interfaces(document)),
        )


@dataclass(frozen=True, eq=False)
class Endpoint:
    """One interface of an agent."""

    agent: Agent
    interface: Interface
    card: CardFacts

    @cached_property
    def dialect(self) -> Dialect:
        return self.interface.dialect

    @property
    def is_grpc(self) -> bool:
        return self.dialect.binding == "grpc"

    @cached_property
    def verbatim_callers(self) -> frozenset[Dialect]:
        """The dialects whose requests and answers pass as they came, without translation."""
        return frozenset(() if self.agent.settings.normalize else filter(self.dialect.agrees_with, CALLER_DIALECTS))

    @cached_property
    def trusted(self) -> bool:
        """Whether the agent's credentials may be sent to this endpoint."""
        return self.agent.trusts(self.interface.url)

    @cached_property
    def origin(self) -> Origin:
        agent = self.agent
        policy = agent.policy if agent.settings.endpoint else agent.policy.after(self.card.zone)
        url = self.interface.url
        # A gRPC address with no scheme may turn out to need TLS, and then it needs the proxy too.
        dialled = url._replace(scheme="https") if self.is_grpc else url
        return agent.origin(dialled, policy, self.trusted)._replace(url=url)

    @cached_property
    def injected_credentials(self) -> frozenset[str]:
        """The credentials that the gateway adds to each call, named as `Scheme.carrier` names them."""
        settings, url = self.agent.settings, self.interface.url
        others: dict[str, object] = {
            CLIENT_CERTIFICATE: settings.tls.cert_file,
            "authorization": settings.endpoint and url.userinfo,
            QUERY_CREDENTIAL: settings.endpoint and url.query,
        }
        return self.agent.credentials.header_names | {name for name, value in others.items() if value}

    def in_version(self, version: Version, certain: bool) -> "Endpoint":
        interface = replace(self.interface, dialect=dialect_of(self.dialect.binding, version), certain=certain)
        return self if interface == self.interface else Endpoint(self.agent, interface, self.card)

    def at(self, path: str) -> "Endpoint":
        """A copy for use in messages, which names the URL with this path on the same host."""
        base = self.interface.url.path
        if path in (base, base or "/"):
            return self
        written = str(self.interface.url._replace(path=path, query="", userinfo=""))
        return replace(self, interface=replace(self.interface, written=written))

    def same_target(self, other: "Endpoint") -> bool:
        ours, theirs = self.interface, other.interface
        return (ours.url, ours.dialect, ours.tenant) == (theirs.url, theirs.dialect, theirs.tenant)

    async def check_address(self) -> None:
        """Check DNS and the address policy without connecting. Raises `blocked`, or EgressError if DNS fails."""
        dialer = self.agent.directory.client.dialer
        await dialer.allowed(await dialer.with_scheme_by_policy(self.origin) if self.is_grpc else self.origin)


def read_endpoints(agent: Agent, card: FetchedCard, steps: Steps) -> list[Endpoint]:
    """The usable endpoints of a card, best first. Raises the miss."""
    document, settings = card_document(agent, card), agent.settings
    if agent.signing_keys:
        steps.add("verify", card.where, "the signature is valid")
    interfaces = usable_interfaces(
        document,
        card.where,
        card.url,
        use_card_origin=settings.use_card_origin,
        endpoint=settings.endpoint,
        dialect=settings.dialect,
    )
    for interface in interfaces:
        doubt = "" if interface.certain else ", as a guess: the card leaves the version uncertain"
        steps.add("interface", interface.written, interface.dialect.name + doubt)
    facts = CardFacts.of(document, card)
    return [Endpoint(agent, interface, facts) for interface in interfaces]


def card_document(agent: Agent, card: FetchedCard) -> Json:
    """The parsed card or, with signing keys, as much of it as its signature covers."""
    return verified(agent, parse_card(card.body, card.where, agent.limits), card.where)


def verified(agent: Agent, document: Json, where: str) -> Json:
    if agent.signing_keys is None:
        return document
    from gateway.discovery.signatures import SignatureError, verify  # it loads the cryptography package

    try:
        return verify(document, agent.signing_keys)
    except SignatureError as error:
        detail = f"The card at {where} is not signed by a configured key: {error}."
        hint = "Have the agent sign its card again, or update signing_keys for this agent."
        raise GatewayError(Reason.SIGNATURE_INVALID, detail, hint, url=where) from error
