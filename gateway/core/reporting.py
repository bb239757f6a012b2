"""Puts the outcome of each request into the log, the metrics and the trace."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from gateway.protocol.errors import CallError, GatewayError, Reason, Stage, reason_of
from gateway.protocol.operations import Operation
from gateway.runtime.shutdown import is_shutdown
from gateway.telemetry.logs import Log, describe_bug
from gateway.telemetry.metrics import REQUEST_LABELS, Metrics
from gateway.telemetry.record import NONE, CallRecord
from gateway.telemetry.traces import Tracer
from gateway.upstream.failures import SEE_THE_TASK

_REMEMBERED_MISSES = 1000
_WITHOUT_TASK_ID = (
    "The agent may have acted on the call. Repeat it with the same messageId if that is safe. "
    "A stream or a non-blocking send gives the task's id at once."
)
_MISSES = frozenset(reason.value for reason in Reason if reason.stage is Stage.MISS)


class LastMiss(NamedTuple):
    reason: Reason
    message: str
    at: float


class Reporter:
    def __init__(self, log: Log, metrics: Metrics, tracer: Tracer | None, clock: Callable[[], float]) -> None:
        self._log, self._metrics, self._tracer, self._clock = log, metrics, tracer, clock
        self.last_misses: LRUCache[str, LastMiss] = LRUCache(_REMEMBERED_MISSES)
        self.logs_calls = False

    def failure(self, error: GatewayError, agent: str, **fields: str) -> None:
        """Log a failure. If it is a miss, also count it and remember it for the agent."""
        reason = error.reason
        missed = reason.stage is Stage.MISS
        if missed:
            self._metrics.count_miss(agent, reason.value)
            if reason is not Reason.INVALID_ADDRESS:
                self.last_misses[agent] = LastMiss(reason, error.public_message, self._clock())
        event = "miss" if missed else "call failed" if reason.stage is Stage.CALL else "refused"
        self._log.failure(
            event, (agent, reason), agent=agent, reason=reason.value, message=error.public_message, **fields
        )

    def bug(self, error: BaseException) -> GatewayError:
        facts = describe_bug(error)
        self._log.failure("bug", tuple(facts["at"]), **facts)
        detail = f"The gateway met an unexpected {facts['exception']}."
        return GatewayError(Reason.INTERNAL_ERROR, detail, "Please report it, with the log line that says where.")

    def report(self, raised: BaseException, operation: Operation, record: CallRecord, may_hang_up: bool) -> CallError:
        """Log what ended a call, and return the caller's error. `may_hang_up`: the caller has all that it waits for."""
        error = self._as_call_error(raised, operation, record)
        if not (may_hang_up and reason_of(error) is Reason.CALLER_DISCONNECTED):
            self._call_failed(error, record)
        # The frames of a traceback hold bodies, and would live until the collector runs.
        raised.__traceback__ = raised.__context__ = raised.__cause__ = None
        return error

    def _as_call_error(self, raised: BaseException, operation: Operation, record: CallRecord) -> CallError:
        """The caller's error for whatever ended a call, be it a cancellation or a bug."""
        if isinstance(raised, CallError):
            return raised
        if isinstance(raised, MemoryError):
            hint = "Give the gateway more memory, or lower limits.max_buffered_bytes."
            return GatewayError(Reason.OVERLOADED, "The gateway ran out of memory during this call.", hint)
        if is_shutdown(raised):
            reason = Reason.STREAM_INTERRUPTED if operation.streams else Reason.AGENT_TIMEOUT
            hint = SEE_THE_TASK if record.caller_knows_task else _WITHOUT_TASK_ID
            return GatewayError(reason, "The gateway is shutting down, and has ended this call.", hint)
        if isinstance(raised, asyncio.CancelledError | ConnectionError):
            detail = f"The caller hung up, or stopped reading, after {time.perf_counter() - record.started:.1f} s."
            hint = (
                "If a proxy in front of the gateway cuts idle connections, raise its timeout, "
                "or use a stream or a non-blocking send."
            )
            return GatewayError(Reason.CALLER_DISCONNECTED, detail, hint)
        return self.bug(raised)

    def _call_failed(self, error: CallError, record: CallRecord) -> None:
        """Log the failure of a call, and make it the record's outcome."""
        fields = {"operation": record.operation} | ({"caller": record.caller} if record.caller else {})
        if isinstance(error, GatewayError):
            record.outcome = error.reason.value
            self.failure(error, record.agent, **fields)
            return
        record.outcome = "agent_error"
        if error.keeps_status:
            # The agent's message is a body, and stays out of the log.
            kind = (record.agent, error.status)
            self._log.failure("agent refused", kind, agent=record.agent, status=error.status, **fields)

    def count(self, record: CallRecord) -> tuple[tuple[str, ...], float]:
        """Count a request that has ended. Returns its labels and its duration."""
        labels = (record.agent, record.operation, record.caller_dialect, record.agent_dialect, record.outcome)
        self._metrics.count_request(labels, seconds := time.perf_counter() - record.started)
        return labels, seconds

    def call_ended(self, record: CallRecord, dropped: Mapping[str, str], headers: Mapping[str, str]) -> None:
        """Every call ends here exactly once. `headers` may hold the caller's trace context."""
        labels, seconds = self.count(record)
        if dropped and record.agent_dialect != NONE:
            for label in dropped.values():
                self._metrics.dropped_fields.labels(label).inc()
        if self._tracer or self.logs_calls:
            facts = dict(zip(REQUEST_LABELS, labels, strict=True)) | (
                {"caller": record.caller} if record.caller else {}
            )
            if self.logs_calls:
                self._log.info("call", **facts, ms=round(seconds * 1000, 1))
            if self._tracer:
                self._tracer.record(headers, facts, seconds, record.resolve_seconds, record.outcome in _MISSES)
