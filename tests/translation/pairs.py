"""One gateway in front of an agent of each dialect, and the envelopes in which each dialect carries a call."""

import itertools
import json
import re
from typing import Any, NamedTuple

from aiohttp import web

from tests.support import DIALECTS, Reply, rpc, rpc_error, rpc_result, sse

J3, R3, J1, R1 = DIALECTS
PAIRS = list(itertools.product(DIALECTS, repeat=2))
CALL_ID = "call-1"
ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo"
_PROBED_TASK = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Request(NamedTuple):
    """`path` follows the agent's URL. `body` is a JSON value, or the bytes to send."""

    verb: str
    path: str
    body: Any = None


class Events(list):
    """The result of a streaming operation."""


class Refusal(NamedTuple):
    """An answer as it stands, with no envelope added."""

    status: int
    body: Any


def method(name, params):
    return Request("POST", "", rpc(name, params, CALL_ID))


def sending(dialect, params, stream=False):
    action = "stream" if stream else "send"
    return {
        J3: method(f"message/{action}", params),
        R3: Request("POST", f"/v1/message:{action}", params),
        J1: method("SendStreamingMessage" if stream else "SendMessage", params),
        R1: Request("POST", f"/message:{action}", params),
    }[dialect]


def enveloped(dialect, result):
    if isinstance(result, Events):
        return [enveloped(dialect, event) for event in result]
    return rpc_result(result, CALL_ID) if dialect in (J3, J1) else result


def info(reason):
    return {"@type": ERROR_INFO, "reason": reason, "domain": "a2a-protocol.org", "metadata": {}}


TASK_NOT_FOUND = {
    J3: Refusal(200, rpc_error(-32001, "No such task")),
    R3: Refusal(404, {"code": -32001, "message": "No such task"}),
    J1: Refusal(200, rpc_error(-32001, "No such task")),
    R1: Refusal(404, {"error": {"code": 404, "message": "No such task", "details": [info("TASK_NOT_FOUND")]}}),
}


class Outcome(NamedTuple):
    caller: str
    seen: list
    """What the agent saw, but for card fetches and probes."""
    reply: Reply

    @property
    def received(self):
        (seen,) = self.seen
        body = seen.json if seen.body else None
        if body and "jsonrpc" in body:
            assert type(body["id"]) in (str, int)  # which one is the gateway's own affair
            body["id"] = CALL_ID
        return Request(seen.method, seen.path.removeprefix("/a2a"), body)

    @property
    def params(self):
        body = self.received.body
        return body["params"] if "jsonrpc" in body else body

    @property
    def document(self):
        streamed = self.reply.headers["Content-Type"].startswith("text/event-stream")
        return self.reply.events if streamed else self.reply.json

    @property
    def result(self):
        assert self.reply.status == 200, self.reply
        if self.caller in (R3, R1):
            return self.document
        assert self.reply.reason is None, self.reply
        document = self.document
        return [event["result"] for event in document] if isinstance(document, list) else document["result"]

    @property
    def error(self):
        last = self.document[-1] if isinstance(self.document, list) else self.document
        return last if self.caller == R3 else last["error"]

    @property
    def details(self):
        holder = self.error if self.caller in (J1, R1) else self.error["data"]
        return holder["data" if self.caller == J1 else "details"]

    @property
    def code(self):
        """The JSON-RPC code, or in HTTP+JSON 1.0 the reason that stands for it."""
        return self.error["details"][0]["reason"] if self.caller == R1 else self.error["code"]

    @property
    def dropped(self):
        return set(filter(None, self.reply.headers.get("A2A-Gateway-Dropped", "").split(", ")))


class Pairs:
    def __init__(self, gateway, agents):
        self.gateway, self.agents = gateway, agents
        self.probe_answers = dict(TASK_NOT_FOUND)

    async def call(self, caller, dialect, request, *results, headers=None):
        """The agent of `dialect` answers with each of `results` in turn."""
        agent, results, calls = self.agents[dialect], list(results), []

        def answer(seen):
            if _PROBED_TASK.search(seen.path + seen.body.decode()):
                return _response(dialect, self.probe_answers[dialect])
            calls.append(seen)
            return _response(dialect, results.pop(0))

        agent.answer = answer
        verb, path, body = request
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = ({"A2A-Version": "1.0"} if caller in (J1, R1) else {}) | (headers or {})
        reply = await self.gateway.request(verb, self.gateway.base(agent) + path, data=data, headers=headers)
        return Outcome(caller, calls, reply)


def _response(dialect, result):
    if isinstance(result, web.Response):
        return result
    if isinstance(result, Refusal):
        return web.json_response(result.body, status=result.status)
    document = enveloped(dialect, result)
    return sse(*document) if isinstance(result, Events) else web.json_response(document)
