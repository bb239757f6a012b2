"""What went wrong with an agent's answer, in words for the caller."""

from http import HTTPStatus

from gateway.discovery.routes import Route
from gateway.net.errors import EgressError, Fault
from gateway.net.response import Response
from gateway.protocol import quirks
from gateway.protocol.bindings.rest import NO_SUCH_ROUTE
from gateway.protocol.dialects import JSONRPC_10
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
from gateway.protocol.jsontext import InvalidJson
from gateway.protocol.operations import Operation
from gateway.protocol.sse import EventTooLarge
from gateway.protocol.text import quoted
from gateway.protocol.urls import shown

SEE_THE_TASK = "The task may still be running: get it, or subscribe to it."
STREAM_FAULTS = (CallError, EgressError, EventTooLarge, InvalidJson, Malformed, NotA2A)

_BY_FAULT = {
    Fault.TIMEOUT: (Reason.AGENT_TIMEOUT, "Use a stream or a non-blocking send, or raise limits.call_timeout_seconds."),
    Fault.CLOSED: (
        Reason.AGENT_UNREACHABLE,
        "The agent may have acted on the call, so it was not repeated. Look at the agent's logs.",
    ),
    Fault.INVALID: (Reason.AGENT_INVALID_RESPONSE, "Check that the endpoint is the agent's HTTP port."),
    Fault.TOO_LARGE: (Reason.AGENT_INVALID_RESPONSE, "Ask for less, or raise limits.max_body_bytes."),
}


class NotStarted(Exception):
    """The agent provably did not act on the call, so another route may be tried. Else `error` is the answer."""

    def __init__(self, error: CallError) -> None:
        self.error = error


def proves_no_start(route: Route, operation: Operation, error: AgentError) -> bool:
    """An "invalid request" may also come halfway through, so it counts only for a read, or for a method of 1.0."""
    return quirks.refuses_version(error, may_be_02=operation.reads_only or route.dialect is JSONRPC_10)


def scrubbed(route: Route, error: AgentError) -> AgentError:
    if route.injected_credentials:
        error.message, error.data = route.agent.credentials.scrubbed([error.message, error.data])
    return error


def no_answer(route: Route, error: EgressError) -> GatewayError:
    reason, hint = _BY_FAULT.get(error.fault, (Reason.AGENT_UNREACHABLE, error.hint + route.origin_hint))
    return _failure(reason, route, str(error), hint)


def invalid_response(route: Route, happened: str, hint: str = "Look at the agent's logs.") -> GatewayError:
    return _failure(Reason.AGENT_INVALID_RESPONSE, route, happened, hint)


def malformed_answer(route: Route, error: Malformed) -> GatewayError:
    hint = f"Mend the agent's answer, or set dialect for this agent if it does not speak {route.dialect.name}."
    return invalid_response(route, f"gave an answer in which {error}", hint)


def not_a2a(route: Route, response: Response, found: NotA2A) -> CallError | NotStarted:
    error = _unexpected_answer(route, response, str(found))
    if found.said:
        error.message += f" The agent said: {quoted(route.agent.credentials.scrubbed(found.said[:8000]), 300)}"
    return NotStarted(error) if response.status in NO_SUCH_ROUTE else error


def _unexpected_answer(route: Route, response: Response, found: str) -> CallError:
    status, media_type = response.status, response.media_type[:80]
    says_enough = "html" in media_type or (status >= 300 and media_type and "json" not in media_type)
    happened = f"answered {status} with {media_type if says_enough else found}"
    if status in KEPT_STATUSES:
        advice = " Check the credentials that its card asks for." if status == 401 else ""
        message = f"The agent at {route.interface.written} answered {status} {HTTPStatus(status).phrase}.{advice}"
        return AgentError(UNTYPED_CODE, message, None, status)
    if status in NO_SUCH_ROUTE:
        return route.not_a2a(happened)
    if 300 <= status < 400:
        location = shown(route.agent.credentials.scrubbed(response.header(b"location")))
        hint = "Calls follow no redirect: put the final URL in the card, or set it as endpoint for this agent."
        return invalid_response(route, f"answered {status}, redirecting to {location or 'nowhere'}", hint)
    if status < 300 and "html" in media_type:
        return invalid_response(route, happened, "Check that the card gives the URL of the A2A server, not of a site.")
    hint = f"Look at the agent's logs. If it does not speak {route.dialect.name}, set dialect for this agent."
    return invalid_response(route, happened, hint)


def broken_stream(route: Route, fault: Exception, started: bool) -> CallError:
    """`fault` is one of STREAM_FAULTS; `started` says whether any event came before it."""
    limits = route.agent.limits
    match fault:
        case AgentError():
            return scrubbed(route, fault)
        case CallError():
            return fault
        case Malformed():
            return malformed_answer(route, fault)
        case EventTooLarge():
            hint = "Have the agent send smaller chunks, or raise limits.max_body_bytes."
            return invalid_response(route, f"sent an event of over {limits.max_body_bytes} bytes", hint)
        case EgressError(fault=Fault.TIMEOUT):
            advice = " If it may be silent for longer, raise limits.stream_idle_seconds."
            return interrupted(route, f"was silent for {limits.stream_idle_seconds:g} s", started, advice)
        case EgressError():
            return interrupted(route, f"{fault} in the middle of its stream", started)
    return invalid_response(route, f"sent an event {'with' if type(fault) is NotA2A else 'that'} {fault}")


def interrupted(route: Route, happened: str, started: bool, advice: str = "") -> GatewayError:
    hint = SEE_THE_TASK if started else "Look at the agent's logs, and check that it can stream."
    return _failure(Reason.STREAM_INTERRUPTED, route, happened, hint + advice)


def _failure(reason: Reason, route: Route, happened: str, hint: str) -> GatewayError:
    url = route.interface.written
    return GatewayError(reason, f"The endpoint {url} {happened}.", hint, url=url)
