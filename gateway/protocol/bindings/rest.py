"""HTTP+JSON: a route for each operation, with ids in the path and bare objects as bodies."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlencode

from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Params, Query, Version, invalid_params
from gateway.protocol.bindings.http import (
    A2A_JSON,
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
    take_from_query,
)
from gateway.protocol.bindings.rest_errors import is_error, read_error, write_error
from gateway.protocol.clients import ANY_CLIENT, ClientTraits
from gateway.protocol.errors import CallError, Code, GatewayError, Malformed, invalid_request
from gateway.protocol.jsontext import JsonLimits, dumps
from gateway.protocol.operations import EXTENDED_CARD, OPERATIONS, PUSH_DELETE, PUSH_SET, SUBSCRIBE, Operation
from gateway.protocol.schemas import ABSENT, JSON03, CodecContext, Json, Schema
from gateway.protocol.schemas.context import UNKNOWN_FIELD
from gateway.protocol.schemas.objects import OBJECTS, FieldType
from gateway.protocol.schemas.values import COUNT, FLAG, ID
from gateway.protocol.states import UNSPECIFIED
from gateway.protocol.text import quoted, snake_case

_CONFIG_ID = ("configId", "config_id")  # The proto of 0.3 puts it in the query.
_STRICT = CodecContext(None, {}, strict=True)
SDK_PREFIX = "/sdk"
"""The served card gives this as its rest-0.3 URL, which tells SDK clients from hand-written ones."""


class Rest(HttpDialect):
    binding = "rest"

    def __init__(self, version: Version, schema: Schema) -> None:
        super().__init__(version, schema)
        self.routes = {operation: (operation.verb, operation.path) for operation in OPERATIONS}
        if self.is_03:
            # The prose of both versions subscribes by POST and the proto by GET. Python 0.3 serves only GET.
            self.routes |= {SUBSCRIBE: ("GET", SUBSCRIBE.path), EXTENDED_CARD: ("GET", "/card")}
            self.routes = {operation: (verb, "/v1" + path) for operation, (verb, path) in self.routes.items()}
        else:
            self.content_type = A2A_JSON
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

    def decode_request(self, request: Incoming, limits: JsonLimits) -> Decoded:
        operation, match = self._match(request)
        query = request.query
        try:
            wire = body = parse_body(request.body, limits) if request.body else {}
            if not self.is_03 and operation.takes_push_config:
                quirks.add_final_spellings(body)
            if query or match.lastindex:
                if type(body) is not dict:
                    raise invalid_params(Malformed("must be an object"), self)
                wire, query = self._with_query(body, request, operation)
                wire = _with_path_values(wire, match)
        except GatewayError as error:
            raise InvalidEnvelope(error.without_traceback(), Envelope(self, None, operation)) from None
        return Envelope(self, None, operation, query), wire, body if request.body else ABSENT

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
            kinds = {
                spelling: kind
                for key, kind in OBJECTS[operation.params].items()
                for spelling in (key.rstrip("*"), snake_case(key.rstrip("*")))
            }
            taken, rest = take_from_query(request.query, kinds)
            return wire | {name: _typed(text, kinds[name]) for name, text in taken.items()}, rest
        if operation is PUSH_SET and self.is_03:
            taken, rest = take_from_query(request.query, _CONFIG_ID)
            return taken | wire, rest
        return wire, request.query

    def encode_request(self, operation: Operation, params: Params, call_id: Any = None, method: str = "") -> Outgoing:
        verb, path = self.routes[operation]
        context, path_keys = params.context, self._path_keys[operation]
        value = params.value if not params.verbatim else {} if params.wire in (ABSENT, None) else params.wire
        if path_keys:
            path = path.format_map({key: _segment(value, key) for key in path_keys})
        if not self.is_03 and type(value) is dict and "tenant" in value:
            path = f"/{_segment(value, 'tenant')}{path}" if value["tenant"] not in ("", None) else path
            del value["tenant"]
        wire = value if params.verbatim else self.schema.write(operation.params, value, context)
        if verb == "POST" and operation is not SUBSCRIBE:
            if not params.verbatim or params.body is ABSENT:
                return Outgoing(verb, path, "", dumps(wire, context.source_bytes))
            in_query = (
                {key: wire[key] for key in _CONFIG_ID if key in wire and key not in params.body} if path_keys else {}
            )
            return Outgoing(verb, path, _query(in_query), dumps(params.body, context.source_bytes))
        if type(wire) is not dict:
            raise Malformed("must be an object")
        in_query = {}
        for key, item in wire.items():
            if type(item) in (dict, list):
                if item:
                    context.dropped[f"{operation.params}.{key}"] = UNKNOWN_FIELD
            elif item not in (None, "", UNSPECIFIED) and all(key not in (name, snake_case(name)) for name in path_keys):
                in_query[key] = item
        return Outgoing(verb, path, _query(in_query), b"")

    def unwrap(self, document: Any, operation: Operation, status: int = 200, names_task: bool = False) -> Any:
        if (
            200 <= status < 300
            and not is_error(document, self.is_03)
            and (document is not None or operation is PUSH_DELETE)
        ):
            is_jsonrpc = type(document) is dict and "jsonrpc" in document
            return document.get("result", document) if is_jsonrpc else document
        raise read_error(document, self.is_03, operation, status, names_task)

    def schema_of(self, result: Any) -> Schema:
        is_tagged = self.is_03 and type(result) is dict and "kind" in result
        return JSON03 if is_tagged and quirks.has_json03_objects(result) else self.schema

    def encode_result(self, wire: Any, call_id: Any, source_bytes: int = 0) -> bytes:
        return dumps({} if wire is None else wire, source_bytes)

    def event_frame(self, call_id: Any) -> tuple[bytes, bytes]:
        return b"data: ", b"\n\n"

    def encode_error(
        self, error: CallError, call_id: Any = None, streams: bool = False, client: ClientTraits = ANY_CLIENT
    ) -> Reply:
        status, body = write_error(error, self.is_03, client)
        # The Go and .NET SDKs read an error's type only from application/json.
        return Reply(status, JSON, error_body(body, error))


def _with_path_values(wire: Json, match: re.Match[str]) -> Json:
    wire = dict(wire)
    for key, segment in match.groupdict().items():
        if segment is not None:
            wire.pop(snake_case(key), None)
            try:
                wire[key] = unquote(segment, errors="surrogatepass")
            except UnicodeDecodeError:
                detail = f"In the path, {key} is not UTF-8 text."
                raise invalid_request(Code.INVALID_PARAMS, detail, field=key) from None
    return wire


def _typed(text: str, kind: FieldType) -> Any:
    """The JSON value of a query parameter."""
    if kind is COUNT or kind is FLAG:
        with suppress(Malformed):
            return kind.read(text, _STRICT)
    return text


def _segment(params: Any, key: str) -> str:
    """The id as one segment of a path. It is checked even where nothing else is, so that no caller chooses a path."""
    if type(params) is not dict:
        raise Malformed("must be an object")
    value = params.get(key, params.get(snake_case(key)))
    if value is None or value == "":
        raise Malformed("is required" if value is None else "cannot be empty", key)
    try:
        return quote(ID.read(value, _STRICT), safe="", errors="surrogatepass")
    except Malformed as error:
        raise Malformed(error.problem, key) from None


def _query(values: Json) -> str:
    texts = {key: value if type(value) is str else dumps(value) for key, value in values.items()}
    return urlencode(texts, quote_via=quote, errors="surrogatepass")
