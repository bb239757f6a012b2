"""What every dialect can do, and the part of it that does not depend on the binding."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from gateway.protocol.clients import ANY_CLIENT, ClientTraits
from gateway.protocol.errors import (
    CODES,
    ERROR_INFO,
    UNTYPED_CODE,
    AgentError,
    CallError,
    Code,
    GatewayError,
    Malformed,
    NotA2A,
    OverLimit,
    Reason,
    explanation,
    invalid_request,
)
from gateway.protocol.jsontext import UNKNOWN_SIZE, InvalidJson, JsonLimits, JsonTooLarge, dumps, loads
from gateway.protocol.operations import UNKNOWN, Operation
from gateway.protocol.schemas import ABSENT, CodecContext, Json, Payload, Schema

Version = Literal["0.3", "1.0"]
Binding = Literal["jsonrpc", "rest"]
Query = Sequence[tuple[str, str]]

JSON = "application/json"
A2A_JSON = "application/a2a+json"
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
    method: str = ""
    """The JSON-RPC method as it came."""
    at_rest_path: bool = False
    """A JSON-RPC request was posted to a path of HTTP+JSON."""


@dataclass(slots=True)
class Params(Payload):
    """The params of a request. Over HTTP+JSON, `wire` includes those that came in the path and in the query."""

    body: Any = ABSENT
    """The body alone, if the request came over HTTP+JSON."""
    defect: Malformed | None = None
    """Why the params are not valid. `value` then holds as much as could be read."""
    verbatim: bool = False
    """Whether the agent is to get `wire`, and not a translation of `value`."""

    def set_tenant(self, tenant: str) -> None:
        """Raises Malformed."""
        self.value["tenant"] = tenant
        if self.verbatim:
            if self.wire is not ABSENT and self.wire is not None and type(self.wire) is not dict:
                raise Malformed("must be an object")
            self.wire = {**(self.wire if type(self.wire) is dict else {}), "tenant": tenant}
            if type(self.body) is dict:
                self.body.pop("tenant", None)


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


class Dialect(ABC):
    binding: Binding
    content_type = JSON

    def __init__(self, version: Version, schema: Schema) -> None:
        self.version, self.schema = version, schema
        self.name = f"{self.binding}-{version}"
        self.is_03 = version == "0.3"
        self.extensions_header = "X-A2A-Extensions" if self.is_03 else "A2A-Extensions"

    def agrees_with(self, other: "Dialect") -> bool:
        """Whether payloads need no translation between the two: they are the same dialect, or both of 1.0."""
        return self.name == other.name or not (self.is_03 or other.is_03)

    def __repr__(self) -> str:
        return self.name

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
        if status == HTTPStatus.PAYMENT_REQUIRED and document is not None:
            payment = AgentError(UNTYPED_CODE, explanation(document) or "Payment Required", document, status)
            payment.offer = document
            raise payment
        return self.unwrap(document, operation, status, names_task)

    def schema_of(self, result: Any) -> Schema:
        """The schema that a result is written in."""
        return self.schema

    # Toward the caller

    @abstractmethod
    def decode_request(self, request: Incoming, limits: JsonLimits) -> Decoded:
        """Raises InvalidEnvelope."""

    def read_params(self, operation: Operation, wire: Any, body: Any, dropped: dict[str, str], size: int = 0) -> Params:
        """Raises `invalid_request` only for params beyond a limit. Any other fault becomes their `defect`."""
        given, context = {} if wire is ABSENT or wire is None else wire, CodecContext(self.schema, dropped, size, True)
        try:
            return Params(self.schema.read(operation.params, given, context), context, wire, body)
        except OverLimit as error:
            raise invalid_params(error, self) from error
        except Malformed as error:
            defect = type(error)(error.problem, *error.path)  # the copy holds no frames
        params = Params({}, CodecContext(self.schema, {}, size), wire, body, defect)
        with suppress(Malformed):
            params.value = self.schema.read(operation.params, given, params.context)
        return params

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


def invalid_params(error: Malformed, dialect: Dialect) -> CallError:
    return invalid_request(Code.INVALID_PARAMS, f"In this {dialect.name} request, {error}.", field=error.field)


def error_body(described: Json, error: CallError) -> bytes:
    """Our own errors are small; an agent's can be of any size."""
    return dumps(described, 0 if isinstance(error, GatewayError) else UNKNOWN_SIZE)


def error_details(error: CallError) -> list[Json]:
    """An error's data as 1.0 wants it: typed objects, led by the ErrorInfo by which SDKs know an A2A error."""
    details = error.data
    if type(details) is dict and list(details) == ["details"]:
        details = details["details"]
    if details is None:
        details = []
    elif type(details) is not list or not all(type(item) is dict and "@type" in item for item in details):
        details = [{"@type": "type.googleapis.com/google.protobuf.Value", "value": details}]
    if (code := CODES.get(error.code)) and known_code(details) is None:
        reason = Code.INVALID_REQUEST.name if code is Code.PARSE_ERROR else code.name
        return [{"@type": ERROR_INFO, "reason": reason, "domain": A2A_DOMAIN, "metadata": {}}, *details]
    return list(details)


def error_data_03(error: CallError) -> Json | None:
    """An error's data for a caller of 0.3, where the Go SDK reads only an object."""
    return error.data if error.data is None or type(error.data) is dict else {"details": error.data}


def known_code(details: Any) -> Code | None:
    for item in details if type(details) is list else ():
        if type(item) is dict and item.get("domain", A2A_DOMAIN) == A2A_DOMAIN:
            reason = item.get("reason")
            if type(reason) is str and reason in Code.__members__:
                return Code[reason]
    return None
