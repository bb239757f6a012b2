"""fasta2a answers every send at once. If the caller wants to wait, the task is polled until it ends or needs input."""

import asyncio
import time

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.errors import CallError
from gateway.protocol.jsontext import NO_LIMITS, dumps, loads
from gateway.protocol.operations import GET, SEND
from gateway.protocol.schemas import CodecContext, Json, Payload
from gateway.protocol.states import RUNNING
from gateway.runtime.shutdown import is_shutdown
from gateway.upstream.answers import task_as_event, write_answer
from gateway.upstream.base import CallContext, Result
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2.0


class PollUntilSettled(Workaround):
    operations = (SEND,)

    async def unary(self, request: Request, context: CallContext) -> Result:
        result = await self.inner.unary(request, context)
        task = result.value.get("task")
        if not (task and task["status"]["state"] in RUNNING and self._waits(request)):
            return result
        polled, headers = _PolledTask(task["id"], self.endpoint, request.dialect, context), result.headers
        polled.remember(result)
        del result, task
        await self._poll(polled, request, context)
        return Result(polled.latest(), self.endpoint, headers)

    def _waits(self, request: Request) -> bool:
        """Waiting is the default of 1.0. Agents of 0.3 differ on it, so between two of them the agent decides."""
        asked = request.options.waits
        return not (self.verbatim and request.dialect.is_03) if asked is None else asked

    async def _poll(self, polled: "_PolledTask", request: Request, context: CallContext) -> None:
        """If a read fails, time runs out or the gateway shuts down, the caller gets the task as it was last seen."""
        length, pause, running = request.options.history_length, _FIRST_PAUSE_SECONDS, True
        params: Json = {"id": polled.id, "historyLength": length} if length is not None else {"id": polled.id}
        try:
            while running and time.monotonic() + pause < context.deadline:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
                running = polled.remember(task_as_event(await self.follow_up(request, GET, params, context)))
        except CallError:
            pass
        except asyncio.CancelledError as cancelled:
            if not is_shutdown(cancelled):
                raise


class _PolledTask:
    """The task as it was last seen. It is kept as text in the caller's schema, since a wait can take minutes."""

    def __init__(self, task_id: str, endpoint: Endpoint, caller: Dialect, context: CallContext) -> None:
        self.id, self._endpoint, self._caller, self._context, self._text = task_id, endpoint, caller, context, b""

    def remember(self, result: Payload) -> bool:
        """Returns whether the task is still running."""
        running = result.value["task"]["status"]["state"] in RUNNING
        text = dumps(write_answer(SEND.result, result, self._endpoint, self._caller), result.context.source_bytes)
        self._context.lease.charge(len(text) - len(self._text))
        self._text = text
        return running

    def latest(self) -> Payload:
        self._context.lease.charge(-len(self._text))
        return Payload({}, CodecContext(None, {}, len(self._text)), loads(self._text, NO_LIMITS))
