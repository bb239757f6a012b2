"""The methods of the two gRPC services, with their messages as the proto JSON that the schemas read and write."""

import re
from dataclasses import dataclass
from typing import Any

from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.types import a2a_pb2
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from gateway.protocol import operations
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.dialects import GRPC_03, GRPC_10
from gateway.protocol.errors import Malformed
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
_RESOURCE = re.compile(r"(?:tasks/)?(?P<task>.*?)(?:/pushNotificationConfigs(?:/(?P<config>.*))?)?", re.DOTALL)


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
            if (name := wire.pop(field, None)) and (match := _RESOURCE.fullmatch(name)):
                has_config = resource is _CONFIG and match["config"]
                wire |= {"id" if form == _TASK[1] else "taskId": match["task"]}
                wire |= {"id": match["config"]} if has_config else {}
        return wire

    def tenant_in(self, data: bytes) -> str:
        """The tenant of a request, which is known before the agent and therefore before its limits."""
        return str(getattr(_parse(self.request_type, data), "tenant", ""))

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


def _parse(message_type: Any, data: bytes) -> Any:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise Malformed(f"is not a protobuf message of the type {message_type.DESCRIPTOR.full_name}") from None


def _read(message_type: Any, data: bytes, dropped: dict[str, str], limits: JsonLimits) -> Json:
    message = _parse(message_type, data)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() < size:
        dropped[f"{message_type.DESCRIPTOR.name}.(unknown)"] = UNKNOWN_FIELD
    # Each value takes at least two bytes, so only a large message can hold too many.
    if len(data) > 2 * limits.max_json_values:
        check_value_count(_count_values(message, limits.max_json_values), limits.max_json_values)
    return to_json(message)


def _count_values(message: Any, limit: int) -> int:
    """The number of values in a message, counted only until it is over the limit."""
    count, pending = 0, [message]
    while pending and count <= limit:
        for field, value in pending.pop().ListFields():
            count += len(value) if field.is_repeated else 1
            if field.message_type and count <= limit:
                members = value.values() if hasattr(value, "keys") and field.is_repeated else value
                pending += [each for each in (members if field.is_repeated else [value]) if type(each) is not str]
    return count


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
