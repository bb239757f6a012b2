"""Sends a request to one endpoint over HTTP, and reads its answer or its stream."""

import time
from collections.abc import Awaitable
from functools import partial
from typing import Any

from gateway.discovery.endpoints import Endpoint
from gateway.net.basic import basic_line
from gateway.net.client import USER_AGENT
from gateway.net.credentials import TokenSource
from gateway.net.errors import EgressError
from gateway.net.response import FREE_BYTES, Response
from gateway.protocol.bindings.dialect import Params, invalid_params
from gateway.protocol.bindings.http import HttpDialect, Outgoing
from gateway.protocol.dialects import VERSIONS
from gateway.protocol.errors import MAX_WORDS_BYTES, AgentError, CallError, GatewayError, Malformed, NotA2A
from gateway.protocol.jsontext import JsonTooLarge
from gateway.protocol.operations import GET, OPERATIONS, UNKNOWN, Operation
from gateway.protocol.schemas import CodecContext
from gateway.runtime.budget import FailFastLease, Lease
from gateway.runtime.pacer import PACED_BYTES
from gateway.upstream.answers import read_answer
from gateway.upstream.base import CallContext, Events, NotStarted, ProbeReply, Result, Stream, probe_params
from gateway.upstream.failures import no_answer
from gateway.upstream.headers import HeaderFilter
from gateway.upstream.http import failures
from gateway.upstream.http.events import EventReader
from gateway.upstream.http.probe import judge
from gateway.upstream.request import NO_DETOUR, Detour, Request

# The JS SDK 1.x refuses application/a2a+json in JSON-RPC, and a POST with no type even when it has no body.
_CONTENT = b"Content-Type: application/json\r\nAccept: %b, */*\r\nA2A-Version: %b\r\n"
_ACCEPTED = {operation: b"text/event-stream" if operation.streams else b"application/json" for operation in OPERATIONS}
_ACCEPTED[UNKNOWN] = b"application/json, text/event-stream"
_CONTENT_LINES = {
    version: {operation: _CONTENT % (accepted, version.encode()) for operation, accepted in _ACCEPTED.items()}
    for version in VERSIONS
}
# The caller's own body is kept for a retry, so its encoded copy is charged too if it is larger than this.
_CHARGED_COPY_BYTES = 1 << 20


class HttpTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        agent, url, dialect = endpoint.agent, endpoint.interface.url, endpoint.dialect
        assert isinstance(dialect, HttpDialect)
        self._endpoint, self._dialect, self._limits = endpoint, dialect, agent.limits
        self._pool = agent.directory.client.pool(endpoint.origin)
        self._filter = HeaderFilter(endpoint)
        self._path = url.path.rstrip("/") if dialect.binding == "rest" else url.path or "/"
        self._query, self._login = url.query, basic_line(url.userinfo)
        self._tenant = "" if dialect.is_03 else endpoint.interface.tenant
        self._content = _CONTENT_LINES[dialect.version]
        self._credentials = agent.credentials.call_lines if endpoint.trusted else b""
        self._tokens = agent.credentials.tokens if endpoint.trusted else None

    async def unary(self, request: Request, context: CallContext) -> Result:
        response, path = await self._send(request, context)
        if response.unread_bytes > PACED_BYTES:
            await context.lease.wait_to_parse(response.unread_bytes)
        return self._read_result(request, response, path, context)

    async def stream(self, request: Request, context: CallContext) -> Stream:
        response, path = await self._send(request, context)
        try:
            if response.streaming:
                yield Events(self._endpoint, (), self._filter.for_caller(response.fields, request.dialect))
                reader = EventReader(response, self._endpoint, self._dialect, path, request, context)
                while (events := await reader.read()) is not None:
                    yield events
            else:
                # An agent that does not stream gives its one answer as JSON.
                await context.lease.wait_to_parse(response.unread_bytes)
                result = self._read_result(request, response, path, context)
                events = Events(self._endpoint, [result], result.headers)
                del result
                yield events
        finally:
            response.close()

    async def probe(self, on_behalf_of: Request | None) -> ProbeReply:
        outgoing = self._encode(GET, Params(probe_params(self._tenant), CodecContext(None, {})), None, NO_DETOUR)
        # An answer with a file may be waiting for this probe, so a reply of the usual size is never refused.
        with FailFastLease(self._endpoint.agent.directory.client.budget, FREE_BYTES) as lease:
            try:
                headers = self._filter.for_agent(on_behalf_of.headers, {}) if on_behalf_of else USER_AGENT
                response = await self._exchange(GET, outgoing, headers, lease, self._limits.card_timeout_seconds, "")
            except (EgressError, GatewayError) as error:
                # The route keeps this reply, and must not keep these frames with it.
                return ProbeReply(None, str(error), error=error.with_traceback(None))
            return judge(self._dialect, response, self._limits)

    async def _send(self, request: Request, context: CallContext) -> tuple[Response, str]:
        """Returns with the whole answer or the head of a stream, and with the path that was asked for."""
        headers, lease = self._filter.for_agent(request.headers, context.dropped), context.lease
        query = request.query and self._filter.query_for_agent(request.query, context.dropped)
        params = request.body.take_parsed() or await request.body.parse()
        try:
            request.prepare(params, request.dialect in self._endpoint.verbatim_callers, self._tenant)
            outgoing = self._encode(request.operation, params, request.id, request.detour)
        except Malformed as error:
            raise invalid_params(error, request.dialect) from error
        del params
        if query:
            outgoing.query = f"{outgoing.query}&{query}".lstrip("&")
        copy_bytes = len(outgoing.body) if len(outgoing.body) > _CHARGED_COPY_BYTES else 0
        if copy_bytes:
            lease.reserve(copy_bytes)
        try:
            seconds = context.deadline - time.monotonic()
            response = await self._exchange(request.operation, outgoing, headers, lease, seconds, request.client)
            return response, outgoing.path
        except (EgressError, GatewayError) as error:
            raise no_answer(self._endpoint.at(outgoing.path), error) from None
        finally:
            if copy_bytes:
                lease.charge(-copy_bytes)

    def _encode(self, operation: Operation, params: Params, call_id: Any, detour: Detour) -> Outgoing:
        """The result has the whole path."""
        outgoing = self._dialect.encode_request(operation, params, call_id, detour.method)
        outgoing.path = self._path + outgoing.path
        if detour is not NO_DETOUR:
            outgoing.verb = detour.verb or outgoing.verb
            if detour.sibling:
                outgoing.path = f"{self._path.rstrip('/').rpartition('/')[0]}/{detour.sibling}"
        return outgoing

    def _exchange(
        self, operation: Operation, outgoing: Outgoing, headers: bytes, lease: Lease, seconds: float, client: str
    ) -> Awaitable[Response]:
        """Send the request with the configured credentials. `headers` are whole lines."""
        query = "&".join(filter(None, (self._query, outgoing.query))) if self._query else outgoing.query
        target = f"{outgoing.path}?{query}" if query else outgoing.path
        headers = b"".join((self._content[operation], headers, self._credentials))
        if self._login and not self._tokens and b"\nauthorization:" not in headers.lower():
            headers += self._login
        response = Response(lease, self._limits.max_body_bytes, operation.streams or operation is UNKNOWN)
        send = partial(self._request_with_token, self._tokens) if self._tokens else self._pool.request
        return send(outgoing.verb, target, headers, outgoing.body, response, seconds, operation.reads_only, client)

    async def _request_with_token(
        self, tokens: TokenSource, verb: str, target: str, headers: bytes, *rest: Any
    ) -> Response:
        token = await tokens.line()
        response = await self._pool.request(verb, target, headers + token, *rest)
        if response.status == 401:
            tokens.reject(token)
        return response

    def _read_result(self, request: Request, response: Response, path: str, context: CallContext) -> Result:
        endpoint, operation, body = self._endpoint, request.operation, response.take()
        headers, names_task = self._filter.for_caller(response.fields, request.dialect), bool(request.options.task_id)
        response.close()
        try:
            wire = self._dialect.decode_answer(operation, response.status, body, self._limits, names_task)
            answer = read_answer(operation.result, wire, endpoint, request.dialect, context.dropped, len(body))
            return Result(answer, endpoint, headers)
        except (AgentError, NotA2A, JsonTooLarge, Malformed) as fault:
            if isinstance(fault, NotA2A) and not fault.said and response.media_type == "text/plain":
                fault.said = body[:MAX_WORDS_BYTES].decode(errors="replace").strip()
            error: CallError | NotStarted = failures.bad_answer(endpoint.at(path), request, response, fault)
            (error.error if isinstance(error, NotStarted) else error).headers = headers
            try:
                raise error from None
            finally:
                del error  # this frame would hold the error, and the error this frame with the body
