"""One conversation, written out in each dialect as the specifications have it."""

from tests.translation.pairs import J1, J3, R1, R3, Events, Request, method, sending


def each(j3, r3, v1):
    return {J3: j3, R3: r3, J1: v1, R1: v1}


IDS = {"taskId": "T", "contextId": "C"}
NOON = "2027-01-02T12:00:00.250Z"
# Its keys are the protocol's own, and its values those that proto JSON leaves out: none of it may be touched.
OWN = {"kind": "task", "parts": [{"text": None}], "role": "user", "message_id": "", "state": {}, "final": False}

QUESTION = each(
    {"kind": "message", "messageId": "m1", "role": "user", **IDS, "metadata": OWN, "extensions": ["urn:x"], "parts": [
        {"kind": "text", "text": "Größe?", "metadata": {"at": "part"}},
        {"kind": "file", "file": {"bytes": "AP/+", "mimeType": "image/png", "name": "a.png"}},
        {"kind": "file", "file": {"uri": "https://files.example/b", "mimeType": "text/csv", "name": "b.csv"}},
        {"kind": "data", "data": OWN},
    ]},
    {"messageId": "m1", "role": "ROLE_USER", **IDS, "metadata": OWN, "extensions": ["urn:x"], "content": [
        {"text": "Größe?", "metadata": {"at": "part"}},
        {"file": {"fileWithBytes": "AP/+", "mimeType": "image/png", "name": "a.png"}},
        {"file": {"fileWithUri": "https://files.example/b", "mimeType": "text/csv", "name": "b.csv"}},
        {"data": {"data": OWN}},
    ]},
    {"messageId": "m1", "role": "ROLE_USER", **IDS, "metadata": OWN, "extensions": ["urn:x"], "parts": [
        {"text": "Größe?", "metadata": {"at": "part"}},
        {"raw": "AP/+", "mediaType": "image/png", "filename": "a.png"},
        {"url": "https://files.example/b", "mediaType": "text/csv", "filename": "b.csv"},
        {"data": OWN},
    ]},
)  # fmt: skip
HELLO = each(
    {"kind": "message", "messageId": "m1", "role": "user", "parts": [{"kind": "text", "text": "hi"}]},
    {"messageId": "m1", "role": "ROLE_USER", "content": [{"text": "hi"}]},
    {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "hi"}]},
)
ANSWER = each(
    {"kind": "message", "messageId": "m2", "role": "agent", "parts": [{"kind": "text", "text": "42"}]},
    {"messageId": "m2", "role": "ROLE_AGENT", "content": [{"text": "42"}]},
    {"messageId": "m2", "role": "ROLE_AGENT", "parts": [{"text": "42"}]},
)
REPLY = each(ANSWER[J3], {"message": ANSWER[R3]}, {"message": ANSWER[J1]})

_ABOUT = {"artifactId": "A", "name": "n", "description": "d", "metadata": {"at": "artifact"}, "extensions": ["urn:x"]}
ARTIFACT = each(
    {**_ABOUT, "parts": [{"kind": "text", "text": ""}, {"kind": "file", "file": {"bytes": "aGk="}}]},
    {**_ABOUT, "parts": [{"text": ""}, {"file": {"fileWithBytes": "aGk="}}]},
    {**_ABOUT, "parts": [{"text": ""}, {"raw": "aGk="}]},
)


def _task(dialect, state):
    status = {"state": state, "timestamp": NOON, "message": ANSWER[dialect]}
    held = {"artifacts": [ARTIFACT[dialect]], "history": [QUESTION[dialect]], "metadata": {"at": "task"}}
    return {"id": "T", "contextId": "C", "status": status, **held}


TASK = each(
    {"kind": "task", **_task(J3, "canceled")}, _task(R3, "TASK_STATE_CANCELLED"), _task(J1, "TASK_STATE_CANCELED")
)
TASK_RESULT = each(TASK[J3], {"task": TASK[R3]}, {"task": TASK[J1]})
STARTED = each(
    {"kind": "task", "id": "T", "contextId": "C", "status": {"state": "submitted"}},
    {"task": {"id": "T", "contextId": "C", "status": {"state": "TASK_STATE_SUBMITTED"}}},
    {"task": {"id": "T", "contextId": "C", "status": {"state": "TASK_STATE_SUBMITTED"}}},
)
DONE = each(
    {"kind": "status-update", **IDS, "status": {"state": "completed"}, "final": True},
    {"statusUpdate": {**IDS, "status": {"state": "TASK_STATE_COMPLETED"}, "final": True}},
    {"statusUpdate": {**IDS, "status": {"state": "TASK_STATE_COMPLETED"}}},
)
_EVENT = {**IDS, "metadata": {"at": "event"}}
EVENTS = each(
    Events([
        STARTED[J3],
        {"kind": "status-update", **_EVENT, "status": {"state": "working", "message": ANSWER[J3]}, "final": False},
        {"kind": "artifact-update", **_EVENT, "artifact": ARTIFACT[J3]},
        {"kind": "artifact-update", **IDS, "artifact": ARTIFACT[J3], "append": True, "lastChunk": True},
        DONE[J3],
    ]),
    Events([
        STARTED[R3],
        {"statusUpdate": {**_EVENT, "status": {"state": "TASK_STATE_WORKING", "message": ANSWER[R3]}, "final": False}},
        {"artifactUpdate": {**_EVENT, "artifact": ARTIFACT[R3]}},
        {"artifactUpdate": {**IDS, "artifact": ARTIFACT[R3], "append": True, "lastChunk": True}},
        DONE[R3],
    ]),
    Events([
        STARTED[J1],
        {"statusUpdate": {**_EVENT, "status": {"state": "TASK_STATE_WORKING", "message": ANSWER[J1]}}},
        {"artifactUpdate": {**_EVENT, "artifact": ARTIFACT[J1]}},
        {"artifactUpdate": {**IDS, "artifact": ARTIFACT[J1], "append": True, "lastChunk": True}},
        DONE[J1],
    ]),
)  # fmt: skip

