"""An A2A call, from the door to the reply."""

import asyncio
from contextlib import suppress

from aiohttp import web

from gateway.protocol import quirks
from gateway.protocol.calls import SDK_PREFIX, Call
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import CallError, GatewayError, Reason
from gateway.protocol.operations import EXTENDED_CARD, LIST
from gateway.relay import plain, streamed
from gateway.relay.exchange import Exchange
from gateway.runtime.budget import Lease
from gateway.runtime.pacer import PACED_BYTES
from gateway.server import outcomes
from gateway.server.bodies import read_body
from gateway.server.door import ANONYMOUS, Caller
from gateway.server.replies import WRITE_BUFFER_BYTES, error_reply, reading_deadline, reply_headers, send_reply
from gateway.server.slots import Task
from gateway.server.state import Gateway, Setup
from gateway.server.streams import EventWriter
from gateway.server.wire import DirectReply

_READ_WHEN_REFUSED_BYTES = 1 << 16
_READ_WHEN_REFUSED_SECONDS = 1


class CallHandler:
    """Handles one request."""

    __slots__ = ("_body_unread", "_exchange", "_gateway", "_plain_reply", "_request", "_slot", "_writer")

    def __init__(self, gateway: Gateway, request: web.BaseRequest, path: str, query: str) -> None:
        self._gateway, self._request, self._body_unread = gateway, request, True
        self._plain_reply: DirectReply | None = None
        self._writer: EventWriter | None = None
        self._slot: Task = None
        call = Call(request.method, path, query, request.headers.get("A2A-Version", ""))
        self._exchange = Exchange(call, request.raw_headers, Lease(gateway.budget))

    async def handle(self, segment: str) -> web.StreamResponse:
        gateway, exchange, outcome = self._gateway, self._exchange, outcomes.OK
        try:
            return await self._serve(gateway.setup, segment)
        except (Exception, asyncio.CancelledError) as raised:
            # Once a plain reply has begun, there is nothing left to do but hang up.
            error = outcomes.as_call_error(
                gateway, exchange, raised if self._plain_reply is None else ConnectionError()
            )
            gone = isinstance(error, GatewayError) and error.reason is Reason.CALLER_DISCONNECTED
            if not (gone and exchange.answered):  # SDKs hang up at a stream's last event
                outcome = outcomes.report_failure(gateway, exchange, error)
            # Its frames hold bodies, and would live until the collector runs.
            raised.__traceback__ = raised.__context__ = raised.__cause__ = None
            if not gone:
                return await self._fail(error)
            if transport := self._request.transport:
                transport.abort()
            raise asyncio.CancelledError from None
        finally:
            exchange.lease.release()
            if self._slot:
                gateway.calls.give_back(self._slot, exchange.caller_name, exchange.agent)
            outcomes.count(gateway, exchange, outcome, self._request.headers)

    async def _serve(self, setup: Setup, segment: str) -> web.StreamResponse:
        gateway, request, exchange = self._gateway, self._request, self._exchange
        caller = setup.door.admit(request.headers)
        exchange.agent = agent = setup.directory.lookup(segment)
        exchange.agent_name = exchange.lease.agent = agent.name
        if caller is not ANONYMOUS:
            exchange.caller_name = exchange.lease.caller = caller.name
            await gateway.admit(caller, agent)
        exchange.client = caller.name or request.remote or ""
        task, dialect = asyncio.current_task(gateway.loop), exchange.call.dialect
        gateway.calls.take(task, caller.name, agent, len(setup.door.callers_of(agent.address)))
        self._slot = task
        await self._read(agent.limits.max_body_bytes, agent.limits.caller_timeout_seconds)
        if dialect is REST_03:
            exchange.caller_doubles_bytes = self._doubles_bytes(caller)
        exchange.decode()
        operation = exchange.operation
        if operation.streams:
            return await self._stream(setup)
        if operation is LIST:
            exchange.callers_of = setup.door.callers_of
        elif operation is EXTENDED_CARD:
            exchange.agent_url = setup.door.agent_url(request, agent.address)
        try:
            body = await plain.answer(exchange, setup.resolver)
        except asyncio.CancelledError:
            if not (gateway.out_of_time and (body := exchange.latest_reply)):
                raise
        self._plain_reply = response = DirectReply(request, gateway.client.batcher, gateway.draining)
        sent = response.whole(dialect.content_type, reply_headers(exchange), body)
        if len(body) <= WRITE_BUFFER_BYTES:
            await sent
        else:
            async with reading_deadline(request, self._hold_only(len(body))):
                await sent
        return response

    async def _read(self, max_bytes: int, timeout_seconds: float) -> None:
        exchange, self._body_unread = self._exchange, False
        exchange.call.body = await read_body(self._request, exchange.lease, max_bytes, timeout_seconds)
        if len(exchange.call.body) > PACED_BYTES:
            await exchange.lease.wait_to_parse(len(exchange.call.body))

    async def _stream(self, setup: Setup) -> web.StreamResponse:
        self._writer = writer = EventWriter(self._gateway, self._request, self._exchange)
        try:
            await streamed.stream(self._exchange, setup.resolver, writer.emit)
        finally:
            writer.close()
        assert writer.response is not None
        writer.response.end()
        return writer.response

    def _hold_only(self, size: int) -> float:
        """A large reply counts as held for as long as the caller takes to read it. Returns how long that may be."""
        exchange = self._exchange
        exchange.call.body = b""
        exchange.lease.charge(size - exchange.lease.held_bytes)
        return exchange.agent.limits.call_timeout_seconds

    def _doubles_bytes(self, caller: Caller) -> bool:
        if caller.rest03_bytes:
            return caller.rest03_bytes == "double"
        from_card = self._exchange.call.path.startswith(SDK_PREFIX)
        return from_card and quirks.is_python_sdk(self._request.headers.get("User-Agent", ""))

    async def _fail(self, error: CallError) -> web.StreamResponse:
        exchange, call = self._exchange, self._exchange.call
        exchange.drop_parsed_request()
        if self._writer and (response := self._writer.response) is not None:
            event = call.dialect.encode_error_event(error, call.id)
            if len(event) > WRITE_BUFFER_BYTES:
                error.message, error.data, error.args = "", None, ()
                async with reading_deadline(self._request, self._hold_only(len(event))):
                    await response.more(event)
                event = b""
            response.end(event)
            return response
        if self._body_unread:
            # A request that was refused unread is still owed its own id, and its own dialect.
            exchange.lease = Lease(self._gateway.refused_budget)
            with suppress(GatewayError):
                await self._read(_READ_WHEN_REFUSED_BYTES, _READ_WHEN_REFUSED_SECONDS)
                call.decode(self._gateway.setup.settings.limits, {})
        call.body = b""
        streams = bool(call.operation and call.operation.streams)
        reply = error_reply(error, call.dialect, call.id, streams, reply_headers(exchange))
        if self._gateway.draining or self._request.content.exception():
            reply.force_close()
        if self._slot and isinstance(reply.body, bytes) and len(reply.body) > WRITE_BUFFER_BYTES:
            error.message, error.data, error.args = "", None, ()
            return await send_reply(self._request, reply, reply.body, self._hold_only(len(reply.body)))
        return reply
