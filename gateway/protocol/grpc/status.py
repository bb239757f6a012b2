"""Errors as gRPC carries them: a status code, a text, and details in the trailer `grpc-status-details-bin`."""

import re
from contextlib import suppress
from typing import NamedTuple

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc import code_pb2, error_details_pb2, status_pb2  # noqa: F401 - it registers the types of details

from gateway.protocol.bindings.dialect import Dialect, error_details, known_code
from gateway.protocol.bindings.rest_errors import code_by_name, error_status, rpc_status
from gateway.protocol.errors import CODES, UNTYPED_CODE, AgentError, CallError, Code
from gateway.protocol.jsontext import NO_LIMITS, loads
from gateway.protocol.operations import CANCEL, EXTENDED_CARD, PUSH_DELETE, PUSH_GET, PUSH_LIST, PUSH_SET, Operation
from gateway.protocol.schemas import Json

DETAILS_TRAILER = "grpc-status-details-bin"

# Clients refuse trailers of over 8 KiB. The text may triple by percent-encoding, and the details grow by a third.
_MAX_TEXT_BYTES = 900
_MAX_DETAILS_BYTES = 3000

_HTTP_STATUSES = {
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "ABORTED": 409,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_CODES = {"NOT_FOUND": Code.TASK_NOT_FOUND, "INVALID_ARGUMENT": Code.INVALID_PARAMS, "INTERNAL": Code.INTERNAL_ERROR}
_SHARED_STATUSES = (*_CODES, "UNIMPLEMENTED", "FAILED_PRECONDITION")
_REFUSALS = {
    CANCEL: Code.TASK_NOT_CANCELABLE,
    EXTENDED_CARD: Code.EXTENDED_AGENT_CARD_NOT_CONFIGURED,
    **dict.fromkeys((PUSH_SET, PUSH_GET, PUSH_LIST, PUSH_DELETE), Code.PUSH_NOTIFICATION_NOT_SUPPORTED),
}
# This is how the gRPC libraries of Python, Java, Go, Node.js and .NET say that no handler ran.
_NO_SUCH_METHOD = re.compile(r"method not found|unknown (service|method)|does not implement|is unimplemented", re.I)
# The SDKs of 0.3 for Go and JS give several errors one status, and end the text with the error's own words.
# The last is how grpcio ends a method that the Python SDK leaves out.
_CODES_BY_ENDING = {
    "push notification not supported": Code.PUSH_NOTIFICATION_NOT_SUPPORTED,
    "Push Notification is not supported": Code.PUSH_NOTIFICATION_NOT_SUPPORTED,
    "this operation is not supported": Code.UNSUPPORTED_OPERATION,
    "incompatible content types": Code.CONTENT_TYPE_NOT_SUPPORTED,
    "invalid agent response": Code.INVALID_AGENT_RESPONSE,
    "extended card not configured": Code.EXTENDED_AGENT_CARD_NOT_CONFIGURED,
    "Extended card not configured.": Code.EXTENDED_AGENT_CARD_NOT_CONFIGURED,
    "Method not implemented!": Code.UNSUPPORTED_OPERATION,
}
# The clients of 0.3 for Go and JS go by the status. Go's would take FAILED_PRECONDITION for "not cancelable".
_UNIMPLEMENTED_IN_03 = (Code.PUSH_NOTIFICATION_NOT_SUPPORTED, Code.UNSUPPORTED_OPERATION)


class Status(NamedTuple):
    name: str
    """The name of the status code, such as NOT_FOUND."""
    text: str
    details: bytes = b""


def read_status(status: Status, operation: Operation) -> AgentError:
    """0.3 has no details. Its Python SDK starts the text with a class name, and the others leave the code and words."""
    details, text = _read_details(status.details), status.text
    class_name, colon, rest = text.partition(": ")
    code = known_code(details)
    if colon and class_name.endswith("Error") and (named := code_by_name(class_name)):
        code, text = code or named, rest
    if code is None and status.name in _SHARED_STATUSES:
        code = next((known for ending, known in _CODES_BY_ENDING.items() if text.endswith(ending)), None)
    if code is None and status.name == "UNIMPLEMENTED" and _NO_SUCH_METHOD.search(text):
        code = Code.METHOD_NOT_FOUND
    elif code is None and status.name in ("UNIMPLEMENTED", "FAILED_PRECONDITION"):
        code = _REFUSALS.get(operation, Code.UNSUPPORTED_OPERATION)
    code = code or _CODES.get(status.name)
    error = AgentError(code or UNTYPED_CODE, text, details or None, _HTTP_STATUSES.get(status.name, 200))
    error.grpc_status = "" if code else status.name
    return error


def _read_details(data: bytes) -> list[Json]:
    details = []
    with suppress(DecodeError):
        for packed in status_pb2.Status.FromString(data).details:
            with suppress(TypeError, ValueError, DecodeError, json_format.Error):  # a type that is not known here
                details.append(loads(json_format.MessageToJson(packed).encode(), NO_LIMITS))
    return details


def write_status(error: CallError, dialect: Dialect) -> Status:
    code, name = CODES.get(error.code), rpc_status(error, error_status(error, is_03=False))
    if code is Code.METHOD_NOT_FOUND or (dialect.is_03 and code in _UNIMPLEMENTED_IN_03 and not error.status):
        name = "UNIMPLEMENTED"
    elif isinstance(error, AgentError):
        name = error.grpc_status or name
    text = f"{code.class_name}: {error.message}" if code and dialect.is_03 else error.message
    text = text[:_MAX_TEXT_BYTES].encode(errors="replace")[:_MAX_TEXT_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code_pb2.Code.Value(name), message=text)
    for detail in error_details(error):
        # The first detail tells the error's type, so it goes without its metadata rather than not at all.
        for form in (detail, {key: value for key, value in detail.items() if key != "metadata"}):
            if _add_detail(status, form):
                break
    return Status(name, text, status.SerializeToString())


def _add_detail(status: status_pb2.Status, detail: Json) -> bool:
    packed = status.details.add()
    with suppress(TypeError, ValueError, json_format.Error):
        json_format.ParseDict(detail, packed)
        if status.ByteSize() <= _MAX_DETAILS_BYTES:
            return True
    del status.details[-1]
    return False
