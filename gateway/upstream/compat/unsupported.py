"""Refuses a call that the agent's version cannot carry out for this caller, before it is sent."""

from collections.abc import Awaitable

from gateway.protocol.errors import Code, unsupported
from gateway.protocol.operations import LIST, PUSH_SET, SEND, STREAM
from gateway.upstream.base import CallContext, Result, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request


class RefuseUnsupported(Workaround):
    operations = (LIST, PUSH_SET, SEND, STREAM)

    def unary(self, request: Request, context: CallContext) -> Awaitable[Result]:
        if request.options.has_push_config:
            self._check_push(request)
        if request.operation is LIST and self.endpoint.dialect.is_03:
            hint = "If it speaks 1.0, fix its card or set dialect for this agent."
            raise unsupported(f"{self.endpoint.agent.name} is reached in A2A 0.3, which cannot list tasks.", hint)
        return self.inner.unary(request, context)

    def stream(self, request: Request, context: CallContext) -> Stream:
        if request.options.has_push_config:
            self._check_push(request)
        return self.inner.stream(request, context)

    def _check_push(self, request: Request) -> None:
        agent, theirs, ours = self.endpoint.agent, self.endpoint.dialect.version, request.dialect.version
        if ours != theirs and agent.settings.push != "direct":
            raise unsupported(
                f"{agent.name} would post notifications in A2A {theirs}, which a webhook for {ours} cannot read.",
                f"If the webhook reads {theirs}, set push: direct for this agent.",
                Code.PUSH_NOTIFICATION_NOT_SUPPORTED,
            )
