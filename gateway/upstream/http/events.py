"""Reads an event stream. All the events that one read completes are decoded and passed on together."""

from gateway.discovery.endpoints import Endpoint
from gateway.net.errors import EgressError, Fault
from gateway.net.response import Response
from gateway.protocol.errors import AgentError, Malformed, NotA2A
from gateway.protocol.jsontext import InvalidJson, loads_each
from gateway.protocol.operations import Operation
from gateway.protocol.schemas import CodecContext, Payload
from gateway.protocol.sse import EventParser, EventTooLarge
from gateway.runtime.pacer import PACED_BYTES
from gateway.upstream.base import CallContext, Events
from gateway.upstream.http import failures


class EventReader:
    __slots__ = ("_context", "_ended", "_endpoint", "_fault", "_operation", "_parser", "_response", "_started")

    def __init__(self, response: Response, endpoint: Endpoint, operation: Operation, context: CallContext) -> None:
        self._response, self._endpoint, self._operation, self._context = response, endpoint, operation, context
        self._parser = EventParser(endpoint.agent.limits.max_body_bytes)
        self._started = self._ended = False
        self._fault: Exception | None = None
        """What broke the stream. It is raised once the events before it have been passed on."""

    async def read(self) -> Events | None:
        """The next events, or None at the end of the stream."""
        response, parser = self._response, self._parser
        while not (self._ended or self._fault):
            response.keep(parser.pending_bytes)
            try:
                self._ended = not await response.readable(self._context.idle_seconds)
                # Some agents close without the blank line that ends an event. If the event is whole, it counts.
                texts = parser.feed(b"\n\n" if self._ended else response.take())
            except EventTooLarge as error:
                texts, self._fault = error.earlier, EventTooLarge([])
            except EgressError as error:
                texts, self._fault = [], error.with_traceback(None)
            if (size := sum(map(len, texts))) > PACED_BYTES:
                await self._context.lease.wait_to_parse(size)
            if events := self._decode(texts, size):
                self._started = True
                return events
        if self._fault:
            try:
                raise failures.broken_stream(self._endpoint, self._operation, self._fault, self._started)
            finally:
                self._fault = None  # an agent's error would refer to this reader by its traceback
        return None

    def _decode(self, texts: list[bytes], size: int) -> Events:
        dialect, dropped, events = self._endpoint.dialect, self._context.dropped, Events(self._endpoint)
        try:
            for document in loads_each(texts, self._endpoint.agent.limits):
                codec = CodecContext(dialect.schema, dropped, size)
                wire = dialect.unwrap(document, self._operation)
                events.append(Payload(dialect.read_result("Event", wire, codec), codec))
        except (AgentError, InvalidJson, Malformed, NotA2A) as error:
            cut_off = self._ended and isinstance(error, InvalidJson)
            self._fault = EgressError(Fault.CLOSED, "closed the connection") if cut_off else error.with_traceback(None)
        return events
