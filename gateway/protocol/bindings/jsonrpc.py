"""JSON-RPC 2.0 over HTTP POST."""

from typing import Any

from gateway.protocol.bindings.dialect import EVENT_STREAM, JSON, Dialect, Outgoing, Reply, error_body, error_details
from gateway.protocol.errors import UNTYPED_CODE, AgentError, CallError, NotA2A
from gateway.protocol.jsontext import dumps
from gateway.protocol.operations import EXTENDED_CARD, PUSH_DELETE, Operation
from gateway.protocol.schemas import CodecContext, Json


class JsonRpc(Dialect):
    binding = "jsonrpc"

    def encode_request(
        self, operation: Operation, params: Json, context: CodecContext, call_id: Any = None
    ) -> Outgoing:
        request = {
            "jsonrpc": "2.0",
            # The Python SDKs refuse a request whose id is anything else.
            "id": call_id if type(call_id) is str or type(call_id) is int else 1,
            "method": operation.methods[0 if self.is_03 else 1],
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


def _is_reserved(code: Any) -> bool:
    return type(code) is int and -32768 <= code <= -32000
