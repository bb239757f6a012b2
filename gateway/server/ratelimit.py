"""Rate limits, in fixed windows: in memory, or in a Valkey or Redis that replicas share.

While that store fails, each replica enforces the limits by itself. Calls neither stop nor go unlimited.
"""

import asyncio
import math
import time
from functools import cache
from typing import TYPE_CHECKING, Any

from gateway.config.values import Rate
from gateway.protocol.errors import GatewayError, Reason
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from limits import RateLimitItem
    from limits.aio.strategies import RateLimiter as Strategy

_STORE_TIMEOUT_SECONDS = 1
_STORE_RETRY_SECONDS = 2
_STORE_CONNECTIONS = 32
_SWEEP_SECONDS = 5


class RateLimiter:
    """The `limits` package is loaded on first use, since most sidecars have no limit."""

    def __init__(self, metrics: Metrics, log: Log) -> None:
        self._metrics, self._log = metrics, log
        self._store_url: str | None = None
        self._local: Strategy | None = None
        self._shared: Strategy | None = None
        self._pools: list[Any] = []
        self._turns = asyncio.Semaphore(_STORE_CONNECTIONS)
        self._retry_at = 0.0

    def use_store(self, url: str | None) -> None:
        if url != self._store_url:
            self._store_url, self._shared, self._retry_at = url, self._connect(url) if url else None, 0
            self._metrics.store_up.set(1)

    async def spend(self, rate: Rate, kind: str, who: str, setting: str) -> None:
        """Count one request by `who`. Raises `rate_limited`, naming `setting`."""
        wait_seconds = await self._ask_store(rate, kind, who) if self._shared else None
        if wait_seconds is None:
            self._local = self._local or _in_memory()
            wait_seconds = await _hit(self._local, _item(rate), kind, who)
        if wait_seconds:
            hint = f"Try again in {wait_seconds} s, or raise {setting}."
            raise GatewayError(Reason.RATE_LIMITED, f"The limit of {rate} is used up.", hint, retry_after=wait_seconds)

    async def close(self) -> None:
        for pool in self._pools:
            await pool.disconnect()

    async def _ask_store(self, rate: Rate, kind: str, who: str) -> int | None:
        from valkey import ValkeyError

        async with self._turns:
            if time.monotonic() < self._retry_at or not self._shared:
                return None
            if self._retry_at:
                self._retry_at = time.monotonic() + _STORE_RETRY_SECONDS  # one call at a time tries a failing store
            try:
                async with asyncio.timeout(_STORE_TIMEOUT_SECONDS):
                    wait_seconds = await _hit(self._shared, _item(rate), kind, who)
            except (ValkeyError, OSError) as error:
                self._retry_at = time.monotonic() + _STORE_RETRY_SECONDS
                self._metrics.store_up.set(0)
                hint = "Each replica enforces the limits by itself until rate_limit_store answers again."
                self._log.failure("rate limit store failed", "store", error=type(error).__name__, hint=hint)
                return None
        if self._retry_at:
            self._retry_at = 0
            self._metrics.store_up.set(1)
        return wait_seconds

    def _connect(self, url: str) -> "Strategy":
        from limits.aio.storage import RedisStorage
        from limits.aio.strategies import FixedWindowRateLimiter
        from valkey.asyncio import ConnectionPool

        pool: Any = ConnectionPool.from_url(url)
        pool.make_connection()  # not connected yet, but it refuses an unknown option now rather than at the first call
        self._pools.append(pool)
        storage = RedisStorage(
            "async+valkey://", implementation="valkey", key_prefix="a2a-gateway", connection_pool=pool
        )
        return FixedWindowRateLimiter(storage)


def _in_memory() -> "Strategy":
    from limits.aio.storage import MemoryStorage
    from limits.aio.strategies import FixedWindowRateLimiter

    class SweptSeldom(MemoryStorage):
        """The library sweeps all its keys after every hit, unless its last sweep seems to be still running."""

        _sweep_at = 0.0
        _running: Any = asyncio.get_running_loop().create_future()

        def incr(self, key: str, expiry: float, amount: int = 1) -> Any:
            if (now := time.monotonic()) < self._sweep_at:
                self.timer = self._running
            else:
                self.timer, self._sweep_at = None, now + _SWEEP_SECONDS
            return super().incr(key, expiry, amount)

    return FixedWindowRateLimiter(SweptSeldom())


@cache
def _item(rate: Rate) -> "RateLimitItem":
    from limits import RateLimitItemPerSecond

    return RateLimitItemPerSecond(rate.amount, rate.seconds)


async def _hit(strategy: "Strategy", item: "RateLimitItem", kind: str, who: str) -> int:
    """0 when the request may pass, else the seconds until one may."""
    if await strategy.hit(item, kind, who):
        return 0
    window = await strategy.get_window_stats(item, kind, who)
    return max(1, math.ceil(window.reset_time - time.time()))
