"""Collects a stream's events while something else is waited for. Cancelling a read would end the stream."""

import asyncio
from collections.abc import Awaitable
from math import inf
from typing import Any

from gateway.discovery.endpoints import Endpoint
from gateway.upstream.base import Events, Stream

_MAX_BYTES = 1 << 18


class ReadAhead:
    def __init__(self, stream: Stream, endpoint: Endpoint) -> None:
        self._stream, self._size = stream, 0
        self._reading: asyncio.Future[Events | None] | None = None
        self.events = Events(endpoint)
        self.ended = False
        """The stream has ended or failed, which `next` reports."""

    async def collect(self, until: Awaitable[object], most_events: float = inf) -> None:
        """Add the events that arrive in the meantime to `events`."""
        waiting: asyncio.Future[Any] = asyncio.ensure_future(until)
        try:
            while not (self.ended or waiting.done()) and len(self.events) < most_events and self._size < _MAX_BYTES:
                reading = self._start_reading()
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

    async def is_silent_for(self, seconds: float) -> bool:
        """Whether the stream neither goes on nor ends in that time."""
        done, _ = await asyncio.wait([self._start_reading()], timeout=seconds)
        return not done

    async def ends_within(self, seconds: float) -> bool:
        """Whether the stream comes to a clean end in that time, with no further event."""
        reading = self._start_reading()
        return not (await self.is_silent_for(seconds) or reading.exception()) and reading.result() is None

    async def next(self) -> Events | None:
        """The next batch that has not been collected, or None at the end."""
        if self._reading is None:
            return await anext(self._stream, None)
        try:
            return await self._reading
        finally:
            if self._reading.done():
                self._reading = None

    async def aclose(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)
            self._reading = None
        await self._stream.aclose()

    def _start_reading(self) -> "asyncio.Future[Events | None]":
        self._reading = self._reading or asyncio.ensure_future(anext(self._stream, None))
        return self._reading
