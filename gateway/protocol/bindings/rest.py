"""HTTP+JSON: a route for each operation, with ids in the path and bare objects as bodies."""

import re
from typing import Any
from urllib.parse import quote, unquote, urlencode

from gateway.protocol import operations, quirks
from gateway.protocol.bindings.dialect import (
    Dialect,
    Envelope,
    Incoming,
    InvalidEnvelope,
    Outgoing,
    Query,
    Reply,
    Version,
    error_body,
    error_details,
    known_code,
    parse_body,
    take_from_query,
)
from gateway.protocol.errors import (
    CODES,
    UNTYPED_CODE,
    AgentError,
    CallError,
    Code,
    GatewayError,
    NotA2A,
    invalid_request,
)
from gateway.protocol.jsontext import JsonLimits, dumps
from gateway.protocol.operations import EXTENDED_CARD, OPERATIONS, PUSH_DELETE, PUSH_SET, SUBSCRIBE, Operation
from gateway.protocol.schemas import CodecContext, Json, Schema
from gateway.protocol.schemas.context import UNKNOWN_FIELD
from gateway.protocol.schemas.objects import OBJECTS
from gateway.protocol.text import quoted, snake_case

_RPC_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_BY_CLASS_NAME = {code.class_name: code for code in Code}
_PUSH_OPERATIONS = (operations.PUSH_SET, operations.PUSH_GET, operations.PUSH_LIST, PUSH_DELETE)
NO_SUCH_ROUTE = frozenset({404, 405, 410})
SDK_PREFIX = "/sdk"
"""The served card gives this as its rest-0.3 URL, which tells SDK clients from hand-written ones."""


