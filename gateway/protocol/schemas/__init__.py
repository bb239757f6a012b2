"""The three data models: 1.0 (which is the canonical form), 0.3 JSON and 0.3 proto-JSON."""

from gateway.protocol.schemas.context import ABSENT, CodecContext, Json, Payload
from gateway.protocol.schemas.json03 import JSON03
from gateway.protocol.schemas.proto03 import PROTO03
from gateway.protocol.schemas.schema import Schema
from gateway.protocol.schemas.v1 import V1

__all__ = ["ABSENT", "JSON03", "PROTO03", "V1", "CodecContext", "Json", "Payload", "Schema"]
