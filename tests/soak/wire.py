"""The dialects as literal JSON: just enough of them to send text, to get it back in a task, and to notify."""

from dataclasses import dataclass

# operation: (0.3 method, 1.0 method, HTTP+JSON verb, HTTP+JSON path)
OPERATIONS = {
    "send": ("message/send", "SendMessage", "POST", "/message:send"),
    "stream": ("message/stream", "SendStreamingMessage", "POST", "/message:stream"),
    "get": ("tasks/get", "GetTask", "GET", "/tasks/{id}"),
    "cancel": ("tasks/cancel", "CancelTask", "POST", "/tasks/{id}:cancel"),
    "subscribe": ("tasks/resubscribe", "SubscribeToTask", "POST", "/tasks/{id}:subscribe"),
}
STREAMING = {"stream", "subscribe"}
WITH_MESSAGE = {"send", "stream"}
# reason: (JSON-RPC code, 0.3 status, 1.0 status, 1.0 status name)
ERRORS = {
    "TASK_NOT_FOUND": (-32001, 404, 404, "NOT_FOUND"),
    "CONTENT_TYPE_NOT_SUPPORTED": (-32005, 415, 400, "INVALID_ARGUMENT"),
    "METHOD_NOT_FOUND": (-32601, 404, 404, "NOT_FOUND"),
}
KINDS = {"task": "task", "statusUpdate": "status-update", "artifactUpdate": "artifact-update"}


@dataclass(frozen=True)
class Dialect:
    name: str
    rpc: bool
    old: bool
    grpc: bool = False

    @property
    def version(self):
        return "0.3" if self.old else "1.0"

    @property
    def push_key(self):
        if self.old:
            return "pushNotificationConfig" if self.rpc else "pushNotification"
        return "taskPushNotificationConfig"

    @property
    def tagged(self):
        """Only JSON-RPC 0.3 tags objects with `kind`; the others use proto JSON."""
        return self.rpc and self.old

    @property
    def parts_key(self):
        return "content" if self.old and not self.rpc else "parts"

    def method(self, operation):
        return OPERATIONS[operation][0 if self.old else 1]

    def route(self, operation):
        verb, path = OPERATIONS[operation][2:]
        if self.old:
            return "GET" if operation == "subscribe" else verb, "/v1" + path
        return verb, path

    def tag(self, kind, fields):
        return {"kind": kind, **fields} if self.tagged else fields

    def state(self, word):
        if self.tagged:
            return word
        return "TASK_STATE_" + ("cancelled" if self.old and word == "canceled" else word).upper()

    def message(self, message_id, role, text):
        role = role if self.tagged else f"ROLE_{role.upper()}"
        fields = {"messageId": message_id, "role": role, self.parts_key: [self.tag("text", {"text": text})]}
        return self.tag("message", fields)

    def params(self, operation, call_id, text, metadata=None, webhook=""):
        if operation not in WITH_MESSAGE:
            return {"id": call_id}
        message = self.message(call_id, "user", text) | ({"metadata": metadata} if metadata else {})
        configuration = {"blocking": True} if self.old else {}
        if webhook:
            configuration[self.push_key] = {"url": webhook, "token": f"token-{call_id}"}
        return {"message": message, "configuration": configuration}

    def request(self, operation, call_id, text, metadata=None, webhook=""):
        """Return the verb, the path below the agent's URL, the headers and the body."""
        params = self.params(operation, call_id, text, metadata, webhook)
        headers = {"Content-Type": "application/json"} | ({} if self.old else {"A2A-Version": "1.0"})
        if self.rpc:
            body = {"jsonrpc": "2.0", "id": call_id, "method": self.method(operation), "params": params}
            return "POST", "/", headers, body
        verb, path = self.route(operation)
        return verb, path.format(id=call_id), headers, params if operation in WITH_MESSAGE else None

    def artifact(self, text):
        return {"artifactId": "echo", "parts": [self.tag("text", {"text": text})]}

    def result(self, rpc_id, key, fields, bare=False):
        """Wrap a task or an update. Get and cancel answer with a `bare` task."""
        result = self.tag(KINDS[key], fields) if self.tagged or bare else {key: fields}
        return {"jsonrpc": "2.0", "id": rpc_id, "result": result} if self.rpc else result

    def unwrap(self, document):
        """Undo `result`. Raises KeyError for a shape that is not this dialect's."""
        result = document["result"] if self.rpc else document
        if self.tagged:
            return {kind: key for key, kind in KINDS.items()}[result["kind"]], result
        return next(((key, result[key]) for key in KINDS if key in result), ("task", result))

    def error(self, rpc_id, reason, message):
        """Return the HTTP status and the body."""
        code, old_status, status, status_name = ERRORS[reason]
        if self.rpc:
            return 200, {"jsonrpc": "2.0", "id": rpc_id, "error": {"code": code, "message": message}}
        if self.old:
            return old_status, {"message": message}
        info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "a2a-protocol.org"}
        return status, {"error": {"code": status, "status": status_name, "message": message, "details": [info]}}

    def card(self, url):
        binding = "GRPC" if self.grpc else "JSONRPC" if self.rpc else "HTTP+JSON"
        if self.old:
            endpoint = {"url": url, "preferredTransport": binding, "protocolVersion": "0.3.0"}
        else:
            endpoint = {"supportedInterfaces": [{"url": url, "protocolBinding": binding, "protocolVersion": "1.0"}]}
        return {
            "name": self.name,
            "description": "Echoes text, or fails as it is told to.",
            "version": "1",
            "capabilities": {"streaming": True, "pushNotifications": True},
            "defaultInputModes": ["text/plain"],
            "defaultOutputModes": ["text/plain"],
            "skills": [],
            **endpoint,
        }


DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("jsonrpc-0.3", rpc=True, old=True),
        Dialect("rest-0.3", rpc=False, old=True),
        Dialect("jsonrpc-1.0", rpc=True, old=False),
        Dialect("rest-1.0", rpc=False, old=False),
    )
}
GRPC_DIALECTS = {name: Dialect(name, rpc=False, old=name == "grpc-0.3", grpc=True) for name in ("grpc-0.3", "grpc-1.0")}
ALL_DIALECTS = DIALECTS | GRPC_DIALECTS
# One agent for each dialect, by the name that it has in the gateway's settings. The capacity run has those of HTTP.
ALL_AGENTS = {name.replace(".", ""): name for name in ALL_DIALECTS}
AGENTS = {agent: name for agent, name in ALL_AGENTS.items() if name in DIALECTS}
# The soak runs these over TLS, which leaves each version and each binding with an agent on either side.
TLS_AGENTS = {"jsonrpc-03", "rest-10", "grpc-10"}
PAIRS = [(dialect, agent) for dialect in DIALECTS for agent in AGENTS]
ALL_PAIRS = [(dialect, agent) for dialect in ALL_DIALECTS for agent in ALL_AGENTS]
PAIRS_ACROSS_VERSIONS = [
    (dialect, agent) for dialect, agent in ALL_PAIRS if ALL_DIALECTS[dialect].old != ALL_DIALECTS[ALL_AGENTS[agent]].old
]


def notification_status(old, task_id, number):
    """Whatever its binding, an agent posts the JSON that JSON-RPC has in its version."""
    dialect = DIALECTS["jsonrpc-0.3" if old else "jsonrpc-1.0"]
    return {"state": dialect.state("working"), "message": dialect.message(str(number), "agent", f"é {task_id}")}


def notification(old, task_id, number):
    """0.3 has only tasks. In 1.0, every other one is a status update, for which the gateway reads the task."""
    fields = {"contextId": task_id, "status": notification_status(old, task_id, number)}
    if old:
        return {"kind": "task", "id": task_id, **fields}
    return {"statusUpdate": {"taskId": task_id, **fields}} if number % 2 else {"task": {"id": task_id, **fields}}