_WISHES = {"acceptedOutputModes": ["text/plain"], "historyLength": 3}
SEND_PARAMS = each(
    {"message": QUESTION[J3], "configuration": {**_WISHES, "blocking": False}, "metadata": {"at": "request"}},
    {"message": QUESTION[R3], "configuration": {**_WISHES, "blocking": False}, "metadata": {"at": "request"}},
    {"message": QUESTION[J1], "configuration": {**_WISHES, "returnImmediately": True}, "metadata": {"at": "request"}},
)

_HOOK = {"id": "P", "url": "https://hooks.example/a2a", "token": "K"}
HOOK_03 = {**_HOOK, "authentication": {"schemes": ["Bearer"], "credentials": "X"}}
HOOK_10 = {**_HOOK, "authentication": {"scheme": "Bearer", "credentials": "X"}}
CONFIG = each(
    {"taskId": "T", "pushNotificationConfig": HOOK_03},
    {"name": "tasks/T/pushNotificationConfigs/P", "pushNotificationConfig": HOOK_03},
    {"taskId": "T", **HOOK_10},
)
CONFIGS = each([CONFIG[J3]], {"configs": [CONFIG[R3]]}, {"configs": [CONFIG[J1]]})

REQUESTS = {
    "send": {dialect: sending(dialect, params) for dialect, params in SEND_PARAMS.items()},
    "stream": {dialect: sending(dialect, params, stream=True) for dialect, params in SEND_PARAMS.items()},
    "get": {
        J3: method("tasks/get", {"id": "T", "historyLength": 2}),
        R3: Request("GET", "/v1/tasks/T?historyLength=2"),
        J1: method("GetTask", {"id": "T", "historyLength": 2}),
        R1: Request("GET", "/tasks/T?historyLength=2"),
    },
    "cancel": {
        J3: method("tasks/cancel", {"id": "T"}),
        R3: Request("POST", "/v1/tasks/T:cancel", {"name": "tasks/T"}),
        J1: method("CancelTask", {"id": "T"}),
        R1: Request("POST", "/tasks/T:cancel", {"id": "T"}),
    },
    "subscribe": {
        J3: method("tasks/resubscribe", {"id": "T"}),
        R3: Request("GET", "/v1/tasks/T:subscribe"),
        J1: method("SubscribeToTask", {"id": "T"}),
        R1: Request("POST", "/tasks/T:subscribe"),
    },
    "push_set": {
        J3: method("tasks/pushNotificationConfig/set", CONFIG[J3]),
        R3: Request(
            "POST", "/v1/tasks/T/pushNotificationConfigs", {"parent": "tasks/T", "configId": "P", "config": CONFIG[R3]}
        ),
        J1: method("CreateTaskPushNotificationConfig", CONFIG[J1]),
        R1: Request("POST", "/tasks/T/pushNotificationConfigs", CONFIG[R1]),
    },
    "push_get": {
        J3: method("tasks/pushNotificationConfig/get", {"id": "T", "pushNotificationConfigId": "P"}),
        R3: Request("GET", "/v1/tasks/T/pushNotificationConfigs/P"),
        J1: method("GetTaskPushNotificationConfig", {"taskId": "T", "id": "P"}),
        R1: Request("GET", "/tasks/T/pushNotificationConfigs/P"),
    },
    "push_list": {
        J3: method("tasks/pushNotificationConfig/list", {"id": "T"}),
        R3: Request("GET", "/v1/tasks/T/pushNotificationConfigs"),
        J1: method("ListTaskPushNotificationConfigs", {"taskId": "T"}),
        R1: Request("GET", "/tasks/T/pushNotificationConfigs"),
    },
    "push_delete": {
        J3: method("tasks/pushNotificationConfig/delete", {"id": "T", "pushNotificationConfigId": "P"}),
        R3: Request("DELETE", "/v1/tasks/T/pushNotificationConfigs/P"),
        J1: method("DeleteTaskPushNotificationConfig", {"taskId": "T", "id": "P"}),
        R1: Request("DELETE", "/tasks/T/pushNotificationConfigs/P"),
    },
    "extended_card": {
        J3: Request("POST", "", {"jsonrpc": "2.0", "id": "call-1", "method": "agent/getAuthenticatedExtendedCard"}),
        R3: Request("GET", "/v1/card"),
        J1: method("GetExtendedAgentCard", {}),
        R1: Request("GET", "/extendedAgentCard"),
    },
}
RESULTS = {
    "send": TASK_RESULT,
    "stream": EVENTS,
    "get": TASK,
    "cancel": TASK,
    "subscribe": EVENTS,
    "push_set": CONFIG,
    "push_get": CONFIG,
    "push_list": CONFIGS,
    "push_delete": {J3: None, R3: {}, J1: None, R1: {}},
}


def hello(dialect, stream=False, **params):
    return sending(dialect, {"message": HELLO[dialect], **params}, stream)
