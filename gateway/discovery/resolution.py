"""A resolved agent: its card, and the routes that the card gives."""

from dataclasses import dataclass, field

from gateway.discovery.agents import Agent
from gateway.discovery.fetch import FetchedCard
from gateway.discovery.probe import probe
from gateway.discovery.routes import Route, Source
from gateway.discovery.steps import Steps
from gateway.protocol.cards.interfaces import usable_interfaces
from gateway.protocol.cards.reading import parse_card
from gateway.protocol.dialects import REST_03, VERSIONS
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.schemas import Json
from gateway.protocol.urls import Url


@dataclass(slots=True, eq=False)
class Resolution:
    """It holds the card as bytes: parsed, a card can take thirty times as much."""

    agent: Agent
    card: FetchedCard
    steps: Steps
    routes: list[Route] = field(default_factory=list)
    by_version: dict[str, Route] = field(default_factory=dict)
    """The route for a caller of each version."""
    hops: tuple[Url, ...] = ()
    """The URL at which the card was asked for, and those to which that redirected."""
    fetched_at: float = 0
    expires_at: float = 0
    refresh_at: float = 0
    served: tuple[str, bytes, str] | None = None
    """The card as last rewritten for callers: base URL, body and ETag."""

    def document(self) -> Json:
        """The card, or with signing keys as much of it as its signature covers."""
        document = parse_card(self.card.body, self.card.where, self.agent.limits)
        return verified(self.agent, document, self.card.where)

    def use(self, routes: list[Route]) -> None:
        self.routes = routes
        # A route that is known not to be A2A, or might corrupt files, is taken only when there is no other.
        ranked = sorted(routes, key=_doubt)
        best = [route for route in ranked if _doubt(route) == _doubt(ranked[0])]
        self.by_version = {v: next((r for r in best if r.dialect.version == v), best[0]) for v in VERSIONS}

    def correct(self, old: Route, new: Route) -> None:
        self.use([new if route is old else route for route in self.routes])

    def route_like(self, other: Route) -> Route | None:
        """The route to the same URL in the same binding. Its version may differ, if a probe had corrected `other`."""
        place = (other.interface.url, other.dialect.binding)
        same = [route for route in self.routes if (route.interface.url, route.dialect.binding) == place]
        return max(same, key=lambda route: route.dialect is other.dialect, default=None)

    @property
    def room_for_served_bytes(self) -> int:
        """What the cache sets aside for the rewritten card."""
        return 2 * len(self.card.body) + 2048

    @property
    def provisional(self) -> bool:
        return any(not route.interface.certain or route.speaks_a2a is False for route in self.routes)

    async def settle_version(self) -> None:
        """Probe once for all the interfaces whose version the card leaves uncertain."""
        doubtful = next((route for route in self.routes if not route.interface.certain), None)
        if doubtful:
            found = await probe(doubtful, VERSIONS, self.steps)
            version, certain = found.dialect.version, found.interface.certain
            others = (r if r.interface.certain else r.in_version(version, certain=certain) for r in self.routes)
            self.use([found if old is doubtful else new for old, new in zip(self.routes, others, strict=True)])


def _doubt(route: Route) -> int:
    if route.speaks_a2a is False:
        return 2
    return int(route.dialect is REST_03 and route.probed and route.bytes_encoding is None)


def resolve_card(agent: Agent, card: FetchedCard, steps: Steps) -> Resolution:
    """What the card alone says, with no network. Raises the miss."""
    resolution, settings = Resolution(agent, card, steps), agent.settings
    document = resolution.document()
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
    source = Source.of(document, card.url, card.zone)
    resolution.use([Route(agent, interface, source) for interface in interfaces])
    for interface in interfaces:
        doubt = "" if interface.certain else ", as a guess: the card leaves the version uncertain"
        steps.add("interface", interface.written, interface.dialect.name + doubt)
    return resolution


def verified(agent: Agent, document: Json, where: str) -> Json:
    if agent.signing_keys is None:
        return document
    from gateway.discovery.signatures import SignatureError, verify  # it loads the cryptography package

    try:
        return verify(document, agent.signing_keys)
    except SignatureError as error:
        detail = f"The card at {where} is not signed by a configured key: {str(error).rstrip('.')}."
        hint = "Have the agent sign its card again, or update signing_keys for this agent."
        raise GatewayError(Reason.SIGNATURE_INVALID, detail, hint, url=where) from error
