"""The running gateway: what lasts as long as the process, and what a reload replaces."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from cachetools import LRUCache

from gateway.config.errors import ConfigError
from gateway.config.settings import Settings
from gateway.discovery.agents import Agent, Directory
from gateway.discovery.resolver import Resolver
from gateway.net.client import Client
from gateway.net.dns import Lookup
from gateway.protocol.errors import GatewayError, Reason, Stage
from gateway.runtime.budget import Budget
from gateway.server.door import Caller, Door
from gateway.server.ratelimit import RateLimiter
from gateway.server.slots import CallSlots
from gateway.telemetry.logs import Log, describe_bug
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.traces import tracer_from_environment

T = TypeVar("T")
_REMEMBERED_LAST_MISSES = 1000
_REFUSED_BODY_BYTES = 8 << 20


@dataclass(frozen=True, slots=True)
class Setup:
    """All that follows from the settings. A request keeps the one that it began with."""

    settings: Settings
    door: Door
    directory: Directory
    resolver: Resolver


class LastMiss(NamedTuple):
    reason: Reason
    message: str
    at: float


class Gateway:
    def __init__(
        self, settings: Settings, *, lookup: Lookup | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.clock, self.loop = clock, asyncio.get_running_loop()
        self.log, self.metrics = Log(settings.log_format), Metrics()
        self.budget = Budget(settings.limits.max_buffered_bytes)
        self.refused_budget = Budget(_REFUSED_BODY_BYTES)
        """Apart, so that requests with no key cannot take the room of those that have one."""
        self.client = Client(self.budget, lookup)
        self.limiter = RateLimiter(self.metrics, self.log)
        self.last_misses: LRUCache[str, LastMiss] = LRUCache(_REMEMBERED_LAST_MISSES)
        self.calls = CallSlots()
        self._worker = ThreadPoolExecutor(1, "background")
        self.open_streams = 0
        self.draining = False
        self.out_of_time = False
        """The time to drain is over, and the calls that remain are being ended."""
        self._apply(settings, None)
        self.tracer = tracer_from_environment(self.log)
        self.metrics.active_calls.set_function(lambda: len(self.calls))
        self.metrics.active_streams.set_function(lambda: self.open_streams)
        self.metrics.buffered_bytes.set_function(lambda: self.budget.used_bytes)
        self.metrics.tasks.set_function(lambda: len(asyncio.all_tasks(self.loop)))

    def configure(self, settings: Settings) -> None:
        """Raises ConfigError, and then nothing has changed."""
        self._apply(settings, self.setup)

    def _apply(self, settings: Settings, previous: Setup | None) -> None:
        require_guarded(settings)
        directory = Directory(settings, self.client, self.log, previous.directory if previous else None)
        store = settings.rate_limit_store
        try:
            self.limiter.use_store(store.get_secret_value() if store else None)
        except (ValueError, TypeError):
            raise ConfigError("rate_limit_store: its port or one of its options is not valid") from None
        resolver = Resolver(directory, self.metrics, self.log, self.clock)
        if previous:
            resolver.inherit(previous.resolver)
        self.setup = Setup(settings, Door(settings, self.client.via), directory, resolver)
        self.logs_calls = settings.log_calls
        self.budget.max_bytes = settings.limits.max_buffered_bytes
        self.budget.callers = self.calls.callers = len(settings.callers) + settings.allow_anonymous
        self.metrics.configured_agents = directory.configured.keys()

    async def admit(self, caller: Caller, agent: Agent) -> None:
        """Check a caller's scope, and count the request against its rate."""
        caller.require(agent.address)
        if caller.rate:
            await self.limiter.spend(caller.rate, "caller", caller.name, f"callers.{caller.name}.rate_limit")

    def report(self, error: GatewayError, agent: str, **fields: str) -> None:
        """Put a failure into the log and, if it is a miss, into the metric and the agent's record."""
        reason = error.reason
        missed = reason.stage is Stage.MISS
        if missed:
            self.metrics.count_miss(agent, reason.value)
            if reason is not Reason.INVALID_ADDRESS:
                self.last_misses[agent] = LastMiss(reason, error.public_message, self.clock())
        event = "miss" if missed else "call failed" if reason.stage is Stage.CALL else "refused"
        self.log.failure(
            event, (agent, reason), agent=agent, reason=reason.value, message=error.public_message, **fields
        )

    def bug(self, error: BaseException) -> GatewayError:
        facts = describe_bug(error)
        self.log.failure("bug", tuple(facts["at"]), **facts)
        detail = f"The gateway met an unexpected {facts['exception']}."
        return GatewayError(Reason.INTERNAL_ERROR, detail, "Please report it, with the log line that says where.")

    async def in_background(self, work: Callable[..., T], *arguments: object) -> T:
        """For work long enough to hold up calls. One thread does it all, so calls keep at least half the CPU."""
        return await asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)

    async def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
        await self.client.close()
        await self.limiter.close()
        if self.tracer:
            await asyncio.to_thread(self.tracer.close)


def require_guarded(settings: Settings) -> None:
    if settings.is_exposed:
        raise ConfigError(
            f"listening on {settings.listen} lets other machines call: set callers (keys) in the config, "
            "or allow_anonymous (--allow-anonymous, A2A_GATEWAY_ALLOW_ANONYMOUS=true)"
        )
