"""How a call ended, for the log, the metrics and the trace. Each call is counted exactly once."""

import asyncio
import time
from collections.abc import Mapping

from gateway.protocol.errors import CallError, GatewayError, Reason, Stage
from gateway.relay.exchange import Exchange
from gateway.relay.failures import SEE_THE_TASK
from gateway.server.state import Gateway
from gateway.telemetry.metrics import NONE, REQUEST_LABELS

OK = "ok"
_MISSES = frozenset(reason.value for reason in Reason if reason.stage is Stage.MISS)


def as_call_error(gateway: Gateway, exchange: Exchange, raised: BaseException) -> CallError:
    if isinstance(raised, CallError):
        return raised
    if isinstance(raised, MemoryError):
        hint = "Give the gateway more memory, or lower limits.max_buffered_bytes."
        return GatewayError(Reason.OVERLOADED, "The gateway ran out of memory during this call.", hint)
    if isinstance(raised, asyncio.CancelledError) and gateway.out_of_time:
        operation = exchange.call.operation
        reason = Reason.STREAM_INTERRUPTED if operation and operation.streams else Reason.AGENT_TIMEOUT
        return GatewayError(reason, "The gateway is shutting down, and has ended this call.", SEE_THE_TASK)
    if isinstance(raised, asyncio.CancelledError | ConnectionError):
        detail = f"The caller hung up, or stopped reading, after {time.perf_counter() - exchange.started:.1f} s."
        hint = (
            "If a proxy in front of the gateway cuts idle connections, raise its timeout, "
            "or use a stream or a non-blocking send."
        )
        return GatewayError(Reason.CALLER_DISCONNECTED, detail, hint)
    return gateway.bug(raised)


def report_failure(gateway: Gateway, exchange: Exchange, error: CallError) -> str:
    """Returns the call's outcome."""
    operation, agent = exchange.call.operation, exchange.agent_name
    fields = {"operation": operation.name if operation else "unknown"}
    if exchange.caller_name:
        fields["caller"] = exchange.caller_name
    if isinstance(error, GatewayError):
        gateway.report(error, agent, **fields)
        return error.reason.value
    if error.keeps_status:
        # The agent's message is a body, and stays out of the log.
        gateway.log.failure("agent refused", (agent, error.status), agent=agent, status=error.status, **fields)
    return "agent_error"


def count(gateway: Gateway, exchange: Exchange, outcome: str, headers: Mapping[str, str]) -> None:
    call, route, seconds = exchange.call, exchange.route, time.perf_counter() - exchange.started
    operation = call.operation.name if call.operation else "unknown"
    labels = (exchange.agent_name, operation, call.dialect.name, route.dialect.name if route else NONE, outcome)
    gateway.metrics.count_request(labels, seconds)
    if exchange.dropped and route:
        for label in exchange.dropped.values():
            gateway.metrics.dropped_fields.labels(label).inc()
    if gateway.tracer or gateway.logs_calls:
        facts = dict(zip(REQUEST_LABELS, labels, strict=True))
        if exchange.caller_name:
            facts["caller"] = exchange.caller_name
        if gateway.logs_calls:
            gateway.log.info("call", **facts, ms=round(seconds * 1000, 1))
        if gateway.tracer:
            gateway.tracer.record(headers, facts, seconds, exchange.resolve_seconds, outcome in _MISSES)
