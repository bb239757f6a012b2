"""An agent's A2A errors keep their type and message, and a malformed request gets the protocol's own error."""

from typing import NamedTuple

import pytest
from aiohttp import web

from tests.support import DIALECTS, rpc_error, sse
from tests.translation.pairs import CALL_ID, J1, J3, PAIRS, R1, R3, Refusal, Request, enveloped, info, method, sending
from tests.translation.samples import HELLO, REQUESTS, STARTED, each, hello


class Error(NamedTuple):
    code: int
    reason: str
    status: int
    rpc_status: str
    status_03: int
    class_name: str

    def written(self, dialect):
        details = [info(self.reason)]
        described = {"code": self.status, "status": self.rpc_status, "message": "Nope", "details": details}
        error = {"code": self.code, "message": "Nope"}
        return {
            J3: Refusal(200, {"jsonrpc": "2.0", "id": CALL_ID, "error": error}),
            R3: Refusal(self.status_03, {**error, "type": self.class_name}),
            J1: Refusal(200, {"jsonrpc": "2.0", "id": CALL_ID, "error": {**error, "data": details}}),
            R1: Refusal(self.status, {"error": described}),
        }[dialect]


ERRORS = [
    Error(-32001, "TASK_NOT_FOUND", 404, "NOT_FOUND", 404, "TaskNotFoundError"),
    Error(-32002, "TASK_NOT_CANCELABLE", 400, "FAILED_PRECONDITION", 409, "TaskNotCancelableError"),
    Error(-32003, "PUSH_NOTIFICATION_NOT_SUPPORTED", 400, "FAILED_PRECONDITION", 501,
          "PushNotificationNotSupportedError"),
    Error(-32004, "UNSUPPORTED_OPERATION", 400, "FAILED_PRECONDITION", 501, "UnsupportedOperationError"),
    Error(-32005, "CONTENT_TYPE_NOT_SUPPORTED", 400, "INVALID_ARGUMENT", 415, "ContentTypeNotSupportedError"),
    Error(-32006, "INVALID_AGENT_RESPONSE", 500, "INTERNAL", 502, "InvalidAgentResponseError"),
    Error(-32007, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", 400, "FAILED_PRECONDITION", 404,
          "AuthenticatedExtendedCardNotConfiguredError"),
    Error(-32008, "EXTENSION_SUPPORT_REQUIRED", 400, "FAILED_PRECONDITION", 400, "ExtensionSupportRequiredError"),
    Error(-32009, "VERSION_NOT_SUPPORTED", 400, "FAILED_PRECONDITION", 400, "VersionNotSupportedError"),
    Error(-32600, "INVALID_REQUEST", 400, "INVALID_ARGUMENT", 400, "InvalidRequestError"),
    Error(-32601, "METHOD_NOT_FOUND", 404, "NOT_FOUND", 404, "MethodNotFoundError"),
    Error(-32602, "INVALID_PARAMS", 400, "INVALID_ARGUMENT", 422, "InvalidParamsError"),
    Error(-32603, "INTERNAL_ERROR", 500, "INTERNAL", 500, "InternalError"),
]  # fmt: skip
UNSUPPORTED = ERRORS[3]


def expected(error, caller, agent):
    """The details of a 1.0 agent reach a 0.3 caller as `data`."""
    status, body = error.written(caller)
    if caller in (J3, R3) and agent in (J1, R1):
        body.get("error", body)["data"] = {"details": [info(error.reason)]}
    return status, body


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: error.reason)
async def test_error_keeps_its_type_and_message(pairs, error):
    for caller, agent in PAIRS:
        outcome = await pairs.call(caller, agent, REQUESTS["cancel"][caller], error.written(agent))
        assert (outcome.reply.status, outcome.document) == expected(error, caller, agent), (caller, agent)
        assert (outcome.reply.reason, len(outcome.seen)) == (None, 1)
    assert pairs.gateway.metric("requests_total", outcome="agent_error") == 16


async def test_error_before_a_stream_comes_as_each_sdk_can_read_it(pairs):
    for caller, agent in PAIRS:
        outcome = await pairs.call(caller, agent, hello(caller, stream=True), UNSUPPORTED.written(agent))
        status, body = expected(UNSUPPORTED, caller, agent)
        assert (outcome.reply.status, outcome.document) == (status, [body] if caller in (J3, J1) else body)


