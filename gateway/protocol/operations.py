"""The eleven operations, and what each dialect calls them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    name: str
    methods: tuple[str | None, str]
    """The JSON-RPC method in 0.3 and in 1.0."""
    verb: str
    path: str
    """The HTTP+JSON route of 1.0. That of 0.3 has /v1 in front, but for two in `Rest.routes`."""
    params: str
    result: str
    """Names of objects in `schemas.objects`."""
    streams: bool = False
    reads_only: bool = False
    takes_push_config: bool = False


_PUSH = "/tasks/{taskId}/pushNotificationConfigs"
_PUSH03 = "tasks/pushNotificationConfig/"

# fmt: off
SEND = Operation("send", ("message/send", "SendMessage"), "POST", "/message:send", "SendRequest", "SendResult",
                 takes_push_config=True)
STREAM = Operation("stream", ("message/stream", "SendStreamingMessage"), "POST", "/message:stream",
                   "SendRequest", "Event", streams=True, takes_push_config=True)
GET = Operation("get", ("tasks/get", "GetTask"), "GET", "/tasks/{id}", "GetRequest", "Task", reads_only=True)
LIST = Operation("list", (None, "ListTasks"), "GET", "/tasks", "ListRequest", "TaskList", reads_only=True)
CANCEL = Operation("cancel", ("tasks/cancel", "CancelTask"), "POST", "/tasks/{id}:cancel", "CancelRequest", "Task")
SUBSCRIBE = Operation("subscribe", ("tasks/resubscribe", "SubscribeToTask"), "POST", "/tasks/{id}:subscribe",
                      "SubscribeRequest", "Event", streams=True, reads_only=True)
PUSH_SET = Operation("push_set", (_PUSH03 + "set", "CreateTaskPushNotificationConfig"), "POST", _PUSH,
                     "PushSetRequest", "TaskPushConfig", takes_push_config=True)
PUSH_GET = Operation("push_get", (_PUSH03 + "get", "GetTaskPushNotificationConfig"), "GET", _PUSH + "/{id}",
                     "PushGetRequest", "TaskPushConfig", reads_only=True)
PUSH_LIST = Operation("push_list", (_PUSH03 + "list", "ListTaskPushNotificationConfigs"), "GET", _PUSH,
                      "PushListRequest", "PushList", reads_only=True)
PUSH_DELETE = Operation("push_delete", (_PUSH03 + "delete", "DeleteTaskPushNotificationConfig"), "DELETE",
                        _PUSH + "/{id}", "PushDeleteRequest", "Empty")
EXTENDED_CARD = Operation("extended_card", ("agent/getAuthenticatedExtendedCard", "GetExtendedAgentCard"), "GET",
                          "/extendedAgentCard", "CardRequest", "Card", reads_only=True)
# fmt: on

OPERATIONS = (SEND, STREAM, GET, LIST, CANCEL, SUBSCRIBE, PUSH_SET, PUSH_GET, PUSH_LIST, PUSH_DELETE, EXTENDED_CARD)
RETURNS_CONFIGS = (PUSH_SET, PUSH_GET, PUSH_LIST)

UNKNOWN = Operation("unknown", (None, ""), "POST", "", "Any", "Any")
"""The operation of a JSON-RPC method that A2A does not define, and of a request that has not been read yet."""
