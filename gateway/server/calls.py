"""An A2A call, from the door to the reply, and its one entry in the metrics."""

import asyncio
import time
from contextlib import suppress

from aiohttp import web

from gateway.egress.budget import HEAVY_BYTES, LARGE_BYTES, Lease
from gateway.protocol import quirks
from gateway.protocol.calls import SDK_PREFIX, Call
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import CallError, GatewayError, Reason, Stage
from gateway.protocol.operations import EXTENDED_CARD, LIST
from gateway.relay import plain, streamed
from gateway.relay.exchange import Exchange
from gateway.server.bodies import read_body
from gateway.server.door import ANONYMOUS, Caller
from gateway.server.replies import error_reply, reply_headers
from gateway.server.state import Gateway, Setup
from gateway.server.streams import EventWriter
from gateway.server.wire import Written
from gateway.telemetry.metrics import NONE, OTHER

_READ_WHEN_REFUSED_BYTES = 1 << 16


class CallHandler:
    """Handles one request."""

    _agent_name = OTHER
    _caller = ANONYMOUS
    _writer: EventWriter | None = None
    _read = False
    _replying = False

    def __init__(self, gateway: Gateway, request: web.BaseRequest, path: str, query: str) -> None:
        self._gateway, self._request, self._started = gateway, request, time.perf_counter()
        call = Call(request.method, path, query, request.headers.get("A2A-Version", ""))
        self._exchange = Exchange(call, request.raw_headers, Lease(gateway.budget))

    async def handle(self, segment: str) -> web.StreamResponse:
        gateway, exchange, outcome = self._gateway, self._exchange, "ok"
        try:
            return await self._serve(gateway.setup, segment)
        except (Exception, asyncio.CancelledError) as raised:
            error = self._as_call_error(raised)
            outcome = error.reason.value if isinstance(error, GatewayError) else "agent_error"
            self._log_failure(error)
            if outcome == Reason.CALLER_DISCONNECTED:
                if transport := self._request.transport:
                    transport.abort()
                raise asyncio.CancelledError from None
            # Its frames hold bodies, and would live until the collector runs.
            raised.__traceback__ = raised.__context__ = raised.__cause__ = None
            return await self._fail(error)
        finally:
            exchange.lease.release()
            self._count(outcome)

    async def _serve(self, setup: Setup, segment: str) -> web.StreamResponse:
        gateway, request, exchange, call = self._gateway, self._request, self._exchange, self._exchange.call
        self._caller = caller = setup.door.admit(request.headers)
        exchange.agent = agent = setup.directory.lookup(segment)
        self._agent_name = agent.name
        if caller is not ANONYMOUS:
            await gateway.admit(caller, agent)
        task, limits = asyncio.current_task(), agent.limits
        gateway.enter(task, agent)
        try:
            self._read = True
            call.body = await read_body(request, exchange.lease, limits.max_body_bytes, limits.caller_timeout_seconds)
            if call.dialect is REST_03:
                exchange.caller_doubles_bytes = self._doubles_bytes(caller)
            if len(call.body) > HEAVY_BYTES:
                await gateway.budget.take_turn()
            exchange.decode()
            operation = exchange.operation
            if operation.streams:
                return await self._stream(setup)
            if operation is LIST:
                exchange.shares_identity = setup.door.is_shared(agent.address)
            elif operation is EXTENDED_CARD:
                exchange.agent_url = f"{setup.door.base_url(request)}/agents/{agent.address.segment}"
            body = await plain.answer(exchange, setup.resolver)
            response = Written(request, gateway.draining)
            if len(body) > LARGE_BYTES:
                await self._write_large(response, body)
            else:
                self._replying = True
                await response.whole(call.dialect.content_type, reply_headers(exchange), body)
            return response
        finally:
            gateway.leave(task, agent)

    async def _stream(self, setup: Setup) -> web.StreamResponse:
        self._writer = writer = EventWriter(self._gateway, self._request, self._exchange)
        try:
            await streamed.stream(self._exchange, setup.resolver, writer.emit)
        finally:
            writer.close()
        assert writer.response is not None
        writer.response.end()
        return writer.response

    async def _write_large(self, response: Written, body: bytes) -> None:
        """It counts as held for as long as the caller takes to read it, so that has a deadline."""
        exchange, self._replying = self._exchange, True
        exchange.call.body = b""
        exchange.lease.release(keep=min(len(body), exchange.lease.held_bytes))
        async with asyncio.timeout(exchange.agent.limits.call_timeout_seconds):
            await response.whole(exchange.call.dialect.content_type, reply_headers(exchange), body)

    def _doubles_bytes(self, caller: Caller) -> bool:
        if caller.rest03_bytes:
            return caller.rest03_bytes == "double"
        from_card = self._exchange.call.path.startswith(SDK_PREFIX)
        return from_card and quirks.is_python_sdk(self._request.headers.get("User-Agent", ""))

    def _as_call_error(self, raised: BaseException) -> CallError:
        if isinstance(raised, CallError):
            return raised
        seconds = time.perf_counter() - self._started
        if isinstance(raised, MemoryError) and not self._replying:
            return self._gateway.budget.exhausted()
        if isinstance(raised, asyncio.CancelledError) and self._gateway.out_of_time and not self._replying:
            reason = Reason.STREAM_INTERRUPTED if self._writer else Reason.AGENT_TIMEOUT
            detail = f"The gateway is shutting down, and ended this call after {seconds:.0f} s."
            return GatewayError(reason, detail, "The task may still be running: get it, or subscribe to it.")
        if self._replying or isinstance(raised, asyncio.CancelledError | ConnectionError):
            hint = (
                "If a proxy in front of the gateway cuts idle connections, raise its timeout, "
                "or use a stream or a non-blocking send."
            )
            return GatewayError(Reason.CALLER_DISCONNECTED, f"The caller hung up after {seconds:.1f} s.", hint)
        return self._gateway.bug(raised)

    async def _fail(self, error: CallError) -> web.StreamResponse:
        exchange, call = self._exchange, self._exchange.call
        exchange.let_go()
        if self._writer and (response := self._writer.response) is not None:
            response.end(call.dialect.encode_error_event(error, call.id))
            return response
        if not self._read:
            await self._recognise(error)
        call.body = b""
        streams = bool(call.operation and call.operation.streams)
        return error_reply(error, call.dialect, call.id, streams, reply_headers(exchange))

    async def _recognise(self, error: CallError) -> None:
        """Read a request that was refused unread, to answer it with its own id and in its own dialect."""
        limits, exchange = self._gateway.setup.settings.limits, self._exchange
        max_bytes = _READ_WHEN_REFUSED_BYTES if error.keeps_status else limits.max_body_bytes
        with suppress(GatewayError):
            exchange.call.body = await read_body(
                self._request, exchange.lease, max_bytes, limits.caller_timeout_seconds
            )
            if len(exchange.call.body) > HEAVY_BYTES:
                await self._gateway.budget.take_turn()
            exchange.call.decode(limits, {})

    def _log_failure(self, error: CallError) -> None:
        operation = self._exchange.call.operation
        fields = {"operation": operation.name if operation else "unknown"}
        if self._caller.name:
            fields["caller"] = self._caller.name
        if isinstance(error, GatewayError):
            self._gateway.report(error, self._agent_name, **fields)
        elif error.keeps_status:
            # The agent's message is a body, and stays out of the log.
            kind = (self._agent_name, error.status)
            self._gateway.log.failure("agent refused", kind, agent=self._agent_name, status=error.status, **fields)

    def _count(self, outcome: str) -> None:
        gateway, exchange, call = self._gateway, self._exchange, self._exchange.call
        seconds = time.perf_counter() - self._started
        operation = call.operation.name if call.operation else "unknown"
        agent_dialect = exchange.route.dialect.name if exchange.route else NONE
        gateway.metrics.count_request(self._agent_name, operation, call.dialect.name, agent_dialect, outcome, seconds)
        if exchange.dropped and exchange.route:
            for label in exchange.dropped.values():
                gateway.metrics.dropped_fields.labels(label).inc()
        if gateway.tracer or gateway.setup.settings.log_calls:
            facts = {"agent": self._agent_name, "operation": operation, "caller_dialect": call.dialect.name}
            facts |= {"agent_dialect": agent_dialect, "outcome": outcome}
            facts |= {"caller": self._caller.name} if self._caller.name else {}
            if gateway.setup.settings.log_calls:
                gateway.log.info("call", **facts, ms=round(seconds * 1000, 1))
            if gateway.tracer:
                missed = outcome in _MISSES
                gateway.tracer.record(self._request.headers, facts, seconds, exchange.resolve_seconds, missed)


_MISSES = frozenset(reason.value for reason in Reason if reason.stage is Stage.MISS)
