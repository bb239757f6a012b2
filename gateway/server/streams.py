"""The caller's side of a stream."""

import asyncio
from contextlib import suppress

from aiohttp import web

from gateway.egress.alarm import Alarm
from gateway.relay.exchange import Exchange
from gateway.server.replies import DROPPED_HEADER, dropped_names
from gateway.telemetry.metrics import Metrics

_HEADERS = (
    ("Content-Type", "text/event-stream; charset=utf-8"),
    ("Cache-Control", "no-cache, no-store, no-transform"),
    ("X-Accel-Buffering", "no"),
)
_MAX_REPORTED = 64


class EventWriter:
    """The headers wait for the first event, so that an early error can have its own status, but not for ever."""

    __slots__ = ("_alarm", "_exchange", "_metrics", "_pinging", "_reported", "_request", "response")

    def __init__(self, request: web.BaseRequest, exchange: Exchange, metrics: Metrics) -> None:
        self._request, self._exchange, self._metrics = request, exchange, metrics
        self.response: web.StreamResponse | None = None
        self._reported = 0
        self._pinging: asyncio.Task[None] | None = None
        self._alarm = Alarm(self._on_silence)
        self._alarm.set(exchange.agent.limits.keepalive_seconds)
        metrics.active_streams.inc()

    async def emit(self, frames: bytes, events: int) -> None:
        self._alarm.clear()
        dropped = self._exchange.dropped
        if self.response is None:
            headers = [*_HEADERS, *self._exchange.reply_headers]
            if dropped:
                headers.append((DROPPED_HEADER, dropped_names(dropped)))
            self.response = web.StreamResponse(headers=headers)
            self._reported = len(dropped)
            await self.response.prepare(self._request)
        elif len(dropped) > self._reported:
            names = list(dropped)
            if self._reported < _MAX_REPORTED:
                frames = f": {DROPPED_HEADER}: {dropped_names(names[self._reported :])}\n\n".encode() + frames
            for name in names[_MAX_REPORTED:]:  # an endless stream could bring new names for ever
                self._metrics.dropped_fields.labels(dropped.pop(name)).inc()
            self._reported = len(dropped)
        await self.response.write(frames)
        self._metrics.stream_events.inc(events)
        self._alarm.set(self._exchange.agent.limits.keepalive_seconds)

    def close(self) -> None:
        self._alarm.close()
        self._metrics.active_streams.dec()
        if self._pinging:
            self._pinging.cancel()

    def _on_silence(self) -> None:
        self._pinging = asyncio.create_task(self._ping())

    async def _ping(self) -> None:
        with suppress(ConnectionError):
            await self.emit(b": keep-alive\n\n", 0)
        self._pinging = None
