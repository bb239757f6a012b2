"""Both rest-0.3 SDKs lose an error that comes before a stream's first event. A get of the task tells what it was."""

from contextlib import aclosing

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import AgentError, CallError, Code, Reason, reason_of
from gateway.protocol.operations import GET, STREAM, SUBSCRIBE
from gateway.protocol.states import TERMINAL
from gateway.upstream.base import CallContext, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request


class LostStreamError(Workaround):
    operations = (STREAM, SUBSCRIBE)

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return endpoint.dialect is REST_03

    def stream(self, request: Request, context: CallContext) -> Stream:
        return self._watched(request, context) if request.options.task_id else self.inner.stream(request, context)

    async def _watched(self, request: Request, context: CallContext) -> Stream:
        started = False
        try:
            async with aclosing(self.inner.stream(request, context)) as stream:
                async for events in stream:
                    started = started or bool(events)
                    yield events
        except CallError as error:
            vague = error.code == Code.INTERNAL_ERROR or reason_of(error) is Reason.STREAM_INTERRUPTED
            if vague and not started and (lost := await self._lost_error(request, context)):
                raise lost from None
            raise

    async def _lost_error(self, request: Request, context: CallContext) -> CallError | None:
        briefly = context.within(self.endpoint.agent.limits.card_timeout_seconds)
        try:
            task = await self.follow_up(request, GET, {"id": request.options.task_id}, briefly)
        except CallError as error:
            return error if error.code == Code.TASK_NOT_FOUND else None
        if task.value["status"]["state"] in TERMINAL:
            return AgentError(Code.UNSUPPORTED_OPERATION, "The task has already ended.")
        return None
