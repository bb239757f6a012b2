"""Handles one A2A call over HTTP: admit it, decode it, pass it to the core, and write its result or its error."""

import asyncio
from collections.abc import Awaitable
from contextlib import aclosing, suppress
from functools import partial

from aiohttp import web

from gateway.core.call import Call
from gateway.core.cards import served_extended_card
from gateway.core.gateway import Gateway
from gateway.downstream.http.bodies import read_body, whole_body
from gateway.downstream.http.cards import form_for
from gateway.downstream.http.direct_reply import DirectReply
from gateway.downstream.http.forwarded import client_ip
from gateway.downstream.http.replies import error_reply, traits_of
from gateway.downstream.http.streams import EventWriter
from gateway.downstream.http.writing import WRITE_BUFFER_BYTES, body_size, send_body, streamed, until_read
from gateway.protocol.bindings.dialect import Params
from gateway.protocol.bindings.http import Decoded, Envelope, InvalidEnvelope
from gateway.protocol.bindings.rest import SDK_PREFIX
from gateway.protocol.dialects import HTTP_DIALECTS, REST_03, REST_10
from gateway.protocol.dropped import DROPPED_HEADER, dropped_names
from gateway.protocol.errors import CallError, GatewayError, Headers, Reason, reason_of
from gateway.protocol.jsontext import JsonLimits
from gateway.protocol.operations import EXTENDED_CARD, LIST, PUSH_DELETE, SUBSCRIBE, UNKNOWN
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.requests import VERSION_HEADER, decode_request, dialect_at
from gateway.protocol.schemas import ABSENT
from gateway.runtime.budget import Lease
from gateway.runtime.pacer import PACED_BYTES
from gateway.telemetry.record import NONE, CallRecord
from gateway.upstream.answers import write_answer
from gateway.upstream.base import Result
from gateway.upstream.request import NO_DETOUR, Body, Detour, Options, Request

