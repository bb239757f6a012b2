"""One HTTP/1.1 connection, carrying one request at a time.

It is used again only after a complete, well-framed answer with nothing behind it, so that no byte of one caller's
answer can ever reach another.
"""

import asyncio
import re
import ssl
from collections.abc import Callable
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from gateway.net import idle
from gateway.net.errors import EgressError, Fault
from gateway.net.odd_heads import NormalizingParser, starts_as_http
from gateway.net.policy import Zone
from gateway.net.response import FREE_BYTES, Response
from gateway.net.tls_session import TlsSession
from gateway.protocol.errors import GatewayError
from gateway.runtime.deadline import Deadline
from gateway.runtime.write_batcher import WriteBatcher

MAX_HEAD_BYTES = 1 << 16
READ_BYTES = 1 << 18
_FRAMING = (b"content-length", b"transfer-encoding")
_IDLE_HINT = re.compile(rb"timeout=(\d{1,6})")


class Connection(asyncio.BufferedProtocol):
    _transport: asyncio.Transport

    def __init__(
        self,
        zone: Zone,
        tls: TlsSession | None,
        client: str,
        batcher: WriteBatcher,
        read_buffer: memoryview,
        pool: idle.IdleConnections["Connection"],
        on_lost: Callable[["Connection"], object],
    ) -> None:
        """All connections share `read_buffer`. This one waits in `pool` between the requests of `client`."""
        self._zone, self._tls, self._client = zone, tls, client
        self._batcher, self._read_buffer, self._pool, self._on_lost = batcher, read_buffer, pool, on_lost
        self._loop = asyncio.get_running_loop()
        self._retire_at = self._loop.time() + idle.MAX_AGE_SECONDS
        self._deadline = Deadline(self._on_deadline)
        self._response: Response | None = None
        self._fields: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._parser: HttpResponseParser | NormalizingParser = HttpResponseParser(self)
        self._partial_head = b""
        self._head_status = self._overhead_bytes = 0
        self._timeout_seconds = self._seconds_left = 0.0
        self._complete = self._reusable = self._paused = False
        self.closed = False

    def send(self, head: bytes, body: bytes, response: Response, timeout_seconds: float) -> asyncio.Future[None]:
        """The future is done when `response` is whole, needs its reader, or holds an error."""
        self._response, self._complete, self._head_status = response, False, 0
        self._overhead_bytes, self._timeout_seconds = 0, timeout_seconds
        self._deadline.set(timeout_seconds)
        response.source, response.zone = self, self._zone
        response.waiter = waiter = self._loop.create_future()
        if self._tls is None:
            self._batcher.write(self._transport, head, body)
            return waiter
        try:
            for records in self._tls.encrypt(head, body):
                if not self._transport.is_closing():
                    self._batcher.write(self._transport, b"", records)
        except ssl.SSLError:
            self.abort()
        return waiter

    def pause(self) -> None:
        """Stop reading. The agent is not to blame for that time, so its deadline stops too."""
        if not self._paused:
            self._paused, self._seconds_left = True, self._deadline.clear()
            self._transport.pause_reading()

    def resume(self, timeout_seconds: float | None) -> asyncio.Future[None]:
        """Read on, with a new deadline or else with what is left of the old one."""
        if self._paused:
            self._paused = False
            self._transport.resume_reading()
            self._deadline.set(self._seconds_left)
        if timeout_seconds is not None:
            self._timeout_seconds = timeout_seconds
            self._deadline.set(timeout_seconds)
        return self._loop.create_future()

    def abort(self, error: Exception | None = None, by_agent: bool = False) -> None:
        self.closed = True
        self._pool.remove(self._client, self, by_agent)
        if response := self._response:
            self._response = response.source = None
            response.error = error or EgressError(Fault.CLOSED, "closed the connection")
            response.wake()
        self._transport.abort()

    def tls_is_unconfirmed(self) -> bool:
        return self._tls is not None and not self._tls.is_confirmed()

    # Called by the event loop

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        # Each read overshoots a full budget by its size, so reads are then small.
        response = self._response
        return self._read_buffer if response and response.lease.has_room() else self._read_buffer[:FREE_BYTES]

    def buffer_updated(self, nbytes: int) -> None:
        if (tls := self._tls) is None:
            self._receive(self._read_buffer[:nbytes])
            return
        if data := tls.decrypt(self._read_buffer[:nbytes]):
            self._receive(data)
        if tls.ended:
            self.eof_received()
        elif tls.broken:
            self.abort(by_agent=True)
        elif (replies := tls.replies()) and not self.closed:
            self._batcher.write(self._transport, b"", replies)

    def eof_received(self) -> None:
        response = self._response
        if response and response.status and response.headers.keys().isdisjoint(_FRAMING):
            self._reusable = False
            self._finish(response)  # such a body ends with its connection
        else:
            self.abort(by_agent=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort(by_agent=True)
        self._deadline.close()
        self._on_lost(self)
        del self._parser  # it refers back to this connection, and the pair would wait for the collector

    # Called by the parser

    def on_message_begin(self) -> None:
        if self._complete:
            raise HttpParserError("a second answer to one request")
        self._fields.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._head_status:  # trailers come this way too
            self._fields.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self._head_status = status
            # uvicorn closes the connection after a 500 without saying so.
            self._reusable = status != 500 and self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self._complete = self._head_status > 0

    def _receive(self, data: bytes | memoryview) -> None:
        if (response := self._response) is None:
            self._pool.reusable = False
            return self.abort(by_agent=True)
        broken = None
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            if self._reread_head(data):
                return None
            self._reusable = False
            if self._complete:
                self._pool.reusable = False
            else:
                broken = EgressError(Fault.INVALID, f"sent something that is not valid HTTP ({error})")
        try:
            if self._head_status and not response.status:
                fields, self._fields, self._partial_head = self._fields, [], b""
                response.begin(self._head_status, fields)
            if body := self._body:
                self._overhead_bytes = 0
                chunk = b"".join(body)
                body.clear()
                response.receive(chunk)
            elif not self._complete:
                self._overhead_bytes += len(data)
                if self._overhead_bytes > MAX_HEAD_BYTES:
                    raise EgressError(Fault.INVALID, f"sent more than {MAX_HEAD_BYTES} bytes of headers")
                if not self._head_status:
                    self._partial_head += data
        except (EgressError, GatewayError) as error:
            return self.abort(error.with_traceback(None))
        if broken:
            self.abort(broken)
        elif self._complete:
            self._finish(response)
        elif response.status:
            if response.streaming:
                self._deadline.clear()  # the stream's reader sets the next deadline when it wants more
            response.after_read()
        return None

    def _reread_head(self, data: bytes | memoryview) -> bool:
        """The parser has refused `data`. If that was in the head, read the answer once more, normalized."""
        if self._head_status or isinstance(self._parser, NormalizingParser):
            return False
        if not starts_as_http(answer := self._partial_head + data):
            return False
        self._parser, self._partial_head, self._overhead_bytes = NormalizingParser(self), b"", 0
        self._receive(answer)
        return True

    def _finish(self, response: Response) -> None:
        self._response = response.source = None
        response.wake()
        idle_seconds = idle.MAX_IDLE_SECONDS
        if b"keep-alive" in response.headers and (hint := _IDLE_HINT.search(response.headers[b"keep-alive"])):
            idle_seconds = min(idle_seconds, idle.with_margin(int(hint[1])))
        # An answer can come before the request is all sent, and the rest would be read as the next request.
        reusable = self._reusable and self._pool.reusable and not self._transport.get_write_buffer_size()
        if reusable and idle_seconds and not self._paused and self._loop.time() < self._retire_at:
            self._pool.put(self._client, self)
            self._deadline.set(idle_seconds)
        else:
            self.abort()

    def _on_deadline(self) -> None:
        self.abort(EgressError(Fault.TIMEOUT, f"did not answer in {self._timeout_seconds:g} s"))
