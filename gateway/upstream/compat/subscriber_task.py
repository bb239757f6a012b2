"""A2A 1.0 promises a subscriber the task as its first event. The Python SDK 0.3 sends only what comes later.

That SDK also refuses to subscribe to a task that waits for input, although a get finds it.
"""

import asyncio
from contextlib import aclosing, suppress

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.errors import AgentError, CallError, Code
from gateway.protocol.operations import GET, SUBSCRIBE
from gateway.protocol.schemas import Payload
from gateway.protocol.states import INTERRUPTED, TERMINAL
from gateway.upstream.answers import task_as_event
from gateway.upstream.base import CallContext, Events, Stream
from gateway.upstream.compat.overlap import without_overlap
from gateway.upstream.compat.read_ahead import ReadAhead
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request

_FIRST_EVENT_SECONDS = 0.25
# Events that the task holds can arrive a moment after it, since they take another connection.
_STRAGGLER_SECONDS = 0.02


class SubscriberTask(Workaround):
    operations = (SUBSCRIBE,)

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return not caller.is_03

    async def stream(self, request: Request, context: CallContext) -> Stream:
        started = False
        try:
            async with aclosing(self._with_task_first(request, context)) as stream:
                async for events in stream:
                    started = started or bool(events)
                    yield events
        except CallError as error:
            if started or not self._may_hide_a_task(error) or not (task := await self._waiting_task(request, context)):
                raise
            yield Events(self.endpoint, [task])
        else:
            if not started and self.endpoint.dialect.is_03 and (task := await self._waiting_task(request, context)):
                yield Events(self.endpoint, [task])

    async def _with_task_first(self, request: Request, context: CallContext) -> Stream:
        async with aclosing(ReadAhead(self.inner.stream(request, context), self.endpoint)) as stream:
            if (head := await stream.next()) is None:
                return
            events = stream.events
            events.extend(head)
            head.clear()
            yield head
            # An agent of 1.0 is given all the time that it needs, since it should send the task itself.
            patience = asyncio.sleep(_FIRST_EVENT_SECONDS) if self.endpoint.dialect.is_03 else asyncio.Future[None]()
            await stream.collect(patience, most_events=1)
            has_ended = False
            if _is_update(events[0]) if events else not stream.ended:
                with suppress(CallError):
                    has_ended = await self._put_task_first(stream, request, context)
            yield events
            # The read that is under way began before the task was known to have ended, so its time limit is too long.
            if has_ended and await stream.is_silent_for(context.idle_seconds):
                return
            while (later := await stream.next()) is not None:
                yield later

    async def _put_task_first(self, stream: ReadAhead, request: Request, context: CallContext) -> bool:
        """Returns whether the task has ended."""
        reading = asyncio.ensure_future(self.follow_up(request, GET, {"id": request.options.task_id}, context))
        try:
            await stream.collect(asyncio.wait([reading]))
            task = await reading
        finally:
            reading.cancel()
            del reading  # its exception refers to this frame
        events, received_before = stream.events, len(stream.events)
        await stream.collect(asyncio.sleep(_STRAGGLER_SECONDS))
        events[:] = [task_as_event(task), *without_overlap(task.value, events, received_before)]
        return task.value["status"]["state"] in TERMINAL

    def _may_hide_a_task(self, error: CallError) -> bool:
        """Over HTTP+JSON the SDK loses its own "not found", and breaks the stream or answers an internal error."""
        is_vague = not isinstance(error, AgentError) or error.code in (Code.TASK_NOT_FOUND, Code.INTERNAL_ERROR)
        return self.endpoint.dialect.is_03 and is_vague

    async def _waiting_task(self, request: Request, context: CallContext) -> Payload | None:
        briefly = context.within(self.endpoint.agent.limits.card_timeout_seconds)
        with suppress(CallError):
            task = await self.follow_up(request, GET, {"id": request.options.task_id}, briefly)
            if task.value["status"]["state"] in INTERRUPTED:
                return task_as_event(task)
        return None


def _is_update(event: Payload) -> bool:
    return bool(event.value) and "task" not in event.value
