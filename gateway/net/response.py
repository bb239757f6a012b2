"""An answer as it arrives, within its limits of size and time."""

import asyncio
from typing import Protocol

from gateway.net.errors import EgressError, Fault
from gateway.net.inflater import Inflater, inflater_for
from gateway.net.policy import Zone
from gateway.runtime.budget import Lease

FREE_BYTES = 1 << 12
"""An answer may grow to this size even when the budget is used up, so small answers and events never wait."""

_UNKNOWN_ZONE = Zone.PUBLIC  # the stricter one
_BACKLOG_BYTES = 1 << 16
_INFLATE_STEP_BYTES = 1 << 18


class Source(Protocol):
    """The connection, as its response needs it."""

    def pause(self) -> None: ...
    def resume(self, timeout_seconds: float | None) -> asyncio.Future[None]: ...
    def abort(self) -> None: ...


class Response:
    """Handed over whole, or at its headers if it is an event stream and `streaming` allows one.

    It charges its bytes to `lease`. They stay charged after `take`, until `keep` or `close`.
    """

    __slots__ = (
        "_chunks",
        "_held_bytes",
        "_inflater",
        "_overhead_bytes",
        "error",
        "fields",
        "headers",
        "inflating",
        "lease",
        "max_bytes",
        "source",
        "status",
        "streaming",
        "unread_bytes",
        "waiter",
        "zone",
    )

    def __init__(self, lease: Lease, max_bytes: int, streaming: bool = False) -> None:
        self.lease, self.max_bytes, self.streaming = lease, max_bytes, streaming
        self.status = self.unread_bytes = self._held_bytes = self._overhead_bytes = 0
        self.fields: list[tuple[bytes, bytes]] = []
        """The header lines, with names in lower case."""
        self.headers: dict[bytes, bytes] = {}
        self.zone = _UNKNOWN_ZONE
        self.source: Source | None = None
        """Set while more is to come."""
        self.error: Exception | None = None
        self.waiter: asyncio.Future[None] | None = None
        self.inflating = False
        """Compressed bytes have arrived that are not inflated yet."""
        self._chunks: list[bytes] = []
        self._inflater: Inflater | None = None

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1").strip()

    @property
    def media_type(self) -> str:
        return self.header(b"content-type").partition(";")[0].strip().lower()

    def take(self) -> bytes:
        """What has arrived of the body and has not been taken yet."""
        body = b"".join(self._chunks)
        self._chunks.clear()
        self.unread_bytes = 0
        return body

    def keep(self, size: int) -> None:
        """Say that the reader still holds only `size` of the bytes that it has taken."""
        self._charge(size + self.unread_bytes + self._compressed_bytes() - self._held_bytes)

    async def read_to_end(self) -> None:
        while await self._advance(None):
            pass

    async def readable(self, timeout_seconds: float) -> bool:
        """Wait until there is more of a stream to take. False at its end."""
        while not self._chunks and await self._advance(timeout_seconds):
            pass
        if not self._chunks and self.error:
            try:
                raise self.error
            finally:
                self.error = None  # its traceback refers back to this response
        return bool(self._chunks)

    def close(self) -> None:
        if self.source:
            self.source.abort()
        self._chunks.clear()
        self.lease.charge(-self._held_bytes)
        self._held_bytes = 0

    # Called by the connection

    def begin(self, status: int, fields: list[tuple[bytes, bytes]]) -> None:
        self.status, self.fields = status, fields
        self.headers = headers = dict(fields)
        if self.streaming:
            self.streaming = status < 300 and self.media_type == "text/event-stream"
        if b"content-encoding" in headers:
            self._inflater = inflater_for(fields)
        if not self.streaming and float(headers.get(b"content-length", 0)) > self.max_bytes and status != 304:
            raise self._too_large()

    def receive(self, chunk: bytes) -> None:
        if self._inflater is None:
            self._append(chunk)
        else:
            self._charge(len(chunk))
            self._inflater.pending += chunk
            self.inflating = True

    def after_read(self) -> None:
        """More is to come. Stop reading if the reader lags or there is no room, and wake the reader if it has work."""
        backlog = self._compressed_bytes() + (self.unread_bytes if self.streaming else 0)
        if self.source and (backlog >= _BACKLOG_BYTES or not self._may_grow()):
            self.source.pause()
            self.wake()
        elif self.streaming or self.inflating:
            self.wake()

    def wake(self) -> None:
        if (waiter := self.waiter) and not waiter.done():
            waiter.set_result(None)

    def _compressed_bytes(self) -> int:
        return len(self._inflater.pending) if self._inflater else 0

    def _may_grow(self) -> bool:
        return self._held_bytes <= FREE_BYTES or self.lease.has_room()

    async def _advance(self, timeout_seconds: float | None) -> bool:
        """Inflate or read some more, once there is room for it. False when nothing is left."""
        if not (self.inflating or self.source):
            return False
        if not self._may_grow():
            if self.source:
                self.source.pause()
            await self.lease.wait_for_room()
        if self.inflating and self._inflater:
            self._inflate_step(self._inflater)
            await asyncio.sleep(0)  # one read can inflate a thousandfold
        elif self.source:
            self.waiter = self.source.resume(timeout_seconds)
            await self.waiter
        return True

    def _inflate_step(self, inflater: Inflater) -> None:
        step = _INFLATE_STEP_BYTES if self.lease.has_room() else FREE_BYTES
        pending_bytes = len(inflater.pending)
        piece = inflater.step(step)
        read_bytes = pending_bytes - len(inflater.pending)
        self._charge(-read_bytes)
        self.inflating = len(piece) == step or bool(inflater.pending)
        # Padding, empty members and empty blocks inflate to nothing, so the limit applies to them separately.
        self._overhead_bytes = 0 if piece and self.streaming else self._overhead_bytes + read_bytes - len(piece)
        if self._overhead_bytes > self.max_bytes:
            raise self._too_large()
        if piece:
            self._append(piece)

    def _append(self, chunk: bytes) -> None:
        self.unread_bytes += len(chunk)
        if self.unread_bytes > self.max_bytes and not self.streaming:  # a stream's reader limits each event
            raise self._too_large()
        self.lease.charge(len(chunk))
        self._held_bytes += len(chunk)
        self._chunks.append(chunk)

    def _charge(self, size: int) -> None:
        self.lease.charge(size)
        self._held_bytes += size

    def _too_large(self) -> EgressError:
        return EgressError(Fault.TOO_LARGE, f"sent more than {self.max_bytes} bytes")
