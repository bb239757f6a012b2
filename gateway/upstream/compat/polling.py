"""fasta2a answers every send at once. If the caller wants to wait, the task is polled until it ends or needs input."""

import asyncio
import time
from dataclasses import replace

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.errors import CallError, Malformed
from gateway.protocol.jsontext import NO_LIMITS, dumps, loads
from gateway.protocol.operations import GET, SEND
from gateway.protocol.schemas import CodecContext, Json
from gateway.protocol.states import RUNNING
from gateway.runtime.shutdown import is_shutdown
from gateway.upstream import failures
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
        if not (task and request.options.waits and task["status"]["state"] in RUNNING):
            return result
        polled, headers = _PolledTask(task["id"], request.dialect, context), result.headers
        polled.remember(replace(result, value=task))
        del result, task
        await self._poll(polled, request, context)
        return replace(polled.latest(self.endpoint), headers=headers)

    async def _poll(self, polled: "_PolledTask", request: Request, context: CallContext) -> None:
        """If a read fails, time runs out or the gateway shuts down, the caller gets the task as it was last seen."""
        length, pause, running = request.options.history_length, _FIRST_PAUSE_SECONDS, True
        params: Json = {"id": polled.id, "historyLength": length} if length else {"id": polled.id}
        try:
            while running and time.monotonic() + pause < context.deadline:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
                running = polled.remember(await self.follow_up(request, GET, params, context))
        except CallError:
            pass
        except asyncio.CancelledError as cancelled:
            if not is_shutdown(cancelled):
                raise


class _PolledTask:
    """The task as it was last seen. It is kept as text in the caller's schema, since a wait can take minutes."""

    def __init__(self, task_id: str, dialect: Dialect, context: CallContext) -> None:
        self.id, self._dialect, self._context, self._text = task_id, dialect, context, b""

    def remember(self, task: Result) -> bool:
        """Returns whether the task is still running."""
        running = task.value["status"]["state"] in RUNNING
        try:
            text = dumps(self._dialect.schema.write("Task", task.value, task.context), task.context.source_bytes)
        except Malformed as error:
            raise failures.malformed_answer(task.endpoint, error) from error
        self._context.lease.charge(len(text) - len(self._text))
        self._text = text
        return running

    def latest(self, endpoint: Endpoint) -> Result:
        self._context.lease.charge(-len(self._text))
        codec = CodecContext(self._dialect.schema, self._context.dropped, len(self._text))
        task = self._dialect.read_result("Task", loads(self._text, NO_LIMITS), codec)
        return Result({"task": task}, codec, endpoint)
