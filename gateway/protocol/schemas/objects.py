"""The canonical form: the objects of A2A 1.0, field by field.

A field's type is a codec, the name of another object, or a list of either. After a field's name, `!` means that it
is required everywhere and `*` that a request must give it a value. `metadata` and `data` belong to the user, and
are never looked into.
"""

from typing import Any

from gateway.protocol.errors import Malformed
from gateway.protocol.schemas.context import CodecContext, Json
from gateway.protocol.schemas.values import ANY, BASE64, COUNT, FLAG, ID, STRUCT, TEXT, Codec, utc_timestamp
from gateway.protocol.states import UNSPECIFIED
from gateway.protocol.text import snake_case

FieldType = Codec | str | list[Codec] | list[str]

_PUSH: dict[str, FieldType] = {"id": ID, "url*": TEXT, "token": TEXT, "authentication": "Authentication"}

OBJECTS: dict[str, dict[str, FieldType]] = {
    "Part": {
        "text": TEXT,
        "raw": BASE64,
        "url": TEXT,
        "data": ANY,
        "mediaType": TEXT,
        "filename": TEXT,
        "metadata": STRUCT,
    },
    "Message": {
        "messageId*": TEXT,
        "role*": "Role",
        "parts*": ["Part"],
        "contextId": TEXT,
        "taskId": TEXT,
        "metadata": STRUCT,
        "extensions": [TEXT],
        "referenceTaskIds": [TEXT],
    },
    "Artifact": {
        "artifactId": TEXT,
        "parts": ["Part"],
        "name": TEXT,
        "description": TEXT,
        "metadata": STRUCT,
        "extensions": [TEXT],
    },
    "TaskStatus": {"state": "State", "message": "Message", "timestamp": TEXT},
    "Task": {
        "id!": TEXT,
        "status!": "TaskStatus",
        "contextId": TEXT,
        "artifacts": ["Artifact"],
        "history": ["Message"],
        "metadata": STRUCT,
    },
    # `final` is 0.3's alone. It rides along so that the stream can tell what the agent declared.
    "StatusUpdate": {"taskId": TEXT, "contextId": TEXT, "status!": "TaskStatus", "metadata": STRUCT, "final": FLAG},
    "ArtifactUpdate": {
        "taskId": TEXT,
        "contextId": TEXT,
        "artifact!": "Artifact",
        "append": FLAG,
        "lastChunk": FLAG,
        "metadata": STRUCT,
    },
    "Authentication": {"scheme": TEXT, "credentials": TEXT},
    "PushConfig": {**_PUSH, "taskId": TEXT, "tenant": ID},
    "TaskPushConfig": {**_PUSH, "taskId": TEXT, "tenant": ID},
    "Configuration": {
        "acceptedOutputModes": [TEXT],
        "taskPushNotificationConfig": "PushConfig",
        "historyLength": COUNT,
        "returnImmediately": FLAG,
    },
    "SendRequest": {"message*": "Message", "configuration": "Configuration", "metadata": STRUCT, "tenant": ID},
    "GetRequest": {"id*": ID, "historyLength": COUNT, "tenant": ID},
    "ListRequest": {
        "contextId": TEXT,
        "status": "State",
        "pageSize": COUNT,
        "pageToken": TEXT,
        "historyLength": COUNT,
        "statusTimestampAfter": TEXT,
        "includeArtifacts": FLAG,
        "tenant": ID,
    },
    "CancelRequest": {"id*": ID, "metadata": STRUCT, "tenant": ID},
    "SubscribeRequest": {"id*": ID, "tenant": ID},
    "PushSetRequest": {**_PUSH, "taskId*": ID, "tenant": ID},
    "PushGetRequest": {"taskId*": ID, "id*": ID, "tenant": ID},
    "PushListRequest": {"taskId*": ID, "pageSize": COUNT, "pageToken": TEXT, "tenant": ID},
    "PushDeleteRequest": {"taskId*": ID, "id*": ID, "tenant": ID},
    "CardRequest": {"tenant": ID},
    "TaskList": {"tasks": ["Task"], "nextPageToken": TEXT, "pageSize": COUNT, "totalSize": COUNT},
    "TaskPage": {"tasks": ["Task"], "nextPageToken": TEXT},
    "PushList": {"configs": ["TaskPushConfig"], "nextPageToken": TEXT},
    "Empty": {},
}

# The results of send and the events of a stream hold one of these keys: its object, and its `kind` in 0.3.
EVENTS = {
    "task": ("Task", "task"),
    "message": ("Message", "message"),
    "statusUpdate": ("StatusUpdate", "status-update"),
    "artifactUpdate": ("ArtifactUpdate", "artifact-update"),
}
EVENT_BY_WRAPPER = {spelling: key for key in EVENTS for spelling in (key, snake_case(key))}

_CONTENT = ("text", "raw", "url", "data")


def check_part(part: Json, wire: Json, context: CodecContext) -> None:
    if len(part) > 1 and "data" in part and part["data"] is None and any(key in part for key in _CONTENT[:3]):
        del part["data"]  # a writer that spells out every unset field as null
    # The JS 1 SDK answers {"data": null} with {}, which its own generation can still read.
    if sum(key in part for key in _CONTENT) != 1 and (wire or context.strict):
        raise Malformed("must hold exactly one of text, a file or data, in the form of the dialect in use")
    if "raw" in part:
        context.files.append((part, wire))


def check_status(status: Json, wire: Json, context: CodecContext) -> None:
    if "state" not in status:
        status["state"] = UNSPECIFIED
    if written := status.get("timestamp"):
        if (utc := utc_timestamp(written)) is None:
            # fasta2a writes local time with no zone, and the Python SDKs then refuse the whole answer.
            del status["timestamp"]
            context.drop("TaskStatus.timestamp")
        elif utc != written:
            status["timestamp"] = utc
    elif written == "":
        del status["timestamp"]


def empty(value: Any) -> Json:
    """Agents answer a delete with null, {} or nothing at all."""
    return value if type(value) is dict else {}
