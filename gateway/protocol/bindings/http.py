"""What the two bindings over HTTP share."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.protocol.bindings.dialect import Dialect, Params, Query
from gateway.protocol.clients import ANY_CLIENT, ClientTraits
from gateway.protocol.errors import (
    UNTYPED_CODE,
    AgentError,
    CallError,
    Code,
    GatewayError,
    NotA2A,
    Reason,
    explanation,
    invalid_request,
)
from gateway.protocol.jsontext import UNKNOWN_SIZE, InvalidJson, JsonLimits, JsonTooLarge, dumps, loads
from gateway.protocol.operations import UNKNOWN, Operation
from gateway.protocol.schemas import Json

JSON = "application/json"
A2A_JSON = "application/a2a+json"
EVENT_STREAM = "text/event-stream"
_PAYMENT_REQUIRED = 402


@dataclass(slots=True)
class Outgoing:
    """A request for an agent, without the interface's URL."""

    verb: str
    path: str
    """What follows the interface's URL."""
    query: str
    body: bytes


@dataclass(slots=True)
class Incoming:
    """A caller's HTTP request."""

    verb: str
    path: str
    """What follows the agent's address, still percent-encoded."""
    query: Query
    body: bytes


class Envelope(NamedTuple):
    """What a request says apart from its params. A reply or an error needs no more to take the caller's own form."""

    dialect: "HttpDialect"
    id: Any = None
    operation: Operation = UNKNOWN
    query: Query = ()
    """The query parameters that are not the operation's."""
    method: str = ""
    """The JSON-RPC method as it came."""
    at_rest_path: bool = False
    """A JSON-RPC request was posted to a path of HTTP+JSON."""


Decoded = tuple[Envelope, Any, Any]
"""A request's envelope, with the `wire` and the `body` of its params."""


class InvalidEnvelope(Exception):
    """A request names no operation that can be carried out. `envelope` holds as much as was understood of it."""

    def __init__(self, error: GatewayError, envelope: Envelope) -> None:
        self.error, self.envelope = error, envelope


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes


class HttpDialect(Dialect, ABC):
    content_type = JSON

    # Toward the agent

    @abstractmethod
    def encode_request(self, operation: Operation, params: Params, call_id: Any = None, method: str = "") -> Outgoing:
        """`method` replaces the operation's own JSON-RPC method. Raises Malformed."""

    @abstractmethod
    def unwrap(self, document: Any, operation: Operation, status: int = 200, names_task: bool = False) -> Any:
        """The result in an answer or an event. Raises AgentError or NotA2A."""

    def decode_answer(
        self, operation: Operation, status: int, body: bytes, limits: JsonLimits, names_task: bool = False
    ) -> Any:
        """The result in an agent's answer, still in its wire form. `names_task`: the request held a task id."""
        try:
            document = loads(body, limits) if body else None
        except JsonTooLarge:
            raise
        except InvalidJson as error:
            raise NotA2A(f"a body that {error}") from error
        if status == _PAYMENT_REQUIRED and document is not None:
            payment = AgentError(UNTYPED_CODE, explanation(document) or "Payment Required", document, status)
            payment.offer = document
            raise payment
        return self.unwrap(document, operation, status, names_task)

    # Toward the caller

    @abstractmethod
    def decode_request(self, request: Incoming, limits: JsonLimits) -> Decoded:
        """Raises InvalidEnvelope."""

    @abstractmethod
    def encode_result(self, wire: Any, call_id: Any, source_bytes: int = 0) -> bytes: ...

    @abstractmethod
    def event_frame(self, call_id: Any) -> tuple[bytes, bytes]:
        """What stands before and after the JSON of each event in a stream."""

    @abstractmethod
    def encode_error(
        self, error: CallError, call_id: Any = None, streams: bool = False, client: ClientTraits = ANY_CLIENT
    ) -> Reply:
        """An error as the whole answer, in the form that this dialect's SDKs can read."""

    def encode_error_event(self, error: CallError, call_id: Any, client: ClientTraits = ANY_CLIENT) -> bytes:
        """An error within a stream."""
        return b"event: error\ndata: %b\n\n" % self.encode_error(error, call_id, client=client).body


def take_from_query(query: Query, names: Collection[str]) -> tuple[dict[str, str], Query]:
    """The parameters with these names that have a value, and the parameters with other names."""
    taken = {name: value for name, value in query if name in names and value}
    return taken, [pair for pair in query if pair[0] not in names]


def parse_body(body: bytes, limits: JsonLimits) -> Any:
    try:
        return loads(body, limits)
    except JsonTooLarge as error:
        raise GatewayError(Reason.TOO_LARGE, f"The request {error}.") from error
    except InvalidJson as error:
        raise invalid_request(Code.PARSE_ERROR, f"The request {error}.") from error


def error_body(described: Json, error: CallError) -> bytes:
    """Our own errors are small; an agent's can be of any size."""
    return dumps(described, 0 if isinstance(error, GatewayError) else UNKNOWN_SIZE)
