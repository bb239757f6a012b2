"""Handles one A2A call over HTTP: admit it, decode it, pass it to the core, and write its result or its error."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web

from gateway.core.call import Call
from gateway.core.cards import served_extended_card
from gateway.core.gateway import Gateway
from gateway.downstream.codec import CallerCodec
from gateway.downstream.http.bodies import read_body, whole_body
from gateway.downstream.http.direct_reply import DirectReply
from gateway.downstream.http.forwarded import agent_url, client_ip
from gateway.downstream.http.replies import DROPPED_HEADER, dropped_names, error_reply
from gateway.downstream.http.streams import EventWriter
from gateway.downstream.http.writing import WRITE_BUFFER_BYTES, body_size, send_body, streamed, until_read
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Envelope, InvalidEnvelope
from gateway.protocol.bindings.rest import SDK_PREFIX
from gateway.protocol.dialects import DIALECTS, REST_03
from gateway.protocol.errors import CallError, GatewayError, Headers, Reason, reason_of
from gateway.protocol.jsontext import JsonLimits
from gateway.protocol.operations import EXTENDED_CARD, PUSH_DELETE, SUBSCRIBE, UNKNOWN
from gateway.protocol.requests import VERSION_HEADER, decode_request, dialect_at
from gateway.protocol.schemas import Payload
from gateway.runtime.budget import Lease
from gateway.runtime.pacer import PACED_BYTES
from gateway.telemetry.metrics import NONE
from gateway.telemetry.record import CallRecord
from gateway.upstream.base import Result
from gateway.upstream.request import Body, Options, Request

_READ_WHEN_REFUSED_BYTES = 1 << 16
_READ_WHEN_REFUSED_SECONDS = 1
_CODECS = {dialect: CallerCodec(dialect) for dialect in DIALECTS.values()}
_DOUBLING_CODEC = CallerCodec(REST_03, doubles_bytes=True)
_UNREAD = {dialect: Envelope(dialect) for dialect in DIALECTS.values()}


class CallHandler:
    __slots__ = ("_envelope", "_gateway", "_http", "_path", "_query", "_record", "_version")

    def __init__(self, gateway: Gateway, http: web.BaseRequest, path: str, query: str) -> None:
        """`path` is what follows the agent's name in the URL."""
        self._gateway, self._http, self._path, self._query = gateway, http, path, query
        self._version = http.headers.get(VERSION_HEADER, "")
        self._envelope = _UNREAD[dialect_at(path, self._version)]
        """As much as is known of the request so far. Every error takes its form from this."""
        self._record = CallRecord(UNKNOWN.name, self._envelope.dialect.name)

    async def handle(self, agent_name: str) -> web.StreamResponse:
        gateway, headers, call = self._gateway, self._http.headers, None
        try:
            setup = gateway.setup
            caller, agent = await setup.admission.admit(headers, agent_name, self._record)
            call = Call(gateway, setup, caller, agent, self._record)
        except (Exception, asyncio.CancelledError) as raised:
            return await self._refuse(self._report(raised))
        else:
            try:
                text = whole_body(self._http, call.lease, min(agent.limits.max_body_bytes, PACED_BYTES))
                request, codec = self._decode(call, await self._read(call) if text is None else text)
                del text  # the request lets go of it as soon as it can
            except (Exception, asyncio.CancelledError) as raised:
                return self._error_reply(self._report(raised), call)
            return await (self._stream if request.operation.streams else self._unary)(call, request, codec)
        finally:
            if call:
                call.close()
            gateway.reporter.call_ended(self._record, call.dropped if call else {}, headers)

    async def _read(self, call: Call) -> bytes:
        limits = call.agent.limits
        text = await read_body(self._http, call.lease, limits.max_body_bytes, limits.caller_timeout_seconds)
        if len(text) > PACED_BYTES:
            await call.lease.wait_to_parse(len(text))
        return text

    def _decode(self, call: Call, text: bytes) -> tuple[Request, CallerCodec]:
        http, limits, lease = self._http, call.agent.limits, call.lease
        wire = self._open(text, limits)
        dialect, call_id, operation, query = self._envelope
        codec = _DOUBLING_CODEC if dialect is REST_03 and self._doubles_bytes(call) else _CODECS[dialect]
        params = codec.read(operation, wire, call.dropped, len(text))

        body = Body(partial(self._parse_again, call, codec, text), params, len(text), lease)
        client = call.caller.name or client_ip(http, self._gateway.setup.settings)
        return Request(operation, dialect, body, Options.of(params), call_id, http.raw_headers, query, client), codec

    def _parse_again(self, call: Call, codec: CallerCodec, text: bytes) -> Payload:
        wire = self._open(text, call.agent.limits)
        return codec.read(self._envelope.operation, wire, call.dropped, len(text))

    def _open(self, text: bytes, limits: JsonLimits) -> Any:
        """Learn the request's envelope, and return its params in their wire form."""
        try:
            self._envelope, wire = decode_request(
                self._http.method, self._path, self._query, self._version, text, limits
            )
        except InvalidEnvelope as invalid:
            self._envelope = invalid.envelope
            raise invalid.error from None
        finally:
            self._record.operation, self._record.caller_dialect = (
                self._envelope.operation.name,
                self._envelope.dialect.name,
            )
        return wire

    def _doubles_bytes(self, call: Call) -> bool:
        if call.caller.rest03_bytes:
            return call.caller.rest03_bytes == "double"
        return self._path.startswith(SDK_PREFIX) and quirks.is_python_sdk(self._http.headers.get("User-Agent", ""))

    # Results

    async def _unary(self, call: Call, request: Request, codec: CallerCodec) -> web.StreamResponse:
        try:
            headers, text = self._encode(call, codec, await call.unary(request))
        except (Exception, asyncio.CancelledError) as raised:
            reply = self._error_reply(self._report(raised), call)
        else:
            response = DirectReply(self._http, self._gateway.client.batcher, self._gateway.draining)
            try:
                response.whole(request.dialect.content_type, headers, text)
                if response.is_backed_up:
                    await self._write_large(call, request, response.until_drained(), len(text))
            except (ConnectionError, asyncio.CancelledError):
                self._report(ConnectionAbortedError())  # once a reply has begun, no error can follow it
            return response
        return await self._send_error(call, request, reply)

    def _encode(self, call: Call, codec: CallerCodec, result: Result) -> tuple[Headers, bytes]:
        dialect, call_id, operation, _ = self._envelope
        if operation is EXTENDED_CARD:
            url = agent_url(self._http, self._gateway.setup.settings, call.agent.address)
            result = served_extended_card(result, url, dialect.version)
        wire = codec.write(operation.result, result.value, result.context, result.endpoint)
        text = dialect.encode_result(None if operation is PUSH_DELETE else wire, call_id, result.context.source_bytes)
        return self._with_our_headers(result.headers, call), text

    async def _stream(self, call: Call, request: Request, codec: CallerCodec) -> web.StreamResponse:
        writer = EventWriter(self._gateway, self._http, call, self._envelope, codec)
        try:
            return await writer.write(call.stream(request))
        except (Exception, asyncio.CancelledError) as raised:
            error = self._report(raised, may_hang_up=writer.may_end)
        if (response := writer.response) is None:
            error.headers = error.headers or writer.headers
            reply = self._error_reply(error, call)
            del error  # an agent's error can be as large as its reply
            return await self._send_error(call, request, reply)
        event = request.dialect.encode_error_event(error, request.id)
        del error
        if len(event) > WRITE_BUFFER_BYTES:
            response.more(event)
            await self._write_large(call, request, response.until_drained(), len(event))
            event = b""
        response.end(event)
        return response

    async def _write_large(self, call: Call, request: Request, written: Awaitable[None], size: int) -> None:
        request.body.release()
        with call.lease.holding(size):
            await until_read(self._http, written, call.agent.limits.call_timeout_seconds)

    def _with_our_headers(self, headers: Headers, call: Call | None) -> Headers:
        if call and call.dropped and self._record.agent_dialect != NONE:
            headers = [*headers, (DROPPED_HEADER, dropped_names(call.dropped))]
        # A shared cache does not know that our key header makes an answer private.
        operation = self._envelope.operation
        if (self._http.method == "GET" and operation is not SUBSCRIBE) or operation is EXTENDED_CARD:
            headers = [*headers, ("Cache-Control", "no-store")]
        return headers

    # Errors

    def _report(self, raised: BaseException, may_hang_up: bool = False) -> CallError:
        """Log what ended the call, and return the caller's error. If the caller is gone, the task is cancelled."""
        reporter = self._gateway.reporter
        error = reporter.as_call_error(raised, self._envelope.operation, self._record)
        gone = reason_of(error) is Reason.CALLER_DISCONNECTED
        if not (gone and may_hang_up):
            reporter.call_failed(error, self._record)
        # The frames of a traceback hold bodies, and would live until the collector runs.
        raised.__traceback__ = raised.__context__ = raised.__cause__ = None
        if not gone:
            return error
        if transport := self._http.transport:
            transport.abort()
        raise asyncio.CancelledError from None

    def _error_reply(self, error: CallError, call: Call | None) -> web.Response:
        reply = error_reply(error, self._envelope, self._with_our_headers(error.headers, call))
        if self._gateway.draining or self._http.content.exception():
            reply.force_close()
        return reply

    async def _send_error(self, call: Call, request: Request, reply: web.Response) -> web.StreamResponse:
        if body_size(reply) <= WRITE_BUFFER_BYTES:
            return reply
        response = streamed(reply)
        await self._write_large(call, request, send_body(self._http, response, reply), body_size(reply))
        return response

    async def _refuse(self, error: CallError) -> web.Response:
        """A request that was not admitted is still owed its own id and dialect, so a small one is read for them."""
        with Lease(self._gateway.refused_budget) as lease, suppress(GatewayError):
            text = await read_body(self._http, lease, _READ_WHEN_REFUSED_BYTES, _READ_WHEN_REFUSED_SECONDS)
            if len(text) > PACED_BYTES:
                await lease.wait_to_parse(len(text))
            self._open(text, self._gateway.setup.settings.limits)
        return self._error_reply(error, None)
