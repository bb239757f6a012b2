"""Errors about an endpoint, in words for the caller. They are the same over every transport."""

from gateway.discovery.endpoints import Endpoint
from gateway.net.errors import NEVER_SENT, EgressError, Fault
from gateway.protocol import quirks
from gateway.protocol.cards.interfaces import ORIGIN_HINT
from gateway.protocol.dialects import JSONRPC_10
from gateway.protocol.errors import MAX_WORDS_BYTES, AgentError, CallError, GatewayError, Malformed, Reason
from gateway.protocol.operations import UNKNOWN
from gateway.protocol.text import quoted
from gateway.upstream.base import NotStarted
from gateway.upstream.request import Request

SEE_THE_TASK = "The task may still be running: get it, or subscribe to it."
MAY_HAVE_ACTED = "The agent may have acted on the call, so it was not repeated. Look at the agent's logs."

_BY_FAULT = {
    Fault.TIMEOUT: (Reason.AGENT_TIMEOUT, "Use a stream or a non-blocking send, or raise limits.call_timeout_seconds."),
    Fault.CLOSED: (Reason.AGENT_UNREACHABLE, MAY_HAVE_ACTED),
    Fault.INVALID: (Reason.AGENT_INVALID_RESPONSE, "Check that the endpoint is the agent's HTTP port."),
    Fault.TOO_LARGE: (Reason.AGENT_INVALID_RESPONSE, "Ask for less, or raise limits.max_body_bytes."),
}


def failure(reason: Reason, endpoint: Endpoint, happened: str, hint: str) -> GatewayError:
    url = endpoint.interface.written
    return GatewayError(reason, f"The endpoint {url} {happened}.", hint, url=url)


def invalid_response(endpoint: Endpoint, happened: str, hint: str = "Look at the agent's logs.") -> GatewayError:
    return failure(Reason.AGENT_INVALID_RESPONSE, endpoint, happened, hint)


def malformed_answer(endpoint: Endpoint, error: Malformed) -> GatewayError:
    hint = f"Fix the agent's answer, or set dialect for this agent if it does not speak {endpoint.dialect.name}."
    return invalid_response(endpoint, f"gave an answer in which {error}", hint)


def interrupted(endpoint: Endpoint, happened: str, started: bool, advice: str = "") -> GatewayError:
    """`started` says whether any event came before the break."""
    hint = SEE_THE_TASK if started else "Look at the agent's logs, and check that it can stream."
    return failure(Reason.STREAM_INTERRUPTED, endpoint, happened, hint + advice)


def not_a2a(endpoint: Endpoint, happened: str) -> GatewayError:
    url = endpoint.interface.written
    hint = "Put the URL of the A2A server in the card, or set endpoint and dialect for this agent."
    detail = f"The endpoint {url}, declared as {endpoint.dialect.name}, {happened}."
    return GatewayError(Reason.ENDPOINT_NOT_A2A, detail, hint + origin_hint(endpoint), url=url)


def blocked(endpoint: Endpoint, refusal: GatewayError) -> GatewayError:
    """The address policy's refusal of an origin, as a refusal of this endpoint."""
    hint = (refusal.hint + origin_hint(endpoint)).strip()
    detail = f"The endpoint {refusal.url} {refusal.problem}."
    return GatewayError(Reason.BLOCKED, detail, hint, url=endpoint.interface.written)


def withheld(endpoint: Endpoint, what: str) -> GatewayError:
    agent, interface = endpoint.agent, endpoint.interface
    detail = f"The card of {agent.name} leads to {interface.written}, on another host, so {what} was not sent."
    hint = f"If that host is the agent's own, pass {agent.trust_flag(interface.url)} (setting: trusted_hosts)."
    return GatewayError(Reason.CREDENTIALS_WITHHELD, detail, hint, url=interface.written)


def origin_hint(endpoint: Endpoint) -> str:
    """Advice for an endpoint that cannot be reached, if it is not where the card was found."""
    card_url = endpoint.card.url
    if card_url is None or card_url.origin == endpoint.interface.url.origin or endpoint.agent.settings.endpoint:
        return ""
    return f" If the card names the wrong address, {ORIGIN_HINT}."


def agent_error(endpoint: Endpoint, request: Request, error: AgentError, started: bool) -> AgentError | NotStarted:
    """The agent's own error, without the gateway's secrets. A refusal of the version proves that nothing started."""
    # An "invalid request" may also come halfway through, so it counts only for a read, or for a method of 1.0.
    may_be_02 = request.operation.reads_only or endpoint.dialect is JSONRPC_10
    refused = not started and request.operation is not UNKNOWN and quirks.refuses_version(error, may_be_02)
    if request.dialect is not endpoint.dialect or request.dialect not in endpoint.verbatim_callers:
        error.verbatim = None
    if endpoint.injected_credentials:
        scrubbed = endpoint.agent.credentials.scrubbed([error.message, error.data, error.verbatim, error.offer])
        error.message, error.data, error.verbatim, error.offer = scrubbed
    return NotStarted(error) if refused else error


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


def with_words(endpoint: Endpoint, error: CallError, said: str) -> CallError:
    if said:
        error.message += f" The agent said: {quoted(endpoint.agent.credentials.scrubbed(said[:MAX_WORDS_BYTES]), 300)}"
    return error


def silent(endpoint: Endpoint, started: bool) -> GatewayError:
    advice = " If it may be silent for longer, raise limits.stream_idle_seconds."
    return interrupted(endpoint, f"was silent for {endpoint.agent.limits.stream_idle_seconds:g} s", started, advice)
