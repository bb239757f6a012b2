"""JSON-RPC 2.0 over HTTP POST."""

from typing import Any, ClassVar

import orjson

from gateway.protocol.bindings.dialect import (
    EVENT_STREAM,
    JSON,
    Dialect,
    Envelope,
    Incoming,
    InvalidEnvelope,
    Outgoing,
    Reply,
    Version,
    error_body,
    error_details,
    parse_body,
)
from gateway.protocol.errors import UNTYPED_CODE, AgentError, CallError, Code, GatewayError, NotA2A, invalid_request
from gateway.protocol.jsontext import JsonLimits, dumps
from gateway.protocol.operations import EXTENDED_CARD, OPERATIONS, PUSH_DELETE, UNKNOWN, Operation
from gateway.protocol.schemas import CodecContext, Json, Schema
from gateway.protocol.schemas.values import MAX_ID_LENGTH
from gateway.protocol.text import quoted

_ID_TYPES = (str, int, type(None), float, orjson.Fragment)


class JsonRpc(Dialect):
    binding = "jsonrpc"
    _by_method: ClassVar[dict[str, tuple[Dialect, Operation]]] = {}
    """The methods of both versions. A request's method tells its version, whatever its headers say."""

    def __init__(self, version: Version, schema: Schema) -> None:
        super().__init__(version, schema)
        self._methods = {operation: operation.methods[0 if self.is_03 else 1] for operation in OPERATIONS}
        self._by_method.update({method: (self, operation) for operation, method in self._methods.items() if method})

    def decode_request(self, request: Incoming, limits: JsonLimits) -> tuple[Envelope, Any]:
        dialect: Dialect = self
        call_id, operation = None, UNKNOWN
        try:
            if request.verb != "POST":
                raise invalid_request(Code.INVALID_REQUEST, f"JSON-RPC is called by POST, not by {request.verb}.")
            if type(document := parse_body(request.body, limits)) is not dict:
                raise invalid_request(
                    Code.INVALID_REQUEST, "The body must be one JSON-RPC request object, not a batch."
                )
            if type(document.get("id")) not in _ID_TYPES or len(request.body) > MAX_ID_LENGTH:
                _check_id(document.get("id"), len(request.body))
            call_id = document.get("id")
            if type(method := document.get("method")) is not str:
                raise invalid_request(Code.INVALID_REQUEST, "method must be a string.", field="method")
            dialect, operation = self._by_method.get(method) or (self, UNKNOWN)
            if document.get("jsonrpc") != "2.0":
                raise invalid_request(Code.INVALID_REQUEST, 'jsonrpc must be "2.0".', field="jsonrpc")
            if operation is UNKNOWN:
                raise _unknown_method(method)
        except GatewayError as error:
            raise InvalidEnvelope(error.without_traceback(), Envelope(dialect, call_id, operation)) from None
        params = document.get("params")
        return Envelope(dialect, call_id, operation, request.query), {} if params is None else params

    def encode_request(
        self, operation: Operation, params: Json, context: CodecContext, call_id: Any = None
    ) -> Outgoing:
        request = {
            "jsonrpc": "2.0",
            # The Python SDKs refuse a request whose id is anything else.
            "id": call_id if type(call_id) is str or type(call_id) is int else 1,
            "method": self._methods[operation],
            "params": self.schema.write(operation.params, params, context),
        }
        if operation is EXTENDED_CARD and self.is_03 and not request["params"]:
            del request["params"]
        return Outgoing("POST", "", "", dumps(request, context.source_bytes))

    def unwrap(self, document: Any, operation: Operation, status: int = 200, names_task: bool = False) -> Any:
        if type(document) is dict:
            error = document.get("error")
            if error is None and 200 <= status < 300:
                if "result" in document:
                    return document["result"]
                if operation is PUSH_DELETE and "jsonrpc" in document:
                    return None  # the Python SDKs before 1.0 leave a null result out
            elif type(error) is dict and ("jsonrpc" in document or _is_reserved(error.get("code"))):
                code, message = error.get("code"), error.get("message")
                code = code if type(code) is int else UNTYPED_CODE
                raise AgentError(code, message if type(message) is str else "", error.get("data"), status)
        raise NotA2A("no body" if document is None else "JSON that is no JSON-RPC response", document)

    def encode_result(self, wire: Any, call_id: Any, source_bytes: int = 0) -> bytes:
        return dumps({"jsonrpc": "2.0", "id": call_id, "result": wire}, source_bytes)

    def event_frame(self, call_id: Any) -> tuple[bytes, bytes]:
        return b'data: {"jsonrpc":"2.0","id":%b,"result":' % dumps(call_id, 0), b"}\n\n"

    def encode_error(self, error: CallError, call_id: Any = None, streams: bool = False) -> Reply:
        described: Json = {"code": int(error.code), "message": error.message}
        if (data := error.data if self.is_03 else error_details(error) or None) is not None:
            described["data"] = data
        body = error_body({"jsonrpc": "2.0", "id": call_id, "error": described}, error)
        if error.keeps_status:
            return Reply(error.status, JSON, body)
        # SDKs discard the body under any other status, and those of 0.3 read a stream's error only from an event.
        if streams and self.is_03:
            return Reply(200, EVENT_STREAM, b"data: %b\n\n" % body)
        return Reply(200, JSON, body)

    def encode_error_event(self, error: CallError, call_id: Any) -> bytes:
        event = super().encode_error_event(error, call_id)
        return event.removeprefix(b"event: error\n") if self.is_03 else event


def _check_id(call_id: Any, body_bytes: int) -> None:
    """The id is repeated in every event of a stream, so its length is limited."""
    too_long = body_bytes > MAX_ID_LENGTH and len(dumps(call_id, body_bytes)) > MAX_ID_LENGTH
    if too_long or type(call_id) not in _ID_TYPES:
        detail = f"id must be a string or a number, of at most {MAX_ID_LENGTH} bytes."
        raise invalid_request(Code.INVALID_REQUEST, detail, field="id")


def _unknown_method(method: str) -> GatewayError:
    hint = "To send a message use SendMessage (1.0) or message/send (0.3). A2A 0.1 is not supported."
    return invalid_request(Code.METHOD_NOT_FOUND, f"A2A has no method {quoted(method)}.", hint, field="method")


def _is_reserved(code: Any) -> bool:
    return type(code) is int and -32768 <= code <= -32000
