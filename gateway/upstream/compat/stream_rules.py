"""Sees to it that a stream which was cut ends in an error, and that one which gave its answer does not."""

from contextlib import aclosing

from gateway.protocol.errors import AgentError, CallError, Reason, reason_of
from gateway.protocol.operations import STREAM, SUBSCRIBE
from gateway.protocol.states import UNSUCCESSFUL
from gateway.upstream import failures
from gateway.upstream.base import CallContext, Stream
from gateway.upstream.compat.normalizer import Normalizer
from gateway.upstream.compat.stream_state import Phase, StreamState
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request

# Some agents keep the connection open after their final event.
_AFTER_FINAL_SECONDS = 2


class StreamRules(Workaround):
    operations = (STREAM, SUBSCRIBE)

    async def stream(self, request: Request, context: CallContext) -> Stream:
        state = StreamState(request) if self.verbatim else Normalizer(request, self.endpoint, context.dropped)
        idle_seconds, unwritable = context.idle_seconds, None
        try:
            async with aclosing(self.inner.stream(request, context)) as stream:
                async for events in stream:
                    unwritable = events.rewrite(state.follow)
                    events.may_end = state.phase >= Phase.MAY_END
                    context.idle_seconds = _AFTER_FINAL_SECONDS if state.phase is Phase.FINAL else idle_seconds
                    yield events
                    if unwritable:
                        raise unwritable
        except CallError as error:
            if not _comes_after_the_end(error, state):
                raise
        finally:
            del unwritable  # it would refer to this frame
        if state.phase is Phase.NOT_STARTED:
            raise failures.interrupted(self.endpoint, "ended its stream with no event", started=False)
        if state.phase is Phase.RUNNING:
            happened = "closed its stream while the task was still working"
            raise failures.interrupted(self.endpoint, happened, started=True)


def _comes_after_the_end(error: CallError, state: StreamState) -> bool:
    """The agent's own error still counts before its final event, and where it may say why the task failed."""
    if isinstance(error, AgentError):
        return state.phase is Phase.FINAL and state.task_state not in UNSUCCESSFUL
    is_noise = reason_of(error) in (Reason.STREAM_INTERRUPTED, Reason.AGENT_INVALID_RESPONSE)
    return state.phase is Phase.FINAL or (state.phase is Phase.COMPLETE and is_noise)
