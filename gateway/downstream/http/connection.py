"""Requests that aiohttp's parser refuses, or would read without a bound.

aiohttp's own reply to such a request quotes its bytes, which may be a token, and names library versions. It also
limits each header but not their sum, and does not tell a handler that waits for a body that its chunks are broken.
There is no hook for those two, so this file wraps the connection's private `_parser`.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from aiohttp import StreamReader, web
from aiohttp.http import RawRequestMessage
from aiohttp.http_exceptions import BadHttpMessage, ContentEncodingError, HttpProcessingError, LineTooLong

from gateway.protocol.errors import Code, GatewayError, Reason, invalid_request

MAX_HEADER_BYTES = 1 << 16
MAX_URL_BYTES = 1 << 14
_LINE_OVERHEAD_BYTES = len(": \r\n")
_MAX_HEAD_BYTES = MAX_HEADER_BYTES + MAX_URL_BYTES + 64
_LINGER_SECONDS = 2

Parsed = tuple[Sequence[tuple[RawRequestMessage, StreamReader]], bool, bytes]
Refuse = Callable[[BaseException], web.Response]
"""Makes the reply for a GatewayError, or for an unexpected exception."""


class CallerConnection(web.RequestHandler):
    __slots__ = ("_refuse", "_was_paused")

    def __init__(self, server: web.Server, refuse: Refuse, timeout_seconds: float) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            # aiohttp runs this timeout from the accept, so it also ends a caller that trickles its headers.
            keepalive_timeout=timeout_seconds,
            access_log=None,  # type: ignore[arg-type]
            logger=logging.getLogger("aiohttp.server"),
            max_line_size=MAX_URL_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADER_BYTES // _LINE_OVERHEAD_BYTES,
            read_bufsize=1 << 16,
        )
        self._refuse, self._was_paused = refuse, False
        self._parser = _BoundedParser(self._parser, self.close)  # type: ignore[assignment]

    def pause_reading(self) -> None:
        self._was_paused = True
        super().pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        """aiohttp resumes, and runs the parser again, after every read of a body. Few bodies have paused it."""
        if self._was_paused:
            self._was_paused = not resume_parser
            super().resume_reading(resume_parser)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        if isinstance(exc, ConnectionError) or request.writer.output_size:
            raise ConnectionResetError
        reply = self._refuse(_explained(exc) if isinstance(exc, HttpProcessingError) else exc or TimeoutError())
        return _LastReply(body=reply.body, status=reply.status, reason=reply.reason, headers=reply.headers)


class _LastReply(web.Response):
    """Closing a socket with unread bytes resets it, which can destroy the reply. So the caller gets to close first."""

    async def prepare(self, request: web.BaseRequest) -> None:
        self.force_close()
        await super().prepare(request)
        await self.write_eof()
        if request.transport:
            with suppress(OSError):
                request.transport.write_eof()
        await asyncio.sleep(_LINGER_SECONDS)


class _BoundedParser:
    __slots__ = ("_close", "_failed", "_head_bytes", "_open_body", "_parser", "message_consumed")

    def __init__(self, parser: Any, close: Callable[[], None]) -> None:
        self._parser, self._close, self.message_consumed = parser, close, parser.message_consumed
        self._open_body: StreamReader | None = None
        self._head_bytes, self._failed = 0, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)

    def feed_data(self, data: bytes) -> Parsed:
        if self._failed:
            return (), False, b""
        open_body = self._open_body
        if open_body and open_body.is_eof():
            open_body = self._open_body = None
        body_bytes = open_body.total_raw_bytes if open_body else 0
        try:
            parsed: Parsed = self._parser.feed_data(data)
            if messages := parsed[0]:
                for head, _ in messages:
                    if head.path[0] != "/" or self._head_bytes + len(data) > MAX_HEADER_BYTES:
                        _check(head)
                self._head_bytes, self._open_body = 0, messages[-1][1]
            elif open_body and open_body.total_raw_bytes > body_bytes:
                self._head_bytes = 0
            else:
                self._head_bytes += len(data)  # these bytes belong to headers, trailers or chunk extensions
                if self._head_bytes > _MAX_HEAD_BYTES:
                    raise LineTooLong("", MAX_HEADER_BYTES)
        except HttpProcessingError as error:
            self._failed = True
            if open_body is None or open_body.is_eof():
                raise
            open_body.set_exception(error)
            open_body.feed_eof()
            self._close()
            return (), False, b""
        return parsed


def _check(head: RawRequestMessage) -> None:
    if sum(len(name) + len(value) + _LINE_OVERHEAD_BYTES for name, value in head.raw_headers) > MAX_HEADER_BYTES:
        raise LineTooLong("", MAX_HEADER_BYTES)
    try:
        _ = head.url.host, head.url.port  # aiohttp reads these later, where an error would leave the caller hanging
    except ValueError:
        raise BadHttpMessage("invalid URL") from None


def _explained(cause: HttpProcessingError) -> GatewayError:
    """The parser's own text is left out, because it quotes the request."""
    if isinstance(cause, LineTooLong):
        in_url = cause.args[1] == MAX_URL_BYTES
        what = f"URL is longer than {MAX_URL_BYTES}" if in_url else f"headers are larger than {MAX_HEADER_BYTES}"
        error = GatewayError(Reason.TOO_LARGE, f"The request's {what} bytes.", "No setting raises this limit.")
        error.status = 414 if in_url else 431
        return error
    if isinstance(cause, ContentEncodingError):
        hint = "Send it uncompressed, or as gzip or deflate."
        return invalid_request(Code.INVALID_REQUEST, "The request's Content-Encoding is not supported.", hint)
    hint = "Check its first line, its headers (it needs one Host) and its chunk sizes. This port speaks plain HTTP/1.1."
    return invalid_request(Code.INVALID_REQUEST, "The request is not valid HTTP.", hint)
