"""One admitted call, from its request to its result."""

import asyncio
import time
from collections.abc import Mapping

from gateway.core.callers import Caller
from gateway.core.gateway import Gateway, Setup
from gateway.core.listing import PrivateListing
from gateway.discovery.agents import Agent
from gateway.protocol.operations import LIST
from gateway.runtime.budget import Lease
from gateway.telemetry.record import CallRecord
from gateway.upstream.base import CallContext, Result, Stream
from gateway.upstream.request import Request
from gateway.upstream.resolution import Resolution
from gateway.upstream.retry import Retry


async def admit(gateway: Gateway, headers: Mapping[str, str], name: str, record: CallRecord) -> "Call":
    """Check who calls, which agent, the caller's rate and the gateway's load. The call must be closed."""
    setup = gateway.setup
    caller, agent = await setup.admission.admit(headers, name, record)
    return Call(gateway, setup, caller, agent, record)


class Call:
    """It holds a slot and a memory lease until `close`, which comes after the reply has been written."""

    __slots__ = ("_record", "_setup", "_slots", "_task", "agent", "caller", "dropped", "lease")

    def __init__(self, gateway: Gateway, setup: Setup, caller: Caller, agent: Agent, record: CallRecord) -> None:
        self._setup, self._slots, self._record = setup, gateway.calls, record
        self.caller, self.agent = caller, agent
        self.lease = Lease(gateway.budget, caller.name, agent.name)
        self.dropped: dict[str, str] = {}
        self._task = asyncio.current_task(gateway.loop)
        callers = setup.admission.callers
        self._slots.take(
            self._task, caller.name, agent, len(callers.reaching(agent.address)) if callers.count > 1 else 1
        )

    async def unary(self, request: Request) -> Result:
        """Raises a CallError."""
        resolver = self._setup.resolver
        resolution = resolver.cached(self.agent) or await self._resolve()
        upstream_of = PrivateListing.around(self._setup) if request.operation is LIST else Resolution.upstream
        return await Retry(resolver, resolution, upstream_of).unary(request, self._context())

    async def stream(self, request: Request) -> Stream:
        """Raises a CallError, and so does the stream, before or after its first event."""
        resolver = self._setup.resolver
        resolution = resolver.cached(self.agent) or await self._resolve()
        return Retry(resolver, resolution, Resolution.upstream).stream(request, self._context())

    def close(self) -> None:
        self.lease.release()
        self._slots.give_back(self._task, self.caller.name, self.agent)

    async def _resolve(self) -> Resolution:
        started = time.perf_counter()
        try:
            return await self._setup.resolver.fetch(self.agent)
        finally:
            self._record.resolve_seconds = time.perf_counter() - started

    def _context(self) -> CallContext:
        limits = self.agent.limits
        deadline = time.monotonic() + limits.call_timeout_seconds
        return CallContext(deadline, limits.stream_idle_seconds, self.lease, self.dropped, self._record)
