"""The running gateway: what lasts as long as the process, and what a reload replaces."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from gateway.config.errors import ConfigError
from gateway.config.settings import Settings
from gateway.config.values import Listener
from gateway.core.admission import Admission
from gateway.core.push.relay import Relay
from gateway.core.ratelimit import RateLimiter
from gateway.core.reporting import Reporter
from gateway.core.slots import CallSlots
from gateway.discovery.agents import Directory
from gateway.net.client import Client
from gateway.net.dns import Lookup
from gateway.runtime.budget import Budget
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.traces import tracer_from_environment
from gateway.upstream.resolver import Resolver

T = TypeVar("T")
_REFUSED_BODY_BYTES = 8 << 20


@dataclass(frozen=True, slots=True)
class Setup:
    """All that follows from the settings. A request keeps the one that it began with."""

    settings: Settings
    admission: Admission
    directory: Directory
    resolver: Resolver
    relay: Relay | None


class Gateway:
    def __init__(
        self, settings: Settings, *, lookup: Lookup | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.clock, self.loop = clock, asyncio.get_running_loop()
        self.log, self.metrics = Log(settings.log_format), Metrics()
        self.budget = Budget(settings.limits.max_buffered_bytes)
        self.refused_budget = Budget(_REFUSED_BODY_BYTES)
        """Requests that were refused are read into this budget, so that they cannot take the room of admitted ones."""
        self.client = Client(self.budget, lookup)
        self.limiter = RateLimiter(self.metrics, self.log)
        self.tracer = tracer_from_environment(self.log)
        self.reporter = Reporter(self.log, self.metrics, self.tracer, clock)
        self.calls = CallSlots()
        self._worker = ThreadPoolExecutor(1, "background")
        self.open_streams = 0
        self.draining = False
        self.addresses: dict[str, Listener] = {}
        """Where the gateway listens, by the names of the settings."""
        self.setup = self._apply(settings, None)
        self.metrics.active_calls.set_function(lambda: len(self.calls))
        self.metrics.active_streams.set_function(lambda: self.open_streams)
        self.metrics.buffered_bytes.set_function(lambda: self.budget.used_bytes)
        self.metrics.tasks.set_function(lambda: len(asyncio.all_tasks(self.loop)))

    def configure(self, settings: Settings) -> None:
        """Raises ConfigError, and then nothing has changed."""
        self.setup = self._apply(settings, self.setup)

    def _apply(self, settings: Settings, previous: Setup | None) -> Setup:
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
        admission = Admission(settings, directory, self.limiter)
        self.reporter.logs_calls = settings.log_calls
        self.budget.max_bytes = settings.limits.max_buffered_bytes
        self.budget.callers = self.calls.callers = admission.callers.count
        self.metrics.configured_agents = directory.configured.keys()
        relay = Relay(settings.push_relay, directory) if settings.push_relay else None
        return Setup(settings, admission, directory, resolver, relay)

    async def in_background(self, work: Callable[..., T], *arguments: object) -> T:
        """Run work that is long enough to hold up calls. One thread does it all, so calls keep half the CPU."""
        return await asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)

    async def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
        await self.client.close()
        await self.limiter.close()
        if self.tracer:
            await asyncio.to_thread(self.tracer.close)


def require_guarded(settings: Settings) -> None:
    if exposed := settings.exposed_listener:
        raise ConfigError(
            f"listening on {exposed} lets other machines call: set callers (keys) in the config, "
            "or allow_anonymous (--allow-anonymous, A2A_GATEWAY_ALLOW_ANONYMOUS=true)"
        )
