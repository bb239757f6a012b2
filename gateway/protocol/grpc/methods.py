"""The methods of the two gRPC services, with their messages as the proto JSON that the schemas read and write."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.types import a2a_pb2
from google.protobuf import descriptor_pb2
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from gateway.protocol import operations
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.dialects import GRPC_03, GRPC_10
from gateway.protocol.errors import Malformed
from gateway.protocol.grpc.counting import count_values
from gateway.protocol.grpc.protojson import from_json, to_json
from gateway.protocol.jsontext import JsonLimits, check_value_count
from gateway.protocol.operations import EXTENDED_CARD, OPERATIONS, Operation
from gateway.protocol.schemas import ABSENT, Json
from gateway.protocol.schemas.context import UNKNOWN_FIELD

# In 1.0 a method has the name that it has in JSON-RPC. These differ in 0.3, which also has no list of tasks.
_NAMES_03 = {
    operations.SUBSCRIBE: "TaskSubscription",
    operations.PUSH_LIST: "ListTaskPushNotificationConfig",
    EXTENDED_CARD: "GetAgentCard",
}
# In 0.3, a request has its ids in one resource name. This is the field for it, and its form.
_TASK, _CONFIG = ("name", "tasks/{id}"), ("name", "tasks/{taskId}/pushNotificationConfigs/{id}")
_RESOURCES_03 = {
    operations.GET: _TASK,
    operations.CANCEL: _TASK,
    operations.SUBSCRIBE: _TASK,
    operations.PUSH_SET: ("parent", "tasks/{taskId}"),
    operations.PUSH_GET: _CONFIG,
    operations.PUSH_LIST: ("parent", "tasks/{taskId}"),
    operations.PUSH_DELETE: _CONFIG,
}


@dataclass(frozen=True, slots=True, eq=False)
class Method:
    """Reading and writing raise Malformed. Reading also raises JsonTooLarge."""

    path: str
    dialect: Dialect
    operation: Operation
    request_type: Any
    result_type: Any

    def read_request(self, data: bytes, dropped: dict[str, str], limits: JsonLimits) -> Json:
        wire = _read(self.request_type, data, dropped, limits)
        if self.dialect.is_03 and (resource := _RESOURCES_03.get(self.operation)):
            field, form = resource
            name = wire.pop(field, "").removeprefix("tasks/")
            task, _, config = name.partition("/pushNotificationConfigs")
            ids = {"id": name} if resource is _TASK else {"taskId": task, "id": config[1:]}
            wire |= {key: value for key, value in ids.items() if value and f"{{{key}}}" in form}
        return wire

    def tenant_in(self, data: bytes) -> str:
        """The tenant of a request, which is known before the agent and therefore before its limits."""
        field = self.request_type.DESCRIPTOR.fields_by_name.get("tenant")
        return str(_parse(_tenant_only(field.number), data).tenant) if field else ""

    def write_request(self, wire: Any, dropped: dict[str, str]) -> bytes:
        wire = {} if wire is ABSENT or wire is None else wire
        if self.dialect.is_03 and (resource := _RESOURCES_03.get(self.operation)):
            field, form = resource
            ids = {key: wire.get(key, "") for key in ("id", "taskId")}
            wire = {field: form.format_map(ids)} | {key: value for key, value in wire.items() if key not in ids}
        return _write(self.request_type, wire, dropped)

    def read_result(self, data: bytes, dropped: dict[str, str], limits: JsonLimits) -> Json:
        return _read(self.result_type, data, dropped, limits)

    def write_result(self, wire: Any, dropped: dict[str, str]) -> bytes:
        if self.operation is EXTENDED_CARD:
            # The card has the fields of both versions, of which the message takes its own.
            return _write(self.result_type, _with_wrapped_security(wire) if self.dialect.is_03 else wire, {})
        return _write(self.result_type, {} if wire is None else wire, dropped)


@cache
def _tenant_only(number: int) -> Any:
    """A message type that has only the tenant, in the field of this number. The rest of a request stays unparsed."""
    file = descriptor_pb2.FileDescriptorProto(name="tenant.proto", syntax="proto3")
    string = descriptor_pb2.FieldDescriptorProto.TYPE_STRING
    file.message_type.add(name="Request").field.add(name="tenant", number=number, type=string)
    return GetMessageClass(
        DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name["Request"]
    )


def _parse(message_type: Any, data: bytes) -> Any:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise Malformed("is not the protobuf message that this method has, or is nested too deeply") from None


def _read(message_type: Any, data: bytes, dropped: dict[str, str], limits: JsonLimits) -> Json:
    # Each value takes at least two bytes, so only a large message can hold too many.
    if len(data) > 2 * limits.max_json_values:
        check_value_count(count_values(data, message_type.DESCRIPTOR, limits.max_json_values), limits.max_json_values)
    message = _parse(message_type, data)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() < size:
        dropped[f"{message_type.DESCRIPTOR.name}.(unknown)"] = UNKNOWN_FIELD
    return to_json(message)


def _write(message_type: Any, wire: Any, dropped: dict[str, str]) -> bytes:
    from_json(wire, message := message_type(), dropped)
    return bytes(message.SerializeToString())


def _with_wrapped_security(holder: Json) -> Json:
    """The proto of 0.3 has its `security` in the shape that 1.0 calls `securityRequirements`."""
    skills = {"skills": list(map(_with_wrapped_security, holder["skills"]))} if "defaultInputModes" in holder else {}
    return holder | skills | {"security": holder.get("securityRequirements", [])}


def _methods(dialect: Dialect, module: Any) -> dict[Operation, Method]:
    service, methods = module.DESCRIPTOR.services_by_name["A2AService"], {}
    for operation in OPERATIONS:
        name = (dialect.is_03 and _NAMES_03.get(operation)) or operation.methods[1]
        if method := service.methods_by_name.get(name):
            types = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
            methods[operation] = Method(f"/{service.full_name}/{name}", dialect, operation, *types)
    return methods


METHODS = {GRPC_03: _methods(GRPC_03, a2a_v0_3_pb2), GRPC_10: _methods(GRPC_10, a2a_pb2)}


def json_size_bound(data: bytes) -> int:
    """How long the JSON text of a message can be, at most: six characters for each escaped byte."""
    return 6 * len(data)
