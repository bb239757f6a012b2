"""The base of every workaround."""

from collections.abc import Awaitable, Collection
from typing import ClassVar

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.operations import GET, OPERATIONS, Operation
from gateway.protocol.schemas import Json
from gateway.upstream import failures
from gateway.upstream.base import CallContext, NotStarted, Result, Stream, Upstream
from gateway.upstream.request import Request
from gateway.upstream.route import Route


class Workaround:
    """An upstream that passes every call to `inner`. A subclass overrides the method that it needs."""

    operations: ClassVar[Collection[Operation]] = OPERATIONS
    """It is left out of the calls of other operations."""

    def __init__(self, inner: Upstream, route: Route, caller: Dialect) -> None:
        self.inner, self.route, self.endpoint = inner, route, route.endpoint
        self.verbatim = caller in route.endpoint.verbatim_callers

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return True

    def unary(self, request: Request, context: CallContext) -> Awaitable[Result]:
        return self.inner.unary(request, context)

    def stream(self, request: Request, context: CallContext) -> Stream:
        return self.inner.stream(request, context)

    async def follow_up(self, request: Request, operation: Operation, params: Json, context: CallContext) -> Result:
        """Make a further read for the same caller. It is not retried, so it raises only a CallError."""
        try:
            result = await self.inner.unary(request.follow_up(operation, params, context.lease), context)
        except NotStarted as refusal:
            raise refusal.error from None
        if not result.value and operation is GET:
            raise failures.invalid_response(self.endpoint, "answered a get with something that is no task")
        return result
