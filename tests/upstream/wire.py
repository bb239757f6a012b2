"""The few objects that these tests need, spelt as each dialect spells them."""

from dataclasses import dataclass

import pytest

from tests.support import DIALECTS, rpc, rpc_result, sse

_KINDS = {"task": "task", "message": "message", "statusUpdate": "status-update", "artifactUpdate": "artifact-update"}
_IDS = {"taskId": "T", "contextId": "C"}
_CALLS = {
    "send": ("message/send", "SendMessage", "POST", "/message:send"),
    "stream": ("message/stream", "SendStreamingMessage", "POST", "/message:stream"),
    "get": ("tasks/get", "GetTask", "GET", "/tasks/T"),
    "cancel": ("tasks/cancel", "CancelTask", "POST", "/tasks/T:cancel"),
    "subscribe": ("tasks/resubscribe", "SubscribeToTask", "POST", "/tasks/T:subscribe"),
    "extended_card": ("agent/getAuthenticatedExtendedCard", "GetExtendedAgentCard", "GET", "/extendedAgentCard"),
}


@dataclass(frozen=True)
class Wire:
    name: str

    @property
    def is_03(self):
        return self.name.endswith("0.3")

    @property
    def is_rpc(self):
        return self.name.startswith("jsonrpc")

    @property
    def has_kinds(self):
        return self.is_03 and self.is_rpc

    def state(self, state):
        return state if self.has_kinds else "TASK_STATE_" + state.upper().replace("-", "_")

    def tagged(self, key, fields):
        return {"kind": _KINDS[key], **fields} if self.has_kinds else {key: fields}

    def parts(self, text):
        return [{"kind": "text", "text": text} if self.has_kinds else {"text": text}]

    def bare_message(self, text, role="agent", **fields):
        tags = {"kind": "message", "role": role} if self.has_kinds else {"role": f"ROLE_{role.upper()}"}
        return {"messageId": "m1", **tags, "content" if self == R3 else "parts": self.parts(text), **fields}

    def bare_task(self, state="completed", **fields):
        kind = {"kind": "task"} if self.has_kinds else {}
        return {**kind, "id": "T", "contextId": "C", "status": {"state": self.state(state)}, **fields}

    def message(self, text="hello"):
        return self.tagged("message", self.bare_message(text))

    def task(self, state="completed", **fields):
        return self.tagged("task", self.bare_task(state, **fields))

    def status(self, state, final=False, **status):
        flag = {"final": final} if self.has_kinds or (self.is_03 and final) else {}
        return self.tagged("statusUpdate", {**_IDS, "status": {"state": self.state(state), **status}, **flag})

    def artifact(self, text="x", artifact_id="A"):
        return {"artifactId": artifact_id, "parts": self.parts(text)}

    def chunk(self, text="x", artifact_id="A", **flags):
        return self.tagged("artifactUpdate", {**_IDS, "artifact": self.artifact(text, artifact_id), **flags})

    # As an agent

    def answer(self, result):
        return rpc_result(result) if self.is_rpc else result

    def stream(self, *events):
        return sse(*(event if isinstance(event, bytes) else self.answer(event) for event in events))

    # As a caller

    async def call(self, gateway, agent, operation, params=None, headers=None):
        method03, method10, verb, path = _CALLS[operation]
        usual = {"message": self.bare_message("hi", "user")} if operation in ("send", "stream") else {"id": "T"}
        params = ({} if operation == "extended_card" else usual) | (params or {})
        headers = ({} if self.is_03 else {"A2A-Version": "1.0"}) | (headers or {})
        if self.is_rpc:
            request = rpc(method03 if self.is_03 else method10, params, "mine")
            return await gateway.post(gateway.base(agent), request, headers=headers)
        if self.is_03:
            path = "/v1/card" if operation == "extended_card" else "/v1" + path
        if verb == "GET":
            return await gateway.get(gateway.base(agent) + path, headers=headers)
        return await gateway.post(gateway.base(agent) + path, params if "message" in params else {}, headers=headers)

    def result(self, reply):
        assert (reply.status, reply.reason) == (200, None), reply.body
        return reply.json["result"] if self.is_rpc else reply.json

    def events(self, reply):
        """The stream's events, an error as it came. False flags are left out, since proto JSON may leave them out."""
        events = [event.get("result", event) if self.is_rpc else event for event in reply.events]
        return events if self.has_kinds else [_without_false(event) for event in events]


def _without_false(value):
    if not isinstance(value, dict):
        return value
    return {key: _without_false(item) for key, item in value.items() if item is not False}


J3, R3, J1, R1 = WIRES = tuple(map(Wire, DIALECTS))


def each(argument, *wires):
    return pytest.mark.parametrize(argument, wires or WIRES, ids=lambda wire: wire.name)


def in_turn(*answers):
    """An agent's `answer` that gives these, one for each request."""
    remaining = list(answers)
    return lambda seen: remaining.pop(0)
