"""A resolved agent, which is its card with the routes that the card gives, and the steps that lead to one."""

from collections.abc import Sequence
from functools import partial

from gateway.discovery.agents import Agent
from gateway.discovery.endpoints import card_document, read_endpoints
from gateway.discovery.fetch import CardFetch, FetchedCard
from gateway.discovery.steps import Steps
from gateway.protocol.bindings.dialect import Dialect, Version
from gateway.protocol.cards.writing import CardForm
from gateway.protocol.dialects import CALLER_DIALECTS, VERSIONS
from gateway.protocol.operations import Operation
from gateway.protocol.schemas import Json
from gateway.upstream.base import Upstream
from gateway.upstream.compat import with_workarounds
from gateway.upstream.probe import probe
from gateway.upstream.request import Request
from gateway.upstream.route import Route


class Resolution:
    """It holds the card as bytes, because a parsed card can take thirty times as much."""

    __slots__ = (
        "_by_caller",
        "_upstreams",
        "agent",
        "card",
        "expires_at",
        "fetched_at",
        "refresh_at",
        "routes",
        "served",
        "steps",
    )

    def __init__(self, agent: Agent, card: FetchedCard, steps: Steps) -> None:
        """Read the card, with no network. Raises the miss."""
        self.agent, self.card, self.steps = agent, card, steps
        self.routes = [Route(endpoint, steps) for endpoint in read_endpoints(agent, card, steps)]
        self._by_caller = _preferred(self.routes)
        self._upstreams: dict[tuple[Route, Operation, Dialect], Upstream] = {}
        self.fetched_at = self.expires_at = self.refresh_at = 0.0
        self.served: dict[CardForm, tuple[bytes, str]] = {}
        """The body and the ETag of the card as it was rewritten for callers."""

    def document(self) -> Json:
        return card_document(self.agent, self.card)

    def route_for(self, caller: Dialect) -> Route:
        """The route that a caller of this dialect takes."""
        route = self._by_caller[caller]
        if route.findings.probed and route.doubt:  # a probe during a call may have raised it
            self._by_caller = _preferred(self.routes)
            return self._by_caller[caller]
        return route

    def grpc_route_for(self, caller: Dialect) -> Route | None:
        return min((route for route in self.routes if route.endpoint.is_grpc), key=partial(_rank, caller), default=None)

    def routes_in_use(self) -> list[Route]:
        """The routes that calls take, in the card's order."""
        preferred = list(map(self.route_for, CALLER_DIALECTS))
        return [route for route in self.routes if route in preferred]

    def upstream(self, route: Route, request: Request) -> Upstream:
        """The route's transport within the workarounds that this operation needs. They are put together once."""
        key = route, request.operation, request.dialect
        if (upstream := self._upstreams.get(key)) is None:
            upstream = self._upstreams[key] = with_workarounds(*key)
        return upstream

    def replace_routes(self, routes: list[Route]) -> None:
        self.routes, self._by_caller, self._upstreams = routes, _preferred(routes), {}

    def route_like(self, other: Route) -> Route | None:
        """The route to the same URL in the same binding. Its version may differ, if a probe had corrected `other`."""
        place = (other.endpoint.interface.url, other.dialect.binding)
        same = [route for route in self.routes if (route.endpoint.interface.url, route.dialect.binding) == place]
        return max(same, key=lambda route: route.dialect is other.dialect, default=None)

    @property
    def room_for_served_bytes(self) -> int:
        """What the cache sets aside for all the forms of the rewritten card together."""
        return 2 * len(self.card.body) + 2048

    @property
    def provisional(self) -> bool:
        return any(not route.endpoint.interface.certain or route.findings.speaks_a2a is False for route in self.routes)

    async def probe(self, route: Route, versions: Sequence[Version], on_behalf_of: Request | None = None) -> Route:
        """Probe one of the routes, and put the result in its place."""
        found = await probe(route, versions, on_behalf_of)
        self.replace_routes([found if each is route else each for each in self.routes])
        return found

    async def probe_uncertain_version(self) -> None:
        """Probe once for all the interfaces whose version the card leaves uncertain."""
        if uncertain := [route for route in self.routes if not route.endpoint.interface.certain]:
            found = (await self.probe(uncertain[0], VERSIONS)).endpoint.interface
            version, others = found.dialect.version, uncertain[1:]
            self.replace_routes(
                [r.in_version(version, certain=found.certain) if r in others else r for r in self.routes]
            )


async def resolve(fetch: CardFetch, previous: Resolution | None = None, *, with_probe: bool = True) -> Resolution:
    """Fetch the card, read its routes and probe if their version is uncertain. Raises the miss.

    If the card is that of `previous`, what was learnt about its routes is kept.
    """
    card = await fetch.run()
    if previous and not previous.provisional and card.same_as(previous.card):
        previous.card = card
        return previous
    resolution = Resolution(fetch.agent, card, fetch.steps)
    if with_probe:
        await resolution.probe_uncertain_version()
    return resolution


def _preferred(routes: list[Route]) -> dict[Dialect, Route]:
    return {caller: min(routes, key=partial(_rank, caller)) for caller in CALLER_DIALECTS}


def _rank(caller: Dialect, route: Route) -> tuple[int, ...]:
    """Unless it is known not to be A2A, a route over HTTP comes before any over gRPC.

    Among the routes with the least doubt, a caller takes the first that needs no translation. Failing that, it takes
    the first of its own version, and then the first of all.
    """
    is_foreign, theirs = route.findings.speaks_a2a is False, route.dialect
    return is_foreign, route.endpoint.is_grpc, route.doubt, not theirs.agrees_with(caller), theirs.is_03 != caller.is_03
