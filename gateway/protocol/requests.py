"""Recognises a caller's HTTP request as an operation in one of the dialects."""

from urllib.parse import parse_qsl

from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Query
from gateway.protocol.bindings.http import Decoded, HttpDialect, Incoming, InvalidEnvelope, take_from_query
from gateway.protocol.bindings.rest import SDK_PREFIX
from gateway.protocol.dialects import JSONRPC_03, JSONRPC_10, REST_03, REST_03_JSON, REST_10
from gateway.protocol.errors import Code, invalid_request
from gateway.protocol.jsontext import JsonLimits
from gateway.protocol.schemas import ABSENT
from gateway.protocol.text import quoted
from gateway.protocol.versions import major_minor, spoken_as

VERSION_HEADER = "A2A-Version"
_USUAL_VERSIONS = frozenset({"", "1.0", "0.3"})
_PATHS_03 = ("/v1/", f"{SDK_PREFIX}/v1/", "/" + quirks.EXTENDED_CARD_PATH_02)


def dialect_at(path: str, version: str) -> HttpDialect:
    """The dialect that a path below the agent's address and an A2A-Version header suggest."""
    if len(path) <= 1:
        return JSONRPC_10 if version[:1] == "1" else JSONRPC_03
    # /v1/message:send is also 1.0 with the tenant "v1", so only the header can tell the two apart.
    return REST_03 if path.startswith(_PATHS_03) and version[:1] != "1" else REST_10


def decode_request(verb: str, path: str, query: str, version: str, body: bytes, limits: JsonLimits) -> Decoded:
    """Raises InvalidEnvelope."""
    dialect = dialect_at(path, version)
    pairs: Query = parse_qsl(query, keep_blank_values=True) if query else ()
    if pairs and not version:
        taken, pairs = take_from_query(pairs, {VERSION_HEADER})
        version = taken.get(VERSION_HEADER, "")
    decoded = dialect.decode_request(request := Incoming(verb, path, pairs, body), limits)
    if type(decoded[2]) is dict:
        decoded = _by_own_shape(decoded, request, version)
    if version not in _USUAL_VERSIONS and not spoken_as(major_minor(version) or ""):
        detail = f"{VERSION_HEADER} {quoted(version)} is not supported."
        error = invalid_request(Code.VERSION_NOT_SUPPORTED, detail, "Use 1.0 or 0.3.", field=VERSION_HEADER)
        raise InvalidEnvelope(error, decoded[0])
    return decoded


def _by_own_shape(decoded: Decoded, request: Incoming, version: str) -> Decoded:
    """The body of an HTTP+JSON request may be a JSON-RPC request, as Agno's is, or hold JSON-RPC's objects."""
    envelope, wire, body = decoded
    if "jsonrpc" in body and "method" in body:
        envelope, wire, _ = (JSONRPC_10 if version[:1] == "1" else JSONRPC_03).decode_envelope(body, request)
        return envelope._replace(at_rest_path=True), wire, ABSENT
    message = body.get("message")
    if quirks.has_json03_objects(message) and version[:1] != "1" and (envelope.dialect.is_03 or "kind" in message):
        return envelope._replace(dialect=REST_03_JSON), wire, body
    return decoded
