"""Turns what went wrong in an HTTP exchange into the caller's error, and tells whether the call may have started."""

from http import HTTPStatus

from gateway.discovery.endpoints import Endpoint
from gateway.net.errors import EgressError, Fault
from gateway.net.response import Response
from gateway.protocol.bindings.http import JSON
from gateway.protocol.bindings.rest_errors import NO_SUCH_ROUTE
from gateway.protocol.errors import (
    CONFLICT,
    KEPT_STATUSES,
    UNTYPED_CODE,
    AgentError,
    CallError,
    Code,
    Malformed,
    NotA2A,
    Reason,
)
from gateway.protocol.sse import EventTooLarge
from gateway.protocol.urls import shown
from gateway.upstream.base import NotStarted
from gateway.upstream.failures import (
    agent_error,
    failure,
    interrupted,
    invalid_response,
    malformed_answer,
    not_a2a,
    silent,
    with_words,
)
from gateway.upstream.request import Request

_INVALID_INPUT = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)


def bad_answer(endpoint: Endpoint, request: Request, response: Response, fault: Exception) -> CallError | NotStarted:
    """The error for a whole answer that holds no result."""
    match fault:
        case AgentError():
            return agent_error(endpoint, request, fault, started=False)
        case Malformed():
            return malformed_answer(endpoint, fault)
        case NotA2A(document=dict()) if response.status in _INVALID_INPUT and endpoint.dialect.binding == "rest":
            # A web framework has refused the request in its own form.
            refusal = AgentError(Code.INVALID_PARAMS, fault.said or "Invalid params", fault.document, response.status)
            refusal.verbatim = None if endpoint.dialect.is_03 else fault.document
            return agent_error(endpoint, request, refusal, started=False)
        case NotA2A():
            error = with_words(endpoint, _unexpected_answer(endpoint, response, str(fault)), fault.said)
            return NotStarted(error, response.status) if response.status in NO_SUCH_ROUTE else error
    return invalid_response(endpoint, f"gave an answer that {fault}")


def _unexpected_answer(endpoint: Endpoint, response: Response, found: str) -> CallError:
    status, media_type = response.status, response.media_type[:80]
    is_json = media_type in ("", JSON) or media_type.endswith("+json")
    says_enough = not is_json and (status >= 300 or not media_type.startswith("text/plain"))
    happened = f"answered {status} with {media_type if says_enough else found}"
    if media_type and not says_enough:
        happened += f" ({media_type})"
    if status in KEPT_STATUSES or status == CONFLICT:
        advice = " Check the credentials that its card asks for." if status == 401 else ""
        message = f"The agent at {endpoint.interface.written} answered {status} {HTTPStatus(status).phrase}.{advice}"
        return AgentError(UNTYPED_CODE, message, None, status)
    if status in NO_SUCH_ROUTE:
        return not_a2a(endpoint, happened)
    if status in (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT):
        hint = "The agent is down or too slow, and a proxy in front of it has answered. Look at the agent's logs."
        return failure(Reason.AGENT_UNREACHABLE, endpoint, happened, hint)
    if 300 <= status < 400:
        location = shown(endpoint.agent.credentials.scrubbed(response.header(b"location")))
        hint = "Calls follow no redirect: put the final URL in the card, or set it as endpoint for this agent."
        return invalid_response(endpoint, f"answered {status}, redirecting to {location or 'nowhere'}", hint)
    if status < 300 and "html" in media_type:
        hint = "Check that the card gives the URL of the A2A server, not of a site."
    elif status < 300 and says_enough:
        hint = "An A2A agent answers with application/json, and streams as text/event-stream."
    else:
        hint = f"Look at the agent's logs. If it does not speak {endpoint.dialect.name}, set dialect for this agent."
    return invalid_response(endpoint, happened, hint)


def broken_stream(endpoint: Endpoint, request: Request, fault: Exception, started: bool) -> CallError | NotStarted:
    """The error that ends a stream. `started` says whether any event came before it."""
    limits = endpoint.agent.limits
    match fault:
        case AgentError():
            return agent_error(endpoint, request, fault, started)
        case Malformed():
            return malformed_answer(endpoint, fault)
        case EventTooLarge():
            hint = "Have the agent send smaller chunks, or raise limits.max_body_bytes."
            return invalid_response(endpoint, f"sent an event of over {limits.max_body_bytes} bytes", hint)
        case EgressError(fault=Fault.TIMEOUT):
            return silent(endpoint, started)
        case EgressError():
            return interrupted(endpoint, f"{fault} in the middle of its stream", started)
        case NotA2A():
            return with_words(endpoint, invalid_response(endpoint, f"sent an event with {fault}"), fault.said)
    return invalid_response(endpoint, f"sent an event that {fault}")
