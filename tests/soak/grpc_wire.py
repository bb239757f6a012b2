"""The methods of the two gRPC services. Their messages are the JSON of HTTP+JSON, read by the official classes."""

from typing import Any, NamedTuple

from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.types import a2a_pb2
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message_factory import GetMessageClass

from tests.soak.wire import OPERATIONS


class Method(NamedTuple):
    service: str
    name: str
    request: Any
    result: Any


def method(dialect, operation):
    service = (a2a_v0_3_pb2 if dialect.old else a2a_pb2).DESCRIPTOR.services_by_name["A2AService"]
    name = "TaskSubscription" if dialect.old and operation == "subscribe" else OPERATIONS[operation][1]
    found = service.methods_by_name[name]
    return Method(service.full_name, name, GetMessageClass(found.input_type), GetMessageClass(found.output_type))


def to_bytes(message_type, document):
    return ParseDict(document, message_type()).SerializeToString()


def from_bytes(message_type, data):
    return MessageToDict(message_type.FromString(data))
