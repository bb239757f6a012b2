"""Chooses the route for a call, and tries another only if the call provably did not start."""

import time
from collections.abc import Callable
from contextlib import aclosing

from gateway.discovery.agents import Agent
from gateway.protocol import quirks
from gateway.protocol.errors import AgentError, CallError, Code, GatewayError, Reason, reason_of, unsupported
from gateway.protocol.operations import SEND, STREAM, Operation
from gateway.upstream import failures
from gateway.upstream.base import CallContext, NotStarted, Result, RouteUnfit, Stream, Upstream
from gateway.upstream.request import Request
from gateway.upstream.resolution import Resolution
from gateway.upstream.resolver import Resolver
from gateway.upstream.route import Route


class Retry:
    """The upstream of one call. It resolves the agent, and after a refusal resolves it again, once."""

    __slots__ = ("_agent", "_refused_by", "_resolver", "_seconds", "_unfit", "_upstream_of")

    def __init__(
        self, resolver: Resolver, agent: Agent, upstream_of: Callable[[Resolution, Route, Request], Upstream]
    ) -> None:
        self._resolver, self._agent, self._upstream_of = resolver, agent, upstream_of
        self._refused_by: Route | None = None
        self._unfit: tuple[Route, ...] = ()
        self._seconds = 0.0
        """The time that each attempt has."""

    async def unary(self, request: Request, context: CallContext) -> Result:
        self._seconds = context.deadline - time.monotonic()
        resolution = self._resolver.cached(self._agent) or await self._resolve(context)
        route = resolution.route_for(request.dialect)
        while True:
            context.record.agent_dialect = route.dialect.name
            try:
                result = await self._upstream_of(resolution, route, request).unary(request, context)
            except NotStarted as raised:
                refusal = raised.with_traceback(None)
            else:
                route.findings.has_served = True
                return result
            resolution, route = await self._next_route(resolution, route, refusal, request, context)

    async def stream(self, request: Request, context: CallContext) -> Stream:
        self._seconds = context.deadline - time.monotonic()
        resolution = self._resolver.cached(self._agent) or await self._resolve(context)
        route, started = resolution.route_for(request.dialect), False
        while True:
            context.record.agent_dialect = route.dialect.name
            try:
                async with aclosing(self._upstream_of(resolution, route, request).stream(request, context)) as stream:
                    async for events in stream:
                        if events and not started:
                            started = True
                            request.body.release()
                        yield events
                return
            except NotStarted as raised:
                refusal = raised.with_traceback(None)
            if started:
                raise refusal.error
            resolution, route = await self._next_route(resolution, route, refusal, request, context)

    async def _resolve(self, context: CallContext) -> Resolution:
        """Fetching a card has a time limit of its own, so it does not count toward the call's deadline."""
        started = time.monotonic()
        try:
            return await self._resolver.fetch(self._agent)
        finally:
            context.record.resolve_seconds = time.monotonic() - started
            context.deadline += context.record.resolve_seconds

    async def _next_route(
        self, resolution: Resolution, failed: Route, refusal: NotStarted, request: Request, context: CallContext
    ) -> tuple[Resolution, Route]:
        """Where the next attempt goes. Raises the caller's error if there is no other route."""
        if isinstance(refusal, RouteUnfit):
            self._unfit += (failed,)
            route = next((route for route in resolution.routes if route not in self._unfit), None)
            if route is None:
                raise refusal.error
        elif self._refused_by:
            raise _explained(refusal.error, request.operation, failed, self._refused_by.findings.has_served)
        else:
            self._refused_by, resolution = failed, await self._resolver.re_resolve(failed, request)
            route = resolution.route_for(request.dialect)
            if route.endpoint.same_target(failed.endpoint) and _is_out_of_reach(failed, refusal):
                route = resolution.grpc_route_for(request.dialect) or route
            if route.endpoint.same_target(failed.endpoint):
                raise _explained(refusal.error, request.operation, route, failed.findings.has_served)
        context.dropped.clear()
        context.deadline = time.monotonic() + self._seconds
        return resolution, route


def _is_out_of_reach(route: Route, refusal: NotStarted) -> bool:
    """Whether an HTTP endpoint could not be connected to, so that the card's gRPC interface may serve instead."""
    return not route.endpoint.is_grpc and reason_of(refusal.error) in (Reason.AGENT_UNREACHABLE, Reason.BLOCKED)


def _explained(error: CallError, operation: Operation, route: Route, has_served: bool) -> CallError:
    """What to tell the caller about a refusal, now that the route has been probed."""
    url, speaks_a2a = route.endpoint.interface.written, route.findings.speaks_a2a
    if not isinstance(error, AgentError):
        no_route = isinstance(error, GatewayError) and error.reason is Reason.ENDPOINT_NOT_A2A
        if no_route and speaks_a2a and operation is not SEND:
            return unsupported(
                f"The agent at {url} speaks {route.dialect.name}, but has no route for {operation.name}."
            )
        return error
    if operation in (SEND, STREAM) and (unsupported_version := _speaks_01(error, operation, route, has_served)):
        return unsupported_version
    # An agent that implements only send fails the probe too.
    if speaks_a2a is False and (operation is SEND or not has_served):
        return failures.not_a2a(route.endpoint, f"refused the call with error {error.code}, and fails the probe")
    return error


def _speaks_01(error: AgentError, operation: Operation, route: Route, has_served: bool) -> GatewayError | None:
    """The error for an agent that shows by its refusal of a message that it speaks A2A 0.1."""
    url, card = route.endpoint.interface.written, route.endpoint.card
    lacks_method = error.code == Code.METHOD_NOT_FOUND and route.findings.speaks_a2a and route.dialect.is_03
    code = None
    if operation is STREAM and not quirks.speaks_01(error):
        # A later agent that cannot stream refuses in the same way, and its caller may fall back to a send by the code.
        lacks_method = lacks_method and not has_served and (card.streams or not card.version)
        code = Code.METHOD_NOT_FOUND if card.version else None
    if not (lacks_method or quirks.speaks_01(error)):
        return None
    detail = f"The endpoint {url} knows tasks/get but not {operation.methods[0]}, so it speaks A2A 0.1 (tasks/send)."
    return GatewayError(
        Reason.UNSUPPORTED_VERSION, detail, "Upgrade the agent to A2A 0.2 or later.", url=url, code=code
    )