class Rest(Dialect):
    binding = "rest"

    def __init__(self, version: Version, schema: Schema) -> None:
        super().__init__(version, schema)
        self.routes = {operation: (operation.verb, operation.path) for operation in OPERATIONS}
        if self.is_03:
            # The prose of both versions subscribes by POST and the proto by GET. Python 0.3 serves only GET.
            self.routes |= {SUBSCRIBE: ("GET", SUBSCRIBE.path), EXTENDED_CARD: ("GET", "/card")}
            self.routes = {operation: (verb, "/v1" + path) for operation, (verb, path) in self.routes.items()}
        else:
            self.content_type = "application/a2a+json"
        self._path_keys = {operation: re.findall(r"{(\w+)}", path) for operation, (_, path) in self.routes.items()}
        self._patterns = self._route_patterns()

    def _route_patterns(self) -> dict[str, list[tuple[re.Pattern[str], Operation]]]:
        """The routes that callers may use, by verb."""
        routes = [(verb, path, operation) for operation, (verb, path) in self.routes.items()]
        routes += [(verb, self.routes[SUBSCRIBE][1], SUBSCRIBE) for verb in ("GET", "POST")]
        if self.is_03:
            routes.append(("GET", "/" + quirks.EXTENDED_CARD_PATH_02, EXTENDED_CARD))
        prefix = f"(?:{SDK_PREFIX})?" if self.is_03 else r"(?:/(?P<tenant>[^/]+))??"
        by_verb: dict[str, list[tuple[re.Pattern[str], Operation]]] = {}
        # A bare id would also match "T:subscribe", so routes that end in an action come first.
        for verb, path, operation in sorted(routes, key=lambda route: ":" not in route[1]):
            pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]*)", path)
            by_verb.setdefault(verb, []).append((re.compile(prefix + pattern), operation))
        return by_verb

    def decode_request(self, request: Incoming, limits: JsonLimits) -> tuple[Envelope, Any]:
        operation, match = self._match(request)
        query = request.query
        try:
            wire = parse_body(request.body, limits) if request.body else {}
            if type(wire) is dict and query:
                wire, query = self._with_query(wire, request, operation)
            if type(wire) is dict and match.lastindex:
                _add_path_values(wire, match)
        except GatewayError as error:
            raise InvalidEnvelope(error.without_traceback(), Envelope(self, None, operation)) from None
        return Envelope(self, None, operation, query), wire

    def _match(self, request: Incoming) -> tuple[Operation, re.Match[str]]:
        for pattern, operation in self._patterns.get(request.verb, ()):
            if match := pattern.fullmatch(request.path):
                return operation, match
        detail = f"{self.name} has no route {request.verb} {quoted(request.path)}."
        hint = "An agent under a path is one segment: write each of its slashes as %2F."
        raise InvalidEnvelope(invalid_request(Code.METHOD_NOT_FOUND, detail, hint), Envelope(self))

    def _with_query(self, wire: Json, request: Incoming, operation: Operation) -> tuple[Json, Query]:
        """The params with those that the query holds, and the rest of the query."""
        if request.verb != "POST":
            names = [key.rstrip("*") for key in OBJECTS[operation.params]]
            taken, rest = take_from_query(request.query, {*names, *map(snake_case, names)})
            return wire | taken, rest
        if operation is PUSH_SET and self.is_03:
            taken, rest = take_from_query(request.query, {"configId", "config_id"})  # the proto puts it there
            return taken | wire, rest
        return wire, request.query

    def encode_request(
        self, operation: Operation, params: Json, context: CodecContext, call_id: Any = None
    ) -> Outgoing:
        verb, path = self.routes[operation]
        if path_keys := self._path_keys[operation]:
            path = path.format_map({key: _segment(params[key]) for key in path_keys})
        if not self.is_03 and (tenant := params.pop("tenant", None)):
            path = f"/{_segment(tenant)}{path}"
        wire = self.schema.write(operation.params, params, context)
        if verb == "POST" and operation is not SUBSCRIBE:
            return Outgoing(verb, path, "", dumps(wire, context.source_bytes))
        query = {}
        for key, value in wire.items():
            if type(value) in (dict, list):
                context.dropped[f"{operation.params}.{key}"] = UNKNOWN_FIELD
            elif key not in path_keys and value is not None:
                query[key] = value if type(value) is str else dumps(value)
        return Outgoing(verb, path, urlencode(query, quote_via=quote, errors="surrogatepass"), b"")

    def unwrap(self, document: Any, operation: Operation, status: int = 200, names_task: bool = False) -> Any:
        succeeded = 200 <= status < 300
        if type(document) is not dict:
            if succeeded and (document is not None or operation is PUSH_DELETE):
                return document
            raise NotA2A("no body" if document is None else "JSON that is no A2A error")
        error = document.get("error")
        if type(error) is not dict:
            if succeeded and type(document.get("message")) is not str:
                return document
            error = document
        data = error.get("details", error.get("data"))
        message = error.get("message")
        code = _stated_code(error, data)
        if code is None and type(message) is str:
            if self.is_03 and error is document:
                code = _implied_code(operation, status, names_task)
            if code is None and status not in NO_SUCH_ROUTE and (error is not document or succeeded or status < 500):
                code = {400: Code.INVALID_PARAMS, 500: Code.INTERNAL_ERROR}.get(status, UNTYPED_CODE)
        if code is None:
            raise NotA2A("JSON that is no A2A error", document)
        raise AgentError(code, message if type(message) is str else "", data or None, status)

    def encode_result(self, wire: Any, call_id: Any, source_bytes: int = 0) -> bytes:
        return dumps({} if wire is None else wire, source_bytes)

    def event_frame(self, call_id: Any) -> tuple[bytes, bytes]:
        return b"data: ", b"\n\n"

    def encode_error(self, error: CallError, call_id: Any = None, streams: bool = False) -> Reply:
        code = CODES.get(error.code)
        status = error.status or (500 if code is None else code.status03 if self.is_03 else code.status)
        if self.is_03:
            # The JS SDK types an error by `code`, and the Python SDK 1.x by `type`.
            extras = {"type": code and code.class_name, "data": error.data}
            body: Json = {"code": int(error.code), "message": error.message}
            body |= {key: value for key, value in extras.items() if value is not None}
        else:
            rpc_status = code.rpc_status if code and not error.status else _RPC_STATUSES.get(status, "INTERNAL")
            body = {"code": status, "status": rpc_status, "message": error.message, "details": error_details(error)}
            body = {"error": body}
        return Reply(status, self.content_type, error_body(body, error))


def _add_path_values(wire: Json, match: re.Match[str]) -> None:
    for key, segment in match.groupdict().items():
        if segment is not None:
            wire.pop(snake_case(key), None)
            try:
                wire[key] = unquote(segment, errors="surrogatepass")
            except UnicodeDecodeError:
                detail = f"In the path, {key} is not UTF-8 text."
                raise invalid_request(Code.INVALID_PARAMS, detail, field=key) from None


def _segment(value: str) -> str:
    return quote(value, safe="", errors="surrogatepass")


def _stated_code(error: Json, details: Any) -> int | None:
    code = error.get("code")
    if type(code) is int and code < 0:
        return code
    return known_code(details) or _BY_CLASS_NAME.get(str(error.get("type")))


def _implied_code(operation: Operation, status: int, names_task: bool) -> Code | None:
    if status == 404 and operation is EXTENDED_CARD:
        return Code.EXTENDED_AGENT_CARD_NOT_CONFIGURED
    if status == 404 and names_task:
        return Code.TASK_NOT_FOUND
    if status == 501 and operation in _PUSH_OPERATIONS:
        return Code.PUSH_NOTIFICATION_NOT_SUPPORTED
    return quirks.CODE_BY_STATUS_03.get(status)
