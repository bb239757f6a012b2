"""Reads an event stream. All the events that one read completes are decoded and passed on together."""

from contextlib import suppress

from gateway.discovery.endpoints import Endpoint
from gateway.net.errors import EgressError, Fault
from gateway.net.response import Response
from gateway.protocol.bindings.http import HttpDialect
from gateway.protocol.errors import MAX_WORDS_BYTES, UNTYPED_CODE, AgentError, Malformed, NotA2A, explanation
from gateway.protocol.jsontext import InvalidJson, loads, loads_each
from gateway.protocol.operations import UNKNOWN
from gateway.protocol.sse import ErrorData, EventParser, EventTooLarge
from gateway.runtime.pacer import PACED_BYTES
from gateway.upstream.answers import read_answer
from gateway.upstream.base import CallContext, Events
from gateway.upstream.http import failures
from gateway.upstream.request import Request


class EventReader:
    __slots__ = (
        "_context",
        "_ended",
        "_endpoint",
        "_fault",
        "_parser",
        "_path",
        "_request",
        "_response",
        "_started",
        "_unwrap",
    )

    def __init__(
        self,
        response: Response,
        endpoint: Endpoint,
        dialect: HttpDialect,
        path: str,
        request: Request,
        context: CallContext,
    ) -> None:
        """`path` is the one that was asked for."""
        self._response, self._endpoint, self._path = response, endpoint, path
        self._unwrap, self._request, self._context = dialect.unwrap, request, context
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
                raise failures.broken_stream(self._endpoint.at(self._path), self._request, self._fault, self._started)
            finally:
                self._fault = None  # an agent's error would refer to this reader by its traceback
        return None

    def _decode(self, texts: list[bytes], size: int) -> Events:
        endpoint, dropped = self._endpoint, self._context.dropped
        operation, caller = self._request.operation, self._request.dialect
        unwrap, events = self._unwrap, Events(endpoint)
        try:
            for document in loads_each(texts, endpoint.agent.limits):
                event = read_answer(operation.result, unwrap(document, operation), endpoint, caller, dropped, size)
                if not event.value and type(texts[len(events)]) is ErrorData and operation is not UNKNOWN:
                    raise NotA2A("an error")
                events.append(event)
        except (InvalidJson, Malformed, NotA2A) as error:
            if type(text := texts[len(events)]) is ErrorData:
                self._fault = self._error_in(text)
            elif self._ended and isinstance(error, InvalidJson):
                self._fault = EgressError(Fault.CLOSED, "closed the connection")
            else:
                self._fault = error.with_traceback(None)
        except AgentError as error:
            self._fault = error.with_traceback(None)
        return events

    def _error_in(self, text: bytes) -> AgentError:
        """An event that is named `error` is one, whatever its form."""
        words = ""
        with suppress(InvalidJson):
            words = explanation(loads(text, self._endpoint.agent.limits))
        return AgentError(UNTYPED_CODE, words or text[:MAX_WORDS_BYTES].decode(errors="replace"))
