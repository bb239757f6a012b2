"""A call that is answered by a stream. All the events of a received chunk are translated and sent together."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from gateway.discovery.resolver import Resolver
from gateway.discovery.routes import Route
from gateway.egress.errors import EgressError, Fault
from gateway.egress.response import Response
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import AgentError, CallError, Code, GatewayError, Malformed, NotA2A, Reason
from gateway.protocol.jsontext import InvalidJson, dumps, loads_each
from gateway.protocol.operations import GET, SUBSCRIBE
from gateway.protocol.schemas import Json, Notes
from gateway.protocol.sse import EventParser, EventTooLarge
from gateway.relay import evening, sending
from gateway.relay.delivery import deliver
from gateway.relay.events import Course
from gateway.relay.exchange import Exchange

Emit = Callable[[bytes, int], Awaitable[None]]
"""Sends the frames of so many events, and returns when the caller can take more."""

_LAST_WORDS_SECONDS = 2
_SNAPSHOT_WAIT_SECONDS = 0.25


async def stream(exchange: Exchange, resolver: Resolver, emit: Emit) -> None:
    """Returns at the stream's proper end. Raises a CallError, before or after the first event."""
    relay = _Relay(exchange, resolver, emit)
    try:
        await relay.run()
    except CallError as error:
        route = exchange.route
        vague = error.code == Code.INTERNAL_ERROR or getattr(error, "reason", None) is Reason.STREAM_INTERRUPTED
        if vague and route and route.dialect is REST_03 and exchange.task_id and not relay.course.started:
            raise await evening.lost_stream_error(exchange) or error from None
        raise


class _Relay:
    __slots__ = ("_emit", "_exchange", "_frames", "_needs_snapshot", "_resolver", "_route", "course")
    _route: Route

    def __init__(self, exchange: Exchange, resolver: Resolver, emit: Emit) -> None:
        self._exchange, self._resolver, self._emit = exchange, resolver, emit
        self._frames: list[bytes] = []
        self._needs_snapshot = False
        self.course = Course(
            for_03=exchange.call.dialect.is_03,
            subscribed=exchange.operation is SUBSCRIBE,
            history_length=exchange.history_length,
        )

    async def run(self) -> None:
        exchange = self._exchange
        answer = await deliver(exchange, self._resolver)
        assert exchange.route
        self._route = route = exchange.route
        exchange.call.body = b""
        if type(answer) is not Response:
            await self._relay([answer], unwrapped=True)  # an agent that does not stream gives its one answer as JSON
        else:
            # 1.0 promises a subscriber the task first, and the 0.3 Python SDK sends only what comes later.
            subscribed = exchange.operation is SUBSCRIBE
            self._needs_snapshot = subscribed and route.dialect.is_03 and not exchange.call.dialect.is_03
            try:
                await self._pump(answer)
            finally:
                answer.close()
        if not self.course.started:
            raise self._interrupted("ended its stream with no event")
        if not self.course.may_end:
            raise self._interrupted("closed its stream while the task was still working")

    async def _pump(self, response: Response) -> None:
        limits, lease, course = self._route.agent.limits, self._exchange.lease, self.course
        parser = EventParser(limits.max_body_bytes)
        try:
            if self._needs_snapshot and not response.unread_bytes:
                await self._snapshot_if_silent(response)
            while True:
                lease.release(keep=parser.pending_bytes + response.unread_bytes)
                chunk = await response.read(_LAST_WORDS_SECONDS if course.over else limits.stream_idle_seconds)
                if not chunk:
                    break
                events = parser.feed(chunk)
                del chunk
                if events:
                    await self._relay(loads_each(events, limits))
                del events
            # Some agents close without the blank line that ends an event. If it is whole, it counts.
            with suppress(InvalidJson):
                rest = list(loads_each(parser.feed(b"\n\n"), limits))
                return await self._relay(rest)
            if not course.over:
                raise self._interrupted("closed its stream in the middle of an event")
        except EventTooLarge:
            hint = "Have the agent send smaller chunks, or raise limits.max_body_bytes."
            raise sending.invalid_response(
                self._route, f"sent an event of over {limits.max_body_bytes} bytes", hint
            ) from None
        except EgressError as error:
            if course.over:
                return None
            if error.fault is Fault.TIMEOUT:
                hint = " If it may be silent for longer, raise limits.stream_idle_seconds."
                raise self._interrupted(f"was silent for {limits.stream_idle_seconds:g} s", hint) from error
            raise self._interrupted(f"{error} in the middle of its stream") from error
        return None

    async def _snapshot_if_silent(self, response: Response) -> None:
        await asyncio.sleep(_SNAPSHOT_WAIT_SECONDS)
        if not response.unread_bytes and response.connection:
            await self._add_snapshot()
            await self._flush()

    async def _add_snapshot(self) -> None:
        self._needs_snapshot = False
        with suppress(CallError):
            task, notes = await sending.ask(self._exchange, GET, {"id": self._exchange.task_id})
            if notes.files:
                await evening.fit_files(self._exchange, self._resolver, notes)
            self._add({"task": task}, notes)

    async def _relay(self, documents: Iterable[Any], unwrapped: bool = False) -> None:
        """The events before a bad one still reach the caller."""
        try:
            await self._translate(documents, unwrapped)
        except CallError:
            await self._flush()
            raise
        if isinstance(documents, list):
            documents.clear()  # a slow caller can keep us waiting here
        await self._flush()

    async def _translate(self, documents: Iterable[Any], unwrapped: bool) -> None:
        exchange, route = self._exchange, self._route
        dialect, operation = route.dialect, exchange.operation
        notes = Notes(dialect.schema, exchange.dropped)
        try:
            for document in documents:
                wire = document if unwrapped else dialect.unwrap(document, operation)
                event = dialect.read_result("Event", wire, notes)
                if self._needs_snapshot and "task" not in event:
                    await self._add_snapshot()
                self._needs_snapshot = False
                if notes.files:
                    await evening.fit_files(exchange, self._resolver, notes)
                self._add(event, notes)
        except AgentError as error:
            raise sending.scrubbed(route, error) from None
        except Malformed as error:
            raise sending.malformed_answer(route, error) from error
        except InvalidJson as error:
            raise sending.invalid_response(route, f"sent an event that {error}") from error
        except NotA2A as error:
            raise sending.invalid_response(route, f"sent an event with {error}") from error

    def _add(self, event: Json, notes: Notes) -> None:
        write = self._exchange.call.dialect.schema.write
        for admitted in self.course.admit(event):
            self._frames.append(dumps(write("Event", admitted, notes)))

    async def _flush(self) -> None:
        if frames := self._frames:
            call, count = self._exchange.call, len(frames)
            before, after = call.dialect.event_frame(call.id)
            data = b"".join((before, (after + before).join(frames), after))
            frames.clear()
            await self._emit(data, count)

    def _interrupted(self, happened: str, advice: str = "") -> GatewayError:
        url = self._route.interface.written
        hint = "The task may still be running: get it, or subscribe to it." if self.course.started else ""
        hint = (hint or "Look at the agent's logs, and check that it can stream.") + advice
        return GatewayError(Reason.STREAM_INTERRUPTED, f"The endpoint {url} {happened}.", hint, url=url)
