"""The card cache: one fetch at a time for each agent, refreshed in the background, healed when a route fails."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from cachetools import Cache, LRUCache, TTLCache

from gateway.discovery.agents import Agent, Directory
from gateway.discovery.fetch import CardFetch
from gateway.discovery.probe import probe
from gateway.discovery.resolution import Resolution, resolve_card
from gateway.discovery.retained import RetainedCard
from gateway.discovery.routes import Route
from gateway.discovery.steps import Steps
from gateway.protocol.dialects import VERSIONS
from gateway.protocol.errors import GatewayError, Reason
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics

MISS_SECONDS = 5
HEAL_SECONDS = 5
STALE_SECONDS = 3600
RELOAD_WAIT_SECONDS = 1
_REMEMBERED_MISSES = 4096
_ROUTE_BYTES = 2048


class Miss(NamedTuple):
    error: GatewayError
    steps: Steps


def _size(resolution: Resolution | RetainedCard) -> int:
    """The card, its rewritten form, its headers and its routes."""
    if isinstance(resolution, RetainedCard):
        return resolution.size_bytes
    card = resolution.card
    fetched = len(card.body) + sum(map(len, card.cache_headers.values()))
    return fetched + resolution.room_for_served_bytes + _ROUTE_BYTES * len(resolution.routes)


class Resolver:
    def __init__(
        self, directory: Directory, metrics: Metrics, log: Log, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._metrics, self._log, self._clock = metrics, log, clock
        self._flights = directory.client.flights
        self._limits = directory.settings.limits
        self._lookups = metrics.cache_lookups
        self._cards: LRUCache[str, Resolution | RetainedCard] = LRUCache(self._limits.card_cache_bytes, _size)
        # Apart from the cards, so that a flood of wrong names cannot push those out.
        self._misses: TTLCache[str, Miss] = TTLCache(_REMEMBERED_MISSES, MISS_SECONDS, clock)
        self._healed: TTLCache[str, bool] = TTLCache(_REMEMBERED_MISSES, HEAL_SECONDS, clock)
        self._keeps: dict[str, bool] = {}
        """For each fetch under way, whether its result is still wanted in the cache."""

    def inherit(self, previous: "Resolver") -> None:
        """Take over the cards from before a reload. Each is checked against the new settings when it is next used."""
        now = self._clock()
        for name, entry in previous._entries():
            if (size := _size(entry)) <= self._cards.maxsize:
                self._cards[name] = entry if isinstance(entry, RetainedCard) else RetainedCard.of(entry, now, size)

    def cached(self, agent: Agent) -> Resolution | None:
        """What can be had without waiting. Raises a remembered miss. After None, call `fetch`."""
        try:
            resolution = self._cards[agent.name]
        except KeyError:
            if miss := self._misses.get(agent.name):
                self._lookups["negative"] += 1
                raise miss.error.without_traceback() from None
        else:
            now = self._clock()
            if now < resolution.expires_at and isinstance(resolution, Resolution):
                self._lookups["hit"] += 1
                return resolution
            if now >= resolution.expires_at + STALE_SECONDS:
                del self._cards[agent.name]
            elif isinstance(resolution, Resolution) and (self, agent.name, "restore") not in self._flights:
                self._lookups["stale"] += 1
                if now >= resolution.refresh_at:
                    self._flights.start((self, agent.name), lambda: self._refresh(agent))
                return resolution
        self._lookups["miss"] += 1
        return None

    async def fetch(self, agent: Agent) -> Resolution:
        restoring = (self, agent.name, "restore")
        if isinstance(self._cards.get(agent.name), RetainedCard) or restoring in self._flights:
            return await self._flights.join(restoring, lambda: self._restore(agent))
        key = (self, agent.name)
        # A fetch outlives its caller, so the limit on calls does not bound these.
        if key not in self._flights and len(self._flights) >= self._limits.max_calls:
            detail, hint = "Too many cards are being fetched at once.", "Try again shortly, or raise limits.max_calls."
            raise GatewayError(Reason.OVERLOADED, detail, hint, retry_after=1)
        return await self._flights.join(key, lambda: self._refresh(agent))

    async def resolve(self, agent: Agent) -> Resolution:
        return self.cached(agent) or await self.fetch(agent)

    async def heal(self, failed: Route, version: str, headers: bytes) -> Route:
        """The route for a caller of `version`, after looking again at one on which a call did not start."""
        agent = failed.agent
        key = (self, agent.name, "heal")
        if key in self._flights or agent.name not in self._healed:
            return (await self._flights.join(key, lambda: self._heal(failed, headers))).by_version[version]
        return (self.peek(agent.name) or await self.resolve(agent)).by_version[version]

    async def learn_bytes_encoding(self, resolution: Resolution, route: Route, headers: bytes) -> None:
        """Probe a rest-0.3 route, once for each card, unless the probe got no telling answer."""

        async def ask() -> None:
            await probe(route, ["0.3"], resolution.steps, headers)
            resolution.use(resolution.routes)

        if not route.speaks_a2a:
            await self._flights.join(route, ask)

    def peek(self, name: str) -> Resolution | None:
        entry = self._cards.get(name)
        return entry if isinstance(entry, Resolution) else None

    def remembered_miss(self, name: str) -> Miss | None:
        return self._misses.get(name)

    def known(self) -> dict[str, Resolution]:
        return {name: entry for name, entry in self._entries() if isinstance(entry, Resolution)}

    def forget(self, name: str) -> None:
        for cache in (self._cards, self._misses, self._healed):
            cache.pop(name, None)
        if name in self._keeps:
            self._keeps[name] = False

    def _entries(self) -> list[tuple[str, Resolution | RetainedCard]]:
        # The base class reads an entry without marking it as used.
        return [(name, Cache.__getitem__(self._cards, name)) for name in self._cards]

    def _store(self, name: str, resolution: Resolution) -> None:
        self._cards.pop(name, None)
        self._misses.pop(name, None)
        if _size(resolution) <= self._cards.maxsize:
            self._cards[name] = resolution

    async def _restore(self, agent: Agent) -> Resolution:
        """Revalidate a card on its first use after a reload. The retained card serves if its host is slow or down."""
        key, retained = (self, agent.name), self._cards.get(agent.name)
        restored = await retained.restore(agent) if isinstance(retained, RetainedCard) else None
        # The entry may have been forgotten or evicted in the meantime.
        if self._cards.pop(agent.name, None) is None or restored is None:
            return await self._flights.join(key, lambda: self._refresh(agent))
        self._store(agent.name, restored)
        try:
            async with asyncio.timeout(RELOAD_WAIT_SECONDS):
                return await self._flights.join(key, lambda: self._refresh(agent))
        except TimeoutError:
            return restored

    async def _heal(self, failed: Route, headers: bytes) -> Resolution:
        try:
            resolution = await self.fetch(failed.agent)
            if route := resolution.route_like(failed):
                own = route.dialect.version
                others = [] if failed.agent.settings.dialect else [version for version in VERSIONS if version != own]
                resolution.correct(route, await probe(route, [own, *others], resolution.steps, headers))
            return resolution
        finally:
            self._healed[failed.agent.name] = True

    async def _refresh(self, agent: Agent) -> Resolution:
        self._keeps[agent.name] = True
        try:
            return await self._fetch_and_store(agent)
        finally:
            if not self._keeps.pop(agent.name):
                self.forget(agent.name)

    async def _fetch_and_store(self, agent: Agent) -> Resolution:
        old, steps, started = self.peek(agent.name), Steps(), time.perf_counter()
        try:
            search = CardFetch(agent, steps, old.card if old else None)
            card = await search.run()
            seconds = time.perf_counter() - started
            outcome = "not_modified" if old and card.body is old.card.body else "ok"
            same = old and (card.body, card.url, card.zone) == (old.card.body, old.card.url, old.card.zone)
            if old and same and not old.provisional:
                resolution, old.card = old, card
            else:
                resolution = resolve_card(agent, card, steps)
                await resolution.settle_version()
        except GatewayError as error:
            self._metrics.count_fetch(error.reason, time.perf_counter() - started)
            return self._failed(agent, old, Miss(error.without_traceback(), steps))
        self._metrics.count_fetch(outcome, seconds)
        resolution.hops = tuple(search.answers[-1].hops) if search.answers else ()
        resolution.fetched_at = self._clock()
        resolution.expires_at = resolution.refresh_at = resolution.fetched_at + card.lifetime_seconds
        self._store(agent.name, resolution)
        return resolution

    def _failed(self, agent: Agent, old: Resolution | None, miss: Miss) -> Resolution:
        error = miss.error
        if old and error.transient:
            old.refresh_at = self._clock() + MISS_SECONDS
            kind = (agent.name, "refresh")
            self._log.failure("card kept", kind, agent=agent.name, reason=error.reason.value, message=error.message)
            return old
        self._cards.pop(agent.name, None)
        if error.reason is not Reason.OVERLOADED:
            self._misses[agent.name] = miss
        raise error.without_traceback()