async def test_error_within_a_stream_follows_the_events_before_it(pairs):
    for caller, agent in PAIRS:
        stream = sse(enveloped(agent, STARTED[agent]), b"event: error\n", UNSUPPORTED.written(agent).body)
        outcome = await pairs.call(caller, agent, hello(caller, stream=True), stream)
        assert outcome.document == [enveloped(caller, STARTED[caller]), expected(UNSUPPORTED, caller, agent)[1]]
        assert (b"event: error\n" in outcome.reply.body) == (caller != J3)


async def test_rest_03_error_with_only_a_message_is_typed_by_status_and_operation(pairs):
    for operation, status, code in [
        ("get", 404, -32001),
        ("push_get", 404, -32001),
        ("extended_card", 404, -32007),
        ("cancel", 409, -32002),
        ("push_set", 501, -32003),
        ("cancel", 501, -32004),
        ("send", 415, -32005),
        ("send", 502, -32006),
        ("cancel", 400, -32600),
        ("send", 422, -32602),
        ("send", 500, -32603),
    ]:
        outcome = await pairs.call(J3, R3, REQUESTS[operation][J3], Refusal(status, {"message": "Nope"}))
        assert outcome.error == {"code": code, "message": "Nope"}, (operation, status)


async def test_rest_error_is_known_by_its_reason_or_class_whatever_its_status(pairs):
    in_10_shape = {"error": {"code": 409, "message": "Nope", "details": ["?", info("TASK_NOT_CANCELABLE")]}}
    for agent, refusal in [
        (R1, Refusal(409, in_10_shape)),
        (R3, Refusal(400, in_10_shape)),
        (R3, Refusal(400, {"message": "Nope", "type": "TaskNotCancelableError"})),
    ]:
        assert (await pairs.call(J3, agent, REQUESTS["cancel"][J3], refusal)).code == -32002


async def test_reason_of_another_domain_is_not_taken_for_one_of_a2a(pairs):
    details = [info("TASK_NOT_FOUND") | {"domain": "todo.example"}]
    refusal = Refusal(500, {"error": {"code": 500, "message": "Nope", "details": details}})
    assert (await pairs.call(J3, R1, REQUESTS["get"][J3], refusal)).code == -32603


async def test_own_code_and_data_of_an_agent_are_kept(pairs):
    error = {"code": -31999, "message": "Out of credit", "data": {"balance": 0}}
    detail = {"@type": "type.googleapis.com/google.protobuf.Value", "value": {"balance": 0}}
    for caller, written in {
        J3: error,
        R3: error,
        J1: {**error, "data": [detail]},
        R1: {"code": 500, "status": "INTERNAL", "message": "Out of credit", "details": [detail]},
    }.items():
        refusal = Refusal(200, {"jsonrpc": "2.0", "id": CALL_ID, "error": error})
        assert (await pairs.call(caller, J3, REQUESTS["get"][caller], refusal)).error == written


async def test_parse_error_of_an_agent_is_an_invalid_request_in_rest_10(pairs):
    for caller, code in {J3: -32700, R3: -32700, J1: -32700, R1: "INVALID_REQUEST"}.items():
        outcome = await pairs.call(caller, J3, REQUESTS["get"][caller], Refusal(200, rpc_error(-32700, "Nope", None)))
        assert outcome.code == code


async def test_refusal_keeps_its_status_for_every_caller(pairs):
    for caller, agent in PAIRS:
        refusal = web.json_response({"message": "Slow down"}, status=429, headers={"Retry-After": "7"})
        reply = (await pairs.call(caller, agent, hello(caller), refusal)).reply
        assert (reply.status, reply.headers["Retry-After"]) == (429, "7")


def with_message(dialect, **fields):
    message = {key: value for key, value in (HELLO[dialect] | fields).items() if value is not ...}
    return hello(dialect, message=message)


