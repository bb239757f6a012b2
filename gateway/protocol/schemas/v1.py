"""A2A 1.0, in both bindings. It is the canonical form, so writing it changes nothing."""

from gateway.protocol.schemas.objects import check_part, check_status, empty
from gateway.protocol.schemas.schema import Schema
from gateway.protocol.schemas.shape import Variation

V1 = Schema(
    {
        "Part": Variation(after_read=check_part),
        "TaskStatus": Variation(after_read=check_status),
        "TaskList": Variation(defaults={"tasks": (), "nextPageToken": "", "pageSize": 0, "totalSize": 0}),
        "Empty": Variation(before_read=empty),
    },
    column=0,
    tagged=False,
    tenants=True,
)
