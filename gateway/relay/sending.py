"""One request to the agent on one route, and its answer."""

from typing import Any

from gateway.discovery.routes import Route
from gateway.net.errors import NEVER_SENT, EgressError
from gateway.net.response import Response
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Outgoing, invalid_params
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import (
    AgentError,
    GatewayError,
    Malformed,
    NotA2A,
    Reason,
)
from gateway.protocol.jsontext import JsonTooLarge
from gateway.protocol.operations import SUBSCRIBE, Operation
from gateway.protocol.schemas import CodecContext, Json
from gateway.relay import failures, headers
from gateway.relay.exchange import Exchange
from gateway.relay.failures import NotStarted
from gateway.runtime.pacer import PACED_BYTES

# The caller's own body is kept for a retry, so its encoded copy is charged too if it is larger than this.
_CHARGED_COPY_BYTES = 1 << 20


def encode(exchange: Exchange, route: Route, operation: Operation, params: Json, notes: CodecContext) -> Outgoing:
    dialect = route.dialect
    if route.tenant:
        params["tenant"] = route.tenant
    if notes.files and dialect is REST_03 and route.bytes_encoding == "double":
        quirks.double_bytes(notes.files)
    try:
        outgoing = dialect.encode_request(operation, params, notes, exchange.call.id)
    except Malformed as error:
        raise invalid_params(error, exchange.call.dialect) from error
    if exchange.sent_query:
        outgoing.query = f"{outgoing.query}&{exchange.sent_query}".lstrip("&")
    return outgoing


async def send(exchange: Exchange, route: Route, operation: Operation, outgoing: Outgoing, seconds: float) -> Any:
    """The result in its wire form, or the Response if that is a stream. Raises NotStarted or a CallError."""
    lease, copy_bytes = exchange.lease, len(outgoing.body) if len(outgoing.body) > _CHARGED_COPY_BYTES else 0
    if copy_bytes:
        lease.reserve(copy_bytes)
    try:
        response = await route.send(operation, outgoing, exchange.sent_headers, lease, seconds, exchange.client)
        if operation is SUBSCRIBE and route.dialect.binding == "rest" and _wants_other_verb(response):
            outgoing.verb = "GET" if outgoing.verb == "POST" else "POST"
            response = await route.send(operation, outgoing, exchange.sent_headers, lease, seconds, exchange.client)
    except EgressError as error:
        failure = failures.no_answer(route, error)
        if error.fault in NEVER_SENT:
            raise NotStarted(failure) from error
        raise failure from error
    except GatewayError as error:
        if error.reason is Reason.BLOCKED:
            raise NotStarted(route.with_origin_hint(error)) from error
        raise
    finally:
        outgoing.body = b""
        if copy_bytes:
            lease.charge(-copy_bytes)
    if operation is exchange.operation:
        headers.for_caller(exchange, route, response)
    if response.streaming:
        return response
    if response.unread_bytes > PACED_BYTES:
        await lease.wait_to_parse(response.unread_bytes)
    try:
        limits, names_task = route.agent.limits, bool(exchange.task_id)
        result = route.dialect.decode_answer(operation, response.status, response.take(), limits, names_task)
    except AgentError as error:
        if failures.proves_no_start(route, operation, error):
            raise NotStarted(failures.scrubbed(route, error)) from None
        raise failures.scrubbed(route, error) from None
    except NotA2A as error:
        raise failures.not_a2a(route, response, error) from error
    except JsonTooLarge as error:
        raise failures.invalid_response(route, f"gave an answer that {error}") from error
    route.has_served = True
    return result


async def ask(exchange: Exchange, operation: Operation, params: Json, seconds: float = 0) -> tuple[Json, CodecContext]:
    """A read of our own on the exchange's route, with the caller's credentials."""
    assert exchange.route
    return read(exchange, exchange.route, operation.result, await ask_for_wire(exchange, operation, params, seconds))


async def ask_for_wire(exchange: Exchange, operation: Operation, params: Json, seconds: float = 0) -> Any:
    route = exchange.route
    assert route
    if exchange.tenant:
        params["tenant"] = exchange.tenant
    outgoing = encode(exchange, route, operation, params, CodecContext(None, {}))
    try:
        return await send(exchange, route, operation, outgoing, seconds or route.agent.limits.call_timeout_seconds)
    except NotStarted as refusal:
        raise refusal.error from None


def read(exchange: Exchange, route: Route, name: str, wire: Any) -> tuple[Json, CodecContext]:
    notes = CodecContext(route.dialect.schema, exchange.dropped, exchange.lease.held_bytes)
    try:
        return route.dialect.read_result(name, wire, notes), notes
    except Malformed as error:
        raise failures.malformed_answer(route, error) from error


def _wants_other_verb(response: Response) -> bool:
    """Python 0.3 serves subscribe by GET alone. JS up to 0.3.13 serves POST, and takes a GET for that of a task."""
    return response.status == 405 or (response.status == 404 and response.holds(b":subscribe"))