def invalid_params(dialect):
    parts = "content" if dialect == R3 else "parts"
    flag = each("blocking", "blocking", "returnImmediately")[dialect]
    file = each({"file": {"bytes": "A"}}, {"file": {"fileWithBytes": 5}}, {"raw": "é"})[dialect]
    two = each({"data": {}}, {"data": {"data": {}}}, {"data": {}})[dialect] | {"text": "x"}
    yield "message", sending(dialect, {})
    yield "message", hello(dialect, message="hi")
    yield "message.messageId", with_message(dialect, messageId=...)
    yield "message.messageId", with_message(dialect, messageId="")
    yield "message.messageId", with_message(dialect, messageId=5)
    yield "message.role", with_message(dialect, role=...)
    yield "message.role", with_message(dialect, role="assistant")
    yield "message.role", with_message(dialect, role=True)
    yield "message.taskId", with_message(dialect, taskId=["T"])
    yield "message.metadata", with_message(dialect, metadata="x")
    yield "message.extensions[1]", with_message(dialect, extensions=["urn:x", 5])
    for bad in (..., [], "hi"):
        yield f"message.{parts}", with_message(dialect, **{parts: bad})
    for bad in ("hi", {}, {"image": "aGk="}, two):
        yield f"message.{parts}[1]", with_message(dialect, **{parts: [{"text": "ok"}, bad]})
    yield f"message.{parts}[0].text", with_message(dialect, **{parts: [{"text": 5}]})
    field = each("file.bytes", "file.fileWithBytes", "raw")[dialect]
    yield f"message.{parts}[0].{field}", with_message(dialect, **{parts: [file]})
    if dialect in (J3, R3):
        yield f"message.{parts}[0].file", with_message(dialect, **{parts: [{"file": "a.png"}]})
    yield f"configuration.{flag}", hello(dialect, configuration={flag: "yes"})
    for bad in (-1, 1.5, "many", 2**31, True):
        yield "configuration.historyLength", hello(dialect, configuration={"historyLength": bad})


@pytest.mark.parametrize("caller", DIALECTS)
async def test_invalid_params_name_their_field_and_reach_no_agent(pairs, caller):
    status, code = {J3: (200, -32602), R3: (422, -32602), J1: (200, -32602), R1: (400, "INVALID_PARAMS")}[caller]
    for field, request in invalid_params(caller):
        outcome = await pairs.call(caller, J1, request)
        assert (outcome.reply.status, outcome.code, outcome.seen) == (status, code, []), request
        assert f" {field} " in outcome.error["message"]
        assert outcome.details[-1]["fieldViolations"][0]["field"] == field
        assert outcome.reply.reason == "invalid_request"


async def test_role_that_03_cannot_say_is_invalid_params(pairs):
    outcome = await pairs.call(J1, J3, with_message(J1, role="ROLE_UNSPECIFIED"))
    assert (outcome.code, outcome.seen) == (-32602, [])
    assert "message.role" in outcome.error["message"]


async def test_broken_envelope_gets_the_error_of_jsonrpc(pairs):
    good = REQUESTS["get"][J1].body
    for body, code, call_id, named in [
        (b"", -32700, None, "not JSON"),
        (b'{"jsonrpc": "2.0",\n "id": 1,,', -32700, None, "line 2"),
        (b'{"id": NaN}', -32700, None, "NaN"),
        (b'{"id": "\xff"}', -32700, None, "not JSON"),
        ([good], -32600, None, "batch"),
        (good | {"id": {}}, -32600, None, "id must"),
        (good | {"id": True}, -32600, None, "id must"),
        (good | {"jsonrpc": "1.0"}, -32600, CALL_ID, "jsonrpc must"),
        (good | {"method": 5}, -32600, CALL_ID, "method must"),
        (good | {"method": "tasks/send"}, -32601, CALL_ID, '"tasks/send"'),
        (good | {"params": ["T"]}, -32602, CALL_ID, "must be an object"),
        (good | {"params": None}, -32602, CALL_ID, "id is required"),
    ]:
        outcome = await pairs.call(J1, R1, Request("POST", "", body))
        assert (outcome.reply.status, outcome.code, outcome.document["id"], outcome.seen) == (200, code, call_id, [])
        assert named in outcome.error["message"]
    assert (await pairs.call(J1, J1, Request("PUT", "", good))).code == -32600


