"""Where implementations leave the specification, on the wire. Each entry names who forces it.

The workarounds that need further calls, or the state of a stream, are in `gateway.upstream.compat`.
"""

import base64
import binascii
from typing import Any, Literal

from gateway.protocol.errors import AgentError, Code, Malformed

Json = dict[str, Any]
BytesEncoding = Literal["single", "double"]

# Hand-written agents send heartbeats as events, and end their streams as OpenAI's API does.
FILLER_EVENTS = frozenset({b"ping", b"heartbeat", b"keepalive", b"keep-alive"})
FILLER_DATA = frozenset({b"", b"[DONE]"})

# The 0.2 Python SDK serves the extended card only by a GET, beside its endpoint.
EXTENDED_CARD_PATH_02 = "agent/authenticatedExtendedCard"

# The 0.3 Python SDK gives an HTTP+JSON error as {"message"} alone, so the status has to tell its type.
CODE_BY_STATUS_03 = {
    400: Code.INVALID_REQUEST,
    415: Code.CONTENT_TYPE_NOT_SUPPORTED,
    422: Code.INVALID_PARAMS,
    500: Code.INTERNAL_ERROR,
    501: Code.UNSUPPORTED_OPERATION,
    502: Code.INVALID_AGENT_RESPONSE,
}

# The Go SDK has codes of its own for "unauthenticated" and "unauthorized".
STATUS_BY_CODE = {-31401: 401, -31403: 403}

# Over HTTP+JSON 0.3 the Java SDK names an error by its class.
JAVA_ERROR_PACKAGE = "io.a2a.spec."

# The .NET SDK lists push configs by the method name of a draft of 1.0.
DRAFT_PUSH_LIST_METHOD = "ListTaskPushNotificationConfig"

_WRAPPED = "data_part_compat"


def bare_event_key(wire: Json) -> str | None:
    """What an untagged, unwrapped result is. Agents ported from 0.3 by hand forget the wrapper of 1.0."""
    if type(wire.get("artifact")) is dict:
        return "artifactUpdate"
    if type(wire.get("status")) is dict:
        return "task" if "id" in wire else "statusUpdate"
    return "message" if "role" in wire else None


def wrap_data(part: Json) -> None:
    """0.3 data must be an object. Other values travel as the Python SDK 1.x sends them to 0.3 peers."""
    if type(part["data"]) is not dict:
        part["data"] = {"value": part["data"]}
        part["metadata"] = {**part.get("metadata", {}), _WRAPPED: True}


def unwrap_data(part: Json) -> None:
    data, metadata = part["data"], part.get("metadata")
    marked = metadata and metadata.get(_WRAPPED) is True
    if marked and type(data) is dict and list(data) == ["value"] and type(data["value"]) is not dict:
        part["data"] = data["value"]
        part["metadata"] = {key: value for key, value in part["metadata"].items() if key != _WRAPPED}
        if not part["metadata"]:
            del part["metadata"]


def recode_bytes(files: list[tuple[Json, Json]], encoding: BytesEncoding) -> None:
    """Change inline bytes from the other encoding to this one, in both forms of each part. Raises Malformed."""
    recoded = [_doubled(part["raw"]) if encoding == "double" else _undoubled(part["raw"]) for part, _ in files]
    for (part, wire), text in zip(files, recoded, strict=True):
        part["raw"] = text
        for key in wire.get("file", {}).keys() & {"fileWithBytes", "file_with_bytes"}:
            wire["file"][key] = text


def _doubled(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _undoubled(text: str) -> str:
    try:
        once = base64.b64decode(text, validate=True).decode("ascii")
        base64.b64decode(once, validate=True)
    except (binascii.Error, UnicodeDecodeError):
        problem = "is not base64 twice over, as the Python SDK writes it; set rest03_bytes: single for this peer"
        raise Malformed(problem, "fileWithBytes") from None
    return once


def bytes_encoding(not_found: Any, media_type: str) -> BytesEncoding | None:
    """Tell a rest-0.3 agent's SDK by its "task not found". Python 1.x and JS 1.x both answer in the 1.0 shape."""
    if type(not_found) is not dict:
        return None
    if type(error := not_found.get("error")) is dict:
        return "double" if media_type == "application/problem+json" else None  # Go
    if error is not None:
        return "double" if str(error).startswith(JAVA_ERROR_PACKAGE) else None
    return "double" if list(not_found) == ["message"] else "single"


def grpc_bytes_encoding(not_found: str) -> BytesEncoding:
    """Tell a grpc-0.3 agent's SDK by the text of its "task not found". Python and Go double, and JS does not."""
    return "double" if not_found.startswith(("TaskNotFoundError: ", "failed to get task: ")) else "single"


def add_final_spellings(params: Any) -> None:
    """The .NET SDK spells push configs as a draft of 1.0 did. Its own agents need that, so both spellings are kept."""
    if type(params) is not dict:
        return
    configuration, nested = params.get("configuration"), params.get("config")
    if type(configuration) is dict and "pushNotificationConfig" in configuration:
        configuration.setdefault("taskPushNotificationConfig", configuration["pushNotificationConfig"])
    if type(nested) is dict and "url" in nested and "url" not in params:
        named = {"id": params["configId"]} if params.get("configId") and not nested.get("id") else {}
        params |= nested | named | params


def has_json03_objects(message_or_task: Any) -> bool:
    """Whether an object at an HTTP+JSON path is spelt as JSON-RPC 0.3 spells it, as the JS SDK 0.3.6 does."""
    if type(message_or_task) is not dict:
        return False
    status = message_or_task.get("status")
    enum = status.get("state") if type(status) is dict else message_or_task.get("role")
    return "artifact" in message_or_task or (type(enum) is str and enum.islower() and "content" not in message_or_task)


def refuses_version(error: AgentError, may_be_02: bool) -> bool:
    """Whether the error says "wrong version". The 0.2 Python SDK calls an unknown method an invalid request."""
    if error.code == Code.INVALID_REQUEST:
        return not error.keeps_status and (may_be_02 or speaks_01(error))
    return not error.keeps_status and error.code in (Code.METHOD_NOT_FOUND, Code.VERSION_NOT_SUPPORTED)


def speaks_01(error: AgentError) -> bool:
    """The sample servers of A2A 0.1 refuse `message/send` with a validation error that lists their own methods."""
    return "tasks/send" in f"{error.message} {error.data}"
