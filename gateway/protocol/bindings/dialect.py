"""What every dialect can do, and the part of it that does not depend on the binding."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gateway.protocol.errors import (
    CODES,
    ERROR_INFO,
    CallError,
    Code,
    GatewayError,
    Malformed,
    NotA2A,
    Reason,
    invalid_request,
)
from gateway.protocol.jsontext import UNKNOWN_SIZE, InvalidJson, JsonLimits, JsonTooLarge, dumps, loads
from gateway.protocol.operations import UNKNOWN, Operation
from gateway.protocol.schemas import JSON03, CodecContext, Json, Payload, Schema

Version = Literal["0.3", "1.0"]
Binding = Literal["jsonrpc", "rest"]
Query = Sequence[tuple[str, str]]

JSON = "application/json"
EVENT_STREAM = "text/event-stream"
A2A_DOMAIN = "a2a-protocol.org"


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

    dialect: "Dialect"
    id: Any = None
    operation: Operation = UNKNOWN
    query: Query = ()
    """The query parameters that are not the operation's."""


class InvalidEnvelope(Exception):
    """A request names no operation that can be carried out. `envelope` holds as much as was understood of it."""

    def __init__(self, error: GatewayError, envelope: Envelope) -> None:
        self.error, self.envelope = error, envelope


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes


class Dialect(ABC):
    binding: Binding
    content_type = JSON

    def __init__(self, version: Version, schema: Schema) -> None:
        self.version, self.schema = version, schema
        self.name = f"{self.binding}-{version}"
        self.is_03 = version == "0.3"
        self.extensions_header = "X-A2A-Extensions" if self.is_03 else "A2A-Extensions"

    def __repr__(self) -> str:
        return self.name

    # Toward the agent

    @abstractmethod
    def encode_request(
        self, operation: Operation, params: Json, context: CodecContext, call_id: Any = None
    ) -> Outgoing: ...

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
        return self.unwrap(document, operation, status, names_task)

    def read_result(self, name: str, wire: Any, context: CodecContext) -> Any:
        if self.schema is JSON03 or type(wire) is not dict or "kind" not in wire:
            return self.schema.codecs[name].read(wire, context)
        # The JS SDK 0.3.6 and 0.3.7 answer HTTP+JSON with the objects of JSON-RPC 0.3, and agents that were ported
        # by hand leave `kind` on their own. Whichever schema knows more of the fields is the right one.
        unknown = {}
        for schema in (JSON03, self.schema):
            with suppress(Malformed):
                schema.codecs[name].read(wire, trial := CodecContext(None, {}))
                unknown[schema] = sum(bool(field.name) and field.key != "kind" for field in trial.unknown_fields)
        schema = min(unknown, key=unknown.__getitem__, default=self.schema)
        result = schema.codecs[name].read(wire, context)
        if schema is JSON03:
            context.restore_unknown(JSON03)
        return result

    # Toward the caller

    @abstractmethod
    def decode_request(self, request: Incoming, limits: JsonLimits) -> tuple[Envelope, Any]:
        """The envelope of a request, and its params in their wire form. Raises InvalidEnvelope."""

    def read_params(self, operation: Operation, wire: Any, dropped: dict[str, str], size: int = 0) -> Payload:
        context = CodecContext(self.schema, dropped, size, True)
        try:
            return Payload(self.schema.codecs[operation.params].read(wire, context), context)
        except Malformed as error:
            raise invalid_params(error, self) from error

    @abstractmethod
    def encode_result(self, wire: Any, call_id: Any, source_bytes: int = 0) -> bytes: ...

    @abstractmethod
    def event_frame(self, call_id: Any) -> tuple[bytes, bytes]:
        """What stands before and after the JSON of each event in a stream."""

    @abstractmethod
    def encode_error(self, error: CallError, call_id: Any = None, streams: bool = False) -> Reply:
        """An error as the whole answer, in the form that this dialect's SDKs can read."""

    def encode_error_event(self, error: CallError, call_id: Any) -> bytes:
        """An error within a stream."""
        return b"event: error\ndata: %b\n\n" % self.encode_error(error, call_id).body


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


def invalid_params(error: Malformed, dialect: Dialect) -> CallError:
    return invalid_request(Code.INVALID_PARAMS, f"In this {dialect.name} request, {error}.", field=error.field)


def error_body(described: Json, error: CallError) -> bytes:
    """Our own errors are small; an agent's can be of any size."""
    return dumps(described, 0 if isinstance(error, GatewayError) else UNKNOWN_SIZE)


def error_details(error: CallError) -> list[Json]:
    """An error's data as 1.0 wants it: typed objects, led by the ErrorInfo by which SDKs know an A2A error."""
    details = error.data
    if details is None:
        details = []
    elif type(details) is not list or not all(type(item) is dict and "@type" in item for item in details):
        details = [{"@type": "type.googleapis.com/google.protobuf.Value", "value": details}]
    if (code := CODES.get(error.code)) and known_code(details) is None:
        reason = Code.INVALID_REQUEST.name if code is Code.PARSE_ERROR else code.name
        return [{"@type": ERROR_INFO, "reason": reason, "domain": A2A_DOMAIN, "metadata": {}}, *details]
    return list(details)


def known_code(details: Any) -> Code | None:
    for item in details if type(details) is list else ():
        if type(item) is dict and item.get("domain", A2A_DOMAIN) == A2A_DOMAIN:
            reason = item.get("reason")
            if type(reason) is str and reason in Code.__members__:
                return Code[reason]
    return None
