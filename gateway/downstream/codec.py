"""Moves payloads between a caller's schema and the canonical form, for every adapter."""

from dataclasses import dataclass
from typing import Any

from gateway.discovery.endpoints import Endpoint
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Dialect, invalid_params
from gateway.protocol.errors import Malformed
from gateway.protocol.operations import Operation
from gateway.protocol.schemas import CodecContext, Json, Payload
from gateway.upstream.failures import malformed_answer


@dataclass(frozen=True, slots=True)
class CallerCodec:
    dialect: Dialect
    doubles_bytes: bool = False
    """The caller puts file bytes in base64 twice, as the Python SDK does over HTTP+JSON 0.3."""

    def read(self, operation: Operation, wire: Any, dropped: dict[str, str], size: int) -> Payload:
        """Raises `invalid_request`."""
        params = self.dialect.read_params(operation, wire, dropped, size)
        if self.doubles_bytes:
            try:
                quirks.undouble_bytes(params.context.files)
            except Malformed as error:
                raise invalid_params(error, self.dialect) from error
        return params

    def write(self, name: str, value: Json, context: CodecContext, source: Endpoint) -> Any:
        """The wire form of a result or an event. Raises `agent_invalid_response`, which blames `source`."""
        if self.doubles_bytes:
            quirks.double_bytes(context.files)
            context.files.clear()  # the events that were made from one task share their context
        try:
            return self.dialect.schema.write(name, value, context)
        except Malformed as error:
            raise malformed_answer(source, error) from error
