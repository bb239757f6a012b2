"""Handles one A2A call over gRPC: admit it, decode it, pass it to the core, and write its result or its error."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, nullcontext
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from multidict import CIMultiDict

from gateway.core.call import Call
from gateway.core.cards import card_form, served_extended_card
from gateway.core.gateway import Gateway
from gateway.net.grpc_library import grpc
from gateway.protocol.bindings.dialect import Params, invalid_params
from gateway.protocol.clients import client_traits
from gateway.protocol.dropped import DROPPED_HEADER, dropped_names
from gateway.protocol.errors import (
    REASON_HEADER,
    CallError,
    Code,
    GatewayError,
    Headers,
    Malformed,
    Reason,
    invalid_request,
    reason_of,
    too_large,
)
from gateway.protocol.grpc.metadata import Metadata, as_fields, as_metadata, fitting
from gateway.protocol.grpc.methods import Method, json_size_bound
from gateway.protocol.grpc.status import DETAILS_TRAILER, write_status
from gateway.protocol.jsontext import JsonTooLarge
from gateway.protocol.operations import EXTENDED_CARD, RETURNS_CONFIGS
from gateway.protocol.schemas import ABSENT, Payload
from gateway.runtime.pacer import PACED_BYTES
from gateway.telemetry.record import NONE, CallRecord
from gateway.upstream import failures
from gateway.upstream.answers import write_answer
from gateway.upstream.base import Events, Result
from gateway.upstream.request import Body, Options, Request

AGENT_HEADER = "A2A-Gateway-Agent"

# A call ends this long before its caller's deadline, so that the caller still hears why.
_DEADLINE_MARGIN_SECONDS = 0.02
_TOO_SLOW = "the message did not arrive in time"


class GrpcCall:
    def __init__(self, gateway: Gateway, method: Method, context: Any) -> None:
        self._gateway, self._setup, self._method, self._context = gateway, gateway.setup, method, context
        self._fields = as_fields(context.invocation_metadata())
        self._headers = CIMultiDict((name.decode(), value.decode()) for name, value in self._fields)
        self._record = CallRecord(method.operation.name, method.dialect.name)
        self._call: Call | None = None
        self._may_end = False

    async def handle(self) -> bytes | None:
        """Returns the result of a unary call. An error is set as the call's status."""
        try:
            call, request = await self._admit()
            async with nullcontext() if self._context.time_remaining() is None else self._within_deadline():
                if request.operation.streams:
                    await self._stream(call, request)
                    return None
                result = await call.unary(request)
            await self._send_headers(result.headers)
            data = self._encode(self._as_served(call, result), result)
            if call.dropped:
                self._context.set_trailing_metadata(self._report_of_dropped())
            return data
        except (Exception, asyncio.CancelledError) as raised:
            error = self._gateway.reporter.report(raised, self._method.operation, self._record, self._may_end)
            # Unless grpcio itself cancelled the call, it needs a status, or it would stay open for ever.
            if (
                reason_of(error) is Reason.CALLER_DISCONNECTED
                and (task := asyncio.current_task())
                and task.cancelling()
            ):
                raise asyncio.CancelledError from None
            self._fail(error)
            return None if self._method.operation.streams else b""
        finally:
            if self._call:
                self._call.close()
            self._gateway.reporter.call_ended(self._record, self._call.dropped if self._call else {}, self._headers)

    @asynccontextmanager
    async def _within_deadline(self) -> AsyncIterator[None]:
        """The caller's deadline covers all that the call waits for: a card, another attempt, and a whole stream."""
        try:
            async with asyncio.timeout(self._context.time_remaining() - _DEADLINE_MARGIN_SECONDS):
                yield
        except TimeoutError:
            hint = failures.SEE_THE_TASK if self._record.caller_knows_task else "Give the call a later deadline."
            raise GatewayError(Reason.AGENT_TIMEOUT, "The call did not end by the caller's deadline.", hint) from None

    async def _admit(self) -> tuple[Call, Request]:
        setup, method = self._setup, self._method
        setup.admission.authenticate(self._headers)  # no message is read for a caller without a valid key
        data = await self._receive()
        name = self._headers.get(AGENT_HEADER, "").strip()
        try:
            name = name or method.tenant_in(data) or setup.settings.grpc_agent
        except Malformed as error:
            raise invalid_params(error, method.dialect) from None
        if not name:
            hint = f"Name it in tenant, as the served card does, or in the metadata {AGENT_HEADER.lower()}."
            raise GatewayError(Reason.INVALID_ADDRESS, "The call names no agent.", hint + " Or set grpc_agent.")
        caller, agent = await setup.admission.admit(self._headers, quote(unquote(name), safe=""), self._record)
        self._call = call = Call(self._gateway, setup, caller, agent, self._record)
        if (seconds := self._context.time_remaining()) is not None:
            call.timeout_seconds = min(call.timeout_seconds, seconds)
        if len(data) > agent.limits.max_body_bytes:
            raise too_large(agent.limits.max_body_bytes)
        call.lease.reserve(len(data))
        if len(data) > PACED_BYTES:
            await call.lease.wait_to_parse(len(data))
        return call, self._request(call, data, name)

    async def _receive(self) -> bytes:
        seconds = self._setup.settings.limits.caller_timeout_seconds
        task, loop = asyncio.current_task(self._gateway.loop), self._gateway.loop
        assert task
        # asyncio.timeout would do the same, for a thirtieth of the whole call's CPU.
        timer = loop.call_later(seconds, task.cancel, _TOO_SLOW)
        try:
            data = await self._context.read()
        except asyncio.CancelledError as cancelled:
            if cancelled.args != (_TOO_SLOW,) or task.uncancel():
                raise
            data = None
        finally:
            timer.cancel()
        if data is grpc.aio.EOF:
            # grpcio reads a cancelled call as one with no message. Only a write tells the two apart.
            try:
                await self._context.send_initial_metadata(())
            except grpc.aio.BaseError:
                raise ConnectionAbortedError from None
        if not isinstance(data, bytes):
            raise invalid_request(Code.INVALID_REQUEST, f"No whole message arrived within {seconds:g} s.")
        return data

    def _request(self, call: Call, data: bytes, name: str) -> Request:
        method, params = self._method, self._parse(call, data, name)
        body, options = Body(partial(self._parse, call, data, name), params, len(data), call.lease), Options.of(params)
        self._record.caller_knows_task = bool(options.task_id)
        doubles = method.dialect.is_03 and client_traits(self._headers.get("User-Agent", "")).doubles_bytes
        encoding = (method.dialect.is_03 and call.caller.rest03_bytes) or ("double" if doubles else "single")
        client = call.caller.name or self._context.peer().rpartition(":")[0]
        return Request(method.operation, method.dialect, body, options, None, self._fields, (), client, encoding)

    def _parse(self, call: Call, data: bytes, name: str) -> Params:
        method = self._method
        try:
            wire = method.read_request(data, call.dropped, call.agent.limits)
        except Malformed as error:
            raise invalid_params(error, method.dialect) from None
        except JsonTooLarge as error:
            raise GatewayError(Reason.TOO_LARGE, f"The request {error}.") from None
        for holder in (wire, wire.get("configuration", {}).get("taskPushNotificationConfig", {})):
            if holder.get("tenant") in (name, call.agent.name):
                del holder["tenant"]  # it named the agent, and is none of the agent's own tenants
        size = json_size_bound(data)
        return method.dialect.read_params(method.operation, wire, ABSENT, call.dropped, size)

    async def _stream(self, call: Call, request: Request) -> None:
        headers: Headers | None = ()
        self._gateway.open_streams += 1
        try:
            async with aclosing(call.stream(request)) as stream:
                async for events in stream:
                    if headers is not None:
                        headers = events.headers or headers
                        if events:
                            await self._send_headers(headers)
                            headers, self._record.caller_knows_task = None, True
                    await self._write_events(call, events)
        finally:
            self._gateway.open_streams -= 1
        self._context.set_trailing_metadata(self._report_of_dropped())

    async def _write_events(self, call: Call, events: Events) -> None:
        """A write waits while the caller's window is full, and the agent is not read meanwhile."""
        messages, error = events.drain(lambda event: self._encode(event, events))
        for message in messages:
            try:
                with call.lease.holding(len(message)):
                    async with asyncio.timeout(call.agent.limits.caller_timeout_seconds):
                        await self._context.write(message)
            except (TimeoutError, grpc.aio.BaseError, asyncio.InvalidStateError):
                raise ConnectionAbortedError from None
            self._gateway.metrics.stream_events.inc()
        if error:
            raise error
        self._may_end = events.may_end or (self._may_end and not messages)

    def _as_served(self, call: Call, result: Result) -> Result:
        if self._method.operation is not EXTENDED_CARD:
            return result
        # grpcio does not tell which host the caller asked for, so only the settings can.
        public, listen = self._setup.settings.public_url, self._gateway.addresses["listen"]
        base = public.base if public else f"http://{listen.as_dialled()}"
        return served_extended_card(result, card_form(self._gateway, self._setup, call.agent, base))

    def _encode(self, payload: Payload, source: Result | Events) -> bytes:
        assert self._call
        method = self._method
        wire = write_answer(method.operation.result, payload, source.endpoint, method.dialect)
        if method.operation in RETURNS_CONFIGS and AGENT_HEADER not in self._headers:
            _drop_tenants(wire)
        try:
            return method.write_result(wire, self._call.dropped)
        except Malformed as error:
            hint = "A caller over HTTP can get this answer."
            raise failures.invalid_response(source.endpoint, f"gave an answer in which {error}", hint) from None

    async def _send_headers(self, headers: Headers) -> None:
        assert self._call
        dropped = self._call.dropped
        if headers and (metadata := fitting(as_metadata(headers, dropped), [], dropped)):
            await self._context.send_initial_metadata(metadata)

    def _report_of_dropped(self) -> Metadata:
        dropped = self._call.dropped if self._call and self._record.agent_dialect != NONE else None
        return [(DROPPED_HEADER.lower(), dropped_names(dropped))] if dropped else []

    def _fail(self, error: CallError) -> None:
        status, headers = write_status(error, self._method.dialect), list(error.headers)
        if isinstance(error, GatewayError):
            headers.append((REASON_HEADER, error.reason.value))
            headers += [("Retry-After", str(error.retry_after))] if error.retry_after else []
        trailers: Metadata = [*self._report_of_dropped(), (DETAILS_TRAILER, status.details)]
        trailers += fitting(as_metadata(headers, {}), [*trailers, ("grpc-message", quote(status.text, " "))], {})
        self._context.set_code(grpc.StatusCode[status.name])
        self._context.set_details(status.text)
        self._context.set_trailing_metadata(trailers)


def _drop_tenants(result: Any) -> None:
    """A client may send a push config back as its next request, in which the tenant would name another agent."""
    configs = result.get("configs") if type(result) is dict else None
    for config in (result, *(configs if type(configs) is list else ())):
        if type(config) is dict:
            config.pop("tenant", None)
