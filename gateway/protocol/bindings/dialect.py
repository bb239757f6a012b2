"""What every dialect has, whatever its binding."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from gateway.protocol.errors import (
    CODES,
    ERROR_INFO,
    CallError,
    Code,
    Malformed,
    OverLimit,
    invalid_request,
)
from gateway.protocol.operations import Operation
from gateway.protocol.schemas import ABSENT, CodecContext, Json, Payload, Schema

Version = Literal["0.3", "1.0"]
Binding = Literal["jsonrpc", "rest", "grpc"]
Query = Sequence[tuple[str, str]]

A2A_DOMAIN = "a2a-protocol.org"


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


class Dialect:
    binding: Binding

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

    def schema_of(self, result: Any) -> Schema:
        """The schema that a result is written in."""
        return self.schema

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


def invalid_params(error: Malformed, dialect: Dialect) -> CallError:
    return invalid_request(Code.INVALID_PARAMS, f"In this {dialect.name} request, {error}.", field=error.field)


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
