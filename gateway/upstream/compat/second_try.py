"""The base of the workarounds for agents that serve an operation under another verb, URL or method name."""

from abc import ABC, abstractmethod
from contextlib import aclosing
from http import HTTPStatus

from gateway.protocol.errors import AgentError
from gateway.upstream.base import CallContext, NotStarted, Result, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request


class SecondTry(Workaround, ABC):
    """Sends a request in a second form if the first is refused. If both are, the first refusal stands."""

    @abstractmethod
    def attempts(self, request: Request) -> tuple[Request, Request | None]: ...

    def is_refusal(self, error: Exception) -> bool:
        """Whether the agent does not serve this form. It must hold only if the call did not start."""
        return isinstance(error, NotStarted) and error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)

    async def unary(self, request: Request, context: CallContext) -> Result:
        first, second = self.attempts(request) if request.operation in self.operations else (request, None)
        try:
            return await self.inner.unary(first, context)
        except (NotStarted, AgentError) as refusal:
            if second and self.is_refusal(refusal):
                try:
                    return await self.inner.unary(second, context)
                except NotStarted:
                    pass
            raise

    async def stream(self, request: Request, context: CallContext) -> Stream:
        (first, second), opened = self.attempts(request), False
        try:
            async with aclosing(self.inner.stream(first, context)) as stream:
                async for events in stream:
                    opened = True
                    yield events
        except (NotStarted, AgentError) as refusal:
            if not opened and second and self.is_refusal(refusal):
                try:
                    async with aclosing(self.inner.stream(second, context)) as stream:
                        async for events in stream:
                            yield events
                    return
                except NotStarted:
                    pass
            raise
