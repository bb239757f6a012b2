"""One request to the agent on one route, and what its answer or its failure means for the caller."""

from http import HTTPStatus
from typing import Any

from gateway.discovery.routes import Route
from gateway.egress.budget import HEAVY_BYTES, LARGE_BYTES
from gateway.egress.errors import NEVER_SENT, EgressError, Fault
from gateway.egress.response import Response
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Outgoing, invalid_params
from gateway.protocol.bindings.rest import NO_SUCH_ROUTE
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import (
    KEPT_STATUSES,
    UNTYPED_CODE,
    AgentError,
    CallError,
    GatewayError,
    Malformed,
    NotA2A,
    Reason,
)
from gateway.protocol.jsontext import JsonTooLarge
from gateway.protocol.operations import SUBSCRIBE, Operation
from gateway.protocol.schemas import Json, Notes
from gateway.protocol.urls import shown
from gateway.relay import headers
from gateway.relay.exchange import Exchange

_MAY_HAVE_ACTED = "The agent may have acted on the call, so it was not repeated."


class NotStarted(Exception):
    """The agent provably did not act on the call, so another route may be tried. Else `error` is the answer."""

    def __init__(self, error: CallError) -> None:
        self.error = error


def encode(exchange: Exchange, route: Route, operation: Operation, params: Json, notes: Notes) -> Outgoing:
    dialect = route.dialect
    if not dialect.is_03 and (tenant := route.interface.tenant):
        params["tenant"] = tenant
    if notes.files and dialect is REST_03 and route.bytes_encoding == "double":
        quirks.double_bytes(notes.files)
    try:
        outgoing = dialect.encode_request(operation, params, notes, exchange.call.id)
    except Malformed as error:
        raise invalid_params(error, exchange.call.dialect) from error
    if len(outgoing.body) > LARGE_BYTES:
        # The caller's own body is kept beside it, in case the route has to be healed.
        exchange.lease.release(keep=len(exchange.call.body))
        exchange.lease.take(len(outgoing.body))
    if exchange.sent_query:
        outgoing.query = f"{outgoing.query}&{exchange.sent_query}".lstrip("&")
    return outgoing


async def send(exchange: Exchange, route: Route, operation: Operation, outgoing: Outgoing, seconds: float) -> Any:
    """The result in its wire form, or the Response if that is a stream. Raises NotStarted or a CallError."""
    try:
        response = await route.send(operation, outgoing, exchange.sent_headers, exchange.lease, seconds)
        if operation is SUBSCRIBE and route.dialect.binding == "rest" and _wants_other_verb(response):
            outgoing.verb = "GET" if outgoing.verb == "POST" else "POST"
            response = await route.send(operation, outgoing, exchange.sent_headers, exchange.lease, seconds)
    except EgressError as error:
        failure = call_failure(route, error)
        if error.fault in NEVER_SENT:
            raise NotStarted(failure) from error
        raise failure from error
    except GatewayError as error:
        if error.reason is Reason.BLOCKED:
            raise NotStarted(route.with_origin_hint(error)) from error
        raise
    if operation is exchange.operation:
        headers.for_caller(exchange, route, response)
    if response.streaming:
        return response
    if response.unread_bytes > HEAVY_BYTES:
        await exchange.lease.budget.take_turn()
    try:
        limits, names_task = route.agent.limits, bool(exchange.task_id)
        return route.dialect.decode_answer(operation, response.status, response.take(), limits, names_task)
    except AgentError as error:
        if error.code in quirks.WRONG_VERSION_CODES and not error.keeps_status:
            raise NotStarted(scrubbed(route, error)) from None
        raise scrubbed(route, error) from None
    except NotA2A as error:
        raise _not_a2a(route, response, str(error)) from error
    except JsonTooLarge as error:
        raise invalid_response(route, f"gave an answer that {error}") from error


