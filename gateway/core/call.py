"""One admitted call, from its request to its result."""

import asyncio
import time
from collections.abc import Awaitable

from gateway.core.callers import Caller
from gateway.core.gateway import Gateway, Setup
from gateway.core.listing import PrivateListing, may_list_tasks
from gateway.core.push.registration import PushConfigs, may_involve_push
from gateway.discovery.agents import Agent
from gateway.protocol.operations import LIST, UNKNOWN
from gateway.runtime.budget import Lease
from gateway.telemetry.record import CallRecord
from gateway.upstream.base import CallContext, Result, Stream, Upstream
from gateway.upstream.request import NO_OPTIONS, Request
from gateway.upstream.resolution import Resolution
from gateway.upstream.retry import Retry
from gateway.upstream.route import Route


class Call:
    """It holds a slot and a memory lease until `close`, which comes after the reply has been written."""

    __slots__ = ("_record", "_setup", "_slots", "_task", "agent", "caller", "dropped", "lease", "timeout_seconds")

    def __init__(self, gateway: Gateway, setup: Setup, caller: Caller, agent: Agent, record: CallRecord) -> None:
        """`caller` and `agent` come from admission. Raises `overloaded` if there is no slot for the call."""
        self._setup, self._slots, self._record = setup, gateway.calls, record
        self.caller, self.agent = caller, agent
        self.lease = Lease(gateway.budget, caller.name, agent.name)
        self.timeout_seconds = agent.limits.call_timeout_seconds
        self.dropped: dict[str, str] = {}
        self._task = asyncio.current_task(gateway.loop)
        callers = setup.admission.callers
        self._slots.take(
            self._task, caller.name, agent, len(callers.reaching(agent.address)) if callers.count > 1 else 1
        )

    def unary(self, request: Request) -> Awaitable[Result]:
        """Raises a CallError."""
        is_plain = request.options is NO_OPTIONS
        retry = Retry(self._setup.resolver, self.agent, Resolution.upstream if is_plain else self._upstream)
        return retry.unary(request, self._context())

    def stream(self, request: Request) -> Stream:
        """The stream raises a CallError, before or after its first event."""
        return Retry(self._setup.resolver, self.agent, self._upstream).stream(request, self._context())

    def close(self) -> None:
        self.lease.release()
        self._slots.give_back(self._task, self.caller.name, self.agent)

    def _upstream(self, resolution: Resolution, route: Route, request: Request) -> Upstream:
        """The route's upstream, within the wrapper of any rule that depends on who calls."""
        upstream, operation = resolution.upstream(route, request), request.operation
        if operation is LIST or (operation is UNKNOWN and may_list_tasks(request.detour.method)):
            return PrivateListing(upstream, route, request.dialect, self._setup)
        if may_involve_push(request):
            return PushConfigs(upstream, route, request.dialect, self._setup.relay, self.caller.name)
        return upstream

    def _context(self) -> CallContext:
        deadline = time.monotonic() + self.timeout_seconds
        return CallContext(deadline, self.agent.limits.stream_idle_seconds, self.lease, self.dropped, self._record)
