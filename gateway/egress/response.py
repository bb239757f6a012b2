"""An answer as it arrives, within its limits of size and time."""

import asyncio
import zlib
from typing import TYPE_CHECKING

from gateway.egress.budget import Lease
from gateway.egress.errors import EgressError, Fault
from gateway.egress.policy import Zone
from gateway.protocol.errors import GatewayError

if TYPE_CHECKING:
    from gateway.egress.connection import Connection

_INFLATE_STEP_BYTES = 1 << 18


class Response:
    """Handed over whole, or at its headers if it is an event stream and `streaming` allows one."""

    __slots__ = (
        "_chunks",
        "_compressed",
        "_inflater",
        "connection",
        "error",
        "fields",
        "headers",
        "lease",
        "max_bytes",
        "repeatable",
        "status",
        "streaming",
        "unread_bytes",
        "waiter",
        "zone",
    )
    fields: list[tuple[bytes, bytes]]
    """The header lines, with names in lower case."""
    headers: dict[bytes, bytes]
    zone: Zone
    repeatable: bool
    """Whether the request could be sent again without harm."""

    def __init__(self, lease: Lease, max_bytes: int, streaming: bool = False) -> None:
        self.lease, self.max_bytes, self.streaming = lease, max_bytes, streaming
        self.status = self.unread_bytes = 0
        self.connection: Connection | None = None
        """Set while more is to come."""
        self.error: Exception | None = None
        self.waiter: asyncio.Future[None] | None = None
        self._chunks: list[bytes] = []
        self._compressed = b""
        self._inflater: zlib._Decompress | None = None

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1").strip()

    @property
    def media_type(self) -> str:
        return self.header(b"content-type").partition(";")[0].strip().lower()

    def holds(self, text: bytes) -> bool:
        return any(text in chunk for chunk in self._chunks)

    def take(self) -> bytes:
        """What has arrived of the body and has not been taken yet."""
        body = b"".join(self._chunks)
        self._chunks.clear()
        self.unread_bytes = len(self._compressed)
        return body

    async def readable(self, timeout_seconds: float) -> bool:
        """Wait until there is more of a stream to take. False at its end."""
        while not self._chunks:
            if self._inflate_some():
                await asyncio.sleep(0)  # one read can inflate a thousandfold
            elif self.connection:
                self.waiter = self.connection.expect(timeout_seconds)
                await self.waiter
            else:
                break
        if not self._chunks and self.error:
            error, self.error = self.error, None
            raise error
        return bool(self._chunks)

    def close(self) -> None:
        if self.connection:
            self.connection.abort()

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
            self._hold(chunk)
            return
        self._compressed += chunk
        self.unread_bytes += len(chunk)
        while not self.streaming and self._inflate_some():  # a stream is inflated only as fast as it is read
            pass

    def wake(self) -> None:
        if (waiter := self.waiter) and not waiter.done():
            waiter.set_result(None)

    def _inflate_some(self) -> bool:
        if (inflater := self._inflater) is None:
            return False
        try:
            piece = inflater.decompress(self._compressed, _INFLATE_STEP_BYTES)
        except zlib.error as error:
            raise EgressError(Fault.INVALID, "sent a compressed body that is broken") from error
        if inflater.unused_data:
            raise EgressError(Fault.INVALID, "sent bytes after the end of its compressed body")
        self.unread_bytes -= len(self._compressed) - len(inflater.unconsumed_tail)
        self._compressed = inflater.unconsumed_tail
        if piece:
            self._hold(piece)
        return bool(piece)

    def _hold(self, chunk: bytes) -> None:
        self.unread_bytes += len(chunk)
        # A stream's reader limits each event.
        if self.unread_bytes - len(self._compressed) > self.max_bytes and not self.streaming:
            raise self._too_large()
        try:
            self.lease.take(len(chunk))
        except GatewayError as error:
            if self.repeatable:
                raise
            hint = "The agent may have acted: get the task before sending again, or raise limits.max_buffered_bytes."
            raise GatewayError(error.reason, f"{error.detail} An answer was dropped.", hint, transient=True) from None
        self._chunks.append(chunk)

    def _too_large(self) -> EgressError:
        return EgressError(Fault.TOO_LARGE, f"sent more than {self.max_bytes} bytes")
