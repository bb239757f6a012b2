"""The JSON form of the 0.3 proto, as HTTP+JSON 0.3 carries it. The Python SDK fails on any field beyond it."""

import re
from functools import partial
from typing import Any

from gateway.protocol.schemas import common03
from gateway.protocol.schemas.context import CodecContext, Json
from gateway.protocol.schemas.objects import check_status, empty
from gateway.protocol.schemas.schema import Schema
from gateway.protocol.schemas.shape import Variation

_CONFIG_NAME = re.compile(r"tasks/(.*)/pushNotificationConfigs/(.*)", re.DOTALL)


def _fit_part(part: Json, context: CodecContext) -> None:
    common03.fit_part(part, context)
    # Neither is in the 0.3.0 proto, and older Python SDKs cannot parse them.
    for key in ("filename", "metadata"):
        if key in part and not part[key]:
            del part[key]


def _read_configuration(configuration: Json, wire: Json, context: CodecContext) -> None:
    configuration.setdefault("returnImmediately", True)  # an absent `blocking` is the proto's false
    common03.zero_history_is_all(configuration, wire, context)


def _name_task(request: Json, context: CodecContext) -> None:
    request["name"] = f"tasks/{request.pop('id')}"


def _find_push_ids(wire: Any) -> Any:
    """Flatten the three forms of a config, in which either id may stand only in `name` or `configId`."""
    if type(wire) is not dict:
        return wire
    inner = wire.get("config")
    flat = {**inner, **wire} if type(inner) is dict else dict(wire)
    name = _CONFIG_NAME.fullmatch(str(flat.get("name")))
    if name:
        flat.setdefault("taskId", name[1])
    config_id = flat.get("configId") or flat.get("config_id") or (name and name[2])
    for key in ("pushNotificationConfig", "push_notification_config"):
        if config_id and type(config := flat.get(key)) is dict and not config.get("id"):
            flat[key] = {**config, "id": config_id}
    return flat


def _name_config(config: Json, context: CodecContext) -> None:
    config["name"] = f"tasks/{config.pop('taskId', '')}/pushNotificationConfigs/{config.get('id', '')}"


def _wrap_config(config: Json) -> Json:
    """The Python SDK and the JS SDK from 0.3.13 take only the whole request message as the body."""
    parent = config["name"].rpartition("/pushNotificationConfigs/")[0]
    config_id = config["pushNotificationConfig"].get("id")
    return {"parent": parent, **({"configId": config_id} if config_id else {}), "config": config}


_push_config = partial(
    Variation,
    names=common03.NESTED_PUSH,
    ignores=("name", "parent", "config", "configId", "config_id"),
    before_read=_find_push_ids,
    after_read=common03.drop_empty_authentication,
    before_write=_name_config,
)

PROTO03 = Schema(
    {
        "Part": Variation(
            names={
                "raw": "file.fileWithBytes",
                "url": "file.fileWithUri",
                "mediaType": "file.mimeType",
                "filename": "file.name",
                "data": "data.data",
            },
            after_read=common03.read_part,
            before_write=_fit_part,
        ),
        "Message": Variation(names={"parts": "content"}, lacks=("referenceTaskIds",)),
        "TaskStatus": Variation(aliases={"update": "message"}, after_read=check_status),
        "Authentication": common03.AUTHENTICATION,
        "PushConfig": Variation(lacks=("taskId",), after_read=common03.drop_empty_authentication),
        "TaskPushConfig": _push_config(),
        "Configuration": Variation(
            names={"taskPushNotificationConfig": "pushNotification", "returnImmediately": "blocking"},
            types={"returnImmediately": common03.NOT_BLOCKING},
            defaults={"returnImmediately": False},
            after_read=_read_configuration,
        ),
        "SendRequest": Variation(aliases={"request": "message"}, before_write=common03.with_configuration),
        "GetRequest": Variation(after_read=common03.zero_history_is_all),
        "CancelRequest": Variation(lacks=("metadata",), ignores=("name",), before_write=_name_task),
        "SubscribeRequest": Variation(ignores=("name",)),
        "PushSetRequest": _push_config(after_write=_wrap_config),
        "TaskList": Variation(lacks=("nextPageToken",), after_write=lambda page: page.get("tasks", [])),
        "PushList": Variation(before_read=partial(common03.listed, "configs")),
        "Empty": Variation(before_read=empty),
    },
    column=2,
    tagged=False,
    tenants=False,
    carries=(common03.SCHEMES,),
)
