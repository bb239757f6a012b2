"""What a reload retains of a cached card, and whether the new settings would have accepted that card."""

from dataclasses import dataclass
from typing import Self

from gateway.config.settings import AgentSettings
from gateway.discovery.agents import Agent, rules_differ
from gateway.discovery.fetch import FetchedCard, card_urls
from gateway.discovery.steps import Steps
from gateway.net.errors import EgressError
from gateway.net.policy import Policy, Zone
from gateway.protocol.cards.interfaces import Interface
from gateway.protocol.errors import GatewayError
from gateway.upstream.resolution import Resolution
from gateway.upstream.route import Findings, Route


@dataclass(slots=True, eq=False)
class RetainedCard:
    """A cache entry from before a reload. It refers to no agent or route, so that the old settings can be freed."""

    card: FetchedCard
    steps: Steps
    routes: list[tuple[Interface, Findings]]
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
            steps=resolution.steps,
            routes=[(route.endpoint.interface, route.findings.without_replies()) for route in resolution.routes],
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
            resolution = Resolution(agent, self.card, steps)
        except (EgressError, GatewayError):
            return None
        before = [_target(interface) for interface, _ in self.routes]
        after = [_target(route.endpoint.interface) for route in resolution.routes]
        if (before, self.routing) == (after, _routing(agent.settings)):
            steps[:] = self.steps
            resolution.replace_routes(
                [_as_before(route, *old) for route, old in zip(resolution.routes, self.routes, strict=True)]
            )
        else:
            await resolution.probe_uncertain_version()
        resolution.fetched_at = self.fetched_at
        resolution.expires_at = resolution.refresh_at = self.expires_at
        return resolution

    async def _is_reachable_by(self, agent: Agent) -> bool:
        """Check each URL on the way to the card against the address policy, without connecting. Raises `blocked`."""
        if not any(rules_differ(self.policy, agent.policy, url.host) for url in self.card.hops):
            return True
        if self.card.hops[0] not in await card_urls(agent):  # `internal` also chooses between http and https.
            return False
        zone = Zone.PRIVATE
        for url in self.card.hops:
            origin = agent.origin(url, agent.policy.after(zone), agent.trusts(url))
            zones = await agent.directory.client.dialer.allowed(origin)
            zone = Zone.PUBLIC if Zone.PUBLIC in zones.values() else Zone.PRIVATE
        return zone is self.card.zone


def _as_before(route: Route, interface: Interface, findings: Findings) -> Route:
    route = route.in_version(interface.dialect.version, certain=interface.certain)
    route.findings = findings
    return route


def _location(settings: AgentSettings) -> tuple[object, ...]:
    """These settings say where the card comes from."""
    return settings.card_file, settings.card_url or settings.url


def _routing(settings: AgentSettings) -> tuple[object, ...]:
    """These settings override what the card or a probe says about a route."""
    return settings.endpoint, settings.dialect, settings.use_card_origin, settings.rest03_bytes


def _target(interface: Interface) -> tuple[object, ...]:
    return interface.url, interface.dialect.binding, interface.tenant