async def ask(exchange: Exchange, operation: Operation, params: Json, seconds: float = 0) -> tuple[Json, Notes]:
    """A read of our own on the exchange's route, with the caller's credentials."""
    assert exchange.route
    return read(exchange, exchange.route, operation.result, await ask_for_wire(exchange, operation, params, seconds))


async def ask_for_wire(exchange: Exchange, operation: Operation, params: Json, seconds: float = 0) -> Any:
    route = exchange.route
    assert route
    if exchange.tenant:
        params["tenant"] = exchange.tenant
    outgoing = encode(exchange, route, operation, params, Notes(None, {}))
    try:
        return await send(exchange, route, operation, outgoing, seconds or route.agent.limits.call_timeout_seconds)
    except NotStarted as refusal:
        raise refusal.error from None


def read(exchange: Exchange, route: Route, name: str, wire: Any) -> tuple[Json, Notes]:
    notes = Notes(route.dialect.schema, exchange.dropped, exchange.lease.held_bytes)
    try:
        return route.dialect.read_result(name, wire, notes), notes
    except Malformed as error:
        raise malformed_answer(route, error) from error


def scrubbed(route: Route, error: AgentError) -> AgentError:
    if route.supplied:
        error.message, error.data = route.agent.credentials.scrubbed([error.message, error.data])
    return error


def call_failure(route: Route, error: EgressError) -> GatewayError:
    url = route.interface.written
    reason, hint = {
        Fault.TIMEOUT: (
            Reason.AGENT_TIMEOUT,
            "Use a stream or a non-blocking send, or raise limits.call_timeout_seconds.",
        ),
        Fault.CLOSED: (Reason.AGENT_UNREACHABLE, f"{_MAY_HAVE_ACTED} Look at the agent's logs."),
        Fault.INVALID: (Reason.AGENT_INVALID_RESPONSE, "Check that the endpoint is the agent's HTTP port."),
        Fault.TOO_LARGE: (Reason.AGENT_INVALID_RESPONSE, "Ask for less, or raise limits.max_body_bytes."),
    }.get(error.fault, (Reason.AGENT_UNREACHABLE, error.hint + route.origin_hint))
    return GatewayError(reason, f"The endpoint {url} {error}.", hint, url=url)


def invalid_response(route: Route, happened: str, hint: str = "Look at the agent's logs.") -> GatewayError:
    url = route.interface.written
    return GatewayError(Reason.AGENT_INVALID_RESPONSE, f"The endpoint {url} {happened}.", hint, url=url)


def malformed_answer(route: Route, error: Malformed) -> GatewayError:
    hint = f"Mend the agent's answer, or set dialect for this agent if it does not speak {route.dialect.name}."
    return invalid_response(route, f"gave an answer in which {error}", hint)


def _wants_other_verb(response: Response) -> bool:
    """Python 0.3 serves subscribe by GET alone. JS up to 0.3.13 serves POST, and takes a GET for that of a task."""
    return response.status == 405 or (response.status == 404 and response.holds(b":subscribe"))


def _not_a2a(route: Route, response: Response, found: str) -> Exception:
    status, url = response.status, route.interface.written
    media_type = response.media_type[:80]
    says_enough = "html" in media_type or (status >= 300 and media_type and "json" not in media_type)
    happened = f"answered {status} with {media_type if says_enough else found}"
    if status in KEPT_STATUSES:
        advice = " Send the credentials that its card asks for." if status == 401 else ""
        return AgentError(
            UNTYPED_CODE, f"The agent at {url} answered {status} {HTTPStatus(status).phrase}.{advice}", None, status
        )
    if status in NO_SUCH_ROUTE:
        return NotStarted(route.not_a2a(happened))
    if 300 <= status < 400:
        location = shown(response.header(b"location"))
        hint = "Calls follow no redirect: put the final URL in the card, or set it as endpoint for this agent."
        return invalid_response(route, f"answered {status}, redirecting to {location or 'nowhere'}", hint)
    if status < 300:
        return invalid_response(route, happened, "Check that the card gives the URL of the A2A server, not of a site.")
    return invalid_response(route, happened)
