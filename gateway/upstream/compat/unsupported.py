"""Refuses, before it is sent, a call that cannot be translated for this agent."""

from collections.abc import Awaitable

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect, invalid_params
from gateway.protocol.errors import unsupported
from gateway.protocol.operations import LIST
from gateway.upstream.base import CallContext, Result, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import NO_OPTIONS, Request


class RefuseUnsupported(Workaround):
    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return caller not in endpoint.verbatim_callers

    def unary(self, request: Request, context: CallContext) -> Awaitable[Result]:
        if request.options is not NO_OPTIONS:
            self._check(request)
        return self.inner.unary(request, context)

    def stream(self, request: Request, context: CallContext) -> Stream:
        self._check(request)
        return self.inner.stream(request, context)

    def _check(self, request: Request) -> None:
        if request.options.defect:
            raise invalid_params(request.options.defect, request.dialect)
        if request.operation is LIST and self.endpoint.dialect.is_03:
            hint = "If it speaks 1.0, fix its card or set dialect for this agent."
            raise unsupported(f"{self.endpoint.agent.name} is reached in A2A 0.3, which cannot list tasks.", hint)
