"""Turns what went wrong in an HTTP exchange into the caller's error, and tells whether the call may have started."""

from http import HTTPStatus

from gateway.discovery.endpoints import Endpoint
from gateway.net.errors import NEVER_SENT, EgressError, Fault
from gateway.net.response import Response
from gateway.protocol.bindings.dialect import JSON
from gateway.protocol.bindings.rest_errors import NO_SUCH_ROUTE
from gateway.protocol.errors import (
    CONFLICT,
    KEPT_STATUSES,
    MAX_WORDS_BYTES,
    UNTYPED_CODE,
    AgentError,
    CallError,
    Code,
    GatewayError,
    Malformed,
    NotA2A,
    Reason,
)
from gateway.protocol.sse import EventTooLarge
from gateway.protocol.text import quoted
from gateway.protocol.urls import shown
from gateway.upstream.base import NotStarted
from gateway.upstream.failures import (
    agent_error,
    blocked,
    failure,
    interrupted,
    invalid_response,
    malformed_answer,
    not_a2a,
    origin_hint,
)
from gateway.upstream.request import Request

_INVALID_INPUT = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_BY_FAULT = {
    Fault.TIMEOUT: (Reason.AGENT_TIMEOUT, "Use a stream or a non-blocking send, or raise limits.call_timeout_seconds."),
    Fault.CLOSED: (
        Reason.AGENT_UNREACHABLE,
        "The agent may have acted on the call, so it was not repeated. Look at the agent's logs.",
    ),
    Fault.INVALID: (Reason.AGENT_INVALID_RESPONSE, "Check that the endpoint is the agent's HTTP port."),
    Fault.TOO_LARGE: (Reason.AGENT_INVALID_RESPONSE, "Ask for less, or raise limits.max_body_bytes."),
}


def no_answer(endpoint: Endpoint, error: EgressError | GatewayError) -> CallError | NotStarted:
    if isinstance(error, GatewayError):
        return NotStarted(blocked(endpoint, error)) if error.reason is Reason.BLOCKED else error.without_traceback()
    reason, hint = _BY_FAULT.get(error.fault, (Reason.AGENT_UNREACHABLE, error.hint + origin_hint(endpoint)))
    if error.blames_certificate:
        doubt = "" if error.fault in NEVER_SENT else " If the certificate was not the cause, the agent may have acted."
        reason, hint = Reason.TLS_FAILED, error.hint + doubt
    timeout = f"did not answer in {endpoint.agent.limits.call_timeout_seconds:g} s"
    explained = failure(reason, endpoint, timeout if error.fault is Fault.TIMEOUT else str(error), hint)
    return NotStarted(explained) if error.fault in NEVER_SENT else explained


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
            error = _with_words(endpoint, _unexpected_answer(endpoint, response, str(fault)), fault.said)
            return NotStarted(error, response.status) if response.status in NO_SUCH_ROUTE else error
    return invalid_response(endpoint, f"gave an answer that {fault}")


def _with_words(endpoint: Endpoint, error: CallError, said: str) -> CallError:
    if said:
        error.message += f" The agent said: {quoted(endpoint.agent.credentials.scrubbed(said[:MAX_WORDS_BYTES]), 300)}"
    return error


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
            advice = " If it may be silent for longer, raise limits.stream_idle_seconds."
            return interrupted(endpoint, f"was silent for {limits.stream_idle_seconds:g} s", started, advice)
        case EgressError():
            return interrupted(endpoint, f"{fault} in the middle of its stream", started)
        case NotA2A():
            return _with_words(endpoint, invalid_response(endpoint, f"sent an event with {fault}"), fault.said)
    return invalid_response(endpoint, f"sent an event that {fault}")
