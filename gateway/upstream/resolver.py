"""The cache of resolved agents. Each has one fetch at a time, and an expired card is refreshed in the background."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from cachetools import Cache, LRUCache, TTLCache

from gateway.discovery.agents import Agent, Directory
from gateway.discovery.fetch import CardFetch
from gateway.discovery.steps import Steps
from gateway.protocol.dialects import VERSIONS
from gateway.protocol.errors import GatewayError, Reason
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics
from gateway.upstream.request import Request
from gateway.upstream.resolution import Resolution, resolve
from gateway.upstream.retained import RetainedCard
from gateway.upstream.route import Route

MISS_SECONDS = 5
RE_RESOLVE_SECONDS = 5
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
        self._re_resolved: TTLCache[str, bool] = TTLCache(_REMEMBERED_MISSES, RE_RESOLVE_SECONDS, clock)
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

    async def re_resolve(self, failed: Route, request: Request) -> Resolution:
        """Fetch the card again, and probe the route on which `request` did not start. This is rate-limited."""
        agent = failed.endpoint.agent
        key = (self, agent.name, "re-resolve")
        if key in self._flights or agent.name not in self._re_resolved:
            return await self._flights.join(key, lambda: self._re_resolve(failed, request))
        return self.peek(agent.name) or await self.resolve(agent)

    def peek(self, name: str) -> Resolution | None:
        entry = self._cards.get(name)
        return entry if isinstance(entry, Resolution) else None

    def remembered_miss(self, name: str) -> Miss | None:
        return self._misses.get(name)

    def known(self) -> dict[str, Resolution]:
        return {name: entry for name, entry in self._entries() if isinstance(entry, Resolution)}

    def forget(self, name: str) -> None:
        for cache in (self._cards, self._misses, self._re_resolved):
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

    async def _re_resolve(self, failed: Route, request: Request) -> Resolution:
        agent = failed.endpoint.agent
        try:
            resolution = await self.fetch(agent)
            if route := resolution.route_like(failed):
                own = route.dialect.version
                others = [] if agent.settings.dialect else [version for version in VERSIONS if version != own]
                await resolution.probe(route, [own, *others], request)
            return resolution
        finally:
            self._re_resolved[agent.name] = True

    async def _refresh(self, agent: Agent) -> Resolution:
        self._keeps[agent.name] = True
        try:
            return await self._fetch_and_store(agent)
        finally:
            if not self._keeps.pop(agent.name):
                self.forget(agent.name)

    async def _fetch_and_store(self, agent: Agent) -> Resolution:
        old = self.peek(agent.name)
        old_card = old.card if old else None
        fetch = CardFetch(agent, Steps(), old_card)
        try:
            resolution = await resolve(fetch, old)
        except GatewayError as error:
            self._metrics.count_fetch(error.reason, fetch.seconds)
            return self._failed(agent, old, Miss(error.without_traceback(), fetch.steps))
        card = resolution.card
        self._metrics.count_fetch("not_modified" if old_card and card.body is old_card.body else "ok", fetch.seconds)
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