_READ_WHEN_REFUSED_BYTES = 1 << 16
_READ_WHEN_REFUSED_SECONDS = 1
_UNREAD = {dialect: Envelope(dialect) for dialect in HTTP_DIALECTS.values()}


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
                request = self._decode(call, await self._read(call) if text is None else text)
                del text  # the request lets go of it as soon as it can
            except (Exception, asyncio.CancelledError) as raised:
                return self._error_reply(self._report(raised), call)
            streams = request.operation.streams or request.operation is UNKNOWN
            return await (self._stream if streams else self._unary)(call, request)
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

    def _decode(self, call: Call, text: bytes) -> Request:
        params = self._parse(call, text)
        dialect, call_id, operation, query, method, _ = self._envelope
        body, options = Body(partial(self._parse, call, text), params, len(text), call.lease), Options.of(params)
        self._record.caller_knows_task = bool(options.task_id)
        client = call.caller.name or client_ip(self._http, self._gateway.setup.settings)
        encoding = self._bytes_encoding(call) if dialect is REST_03 else "single"
        detour = Detour(method=method) if operation is UNKNOWN else NO_DETOUR
        headers = self._http.raw_headers
        return Request(operation, dialect, body, options, call_id, headers, query, client, encoding, detour)

    def _parse(self, call: Call, text: bytes) -> Params:
        _, wire, body = self._open(text, call.agent.limits)
        return self._envelope.dialect.read_params(self._envelope.operation, wire, body, call.dropped, len(text))

    def _open(self, text: bytes, limits: JsonLimits) -> Decoded:
        """Decode the request, and remember as much of its envelope as could be read."""
        try:
            decoded = decode_request(self._http.method, self._path, self._query, self._version, text, limits)
            self._envelope = decoded[0]
        except InvalidEnvelope as invalid:
            self._envelope = invalid.envelope
            raise invalid.error from None
        finally:
            self._record.operation, self._record.caller_dialect = (
                self._envelope.operation.name,
                self._envelope.dialect.name,
            )
        return decoded

    def _bytes_encoding(self, call: Call) -> BytesEncoding:
        is_doubling_sdk = self._path.startswith(SDK_PREFIX) and traits_of(self._http).doubles_bytes
        return call.caller.rest03_bytes or ("double" if is_doubling_sdk else "single")

    # Results

    async def _unary(self, call: Call, request: Request) -> web.StreamResponse:
        try:
            headers, text = self._encode(call, await call.unary(request))
        except (Exception, asyncio.CancelledError) as raised:
            reply = self._error_reply(self._report(raised), call)
        else:
            response = self._write_result(headers, text)
            return await self._until_taken(call, request, response, len(text)) if response.is_backed_up else response
        return await self._send_error(call, request, reply)

    def _encode(self, call: Call, result: Result) -> tuple[Headers, bytes]:
        dialect, operation = self._envelope.dialect, self._envelope.operation
        name = operation.result
        try:
            if operation is EXTENDED_CARD:
                form = form_for(self._gateway, self._http, call.agent)
                result = served_extended_card(result, form._replace(version=dialect.version))
            elif operation is LIST and dialect.is_03 and traits_of(self._http).paged_tasks:
                name = "TaskPage"
            wire = write_answer(name, result, result.endpoint, dialect)
        except CallError as error:
            error.headers = result.headers
            raise
        if operation is PUSH_DELETE and result.wire is ABSENT:
            wire = None
        text = dialect.encode_result(wire, self._envelope.id, result.context.source_bytes)
        return self._with_our_headers(result.headers, call), text

    def _write_result(self, headers: Headers, text: bytes) -> DirectReply:
        response = DirectReply(self._http, self._gateway.client.batcher, self._gateway.draining)
        try:
            response.whole(self._envelope.dialect.content_type, headers, text)
        except ConnectionError as raised:
            self._report(raised)
        return response

    async def _until_taken(self, call: Call, request: Request, response: DirectReply, size: int) -> DirectReply:
        try:
            await self._write_large(call, request, response.until_drained(), size)
        except (ConnectionError, asyncio.CancelledError):
            self._report(ConnectionAbortedError())  # once a reply has begun, no error can follow it
        return response

    async def _stream(self, call: Call, request: Request) -> web.StreamResponse:
        writer, whole = EventWriter(self._gateway, self._http, call, self._envelope), None
        try:
            async with aclosing(call.stream(request)) as stream:
                # Only the agent knows whether an extension's method streams, so its answer decides the reply's form.
                if request.operation is UNKNOWN and (first := await anext(stream)):
                    whole = self._encode(call, Result(first.pop(), first.endpoint, first.headers))
                else:
                    return await writer.write(stream, first.headers if request.operation is UNKNOWN else None)
        except (Exception, asyncio.CancelledError) as raised:
            self._record.caller_knows_task |= writer.has_events
            error = self._report(raised, may_hang_up=writer.may_end)
        if whole:
            return await self._until_taken(call, request, self._write_result(*whole), len(whole[1]))
        if (response := writer.response) is None:
            error.headers = error.headers or writer.headers
            reply = self._error_reply(error, call)
            del error  # an agent's error can be as large as its reply
            return await self._send_error(call, request, reply)
        client = traits_of(self._http)
        event = self._envelope.dialect.encode_error_event(error, request.id, client)
        del error
        if len(event) > WRITE_BUFFER_BYTES:
            response.more(event)
            await self._write_large(call, request, response.until_drained(), len(event))
            event = b""
        (response.cut if client.ignores_error_events and request.dialect is REST_10 else response.end)(event)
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
        error = self._gateway.reporter.report(raised, self._envelope.operation, self._record, may_hang_up)
        if reason_of(error) is not Reason.CALLER_DISCONNECTED:
            return error
        if transport := self._http.transport:
            transport.abort()
        raise asyncio.CancelledError from None

    def _error_reply(self, error: CallError, call: Call | None) -> web.Response:
        reply = error_reply(error, self._envelope, self._with_our_headers(error.headers, call), self._http)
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
