"""A caller's HTTP request, recognised as an operation in a dialect."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote

import orjson

from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.bindings.rest import Rest
from gateway.protocol.dialects import JSONRPC_03, JSONRPC_10, REST_03, REST_10
from gateway.protocol.errors import Code, GatewayError, Reason, invalid_request
from gateway.protocol.jsontext import InvalidJson, JsonLimits, JsonTooLarge, dumps, loads
from gateway.protocol.operations import EXTENDED_CARD, OPERATIONS, PUSH_SET, SUBSCRIBE, Operation
from gateway.protocol.quirks import EXTENDED_CARD_PATH_02
from gateway.protocol.schemas import CodecContext, Json
from gateway.protocol.schemas.objects import OBJECTS
from gateway.protocol.schemas.values import MAX_ID_LENGTH
from gateway.protocol.text import quoted, snake_case
from gateway.protocol.versions import major_minor, spoken_as

SDK_PREFIX = "/sdk"
"""The served card gives this as its rest-0.3 URL, which tells SDK clients from hand-written ones."""

_METHODS = {
    method: (dialect, operation)
    for operation in OPERATIONS
    for dialect, method in zip((JSONRPC_03, JSONRPC_10), operation.methods, strict=True)
    if method
}
_USUAL_VERSIONS = frozenset({"", "1.0", "0.3"})
_ID_TYPES = (str, int, type(None), float, orjson.Fragment)


def _routes(dialect: Rest, prefix: str) -> dict[str, list[tuple[re.Pattern[str], Operation]]]:
    routes = [(verb, path, operation) for operation, (verb, path) in dialect.routes.items()]
    routes += [(verb, dialect.routes[SUBSCRIBE][1], SUBSCRIBE) for verb in ("GET", "POST")]
    if dialect.is_03:
        routes.append(("GET", "/" + EXTENDED_CARD_PATH_02, EXTENDED_CARD))
    by_verb: dict[str, list[tuple[re.Pattern[str], Operation]]] = {}
    # A bare id would also match "T:subscribe", so routes that end in an action come first.
    for verb, path, operation in sorted(routes, key=lambda route: ":" not in route[1]):
        pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]*)", path)
        by_verb.setdefault(verb, []).append((re.compile(prefix + pattern), operation))
    return by_verb


_ROUTES = {
    REST_03: _routes(REST_03, f"(?:{SDK_PREFIX})?"),
    REST_10: _routes(REST_10, r"(?:/(?P<tenant>[^/]+))??"),
}
_STARTS_03 = ("/v1/", f"{SDK_PREFIX}/v1/", "/" + EXTENDED_CARD_PATH_02)


def _path_value(key: str, segment: str) -> str:
    try:
        return unquote(segment, errors="surrogatepass")
    except UnicodeDecodeError:
        raise invalid_request(Code.INVALID_PARAMS, f"In the path, {key} is not UTF-8 text.", field=key) from None


class Call:
    """Filled in as far as the request could be understood, so that any error can take the caller's own form."""

    __slots__ = ("body", "dialect", "id", "operation", "other_query", "path", "query", "verb", "version")

    def __init__(self, verb: str, path: str, query: str, version: str) -> None:
        """`path` is what follows the agent's address, still percent-encoded; `version` is the A2A-Version header."""
        self.verb, self.path, self.query, self.version = verb, path, query, version
        self.body = b""
        self.id: Any = None
        self.operation: Operation | None = None
        self.other_query: list[tuple[str, str]] = []
        """Query parameters that are not the operation's."""
        self.dialect: Dialect
        if len(path) <= 1:
            self.dialect = JSONRPC_10 if version[:1] == "1" else JSONRPC_03
        else:
            # /v1/message:send is also 1.0 with the tenant "v1"; only the header tells.
            self.dialect = REST_03 if path.startswith(_STARTS_03) and version[:1] != "1" else REST_10

    def decode(self, limits: JsonLimits, dropped: dict[str, str]) -> tuple[Operation, Json, CodecContext]:
        """The canonical request. It can be asked for again, so that nobody need hold it while they wait."""
        if self.query:
            self.other_query = parse_qsl(self.query, keep_blank_values=True)
            self.version = self.version or self._take_query({"A2A-Version"}).get("A2A-Version", "")
        dialect = self.dialect
        operation, wire = self._open_route(dialect, limits) if type(dialect) is Rest else self._open_envelope(limits)
        if self.version not in _USUAL_VERSIONS and not spoken_as(major_minor(self.version) or ""):
            detail = f"A2A-Version {quoted(self.version)} is not supported."
            raise invalid_request(Code.VERSION_NOT_SUPPORTED, detail, "Use 1.0 or 0.3.", field="A2A-Version")
        params, context = self.dialect.read_params(operation, wire, dropped, len(self.body))
        return operation, params, context

    def _open_envelope(self, limits: JsonLimits) -> tuple[Operation, Any]:
        if self.verb != "POST":
            raise invalid_request(Code.INVALID_REQUEST, f"JSON-RPC is called by POST, not by {self.verb}.")
        envelope = self._parse(limits)
        if type(envelope) is not dict:
            raise invalid_request(Code.INVALID_REQUEST, "The body must be one JSON-RPC request object, not a batch.")
        call_id = envelope.get("id")
        # The id is repeated in every event of a stream.
        if type(call_id) not in _ID_TYPES or (
            len(self.body) > MAX_ID_LENGTH and len(dumps(call_id, len(self.body))) > MAX_ID_LENGTH
        ):
            detail = f"id must be a string or a number, of at most {MAX_ID_LENGTH} bytes."
            raise invalid_request(Code.INVALID_REQUEST, detail, field="id")
        self.id = call_id
        if type(method := envelope.get("method")) is not str:
            raise invalid_request(Code.INVALID_REQUEST, "method must be a string.", field="method")
        if known := _METHODS.get(method):
            self.dialect, self.operation = known
        if envelope.get("jsonrpc") != "2.0":
            raise invalid_request(Code.INVALID_REQUEST, 'jsonrpc must be "2.0".', field="jsonrpc")
        if not known:
            hint = "To send a message use SendMessage (1.0) or message/send (0.3). A2A 0.1 is not supported."
            raise invalid_request(Code.METHOD_NOT_FOUND, f"A2A has no method {quoted(method)}.", hint, field="method")
        params = envelope.get("params")
        return known[1], {} if params is None else params

    def _open_route(self, dialect: Rest, limits: JsonLimits) -> tuple[Operation, Any]:
        for pattern, operation in _ROUTES[dialect].get(self.verb, ()):
            if match := pattern.fullmatch(self.path):
                self.operation = operation
                break
        else:
            detail = f"{dialect.name} has no route {self.verb} {quoted(self.path)}."
            hint = "An agent under a path is one segment: write each of its slashes as %2F."
            raise invalid_request(Code.METHOD_NOT_FOUND, detail, hint)
        wire = self._parse(limits) if self.body else {}
        if type(wire) is dict:
            if self.other_query and self.verb != "POST":
                names = [key.rstrip("*") for key in OBJECTS[operation.params]]
                wire |= self._take_query({*names, *map(snake_case, names)})
            elif self.other_query and operation is PUSH_SET and dialect.is_03:
                wire = self._take_query({"configId", "config_id"}) | wire  # where the proto puts it
            if match.lastindex:
                for key, value in match.groupdict().items():
                    if value is not None:
                        wire.pop(snake_case(key), None)
                        wire[key] = _path_value(key, value)
        return operation, wire

    def _take_query(self, names: set[str]) -> dict[str, str]:
        taken = {name: value for name, value in self.other_query if name in names and value}
        self.other_query = [pair for pair in self.other_query if pair[0] not in names]
        return taken

    def _parse(self, limits: JsonLimits) -> Any:
        try:
            return loads(self.body, limits)
        except JsonTooLarge as error:
            raise GatewayError(Reason.TOO_LARGE, f"The request {error}.") from error
        except InvalidJson as error:
            raise invalid_request(Code.PARSE_ERROR, f"The request {error}.") from error
