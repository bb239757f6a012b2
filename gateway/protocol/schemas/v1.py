"""A2A 1.0, in both bindings. It is the canonical form, so writing it changes nothing."""

from gateway.protocol.schemas.context import CodecContext, Json
from gateway.protocol.schemas.objects import check_part, check_status, empty
from gateway.protocol.schemas.schema import Schema
from gateway.protocol.schemas.shape import Variation


def _read_waiting(configuration: Json, wire: Json, context: CodecContext) -> None:
    """Drafts of 1.0 had `blocking`. A false `returnImmediately` is the same as none, so it stays only for that."""
    if not configuration.get("returnImmediately"):
        configuration.pop("returnImmediately", None)
        if type(blocking := wire.get("blocking")) is bool:
            configuration["returnImmediately"] = not blocking


V1 = Schema(
    {
        "Part": Variation(after_read=check_part),
        "TaskStatus": Variation(after_read=check_status),
        # `quirks.add_final_spellings` has copied what these keys of a draft hold.
        "Configuration": Variation(ignores=("pushNotificationConfig", "blocking"), after_read=_read_waiting),
        "PushSetRequest": Variation(ignores=("config", "configId")),
        "TaskList": Variation(defaults={"tasks": (), "nextPageToken": "", "pageSize": 0, "totalSize": 0}),
        "Empty": Variation(before_read=empty),
    },
    column=0,
    tagged=False,
    tenants=True,
)
