"""A2A 1.0 promises a subscriber the task as its first event. The Python SDK 0.3 sends only what comes later."""

import asyncio
from collections.abc import Awaitable
from contextlib import aclosing, suppress
from math import inf
from typing import Any

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.errors import CallError
from gateway.protocol.operations import GET, SUBSCRIBE
from gateway.protocol.schemas import Payload
from gateway.upstream.base import CallContext, Events, Stream
from gateway.upstream.compat.overlap import without_overlap
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request

_FIRST_EVENT_SECONDS = 0.25
# Events that the task holds can arrive a moment after it, since they take another connection.
_STRAGGLER_SECONDS = 0.02
_READ_AHEAD_BYTES = 1 << 18


class SubscriberTask(Workaround):
    operations = (SUBSCRIBE,)

    @staticmethod
    def applies_to(endpoint: Endpoint) -> bool:
        return endpoint.dialect.is_03

    def stream(self, request: Request, context: CallContext) -> Stream:
        return self.inner.stream(request, context) if request.dialect.is_03 else self._subscribe(request, context)

    async def _subscribe(self, request: Request, context: CallContext) -> Stream:
        async with aclosing(_ReadAhead(self.inner.stream(request, context), self.endpoint)) as stream:
            yield await stream.open()
            events = stream.events
            await stream.collect(asyncio.sleep(_FIRST_EVENT_SECONDS), most_events=1)
            if "task" not in events[0].value if events else not stream.ended:
                with suppress(CallError):
                    await self._put_task_first(stream, request, context)
            yield events
            while (later := await stream.next()) is not None:
                yield later

    async def _put_task_first(self, stream: "_ReadAhead", request: Request, context: CallContext) -> None:
        reading = asyncio.ensure_future(self.follow_up(request, GET, {"id": request.options.task_id}, context))
        try:
            await stream.collect(asyncio.wait([reading]))
            task = await reading
        finally:
            reading.cancel()
        events, received_before = stream.events, len(stream.events)
        await stream.collect(asyncio.sleep(_STRAGGLER_SECONDS))
        first = Payload({"task": task.value}, task.context)
        events[:] = [first, *without_overlap(task.value, events, received_before)]


class _ReadAhead:
    """Collects a stream's events while something else is waited for. Cancelling a read would end the stream."""

    def __init__(self, stream: Stream, endpoint: Endpoint) -> None:
        self._stream, self._size = stream, 0
        self._reading: asyncio.Future[Events | None] | None = None
        self.events = Events(endpoint)
        self.ended = False
        """The stream has ended or failed, which `next` reports."""

    async def open(self) -> Events:
        return await anext(self._stream)

    async def collect(self, until: Awaitable[object], most_events: float = inf) -> None:
        waiting: asyncio.Future[Any] = asyncio.ensure_future(until)
        try:
            while (
                not (self.ended or waiting.done()) and len(self.events) < most_events and self._size < _READ_AHEAD_BYTES
            ):
                reading = self._reading = self._reading or asyncio.ensure_future(anext(self._stream, None))
                await asyncio.wait([reading, waiting], return_when=asyncio.FIRST_COMPLETED)
                if not reading.done():
                    return
                if reading.exception() or (batch := reading.result()) is None:
                    self.ended = True
                    return
                self._size += batch[0].context.source_bytes if batch else 0
                self.events.extend(batch)
                batch.clear()
                self._reading = None
        finally:
            waiting.cancel()

    async def next(self) -> Events | None:
        if self._reading is None:
            return await anext(self._stream, None)
        events = await self._reading
        self._reading = None
        return events

    async def aclose(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)
        await self._stream.aclose()
