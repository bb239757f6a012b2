"""Rate limits, in fixed windows: in memory, or in a Valkey or Redis that replicas share.

While that store fails, each replica enforces the limits by itself. Calls neither stop nor go unlimited.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import TLRUCache

from gateway.config.values import Rate
from gateway.protocol.errors import GatewayError, Reason
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics

_STORE_TIMEOUT_SECONDS = 1
_STORE_RETRY_SECONDS = 2
_MAX_WINDOWS = 32_768
_COUNT_SCRIPT = """
local count = redis.call("incrby", KEYS[1], ARGV[2])
if count == tonumber(ARGV[2]) then redis.call("expire", KEYS[1], ARGV[1]) end
return {count, redis.call("pttl", KEYS[1])}
"""


class _Key(NamedTuple):
    kind: str
    who: str
    rate: Rate

    def in_store(self) -> str:
        """Replicas of different releases count together only while this format stays the same."""
        return f"a2a-gateway:LIMITER/{self.kind}/{self.who}/{self.rate.amount}/{self.rate.seconds}/second"


@dataclass(slots=True)
class _Window:
    count: int
    ends_at: float


_Batch = dict[_Key, list[asyncio.Future[_Window | None]]]


def _window_caches(clock: Callable[[], float]) -> defaultdict[str, TLRUCache[_Key, _Window]]:
    """Each kind has its own cache, so that a flood of client addresses cannot evict the callers' windows."""
    return defaultdict(lambda: TLRUCache(_MAX_WINDOWS, lambda key, window, now: window.ends_at, clock))


class RateLimiter:
    def __init__(self, metrics: Metrics, log: Log, clock: Callable[[], float] = time.monotonic) -> None:
        self._metrics, self._log, self._clock = metrics, log, clock
        self._windows = _window_caches(clock)
        self._store_url: str | None = None
        self._store: _Store | None = None
        self._opened: list[_Store] = []

    def use_store(self, url: str | None) -> None:
        if url != self._store_url:
            self._store_url, self._store = url, _Store(url, self._report, self._clock) if url else None
            if self._store:
                self._opened.append(self._store)
            self._metrics.store_up.set(1)

    async def spend(self, rate: Rate, kind: str, who: str, setting: str) -> None:
        """Count one request by `who`. Raises `rate_limited`, naming `setting`."""
        key = _Key(kind, who, rate)
        window = (await self._store.count(key) if self._store else None) or self._count_locally(key)
        if window.count > rate.amount:
            wait_seconds = max(1, math.ceil(window.ends_at - self._clock()))
            hint = f"Try again in {wait_seconds} s, or raise {setting}."
            raise GatewayError(Reason.RATE_LIMITED, f"The limit of {rate} is used up.", hint, retry_after=wait_seconds)

    async def close(self) -> None:
        for store in self._opened:
            await store.close()

    def _count_locally(self, key: _Key) -> _Window:
        windows = self._windows[key.kind]
        if not (window := windows.get(key)):
            windows[key] = window = _Window(0, self._clock() + key.rate.seconds)
        window.count += 1
        return window

    def _report(self, store: "_Store", error: Exception | None) -> None:
        if store is not self._store:  # a reload replaced it during its last round trip
            return
        self._metrics.store_up.set(error is None)
        if error:
            hint = "Each replica enforces the limits by itself until rate_limit_store answers again."
            self._log.failure("rate limit store failed", "store", error=type(error).__name__, hint=hint)


class _Store:
    """Requests are counted in batches, one at a time, with one command for each key.

    A request waits for the batch in flight and then for its own, however many requests other callers make.
    """

    def __init__(
        self, url: str, report: Callable[["_Store", Exception | None], None], clock: Callable[[], float]
    ) -> None:
        from valkey.asyncio import ConnectionPool, Valkey  # most sidecars have no store, and never load this

        self._pool = ConnectionPool.from_url(url)
        self._client = Valkey(connection_pool=self._pool)
        # This does not connect, but it refuses an unknown option now rather than at the first call.
        self._pool.make_connection()  # type: ignore[no-untyped-call]
        self._report, self._clock = report, clock
        self._used_up = _window_caches(clock)
        self._waiting: _Batch = {}
        self._sender: asyncio.Task[None] | None = None
        self._retry_at: float | None = None
        """It is set while the store is failing."""

    async def count(self, key: _Key) -> _Window | None:
        """The key's window with this request counted, or None while the store is failing."""
        if self._retry_at is not None and self._clock() >= self._retry_at:
            self._retry_at = self._clock() + _STORE_RETRY_SECONDS  # one request at a time tries a failing store
        elif used_up := self._used_up[key.kind].get(key):
            return used_up
        elif self._retry_at is not None:
            return None
        counted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(key, []).append(counted)
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_batches())
        window: _Window | None = await counted
        return window

    async def close(self) -> None:
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        await self._pool.disconnect()

    async def _send_batches(self) -> None:
        batch: _Batch = {}
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, {}
                async with asyncio.timeout(_STORE_TIMEOUT_SECONDS):
                    await self._send(batch)
                self._retry_at = None
                self._report(self, None)
        except Exception as error:  # a malformed reply is a failure of the store too
            self._retry_at = self._clock() + _STORE_RETRY_SECONDS
            self._report(self, error)
        finally:
            for waiters in (*batch.values(), *self._waiting.values()):
                for waiter in waiters:
                    if not waiter.done():
                        waiter.set_result(None)
            self._waiting = {}

    async def _send(self, batch: _Batch) -> None:
        if self._retry_at is not None:
            # A connection keeps its TLS context for good, even one whose roots failed to load.
            await self._pool.disconnect()
            self._pool.reset()  # type: ignore[no-untyped-call]
        pipeline = self._client.pipeline(transaction=False)
        for key, waiters in batch.items():
            pipeline.eval(_COUNT_SCRIPT, 1, key.in_store(), str(key.rate.seconds), str(len(waiters)))
        # The window's end is reckoned from before the round trip, so no request is refused after the true end.
        sent_at = self._clock()
        for (key, waiters), (total, ttl_ms) in zip(batch.items(), await pipeline.execute(), strict=True):
            ends_at, used_up = sent_at + ttl_ms / 1000, self._used_up[key.kind]
            used_up.pop(key, None)
            if total >= key.rate.amount:
                used_up[key] = _Window(total + 1, ends_at)
            for count, waiter in enumerate(waiters, total - len(waiters) + 1):
                if not waiter.done():
                    waiter.set_result(_Window(count, ends_at))
