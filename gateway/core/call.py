"""One admitted call, from its request to its result."""

import asyncio
import time
from collections.abc import Awaitable

from gateway.core.callers import Caller
from gateway.core.gateway import Gateway, Setup
from gateway.core.listing import PrivateListing, may_list_tasks
from gateway.discovery.agents import Agent
from gateway.protocol.operations import LIST, UNKNOWN
from gateway.runtime.budget import Lease
from gateway.telemetry.record import CallRecord
from gateway.upstream.base import CallContext, Result, Stream
from gateway.upstream.request import Request
from gateway.upstream.resolution import Resolution
from gateway.upstream.retry import Retry


class Call:
    """It holds a slot and a memory lease until `close`, which comes after the reply has been written."""

    __slots__ = ("_record", "_setup", "_slots", "_task", "agent", "caller", "dropped", "lease")

    def __init__(self, gateway: Gateway, setup: Setup, caller: Caller, agent: Agent, record: CallRecord) -> None:
        """`caller` and `agent` come from admission. Raises `overloaded` if there is no slot for the call."""
        self._setup, self._slots, self._record = setup, gateway.calls, record
        self.caller, self.agent = caller, agent
        self.lease = Lease(gateway.budget, caller.name, agent.name)
        self.dropped: dict[str, str] = {}
        self._task = asyncio.current_task(gateway.loop)
        callers = setup.admission.callers
        self._slots.take(
            self._task, caller.name, agent, len(callers.reaching(agent.address)) if callers.count > 1 else 1
        )

    def unary(self, request: Request) -> Awaitable[Result]:
        """Raises a CallError."""
        upstream_of = PrivateListing.around(self._setup) if request.operation is LIST else Resolution.upstream
        return Retry(self._setup.resolver, self.agent, upstream_of).unary(request, self._context())

    def stream(self, request: Request) -> Stream:
        """The stream raises a CallError, before or after its first event."""
        lists = request.operation is UNKNOWN and may_list_tasks(request.detour.method)
        upstream_of = PrivateListing.around(self._setup) if lists else Resolution.upstream
        return Retry(self._setup.resolver, self.agent, upstream_of).stream(request, self._context())

    def close(self) -> None:
        self.lease.release()
        self._slots.give_back(self._task, self.caller.name, self.agent)

    def _context(self) -> CallContext:
        limits = self.agent.limits
        deadline = time.monotonic() + limits.call_timeout_seconds
        return CallContext(deadline, limits.stream_idle_seconds, self.lease, self.dropped, self._record)
