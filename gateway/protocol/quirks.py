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
    409: Code.TASK_NOT_CANCELABLE,
    415: Code.CONTENT_TYPE_NOT_SUPPORTED,
    422: Code.INVALID_PARAMS,
    500: Code.INTERNAL_ERROR,
    501: Code.UNSUPPORTED_OPERATION,
    502: Code.INVALID_AGENT_RESPONSE,
}

_WRAPPED = "data_part_compat"


def bare_event_key(wire: Json) -> str | None:
    """What an untagged, unwrapped result is. Agents ported from 0.3 by hand forget the wrapper of 1.0."""
    if "artifact" in wire:
        return "artifactUpdate"
    if "status" in wire:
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


def double_bytes(files: list[Json]) -> None:
    """Over HTTP+JSON 0.3 the Python SDK, as client and as server, puts base64 of the base64 in `fileWithBytes`."""
    for part in files:
        part["raw"] = base64.b64encode(part["raw"].encode()).decode()


def undouble_bytes(files: list[Json]) -> None:
    for part in files:
        try:
            part["raw"] = base64.b64decode(part["raw"], validate=True).decode("ascii")
            base64.b64decode(part["raw"], validate=True)
        except (binascii.Error, UnicodeDecodeError):
            raise Malformed(
                "is not base64 twice over, as the Python SDK writes it; set rest03_bytes: single for this peer",
                "fileWithBytes",
            ) from None


def bytes_encoding(not_found: Any) -> BytesEncoding | None:
    """Tell a rest-0.3 agent's kind by its "task not found". Python 1.x and JS 1.x both answer in the 1.0 shape."""
    if type(not_found) is not dict or "error" in not_found:
        return None
    return "double" if list(not_found) == ["message"] else "single"


def is_python_sdk(user_agent: str) -> bool:
    return user_agent.startswith("python-httpx")


def refuses_version(error: AgentError, may_be_02: bool) -> bool:
    """Whether the error says "wrong version". The 0.2 Python SDK calls an unknown method an invalid request."""
    if error.code == Code.INVALID_REQUEST:
        return not error.keeps_status and (may_be_02 or speaks_01(error))
    return not error.keeps_status and error.code in (Code.METHOD_NOT_FOUND, Code.VERSION_NOT_SUPPORTED)


def speaks_01(error: AgentError) -> bool:
    """The sample servers of A2A 0.1 refuse `message/send` with a validation error that lists their own methods."""
    return "tasks/send" in f"{error.message} {error.data}"


def takes_subscribe_for_an_id(error: AgentError) -> bool:
    """The JS SDK up to 0.3.13 reads `GET /tasks/T:subscribe` as a get, and quotes that id in its "not found"."""
    return error.code == Code.TASK_NOT_FOUND and ":subscribe" in f"{error.message} {error.data}"
