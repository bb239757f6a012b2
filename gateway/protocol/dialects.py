"""The six dialects."""

from gateway.protocol.bindings.dialect import Binding, Dialect, Version
from gateway.protocol.bindings.grpc import Grpc
from gateway.protocol.bindings.http import HttpDialect
from gateway.protocol.bindings.jsonrpc import JsonRpc
from gateway.protocol.bindings.rest import Rest
from gateway.protocol.schemas import JSON03, PROTO03, V1

JSONRPC_03 = JsonRpc("0.3", JSON03)
REST_03 = Rest("0.3", PROTO03)
JSONRPC_10 = JsonRpc("1.0", V1)
REST_10 = Rest("1.0", V1)
REST_03_JSON = Rest("0.3", JSON03)
"""Some callers post the objects of JSON-RPC 0.3 to an HTTP+JSON path, and read only those in the reply."""

GRPC_03: Dialect = Grpc("0.3", PROTO03)
GRPC_10: Dialect = Grpc("1.0", V1)

HTTP_DIALECTS: dict[str, HttpDialect] = {each.name: each for each in (JSONRPC_03, REST_03, JSONRPC_10, REST_10)}
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (*HTTP_DIALECTS.values(), GRPC_03, GRPC_10)}
CALLER_DIALECTS = (*DIALECTS.values(), REST_03_JSON)
VERSIONS: tuple[Version, ...] = ("1.0", "0.3")


def dialect_of(binding: Binding, version: Version) -> Dialect:
    return DIALECTS[f"{binding}-{version}"]
