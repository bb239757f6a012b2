"""JSON-RPC 2.0 over HTTP POST."""

from typing import Any, ClassVar

import orjson

from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Params, Version, error_data_03, error_details
from gateway.protocol.bindings.http import (
    EVENT_STREAM,
    JSON,
    Decoded,
    Envelope,
    HttpDialect,
    Incoming,
    InvalidEnvelope,
    Outgoing,
    Reply,
    error_body,
    parse_body,
)
from gateway.protocol.clients import ANY_CLIENT, ClientTraits
from gateway.protocol.errors import (
    UNTYPED_CODE,
    AgentError,
    CallError,
    Code,
    GatewayError,
    NotA2A,
    explanation,
    invalid_request,
)
from gateway.protocol.jsontext import JsonLimits, dumps
from gateway.protocol.operations import EXTENDED_CARD, OPERATIONS, PUSH_DELETE, PUSH_LIST, UNKNOWN, Operation
from gateway.protocol.schemas import ABSENT, Json, Schema
from gateway.protocol.schemas.values import MAX_ID_LENGTH
from gateway.protocol.text import quoted

_ID_TYPES = (str, int, type(None), float, orjson.Fragment)


class JsonRpc(HttpDialect):
    binding = "jsonrpc"
    _by_method: ClassVar[dict[str, tuple[HttpDialect, Operation]]] = {}
    """The methods of both versions. A request's method tells its version, whatever its headers say."""

    def __init__(self, version: Version, schema: Schema) -> None:
        super().__init__(version, schema)
        self._methods = {operation: operation.methods[0 if self.is_03 else 1] for operation in OPERATIONS}
        self._by_method.update({method: (self, operation) for operation, method in self._methods.items() if method})

        if not self.is_03:
            self._by_method[quirks.DRAFT_PUSH_LIST_METHOD] = self, PUSH_LIST

    def decode_request(self, request: Incoming, limits: JsonLimits) -> Decoded:
        try:
            if request.verb != "POST":
                raise invalid_request(Code.INVALID_REQUEST, f"JSON-RPC is called by POST, not by {request.verb}.")
            document = parse_body(request.body, limits)
        except GatewayError as error:
            raise InvalidEnvelope(error.without_traceback(), Envelope(self)) from None
        return self.decode_envelope(document, request)

    def decode_envelope(self, document: Any, request: Incoming) -> Decoded:
        """A method that A2A does not define is taken to be of this dialect. Raises InvalidEnvelope."""
        dialect: HttpDialect = self
        call_id, operation = None, UNKNOWN
        try:
            if type(document) is not dict:
                detail = "The body must be one JSON-RPC request object, not a batch."
                raise invalid_request(Code.INVALID_REQUEST, detail)
            if type(document.get("id")) not in _ID_TYPES or len(request.body) > MAX_ID_LENGTH:
                _check_id(document.get("id"), len(request.body))
            call_id = document.get("id")
            if type(method := document.get("method")) is not str or len(method) > MAX_ID_LENGTH:
                detail = f"method must be a string, of at most {MAX_ID_LENGTH} characters."
                raise invalid_request(Code.INVALID_REQUEST, detail, field="method")
            dialect, operation = self._by_method.get(method) or (self, UNKNOWN)
            if document.get("jsonrpc") != "2.0":
                raise invalid_request(Code.INVALID_REQUEST, 'jsonrpc must be "2.0".', field="jsonrpc")
        except GatewayError as error:
            raise InvalidEnvelope(error.without_traceback(), Envelope(dialect, call_id, operation)) from None
        params = document.get("params", ABSENT)
        if not dialect.is_03 and operation.takes_push_config:
            quirks.add_final_spellings(params)
        return Envelope(dialect, call_id, operation, request.query, method), params, ABSENT

    def encode_request(self, operation: Operation, params: Params, call_id: Any = None, method: str = "") -> Outgoing:
        if params.verbatim:
            wire = params.wire
        else:
            wire = self.schema.write(operation.params, params.value, params.context)
            if operation is EXTENDED_CARD and self.is_03 and not wire:
                wire = ABSENT
        request = {
            "jsonrpc": "2.0",
            # The Python SDKs refuse a request whose id is anything else.
            "id": call_id if type(call_id) is str or type(call_id) is int else 1,
            "method": method or self._methods.get(operation, ""),
            "params": wire,
        }
        if wire is ABSENT:
            del request["params"]
        return Outgoing("POST", "", "", dumps(request, params.context.source_bytes))

    def unwrap(self, document: Any, operation: Operation, status: int = 200, names_task: bool = False) -> Any:
        if type(document) is dict:
            error = document.get("error")
            if not error and 200 <= status < 300:
                if "result" in document:
                    return document["result"]
                if operation in (PUSH_DELETE, UNKNOWN) and "jsonrpc" in document:
                    return None  # the Python SDKs before 1.0 leave a null result out
            elif type(error) is dict and ("jsonrpc" in document or _is_reserved(error.get("code"))):
                raise _agent_error(error, status)
        raise NotA2A("no body" if document is None else "JSON that is no JSON-RPC response", document)

    def encode_result(self, wire: Any, call_id: Any, source_bytes: int = 0) -> bytes:
        return dumps({"jsonrpc": "2.0", "id": call_id, "result": wire}, source_bytes)

    def event_frame(self, call_id: Any) -> tuple[bytes, bytes]:
        return b'data: {"jsonrpc":"2.0","id":%b,"result":' % dumps(call_id, 0), b"}\n\n"

    def encode_error(
        self, error: CallError, call_id: Any = None, streams: bool = False, client: ClientTraits = ANY_CLIENT
    ) -> Reply:
        described: Json | None = error.verbatim if isinstance(error, AgentError) else None
        if described is None:
            described = {"code": int(error.code), "message": error.message}
            if (data := error_data_03(error) if self.is_03 else error_details(error) or None) is not None:
                described["data"] = data
        body = error_body({"jsonrpc": "2.0", "id": call_id, "error": described}, error)
        if error.keeps_status:
            return Reply(error.status, JSON, body)
        # SDKs discard the body under any other status, and most read a stream's error only from an event.
        return Reply(200, EVENT_STREAM, self._error_event(body)) if streams else Reply(200, JSON, body)

    def encode_error_event(self, error: CallError, call_id: Any, client: ClientTraits = ANY_CLIENT) -> bytes:
        return self._error_event(self.encode_error(error, call_id).body)

    def _error_event(self, body: bytes) -> bytes:
        return (b"data: %b\n\n" if self.is_03 else b"event: error\ndata: %b\n\n") % body


def _agent_error(described: Json, status: int) -> AgentError:
    code, message = described.get("code"), explanation(described)
    error = AgentError(code if type(code) is int else UNTYPED_CODE, message, described.get("data"), status)
    error.verbatim = described
    return error


def _check_id(call_id: Any, body_bytes: int) -> None:
    """The id is repeated in every event of a stream, so its length is limited."""
    too_long = body_bytes > MAX_ID_LENGTH and len(dumps(call_id, body_bytes)) > MAX_ID_LENGTH
    if too_long or type(call_id) not in _ID_TYPES:
        detail = f"id must be a string or a number, of at most {MAX_ID_LENGTH} bytes."
        raise invalid_request(Code.INVALID_REQUEST, detail, field="id")


def unknown_method(method: str) -> GatewayError:
    hint = (
        "To send a message use SendMessage (1.0) or message/send (0.3). A2A 0.1 is not supported. "
        "An extension's method is passed on only to a JSON-RPC agent of the version that A2A-Version names."
    )
    return invalid_request(Code.METHOD_NOT_FOUND, f"A2A has no method {quoted(method)}.", hint, field="method")


def _is_reserved(code: Any) -> bool:
    return type(code) is int and -32768 <= code <= -32000
