"""A call that is answered by a stream. All the events of a received chunk are translated and sent together."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from gateway.discovery.resolver import Resolver
from gateway.discovery.routes import Route
from gateway.net.errors import EgressError, Fault
from gateway.net.response import Response
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import AgentError, CallError, Code, Reason
from gateway.protocol.jsontext import InvalidJson, dumps, loads, loads_each
from gateway.protocol.operations import GET, SUBSCRIBE
from gateway.protocol.schemas import CodecContext
from gateway.protocol.sse import EventParser, EventTooLarge
from gateway.relay import failures, further_reads, sending
from gateway.relay.delivery import deliver, redeliver
from gateway.relay.events import Course
from gateway.relay.exchange import Exchange
from gateway.relay.overlap import without_overlap
from gateway.relay.repeats import Repeats
from gateway.runtime.pacer import PACED_BYTES

Emit = Callable[[bytes, int], Awaitable[None]]
"""Sends the frames of so many events, and returns when the caller can take more."""

_AFTER_FINAL_SECONDS = 2
_SNAPSHOT_WAIT_SECONDS = 0.25
_OVERLAP_WAIT_SECONDS = 0.02
_MAX_FRAMING_BYTES = 1 << 16
_FIRST_BATCH, _LARGEST_BATCH = 4, 128


async def stream(exchange: Exchange, resolver: Resolver, emit: Emit) -> None:
    """Returns at the stream's proper end. Raises a CallError, before or after the first event."""
    relay = _Relay(exchange, resolver, emit)
    try:
        await relay.run()
    except CallError as error:
        route = exchange.route
        vague = error.code == Code.INTERNAL_ERROR or getattr(error, "reason", None) is Reason.STREAM_INTERRUPTED
        if vague and route and route.dialect is REST_03 and exchange.task_id and not relay.course.started:
            raise await further_reads.lost_stream_error(exchange) or error from None
        raise


