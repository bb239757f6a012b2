"""Writes a stream to its caller as server-sent events."""

import asyncio
from contextlib import suppress
from functools import partial

from aiohttp import web

from gateway.core.call import Call
from gateway.core.gateway import Gateway
from gateway.discovery.endpoints import Endpoint
from gateway.downstream.http.direct_reply import DirectReply
from gateway.downstream.http.writing import WRITE_BUFFER_BYTES
from gateway.protocol.bindings.http import Envelope
from gateway.protocol.dropped import DROPPED_HEADER, dropped_names
from gateway.protocol.errors import Headers
from gateway.protocol.jsontext import dumps
from gateway.protocol.schemas import Payload
from gateway.runtime.deadline import Deadline
from gateway.upstream.answers import write_answer
from gateway.upstream.base import Events, Stream

_CONTENT_TYPE = "text/event-stream; charset=utf-8"
_UNBUFFERED = (("Cache-Control", "no-cache, no-store, no-transform"), ("X-Accel-Buffering", "no"))
_KEEP_ALIVE = b": keep-alive\n\n"
_MAX_REPORTED = 64


class EventWriter:
    """The head waits for the first event or keep-alive comment, so that an early error can have its own status."""

    __slots__ = (
        "_call",
        "_envelope",
        "_frame",
        "_gateway",
        "_keepalive",
        "_pinging",
        "_reported",
        "_request",
        "has_events",
        "headers",
        "may_end",
        "response",
    )

    def __init__(self, gateway: Gateway, request: web.BaseRequest, call: Call, envelope: Envelope) -> None:
        self._gateway, self._request, self._call, self._envelope = gateway, request, call, envelope
        self._frame = envelope.dialect.event_frame(envelope.id)
        self._keepalive = Deadline(self._on_silence)
        self._pinging: asyncio.Task[None] | None = None
        self._reported = 0
        self.has_events = False
        self.headers: Headers = ()
        """The agent's headers that the caller gets."""
        self.response: DirectReply | None = None
        """It is set once the head has been written."""
        self.may_end = False
        """The caller has all that it waits for. SDKs hang up at that point."""

    async def write(self, stream: Stream, opened_with: Headers | None = None) -> web.StreamResponse:
        """Write all events and the end. Raises the stream's CallError, or ConnectionError.

        If the stream's first batch has been taken, `opened_with` holds its headers, and the head is written at once.
        """
        self._gateway.open_streams += 1
        self._keepalive.set(self._call.agent.limits.keepalive_seconds)
        try:
            if opened_with is not None:
                self.headers = opened_with
                await self._write(_KEEP_ALIVE)
            async for events in stream:
                self.headers = events.headers or self.headers
                if events:
                    self.has_events = True
                    await self._write_events(events)
        finally:
            self._gateway.open_streams -= 1
            self._keepalive.close()
            if self._pinging:
                self._pinging.cancel()
        response = self.response or await self._write(_KEEP_ALIVE)
        response.end()
        return response

    async def _write_events(self, events: Events) -> None:
        texts, error = events.drain(partial(self._encode, events.endpoint))
        lease, (before, after) = self._call.lease, self._frame
        # Ids that were filled in can make the events larger than the text that is charged for them.
        lease.charge(excess := max(0, sum(map(len, texts)) - lease.held_bytes))
        # The caller's id stands in every frame, so events with a long id are written a few at a time.
        step = WRITE_BUFFER_BYTES // len(before)
        while texts:
            frames, count = b"".join((before, (after + before).join(texts[:step]), after)), min(step, len(texts))
            del texts[:step]
            await self._write(frames)
            self._gateway.metrics.stream_events.inc(count)
        lease.charge(-excess)
        if error:
            raise error
        self.may_end = events.may_end

    def _encode(self, source: Endpoint, event: Payload) -> bytes:
        wire = write_answer(self._envelope.operation.result, event, source, self._envelope.dialect)
        return dumps(wire, event.context.source_bytes)

    async def _write(self, frames: bytes) -> DirectReply:
        dropped = self._call.dropped
        if (response := self.response) is None:
            self.response = response = DirectReply(self._request, self._gateway.client.batcher, self._gateway.draining)
            self._reported = len(dropped)
            report = [(DROPPED_HEADER, dropped_names(dropped))] if dropped else []
            response.begin(_CONTENT_TYPE, (*_UNBUFFERED, *self.headers, *report), frames)
        else:
            response.more(self._dropped_comment() + frames if len(dropped) > self._reported else frames)
        if response.is_backed_up:
            self._keepalive.clear()
            await response.until_drained()
        self._keepalive.set(self._call.agent.limits.keepalive_seconds)
        return response

    def _dropped_comment(self) -> bytes:
        """The head has been sent, so fields that are lost later are named in a comment."""
        dropped = self._call.dropped
        names = list(dropped)
        for name in names[_MAX_REPORTED:]:  # an endless stream could bring new names for ever
            self._gateway.metrics.dropped_fields.labels(dropped.pop(name)).inc()
        new, self._reported = names[self._reported : _MAX_REPORTED], len(dropped)
        return f": {DROPPED_HEADER}: {dropped_names(new)}\n\n".encode() if new else b""

    def _on_silence(self) -> None:
        self._pinging = asyncio.create_task(self._ping())

    async def _ping(self) -> None:
        with suppress(ConnectionError):
            await self._write(_KEEP_ALIVE)
        self._pinging = None
