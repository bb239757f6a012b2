"""An answer as it arrives, within its limits of size and time."""

import asyncio
import zlib
from typing import Protocol

from gateway.net.errors import EgressError, Fault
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
        "_compressed",
        "_held_bytes",
        "_inflater",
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
        self.status = self.unread_bytes = self._held_bytes = 0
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
        self._compressed = b""
        self._inflater: zlib._Decompress | None = None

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
        self._charge(size + self.unread_bytes + len(self._compressed) - self._held_bytes)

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
        if b"content-encoding" in headers and (encoding := self.header(b"content-encoding").lower()) != "identity":
            if encoding not in ("gzip", "x-gzip", "deflate"):
                raise EgressError(Fault.INVALID, "used a Content-Encoding that was not asked for")
            self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        if not self.streaming and float(headers.get(b"content-length", 0)) > self.max_bytes and status != 304:
            raise self._too_large()

    def receive(self, chunk: bytes) -> None:
        if self._inflater is None:
            self._append(chunk)
        else:
            self._charge(len(chunk))
            self._compressed += chunk
            self.inflating = True

    def after_read(self) -> None:
        """More is to come. Stop reading if the reader lags or there is no room, and wake the reader if it has work."""
        backlog = len(self._compressed) + (self.unread_bytes if self.streaming else 0)
        if self.source and (backlog >= _BACKLOG_BYTES or not self._may_grow()):
            self.source.pause()
            self.wake()
        elif self.streaming or self.inflating:
            self.wake()

    def wake(self) -> None:
        if (waiter := self.waiter) and not waiter.done():
            waiter.set_result(None)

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

    def _inflate_step(self, inflater: "zlib._Decompress") -> None:
        step = _INFLATE_STEP_BYTES if self.lease.has_room() else FREE_BYTES
        try:
            piece = inflater.decompress(self._compressed, step)
        except zlib.error as error:
            raise EgressError(Fault.INVALID, "sent a compressed body that is broken") from error
        if inflater.unused_data:
            raise EgressError(Fault.INVALID, "sent bytes after the end of its compressed body")
        self._charge(len(inflater.unconsumed_tail) - len(self._compressed))
        self._compressed, self.inflating = inflater.unconsumed_tail, len(piece) == step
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
