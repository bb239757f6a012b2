"""A2A objects as each dialect writes them. This shares no code with the gateway, whose answers it is used to check."""

import base64
from dataclasses import dataclass

CALL_ID = "c1f0a6de-52b7-4d0c-9a53-7be1d04f8a26"
TASK_ID = "7d9e2b40-c3a1-4f6e-8b15-e02a9c6d41f3"
CONTEXT_ID = "e5b83f17-0a4c-49d2-b6e9-3c71fa5d2e08"
ARTIFACT_ID = "2a6cd9e1-84fb-4735-a0d8-b59e16c3f7a4"

# operation: (JSON-RPC 0.3 method, JSON-RPC 1.0 method, HTTP+JSON verb, HTTP+JSON route)
OPERATIONS = {
    "send": ("message/send", "SendMessage", "POST", "/message:send"),
    "stream": ("message/stream", "SendStreamingMessage", "POST", "/message:stream"),
    "get": ("tasks/get", "GetTask", "GET", f"/tasks/{TASK_ID}"),
    "cancel": ("tasks/cancel", "CancelTask", "POST", f"/tasks/{TASK_ID}:cancel"),
}
WRAPPERS = {"task": "task", "status-update": "statusUpdate", "artifact-update": "artifactUpdate"}


@dataclass(frozen=True)
class Dialect:
    binding: str
    version: str

    def __str__(self):
        return f"{self.binding}-{self.version}"

    @property
    def tagged(self):
        """JSON-RPC 0.3 tags its objects with `kind`; the other three are the JSON form of a proto."""
        return self == JSONRPC_03

    def tag(self, kind, fields):
        return {"kind": kind, **fields} if self.tagged else fields

    def enum(self, prefix, name):
        return name if self.tagged else f"{prefix}_{name.upper()}"

    def part(self, content):
        if isinstance(content, str):
            return self.tag("text", {"text": content})
        encoded, name, media_type = base64.b64encode(content).decode(), "scan.pdf", "application/pdf"
        if self.version == "1.0":
            return {"raw": encoded, "filename": name, "mediaType": media_type}
        key = "bytes" if self.tagged else "fileWithBytes"
        return self.tag("file", {"file": {key: encoded, "name": name, "mimeType": media_type}})

    def message(self, message_id, role, content):
        parts = "content" if self == REST_03 else "parts"
        fields = {"messageId": message_id, "contextId": CONTEXT_ID, "role": self.enum("ROLE", role)}
        return self.tag("message", {**fields, parts: [self.part(content)]})

    def status(self, state):
        return {"state": self.enum("TASK_STATE", state), "timestamp": "2026-03-14T09:26:53.589793Z"}

    def artifact(self, content):
        return {"artifactId": ARTIFACT_ID, "name": "answer", "parts": [self.part(content)]}

    def task(self, state, **fields):
        return self.tag("task", {"id": TASK_ID, "contextId": CONTEXT_ID, "status": self.status(state), **fields})

    def wrap(self, kind, fields):
        """The result of a send, or one event of a stream."""
        return self.tag(kind, fields) if self.tagged else {WRAPPERS[kind]: fields}

    def update(self, kind, **fields):
        return self.wrap(kind, {"taskId": TASK_ID, "contextId": CONTEXT_ID, **fields})

    def request(self, operation, message):
        """The verb, the path below the agent's URL, and the body or None."""
        params = {"id": TASK_ID}
        if message:
            waiting = {"blocking": True} if self.version == "0.3" and operation == "send" else {}
            params = {"message": message, "configuration": {"acceptedOutputModes": ["text/plain"], **waiting}}
        old_method, new_method, verb, route = OPERATIONS[operation]
        if self.binding == "jsonrpc":
            method = old_method if self.tagged else new_method
            return "POST", "", {"jsonrpc": "2.0", "id": CALL_ID, "method": method, "params": params}
        return verb, f"/v1{route}" if self == REST_03 else route, params if message else None

    def answer(self, result):
        return {"jsonrpc": "2.0", "id": CALL_ID, "result": result} if self.binding == "jsonrpc" else result

    def interface(self, url):
        """The fields by which a card offers this dialect."""
        binding = "JSONRPC" if self.binding == "jsonrpc" else "HTTP+JSON"
        if self.version == "0.3":
            return {"url": url, "preferredTransport": binding, "protocolVersion": "0.3.0"}
        return {"supportedInterfaces": [{"url": url, "protocolBinding": binding, "protocolVersion": "1.0"}]}


DIALECTS = [Dialect(binding, version) for version in ("0.3", "1.0") for binding in ("jsonrpc", "rest")]
JSONRPC_03, REST_03, JSONRPC_10, REST_10 = DIALECTS
