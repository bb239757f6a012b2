"""One HTTP/1.1 connection, carrying one request at a time.

It is used again only after a complete, well-framed answer with nothing behind it, so that no byte of one caller's
answer can ever reach another.
"""

import asyncio
import re
from collections.abc import Callable
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from gateway.egress.alarm import Alarm
from gateway.egress.errors import EgressError, Fault
from gateway.egress.outbox import Outbox
from gateway.egress.policy import Zone
from gateway.egress.response import Response
from gateway.protocol.errors import GatewayError

# uvicorn and Node.js close an idle connection after 5 s, and a call that meets the close cannot be repeated.
IDLE_SECONDS = 4.0
MAX_HEAD_BYTES = 1 << 16
_PAUSE_AT_BYTES = 1 << 16
_IDLE_HINT = re.compile(rb"timeout=(\d{1,6})")


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(
        self, zone: Zone, outbox: Outbox, idle: dict["Connection", None], on_lost: Callable[["Connection"], object]
    ) -> None:
        """`idle` is where the connection waits between requests."""
        self._zone, self._outbox, self._idle, self._on_lost = zone, outbox, idle, on_lost
        self._loop = asyncio.get_running_loop()
        self._alarm = Alarm(self._on_alarm)
        self._response: Response | None = None
        self._fields: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._parser = HttpResponseParser(self)
        self._head_status = self._overhead_bytes = 0
        self._timeout_seconds = 0.0
        self._complete = self._reusable = self._paused = False
        self.closed = False

    def send(self, head: bytes, body: bytes, response: Response, timeout_seconds: float) -> asyncio.Future[None]:
        """The future is done when `response` can be handed over, or holds its error."""
        self._response, self._complete, self._head_status = response, False, 0
        self._overhead_bytes = 0
        response.connection, response.zone = self, self._zone
        self._outbox.write(self._transport, head, body)
        response.waiter = waiter = self.expect(timeout_seconds)
        return waiter

    def expect(self, timeout_seconds: float) -> asyncio.Future[None]:
        if self._paused:
            self._paused = False
            self._transport.resume_reading()
        self._timeout_seconds = timeout_seconds
        self._alarm.set(timeout_seconds)
        return self._loop.create_future()

    def abort(self, error: Exception | None = None) -> None:
        self.closed = True
        self._idle.pop(self, None)
        if response := self._response:
            self._response = response.connection = None
            response.error = error or EgressError(Fault.CLOSED, "closed the connection")
            response.wake()
        self._transport.abort()

    # Called by the event loop

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if (response := self._response) is None:
            return self.abort()
        broken = None
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self._reusable = False
            if not self._complete:
                broken = EgressError(Fault.INVALID, f"sent something that is not valid HTTP ({error})")
        try:
            if self._head_status and not response.status:
                fields, self._fields = self._fields, []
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
        except (EgressError, GatewayError) as error:
            return self.abort(error.with_traceback(None))
        if broken:
            self.abort(broken)
        elif self._complete:
            self._finish(response)
        elif response.streaming and response.status:
            self._hand_over(response)
        return None

    def eof_received(self) -> None:
        response = self._response
        headers = response.headers if response and response.status else None
        if (
            response
            and headers is not None
            and b"content-length" not in headers
            and b"transfer-encoding" not in headers
        ):
            self._reusable = False
            self._finish(response)  # such a body ends with its connection
        else:
            self.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort()
        self._alarm.close()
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

    def _hand_over(self, response: Response) -> None:
        self._alarm.clear()  # the agent is not to blame while the caller is slow to read
        response.wake()
        if response.unread_bytes >= _PAUSE_AT_BYTES and not self._paused:
            self._paused = True
            self._transport.pause_reading()

    def _finish(self, response: Response) -> None:
        self._response = response.connection = None
        response.wake()
        idle_seconds = IDLE_SECONDS
        if b"keep-alive" in response.headers and (hint := _IDLE_HINT.search(response.headers[b"keep-alive"])):
            idle_seconds = min(idle_seconds, int(hint[1]) - 0.5)
        # An answer can come before the request is all sent, and the rest would be read as the next request.
        if self._reusable and not self._paused and not self._transport.get_write_buffer_size():
            self._idle[self] = None
            self._alarm.set(idle_seconds)
        else:
            self.abort()

    def _on_alarm(self) -> None:
        self.abort(EgressError(Fault.TIMEOUT, f"did not answer in {self._timeout_seconds:g} s"))
