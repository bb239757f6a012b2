"""Cuts a task's history to the caller's historyLength. The Python SDK 0.2 ignores it, and 0.3 takes 0 for "all"."""

from collections.abc import Awaitable, Iterable
from contextlib import aclosing

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.operations import GET, LIST, SEND, STREAM
from gateway.protocol.schemas import Json, Payload
from gateway.upstream.base import CallContext, Result, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request


class HistoryLength(Workaround):
    operations = (GET, LIST, SEND, STREAM)

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return caller not in endpoint.verbatim_callers or endpoint.card.version == "0.2"

    def unary(self, request: Request, context: CallContext) -> Awaitable[Result]:
        length = request.options.history_length
        return self.inner.unary(request, context) if length is None else self._unary(request, context, length)

    def stream(self, request: Request, context: CallContext) -> Stream:
        length = request.options.history_length
        return self.inner.stream(request, context) if length is None else self._stream(request, context, length)

    async def _unary(self, request: Request, context: CallContext, length: int) -> Result:
        result = await self.inner.unary(request, context)
        if request.operation is LIST:
            _cut(result.value.get("tasks", ()), length)
        elif result.value:
            _cut(result.forms() if request.operation is GET else _task_in(result), length)
        return result

    async def _stream(self, request: Request, context: CallContext, length: int) -> Stream:
        async with aclosing(self.inner.stream(request, context)) as stream:
            async for events in stream:
                _cut((task for event in events for task in _task_in(event)), length)
                yield events


def _task_in(event: Payload) -> list[Json]:
    return event.forms("task") if "task" in event.value else []


def _cut(tasks: Iterable[Json], length: int) -> None:
    for task in tasks:
        if type(history := task.get("history")) is list and len(history) > length:
            if length:
                task["history"] = history[-length:]
            else:
                del task["history"]
