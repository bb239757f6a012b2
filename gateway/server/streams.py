"""The caller's side of a stream."""

import asyncio
from contextlib import suppress

from aiohttp import web

from gateway.relay.exchange import Exchange
from gateway.runtime.deadline import Deadline
from gateway.server.replies import DROPPED_HEADER, dropped_names, reply_headers
from gateway.server.state import Gateway
from gateway.server.wire import DirectReply

_CONTENT_TYPE = "text/event-stream; charset=utf-8"
_UNBUFFERED = (("Cache-Control", "no-cache, no-store, no-transform"), ("X-Accel-Buffering", "no"))
_MAX_REPORTED = 64


class EventWriter:
    """The headers wait for the first event, so that an early error can have its own status, but not for ever."""

    __slots__ = ("_deadline", "_exchange", "_gateway", "_pinging", "_reported", "_request", "response")

    def __init__(self, gateway: Gateway, request: web.BaseRequest, exchange: Exchange) -> None:
        self._gateway, self._request, self._exchange = gateway, request, exchange
        self.response: DirectReply | None = None
        self._reported = 0
        self._pinging: asyncio.Task[None] | None = None
        self._deadline = Deadline(self._on_silence)
        self._deadline.set(exchange.agent.limits.keepalive_seconds)
        gateway.open_streams += 1

    async def emit(self, frames: bytes, events: int) -> None:
        self._deadline.clear()
        exchange = self._exchange
        if self.response is None:
            self.response = DirectReply(self._request, self._gateway.client.batcher, self._gateway.draining)
            self._reported = len(exchange.dropped)
            await self.response.begin(_CONTENT_TYPE, (*_UNBUFFERED, *reply_headers(exchange)), frames)
        elif len(exchange.dropped) > self._reported:
            await self.response.more(self._dropped_comment() + frames)
        else:
            await self.response.more(frames)
        self._gateway.metrics.stream_events.inc(events)
        self._deadline.set(exchange.agent.limits.keepalive_seconds)

    def close(self) -> None:
        self._deadline.close()
        self._gateway.open_streams -= 1
        if self._pinging:
            self._pinging.cancel()

    def _dropped_comment(self) -> bytes:
        """The header has gone, so fields that are lost later are named in a comment."""
        dropped = self._exchange.dropped
        names = list(dropped)
        for name in names[_MAX_REPORTED:]:  # an endless stream could bring new names for ever
            self._gateway.metrics.dropped_fields.labels(dropped.pop(name)).inc()
        new, self._reported = names[self._reported : _MAX_REPORTED], len(dropped)
        return f": {DROPPED_HEADER}: {dropped_names(new)}\n\n".encode() if new else b""

    def _on_silence(self) -> None:
        self._pinging = asyncio.create_task(self._ping())

    async def _ping(self) -> None:
        with suppress(ConnectionError):
            await self.emit(b": keep-alive\n\n", 0)
        self._pinging = None