class _Relay:
    __slots__ = (
        "_emit",
        "_exchange",
        "_frames",
        "_needs_snapshot",
        "_repeats",
        "_resolver",
        "_route",
        "course",
    )
    _route: Route

    def __init__(self, exchange: Exchange, resolver: Resolver, emit: Emit) -> None:
        self._exchange, self._resolver, self._emit = exchange, resolver, emit
        self._frames: list[bytes] = []
        self._needs_snapshot = False
        self._repeats = Repeats()
        subscribed = exchange.operation is SUBSCRIBE
        self.course = Course(exchange.call.dialect.is_03, subscribed, exchange.history_length, exchange.dropped)

    async def run(self) -> None:
        exchange = self._exchange
        try:
            await self._pass_on(await deliver(exchange, self._resolver))
        except AgentError as error:
            # An agent of the other version may refuse the method in an event. Any other such refusal has been healed.
            route, in_first_event = exchange.route, not self.course.started and not exchange.healed
            if not (route and in_first_event and failures.proves_no_start(route, exchange.operation, error)):
                raise
            await self._pass_on(await redeliver(exchange, self._resolver, error))

    async def _pass_on(self, answer: Any) -> None:
        exchange = self._exchange
        assert exchange.route
        self._route = route = exchange.route
        try:
            if type(answer) is Response:
                # 1.0 promises a subscriber the task first, and the 0.3 Python SDK sends only what comes later.
                subscribed = exchange.operation is SUBSCRIBE
                self._needs_snapshot = subscribed and route.dialect.is_03 and not exchange.call.dialect.is_03
                await self._pump(answer)
            else:
                await self._translate([answer])  # an agent that does not stream gives its one answer as JSON
                answer = None
                await self._flush()
        except failures.STREAM_FAULTS as fault:
            await self._flush()  # the events before a bad one still reach the caller
            if not (self.course.over and type(fault) is EgressError):
                raise failures.broken_stream(route, fault, self.course.started) from None
        finally:
            if type(answer) is Response:
                answer.close()
        if not self.course.started:
            raise failures.interrupted(route, "ended its stream with no event", started=False)
        if not self.course.may_end:
            raise failures.interrupted(route, "closed its stream while the task was still working", started=True)

    async def _pump(self, response: Response) -> None:
        limits, lease, call, course = self._route.agent.limits, self._exchange.lease, self._exchange.call, self.course
        parser = EventParser(limits.max_body_bytes)
        if self._needs_snapshot:
            await self._start_with_task(response, parser)
        while True:
            if course.started and call.body:
                lease.charge(-len(call.body))
                call.body = b""  # it was kept in case the route had to be healed
            response.keep(parser.pending_bytes)
            if not await response.readable(
                _AFTER_FINAL_SECONDS if course.declared_over else limits.stream_idle_seconds
            ):
                break
            try:
                await self._relay(parser.feed(response.take()))
            except EventTooLarge as error:
                await self._relay(error.earlier)
                raise
        if parser.pending_bytes:
            # Some agents close without the blank line that ends an event. If it is whole, it counts.
            try:
                await self._relay(parser.feed(b"\n\n"))
            except InvalidJson:
                raise EgressError(Fault.CLOSED, "closed the connection") from None

    async def _relay(self, events: list[bytes]) -> None:
        """The events go the ordinary way in growing batches, between which runs of repeats are taken off."""
        limits, unwrap, operation = self._route.agent.limits, self._route.dialect.unwrap, self._exchange.operation
        if (size := sum(map(len, events))) > PACED_BYTES:
            await self._exchange.lease.wait_to_parse(size)
        done, batch, repeats, course = 0, _FIRST_BATCH, self._repeats, self.course
        while (start := repeats.translate(events, done, self._frames)) < len(events):
            batch = _FIRST_BATCH if start > done else batch
            done, batch = min(start + batch, len(events)), min(batch * 2, _LARGEST_BATCH)
            state = course.state
            await self._translate(unwrap(document, operation) for document in loads_each(events[start:done], limits))
            if course.may_end or course.state != state:
                repeats.forget()
            else:
                repeats.learn(events[done - 1], self._translate_repeat)
        events.clear()  # a slow caller can keep us waiting below
        await self._flush()

    async def _translate(self, results: Iterable[Any]) -> None:
        exchange, dialect = self._exchange, self._route.dialect
        read, admit, write = dialect.read_result, self.course.admit, exchange.call.dialect.schema.write
        notes = CodecContext(dialect.schema, exchange.dropped, exchange.lease.held_bytes)
        for wire in results:
            event = read("Event", wire, notes)
            if notes.files:
                await further_reads.fit_files(exchange, self._resolver, notes)
            for admitted in admit(event):
                self._frames.append(dumps(write("Event", admitted, notes), notes.source_bytes))

    def _translate_repeat(self, data: bytes) -> bytes | None:
        """The frame of an event like the last one, if it needs nothing but the schemas and changes nothing."""
        exchange, dialect = self._exchange, self._route.dialect
        notes = CodecContext(dialect.schema, {})
        with suppress(*failures.STREAM_FAULTS):
            wire = dialect.unwrap(loads(data, self._route.agent.limits), exchange.operation)
            event = dialect.read_result("Event", wire, notes)
            if not notes.files and self.course.is_repeat(event):
                return dumps(exchange.call.dialect.schema.write("Event", self.course.admit(event)[0], notes), 0)
        return None

    async def _start_with_task(self, response: Response, parser: EventParser) -> None:
        """Relay the first events of a subscription, with the task in front of them if the agent leaves it out."""
        exchange, route = self._exchange, self._route
        notes = CodecContext(route.dialect.schema, exchange.dropped, route.agent.limits.max_body_bytes)
        texts: list[bytes] = []

        def received() -> list[Any]:
            texts.extend(parser.feed(response.take()))
            events = []
            with suppress(*failures.STREAM_FAULTS):  # a bad event raises again when it is relayed below
                for document in loads_each(texts, route.agent.limits):
                    events.append(route.dialect.read_result("Event", route.dialect.unwrap(document, SUBSCRIBE), notes))
            return events

        if not response.unread_bytes:
            await asyncio.sleep(_SNAPSHOT_WAIT_SECONDS)
        events = received()
        if "task" not in events[0] if events else not texts and (response.source or response.inflating):
            with suppress(CallError):
                wire = await sending.ask_for_wire(exchange, GET, {"id": exchange.task_id})
                task = sending.read(exchange, route, "Task", wire)[0]
                before = len(received())
                await asyncio.sleep(_OVERLAP_WAIT_SECONDS)
                events = received()
                fresh = set(map(id, without_overlap(task, events, before)))
                texts = [text for text, event in zip(texts, events, strict=False) if id(event) in fresh] + texts[
                    len(events) :
                ]
                await self._translate([wire])
        await self._relay(texts)

    async def _flush(self) -> None:
        if frames := self._frames:
            call, lease, self._frames = self._exchange.call, self._exchange.lease, []
            before, after = call.dialect.event_frame(call.id)
            # Ids that were filled in can make the frames larger than what was received.
            lease.charge(excess := max(0, sum(map(len, frames)) - lease.held_bytes))
            # The caller's id stands in every frame, so frames with a long id are written a few at a time.
            step = _MAX_FRAMING_BYTES // len(before)
            while frames:
                data, count = b"".join((before, (after + before).join(frames[:step]), after)), min(step, len(frames))
                del frames[:step]
                await self._emit(data, count)
            lease.charge(-excess)
            self._exchange.answered = self.course.may_end
