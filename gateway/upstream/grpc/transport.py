"""Sends a request to one endpoint over gRPC, and reads its answer or its stream."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from gateway.discovery.endpoints import Endpoint
from gateway.net.basic import basic_line
from gateway.net.errors import EgressError, Fault
from gateway.net.grpc_channels import Target
from gateway.net.grpc_library import grpc
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import invalid_params
from gateway.protocol.errors import CallError, Code, GatewayError, Headers, Malformed, Reason, unsupported
from gateway.protocol.grpc.metadata import Metadata, as_fields, as_metadata
from gateway.protocol.grpc.methods import METHODS, Method, json_size_bound
from gateway.protocol.grpc.status import DETAILS_TRAILER, Status, read_status
from gateway.protocol.jsontext import JsonTooLarge
from gateway.protocol.operations import GET
from gateway.protocol.schemas import Payload
from gateway.runtime.pacer import PACED_BYTES
from gateway.upstream import failures
from gateway.upstream.answers import read_answer
from gateway.upstream.base import CallContext, Events, NotStarted, ProbeReply, Result, Stream, probe_params
from gateway.upstream.headers import HeaderFilter
from gateway.upstream.request import Request

# grpcio rounds a deadline, and measures it by a clock of its own.
_CLOCK_SLACK_SECONDS = 0.1


class GrpcTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        agent, dialect = endpoint.agent, endpoint.dialect
        self._endpoint, self._limits, self._methods = endpoint, agent.limits, METHODS[dialect]
        self._channels, self._filter = agent.directory.client.channels, HeaderFilter(endpoint)
        tls = agent.settings.tls
        files = (tls.cert_file, tls.key_file) if endpoint.trusted else (None, None)
        self._target = Target(endpoint.origin, tls.ca_file, *files, agent.limits.max_body_bytes)
        self._login = basic_line(endpoint.interface.url.userinfo)
        self._tenant = "" if dialect.is_03 else endpoint.interface.tenant
        self._own_metadata = [("via", f"2 {agent.directory.client.via}"), ("a2a-version", dialect.version)]
        self._credentials = agent.credentials.call_lines if endpoint.trusted else b""
        self._tokens = agent.credentials.tokens if endpoint.trusted else None

    async def unary(self, request: Request, context: CallContext) -> Result:
        async with self._call(request, context) as (method, call):
            data = await call
            metadata = (*await call.initial_metadata(), *await call.trailing_metadata())
        if data is None:
            raise failures.invalid_response(self._endpoint, "ended the call with the status OK and no message")
        headers = self._for_caller(metadata, request)
        return Result(await self._read(method, data, request, context), self._endpoint, headers)

    async def stream(self, request: Request, context: CallContext) -> Stream:
        async with self._call(request, context) as (method, call):
            # Servers send their headers only with the first event, so those come in its batch.
            yield Events(self._endpoint)
            headers: Headers | None = None
            while (data := await self._next_message(call, context, headers is not None)) is not grpc.aio.EOF:
                headers = self._for_caller(await call.initial_metadata(), request) if headers is None else ()
                with context.lease.holding(len(data)):
                    events = Events(self._endpoint, [await self._read(method, data, request, context)], headers)
                    del data
                    yield events

    async def probe(self, on_behalf_of: Request | None) -> ProbeReply:
        method = self._methods[GET]
        wire = probe_params(self._tenant)
        try:
            lines = self._filter.for_agent(on_behalf_of.headers, {}) if on_behalf_of else b""
            metadata, _ = await self._metadata(lines, {})
            channel = await self._channels.take(self._target)
        except (EgressError, GatewayError) as error:
            return ProbeReply(None, str(error), error=error.with_traceback(None))
        try:
            send = channel.grpc.unary_unary(method.path)
            await send(method.write_request(wire, {}), timeout=self._limits.card_timeout_seconds, metadata=metadata)
        except grpc.aio.AioRpcError as failure:
            return _judge(_status_of(failure))
        finally:
            self._channels.give_back(channel)
        return ProbeReply(True, "a task, as an A2A server answers")

    @asynccontextmanager
    async def _call(self, request: Request, context: CallContext) -> AsyncIterator[tuple[Method, Any]]:
        """Start the call, turn its failure into the caller's error, and cancel it if it is left unfinished."""
        if (method := self._methods.get(request.operation)) is None:
            raise unsupported(f"{self._endpoint.dialect.name} has no method for {request.operation.name}.")
        lines = self._filter.for_agent(request.headers, context.dropped)
        context.dropped |= {f"query:{name}": "query" for name, _ in request.query}
        data = await self._encode(method, request, context)
        with context.lease.holding(len(data)):
            try:
                metadata, token = await self._metadata(lines, context.dropped)
                channel = await self._channels.take(self._target)
            except (EgressError, GatewayError) as error:
                raise failures.no_answer(self._endpoint, error) from None
        if method.operation.streams:
            call = channel.grpc.unary_stream(method.path)(data, metadata=metadata)
        else:
            seconds = max(0, context.deadline - time.monotonic())
            call = channel.grpc.unary_unary(method.path)(data, metadata=metadata, timeout=seconds)
        del data
        try:
            yield method, call
        except grpc.aio.AioRpcError as failure:
            if self._tokens and failure.code() is grpc.StatusCode.UNAUTHENTICATED:
                self._tokens.reject(token)
            if failure.code() is grpc.StatusCode.UNAVAILABLE and not _status_of(failure).details:
                self._channels.avoid(self._target, channel)
            raise self._error(failure, request, context) from None
        finally:
            call.cancel()
            self._channels.give_back(channel)

    async def _encode(self, method: Method, request: Request, context: CallContext) -> bytes:
        params = request.body.take_parsed() or await request.body.parse()
        try:
            request.prepare(params, request.dialect in self._endpoint.verbatim_callers, self._tenant)
            schema, name = method.dialect.schema, method.operation.params
            wire = params.wire if params.verbatim else schema.write(name, params.value, params.context)
            return method.write_request(wire, context.dropped)
        except Malformed as error:
            raise invalid_params(error, request.dialect) from error

    async def _metadata(self, lines: bytes, dropped: dict[str, str]) -> tuple[Metadata, bytes]:
        """The metadata for these header lines and the configured credentials, and the line of the token in it."""
        token = await self._tokens.line() if self._tokens else b""
        text = b"".join((lines, self._credentials, token)).decode("latin-1")
        if self._login and "\nauthorization:" not in f"\n{text.lower()}":
            text += self._login.decode()
        fields = (line.partition(": ")[::2] for line in text.split("\r\n") if line)
        # grpcio sends a User-Agent of its own.
        passed = as_metadata((field for field in fields if field[0].lower() != "user-agent"), dropped)
        return [*passed, *self._own_metadata], token

    async def _next_message(self, call: Any, context: CallContext, started: bool) -> Any:
        if not context.lease.has_room():
            await context.lease.wait_for_room()
        try:
            async with asyncio.timeout(context.idle_seconds):
                return await call.read()
        except TimeoutError:
            raise failures.silent(self._endpoint, started) from None

    async def _read(self, method: Method, data: bytes, request: Request, context: CallContext) -> Payload:
        if len(data) > PACED_BYTES:
            with context.lease.holding(len(data)):
                await context.lease.wait_to_parse(len(data))
        try:
            wire = method.read_result(data, context.dropped, self._limits)
            name, size = method.operation.result, json_size_bound(data)
            return read_answer(name, wire, self._endpoint, request.dialect, context.dropped, size)
        except Malformed as error:
            raise failures.malformed_answer(self._endpoint, error) from None
        except JsonTooLarge as error:
            raise failures.invalid_response(self._endpoint, f"gave an answer that {error}") from None

    def _for_caller(self, metadata: Any, request: Request) -> Headers:
        return self._filter.for_caller(as_fields(metadata), request.dialect)

    def _error(self, failure: Any, request: Request, context: CallContext) -> CallError | NotStarted:
        """The call may have reached the agent, so only an unknown method counts as not started."""
        status, endpoint = _status_of(failure), self._endpoint
        if status.name == "RESOURCE_EXHAUSTED" and "larger than max" in status.text and "CLIENT" in status.text:
            happened = f"sent more than {self._limits.max_body_bytes} bytes"
            return failures.no_answer(endpoint, EgressError(Fault.TOO_LARGE, happened))
        if status.name == "DEADLINE_EXCEEDED" and not status.details:
            if not request.operation.streams and time.monotonic() > context.deadline - _CLOCK_SLACK_SECONDS:
                return failures.no_answer(endpoint, EgressError(Fault.TIMEOUT, ""))
            happened = "ended the call with DEADLINE_EXCEEDED"
            timeout = failures.failure(Reason.AGENT_TIMEOUT, endpoint, happened, failures.MAY_HAVE_ACTED)
            return failures.with_words(endpoint, timeout, status.text)
        if status.name in ("UNAVAILABLE", "CANCELLED") and not status.details:
            happened = f"ended the call with {status.name}"
            error = failures.failure(Reason.AGENT_UNREACHABLE, endpoint, happened, failures.MAY_HAVE_ACTED)
            error = failures.interrupted(endpoint, happened, started=True) if request.operation.streams else error
            return failures.with_words(endpoint, error, status.text)
        refusal = read_status(status, request.operation)
        refusal.headers = self._for_caller((*failure.initial_metadata(), *failure.trailing_metadata()), request)
        return failures.agent_error(endpoint, request, refusal, started=False)


def _status_of(failure: Any) -> Status:
    details = (failure.trailing_metadata() or {}).get(DETAILS_TRAILER) or b""
    return Status(failure.code().name, failure.details() or "", details)


def _judge(status: Status) -> ProbeReply:
    error = read_status(status, GET)
    if error.code == Code.TASK_NOT_FOUND:
        encoding = quirks.grpc_bytes_encoding(status.text)
        return ProbeReply(True, "task not found, as an A2A server answers", bytes_encoding=encoding)
    if quirks.refuses_version(error, may_be_02=False):
        return ProbeReply(False, f"refused with {status.name}")
    denial = {"UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403}.get(status.name, 0)
    return ProbeReply(None, f"{status.name}, which leaves it open", denial)
