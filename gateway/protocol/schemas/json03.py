"""The JSON Schema objects of A2A 0.3 and 0.2, as JSON-RPC carries them."""

from functools import partial

from gateway.protocol.schemas import common03
from gateway.protocol.schemas.context import CodecContext, Json
from gateway.protocol.schemas.objects import check_status, empty
from gateway.protocol.schemas.schema import Schema
from gateway.protocol.schemas.shape import Variation


def _tag_part(part: Json, context: CodecContext) -> None:
    part["kind"] = common03.fit_part(part, context)


def _read_status(status: Json, wire: Json, context: CodecContext) -> None:
    check_status(status, wire, context)
    if "timestamp" in status and status["timestamp"] != wire["timestamp"]:
        context.keep(status, "timestamp", wire["timestamp"])  # free text in this schema, so its spelling stands


_IDS = {"taskId": "", "contextId": ""}
# In push calls `id` is the task here, and the config in 1.0.
_PUSH_IDS = {"taskId": "id", "id": "pushNotificationConfigId"}
_push_config = partial(Variation, after_read=common03.drop_empty_authentication)

JSON03 = Schema(
    {
        "Part": Variation(
            names={"raw": "file.bytes", "url": "file.uri", "mediaType": "file.mimeType", "filename": "file.name"},
            after_read=common03.read_part,
            before_write=_tag_part,
        ),
        "Message": Variation(tag="message", defaults={"messageId": "", "role": "ROLE_UNSPECIFIED", "parts": ()}),
        "Artifact": Variation(defaults={"artifactId": "", "parts": ()}),
        "TaskStatus": Variation(after_read=_read_status),
        "Task": Variation(tag="task", defaults={"contextId": ""}),
        "StatusUpdate": Variation(tag="status-update", defaults={**_IDS, "final": False}),
        "ArtifactUpdate": Variation(tag="artifact-update", defaults=_IDS),
        "Authentication": common03.AUTHENTICATION,
        "PushConfig": _push_config(lacks=("taskId",)),
        "TaskPushConfig": _push_config(names=common03.NESTED_PUSH, defaults={"taskId": "", "url": ""}),
        "Configuration": Variation(
            names={"taskPushNotificationConfig": "pushNotificationConfig", "returnImmediately": "blocking"},
            types={"returnImmediately": common03.NOT_BLOCKING},
            # The schemas from 0.2.0 to 0.2.5 require the output modes.
            defaults={"returnImmediately": False, "acceptedOutputModes": ()},
            after_read=common03.zero_history_is_all,
        ),
        "SendRequest": Variation(before_write=common03.with_configuration),
        "GetRequest": Variation(after_read=common03.zero_history_is_all),
        "PushSetRequest": _push_config(names=common03.NESTED_PUSH),
        "PushGetRequest": Variation(names=_PUSH_IDS, optional=("id",)),
        "PushListRequest": Variation(names={"taskId": "id"}, lacks=("pageSize", "pageToken")),
        "PushDeleteRequest": Variation(names=_PUSH_IDS),
        "PushList": Variation(
            lacks=("nextPageToken",),
            before_read=partial(common03.listed, "configs"),
            after_write=lambda page: page.get("configs", []),
        ),
        "Empty": Variation(before_read=empty),
    },
    column=1,
    tagged=True,
    tenants=False,
    carries=(common03.SCHEMES,),
)
