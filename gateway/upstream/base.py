"""The interface between the core and an agent."""

import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from gateway.discovery.endpoints import Endpoint
from gateway.net.errors import EgressError
from gateway.protocol.errors import CallError, GatewayError, Headers
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.schemas import Json, Payload
from gateway.runtime.budget import Lease
from gateway.telemetry.record import CallRecord
from gateway.upstream.request import Request


@dataclass(slots=True)
class CallContext:
    deadline: float
    """The `time.monotonic` by which an answer, or the head of a stream, must have arrived."""
    idle_seconds: float
    """How long the agent may be silent in a stream."""
    lease: Lease
    dropped: dict[str, str]
    """The name of each field that could not be carried, with its label for the metric."""
    record: CallRecord

    def within(self, seconds: float) -> "CallContext":
        return replace(self, deadline=time.monotonic() + seconds)


class Result(Payload):
    """An agent's whole answer."""

    __slots__ = ("endpoint", "headers")

    def __init__(self, payload: Payload, endpoint: Endpoint, headers: Headers) -> None:
        self.value, self.context, self.wire = payload.value, payload.context, payload.wire
        self.endpoint, self.headers = endpoint, headers
        """The agent's headers that the caller gets."""


class Events(list[Payload]):
    """The events that arrived together. The first batch of a stream has the headers.

    That batch is empty, unless the agent gave a whole answer instead of a stream. Then it is the only one.

    Wrappers change a batch in place, and its last reader empties it. So no generator on the way holds parsed events
    while a slow caller is waited for.
    """

    __slots__ = ("endpoint", "headers", "may_end")

    def __init__(self, endpoint: Endpoint, events: Iterable[Payload] = (), headers: Headers = ()) -> None:
        super().__init__(events)
        self.endpoint, self.headers = endpoint, headers
        self.may_end = False
        """The caller has all that it waits for with this batch, so it may hang up."""

    def rewrite(self, replacements: Callable[[Payload], list[Payload]]) -> CallError | None:
        """Replace each event. At an error the batch ends, and the error is returned to be raised after the batch."""
        events = self[:]
        self.clear()
        try:
            for event in events:
                self.extend(replacements(event))
        except CallError as error:
            return error.with_traceback(None)
        return None

    def drain(self, encode: Callable[[Payload], bytes]) -> tuple[list[bytes], CallError | None]:
        """Encode and remove all events. Those before one that cannot be encoded are returned with its error."""
        encoded: list[bytes] = []
        try:
            for event in self:
                encoded.append(encode(event))
        except CallError as error:
            return encoded, error.with_traceback(None)
        finally:
            self.clear()
        return encoded, None


Stream = AsyncGenerator[Events, None]


class Upstream(Protocol):
    """Both methods raise a CallError, or NotStarted. Whoever iterates a stream must close it."""

    def unary(self, request: Request, context: CallContext) -> Awaitable[Result]: ...
    def stream(self, request: Request, context: CallContext) -> Stream: ...


class NotStarted(Exception):
    """The agent provably did not act on the call. Only this permits another attempt. Otherwise `error` stands."""

    def __init__(self, error: CallError, status: int = 0) -> None:
        self.error = error
        self.status = status
        """The HTTP status of the agent's refusal, if it sent one."""


class RouteUnfit(NotStarted):
    """The call was not sent, because this route would corrupt it. Another route of the same card may carry it."""


def probe_params(tenant: str) -> Json:
    """The params of a get of a task that cannot exist."""
    return {"id": str(uuid.uuid4())} | ({"tenant": tenant} if tenant else {})


class ProbeReply(NamedTuple):
    """What came of asking an endpoint for a task that cannot exist."""

    speaks_a2a: bool | None
    """None if the reply leaves that open."""
    said: str
    status: int = 0
    error: EgressError | GatewayError | None = None
    """Why there was no answer at all."""
    bytes_encoding: BytesEncoding | None = None


class Transport(Upstream, Protocol):
    """The innermost upstream, which speaks one binding to one endpoint."""

    async def probe(self, on_behalf_of: Request | None) -> ProbeReply: ...
