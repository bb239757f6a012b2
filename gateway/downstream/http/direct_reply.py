"""Replies to calls, written straight to the connection. This leans on aiohttp's internals.

aiohttp's Response spends a tenth of a call on a head that is nearly always the same, and sends a stream's head apart
from its first event. Its server asks only three things of a response: `prepare`, `write_eof` and `keep_alive`.
"""

from collections.abc import Awaitable, Iterable

from aiohttp import HttpVersion11, web
from aiohttp.helpers import rfc822_formatted_time

from gateway.runtime.write_batcher import WriteBatcher

Headers = Iterable[tuple[str, str]]
"""Ours, or ones that an HTTP parser has passed: none holds a line break."""


class DirectReply(web.StreamResponse):
    """A reply with status 200 that its handler sends itself, by `whole` or by `begin`, `more` and `end`."""

    __slots__ = ("_batcher", "_chunked", "_connection", "_request")

    def __init__(self, request: web.BaseRequest, batcher: WriteBatcher, closing: bool) -> None:
        # The base class is left uninitialised: that is where the time goes, and none of it is used.
        self._request, self._connection, self._batcher = request, request.protocol, batcher
        self._keep_alive = request.keep_alive and not closing

    def whole(self, content_type: str, headers: Headers, body: bytes) -> None:
        self._send(self._head(content_type, headers, f"Content-Length: {len(body)}\r\n"), body)

    def begin(self, content_type: str, headers: Headers, piece: bytes) -> None:
        self._chunked = self._request.version == HttpVersion11
        self._keep_alive = self._keep_alive and self._chunked
        head = self._head(content_type, headers, "Transfer-Encoding: chunked\r\n" if self._chunked else "")
        self._send(head, self._framed(piece))

    def more(self, piece: bytes) -> None:
        self._send(b"", self._framed(piece))

    @property
    def is_backed_up(self) -> bool:
        """Whether the caller has fallen behind, so that the writer should wait for `until_drained`."""
        return self._connection.writing_paused

    def until_drained(self) -> Awaitable[None]:
        """The wait ends when the caller has taken nearly all that was written. Raises ConnectionError."""
        return self._request.writer.drain()

    def end(self, last_piece: bytes = b"") -> None:
        """It does not wait for the caller, who may have stopped reading."""
        if (transport := self._connection.transport) and not transport.is_closing():
            last_chunk = b"0\r\n\r\n" if self._chunked else b""
            self._batcher.write(transport, last_piece and self._framed(last_piece), last_chunk)

    def cut(self, last_piece: bytes) -> None:
        """Close the connection after this piece without ending the body, so that the caller sees a broken reply."""
        self._keep_alive = False
        if (transport := self._connection.transport) and not transport.is_closing():
            self._batcher.write(transport, last_piece and self._framed(last_piece), b"")
            self._batcher.flush()

    async def prepare(self, request: web.BaseRequest) -> None:
        pass

    async def write_eof(self, data: bytes = b"") -> None:
        pass

    def _send(self, head: bytes, body: bytes) -> None:
        """Raises ConnectionError."""
        transport = self._connection.transport
        if transport is None or transport.is_closing():
            raise ConnectionResetError
        self._batcher.write(transport, head, body)

    def _framed(self, piece: bytes) -> bytes:
        return b"%x\r\n%b\r\n" % (len(piece), piece) if self._chunked else piece

    def _head(self, content_type: str, headers: Headers, framing: str) -> bytes:
        for name, value in headers:
            framing += f"{name}: {value}\r\n"
        if not self._keep_alive:
            framing += "Connection: close\r\n"
        elif self._request.version != HttpVersion11:
            framing += "Connection: keep-alive\r\n"
        date = rfc822_formatted_time()
        return f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nDate: {date}\r\n{framing}\r\n".encode()


def is_answering(server: web.Server) -> bool:
    """Whether any answer is being made or sent. aiohttp keeps this anyway, so no request pays for a count of ours."""
    connections = server._connections.items()
    return any(handler._request_in_progress or transport.get_write_buffer_size() for handler, transport in connections)