async def test_broken_rest_request_gets_the_error_of_its_version(pairs):
    for caller, request, status, code in [
        (R1, Request("POST", "/message:send", b"{"), 400, "INVALID_REQUEST"),
        (R3, Request("POST", "/v1/message:send", b"{"), 400, -32700),
        (R1, Request("POST", "/tasks/T:cancel", []), 400, "INVALID_PARAMS"),
        (R3, Request("POST", "/v1/tasks/T/pushNotificationConfigs", []), 422, -32602),
        (R1, Request("POST", "/message:shout", {}), 404, "METHOD_NOT_FOUND"),
        (R3, Request("PUT", "/v1/tasks/T"), 404, -32601),
        (R1, Request("GET", "/tasks/T?historyLength=-1"), 400, "INVALID_PARAMS"),
        (R1, Request("GET", "/tasks?status=DONE"), 400, "INVALID_PARAMS"),
        (R1, Request("GET", "/tasks/T?A2A-Version=2.0"), 400, "VERSION_NOT_SUPPORTED"),
    ]:
        outcome = await pairs.call(caller, J1, request, headers={"A2A-Version": ""})
        assert (outcome.reply.status, outcome.code, outcome.seen) == (status, code, []), request


async def test_unknown_version_is_refused(pairs):
    for caller, code in {J3: -32009, R3: -32009, J1: -32009, R1: "VERSION_NOT_SUPPORTED"}.items():
        for stated in ("2.0", "0.1", "latest"):
            outcome = await pairs.call(caller, J1, hello(caller), headers={"A2A-Version": stated})
            assert (outcome.code, outcome.seen) == (code, [])
            assert f'"{stated}"' in outcome.error["message"]


async def test_malformed_stream_request_of_jsonrpc_03_is_answered_with_an_event(pairs):
    outcome = await pairs.call(J3, J1, method("message/stream", {}))
    assert [event["error"]["code"] for event in outcome.reply.events] == [-32602]


async def test_answer_that_is_not_a2a_is_the_fault_of_the_agent(pairs):
    def task(**fields):
        return {"task": {"id": "T", "status": {"state": "TASK_STATE_COMPLETED"}, **fields}}

    for agent, answer, named in [
        (J1, Refusal(200, {"hello": "world"}), "no JSON-RPC response"),
        (J1, Refusal(200, {"error": {"code": 7, "message": "Nope"}}), "no JSON-RPC response"),
        (J1, web.Response(), "no body"),
        (J1, web.json_response(text="{"), "not JSON"),
        (J1, "done", "must be one of"),
        (J1, {"task": task()["task"], "message": HELLO[J1]}, "must be one of"),
        (J3, {"kind": "status-update", "status": {}}, "must be one of"),
        (R1, web.Response(), "no body"),
        (R1, Refusal(500, ["oops"]), "no A2A error"),
        (R1, Refusal(500, {"detail": "oops"}), "no A2A error"),
        (R1, task(id=""), "id cannot be empty"),
        (R1, task(status={"state": "DONE"}), "status.state"),
        (R1, task(artifacts=[{"parts": [{"text": 5}]}]), "artifacts[0].parts[0].text"),
        (R1, task(artifacts=[{"parts": [{}]}]), "no content"),
        (R1, task(history=[{"messageId": "m", "parts": [{"text": "x"}]}]), "role"),
    ]:
        outcome = await pairs.call(J3, agent, hello(J3), answer)
        assert (outcome.code, outcome.reply.reason) == (-32051, "agent_invalid_response"), answer
        assert named in outcome.error["message"]


async def test_json_beyond_its_limits_is_blamed_on_whoever_sent_it(pairs):
    deep = {}
    for _ in range(200):
        deep = {"a": deep}
    for caller in DIALECTS:
        outcome = await pairs.call(caller, J1, hello(caller, metadata=deep))
        assert (outcome.reply.status, outcome.reply.reason, outcome.seen) == (413, "too_large", [])
        outcome = await pairs.call(caller, J1, hello(caller), {"message": HELLO[J1] | {"metadata": deep}})
        assert outcome.reply.reason == "agent_invalid_response"
        assert "limits.max_json_depth" in outcome.error["message"]
