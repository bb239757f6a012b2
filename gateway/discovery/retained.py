"""What a reload retains of a cached card, and whether the new settings would have accepted that card."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from gateway.config.settings import AgentSettings
from gateway.discovery.agents import Agent, rules_differ
from gateway.discovery.fetch import FetchedCard, card_urls
from gateway.discovery.resolution import Resolution, resolve_card
from gateway.discovery.routes import Route
from gateway.discovery.steps import Steps
from gateway.net.errors import EgressError
from gateway.net.policy import Policy, Zone
from gateway.protocol.cards.interfaces import Interface
from gateway.protocol.errors import GatewayError
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.urls import Url


class _Findings(NamedTuple):
    """What probes and calls have shown about one route."""

    interface: Interface
    bytes_encoding: BytesEncoding | None
    probed: bool
    speaks_a2a: bool | None
    has_served: bool

    @classmethod
    def of(cls, route: Route) -> Self:
        return cls(route.interface, route.bytes_encoding, route.probed, route.speaks_a2a, route.has_served)

    def applied_to(self, route: Route) -> Route:
        route = route.in_version(self.interface.dialect.version, certain=self.interface.certain)
        route.bytes_encoding, route.probed, route.speaks_a2a = self.bytes_encoding, self.probed, self.speaks_a2a
        route.has_served = self.has_served
        return route


@dataclass(slots=True, eq=False)
class RetainedCard:
    """A cache entry from before a reload. It refers to no agent or route, so that the old settings can be freed."""

    card: FetchedCard
    hops: tuple[Url, ...]
    steps: Steps
    findings: list[_Findings]
    location: tuple[object, ...]
    routing: tuple[object, ...]
    policy: Policy
    fetched_at: float
    expires_at: float
    size_bytes: int

    @classmethod
    def of(cls, resolution: Resolution, now: float, size_bytes: int) -> Self:
        """The card expires now at the latest, so that its next use revalidates it."""
        agent = resolution.agent
        return cls(
            card=resolution.card,
            hops=resolution.hops,
            steps=resolution.steps,
            findings=[_Findings.of(route) for route in resolution.routes],
            location=_location(agent.settings),
            routing=_routing(agent.settings),
            policy=agent.policy,
            fetched_at=resolution.fetched_at,
            expires_at=min(resolution.expires_at, now),
            size_bytes=size_bytes,
        )

    async def restore(self, agent: Agent) -> Resolution | None:
        """Resolve the card under the agent's new settings. The result is None if they refuse it or look elsewhere."""
        too_large = len(self.card.body) > agent.limits.max_card_bytes
        if agent.refusal or too_large or _location(agent.settings) != self.location:
            return None
        steps = Steps()
        steps.add("reload", self.card.where, "the cached card was kept")
        try:
            if not await self._is_reachable_by(agent):
                return None
            resolution = resolve_card(agent, self.card, steps)
        except (EgressError, GatewayError):
            return None
        before, after = ([_target(each.interface) for each in routes] for routes in (self.findings, resolution.routes))
        if (before, self.routing) == (after, _routing(agent.settings)):
            resolution.steps = self.steps
            resolution.use([found.applied_to(r) for found, r in zip(self.findings, resolution.routes, strict=True)])
        else:
            await resolution.settle_version()
        resolution.hops, resolution.fetched_at = self.hops, self.fetched_at
        resolution.expires_at = resolution.refresh_at = self.expires_at
        return resolution

    async def _is_reachable_by(self, agent: Agent) -> bool:
        """Check each URL on the way to the card against the address policy, without connecting. Raises `blocked`."""
        if not any(rules_differ(self.policy, agent.policy, url.host) for url in self.hops):
            return True
        if self.hops[0] not in await card_urls(agent):  # `internal` also chooses between http and https.
            return False
        zone = Zone.PRIVATE
        for url in self.hops:
            origin = agent.pool(url, agent.policy.after(zone), agent.trusts(url)).origin
            zones = await agent.directory.client.dialer.allowed(origin)
            zone = Zone.PUBLIC if Zone.PUBLIC in zones.values() else Zone.PRIVATE
        return zone is self.card.zone


def _location(settings: AgentSettings) -> tuple[object, ...]:
    """These settings say where the card comes from."""
    return settings.card_file, settings.card_url or settings.url


def _routing(settings: AgentSettings) -> tuple[object, ...]:
    """These settings override what the card or a probe says about a route."""
    return settings.endpoint, settings.dialect, settings.use_card_origin, settings.rest03_bytes


def _target(interface: Interface) -> tuple[object, ...]:
    return interface.url, interface.dialect.binding, interface.tenant
