"""The gRPC listener: naming the agent, admission, errors and metadata."""

import pytest
from a2a.types import a2a_pb2
from aiohttp import web

from gateway.config.errors import ConfigError
from gateway.config.settings import Settings
from tests.grpc_binding.rigs import G1, G3, PATHS, REPLY, WORKING, Failure, outcome_of, working
from tests.support import MESSAGE, closed_port, rpc_error, rpc_result, sse

SEND = {"message": MESSAGE}
ERRORS = [
    (-32001, "NOT_FOUND", "TASK_NOT_FOUND", "TaskNotFoundError"),
    (-32002, "FAILED_PRECONDITION", "TASK_NOT_CANCELABLE", "TaskNotCancelableError"),
    (-32003, "FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED", "PushNotificationNotSupportedError"),
    (-32004, "FAILED_PRECONDITION", "UNSUPPORTED_OPERATION", "UnsupportedOperationError"),
    (-32005, "INVALID_ARGUMENT", "CONTENT_TYPE_NOT_SUPPORTED", "ContentTypeNotSupportedError"),
    (-32006, "INTERNAL", "INVALID_AGENT_RESPONSE", "InvalidAgentResponseError"),
    (-32008, "FAILED_PRECONDITION", "EXTENSION_SUPPORT_REQUIRED", "ExtensionSupportRequiredError"),
    (-32602, "INVALID_ARGUMENT", "INVALID_PARAMS", "InvalidParamsError"),
    (-32603, "INTERNAL", "INTERNAL_ERROR", "InternalError"),
]


async def test_errors_of_an_http_agent_keep_their_types(caller, agent):
    for code, status, reason, class_name in ERRORS:
        agent.answer = rpc_error(code, "No.")
        new = await caller.call(agent, "CancelTask", {"id": "T"})
        assert (new.code, new.text, new.details[0]["reason"], new.reason) == (status, "No.", reason, None)
        old = await caller.call(agent, "CancelTask", {"name": "tasks/T"}, G3)
        # The Go client of 0.3 would take FAILED_PRECONDITION for "not cancelable".
        status = "UNIMPLEMENTED" if code in (-32003, -32004) else status
        assert (old.code, old.text) == (status, f"{class_name}: No.")


@pytest.mark.parametrize(("code", "status"), [("ALREADY_EXISTS", 409), ("UNKNOWN", 500), ("DATA_LOSS", 500)])
async def test_status_with_no_type_in_a2a_is_kept(caller, grpc_agent, code, status):
    grpc_agent.answer = Failure(code, "No.")
    outcome = await caller.send(grpc_agent)
    assert (outcome.code, outcome.text, outcome.reason) == (code, "No.", None)
    assert (await caller.gateway.send(grpc_agent)).status == status


async def test_agent_that_ends_a_call_with_no_message_is_at_fault(caller, grpc_agent):
    grpc_agent.answer = []
    assert (await caller.send(grpc_agent)).reason == "agent_invalid_response"


@pytest.mark.parametrize(("sent", "arrives"), [("AP/+", "AP/+"), ("V0ZsYQ==", "WFla")], ids=["bytes", "base64 text"])
async def test_python_caller_of_03_may_send_bytes_that_are_no_base64(caller, agent, sent, arrives):
    agent.answer = rpc_result(REPLY)
    message = {"messageId": "m", "role": "ROLE_USER", "content": [{"file": {"fileWithBytes": sent}}]}
    await caller.send(agent, message, dialect=G3)
    assert agent.calls[0].json["params"]["message"]["parts"] == [{"raw": arrives}]


async def test_errors_of_a_grpc_agent_keep_their_types(gateway, make_grpc_agent):
    new, old = await make_grpc_agent(G1), await make_grpc_agent(G3)
    for code, status, reason, class_name in ERRORS:
        new.answer, old.answer = Failure(status, "No.", reason), Failure(status, f"{class_name}: No.")
        for agent in (new, old):
            error = (await gateway.rpc(agent, "CancelTask", {"id": "T"})).json["error"]
            assert (error["code"], error["message"]) == (code, "No.")


@pytest.mark.parametrize(
    ("status", "http_status"), [("UNAUTHENTICATED", 401), ("PERMISSION_DENIED", 403), ("RESOURCE_EXHAUSTED", 429)]
)
async def test_refusal_keeps_its_status(caller, grpc_agent, status, http_status):
    grpc_agent.answer = Failure(status, "Not you.")
    assert (await caller.gateway.send(grpc_agent)).status == http_status
    assert (await caller.send(grpc_agent))[:2] == (status, "Not you.")


async def test_error_after_events_ends_the_stream(caller, grpc_agent):
    grpc_agent.answer = [WORKING, Failure("INTERNAL", "Broke.", "INTERNAL_ERROR")]
    assert (await caller.stream(grpc_agent))[:3] == ("INTERNAL", "Broke.", [WORKING])
    grpc_agent.answer = [WORKING]
    cut = await caller.stream(grpc_agent)
    assert (cut.code, cut.reason, cut.results) == ("UNAVAILABLE", "stream_interrupted", [WORKING])


async def test_event_that_protobuf_cannot_hold_ends_the_stream_after_the_others(caller, agent):
    odd = {"task": WORKING["task"] | {"metadata": {"n": 2**53 + 1}}}
    agent.answer = lambda seen: sse(rpc_result(WORKING), rpc_result(odd))
    outcome = await caller.stream(agent)
    assert (outcome.results, outcome.reason) == ([WORKING], "agent_invalid_response")


async def test_long_error_is_cut_and_keeps_its_type(caller, agent):
    agent.answer = rpc_error(-32001, "ü" * 50_000)
    outcome = await caller.call(agent, "GetTask", {"id": "T"})
    assert (outcome.code, outcome.text, outcome.details[0]["reason"]) == ("NOT_FOUND", "ü" * 450, "TASK_NOT_FOUND")


async def test_long_headers_of_an_agent_do_not_fail_its_answer(caller, agent):
    headers = {f"X-Note-{number}": "n" * 7000 for number in range(3)} | {"A2A-Extensions": "urn:b"}
    agent.answer = lambda seen: web.json_response(rpc_result(REPLY), headers=headers)
    outcome = await caller.send(agent)
    assert (outcome.result, outcome.headers["a2a-extensions"]) == (REPLY, "urn:b")
    assert "header:x-note-0" in outcome.trailers["a2a-gateway-dropped"]
    agent.answer = lambda seen: web.json_response(rpc_error(-32001, "No."), headers=headers)
    assert (await caller.send(agent))[:2] == ("NOT_FOUND", "No.")


async def test_reason_of_the_gateway_is_in_the_trailers(caller):
    outcome = await caller.send(f"127.0.0.1:{closed_port()}")
    assert (outcome.code, outcome.reason) == ("UNAVAILABLE", "connect_failed")
    assert (outcome.details[0]["reason"], outcome.details[0]["domain"]) == ("CONNECT_FAILED", "a2a-gateway")
    assert outcome.text.startswith("connect_failed: ")


async def test_agent_is_named_by_metadata_then_tenant_then_the_setting(make_caller, make_grpc_agent):
    first, second = await make_grpc_agent(), await make_grpc_agent()
    caller = await make_caller(agents={"usual": {"url": first.front.url}}, grpc_agent="usual")
    await caller.call(None, "SendMessage", SEND)
    await caller.call(None, "SendMessage", SEND | {"tenant": second.name})
    await caller.call(second, "SendMessage", SEND | {"tenant": "its-own"})
    assert [call.json for call in first.calls] == [SEND]
    assert [call.json for call in second.calls] == [SEND, SEND | {"tenant": "its-own"}]
    assert not any(key.startswith("a2a-gateway") for key in second.calls[1].metadata)


async def test_agent_gets_the_tenant_of_its_own_card(caller, grpc_agent):
    grpc_agent.declare(f"127.0.0.1:{grpc_agent.port}", tenant="acme")
    await caller.call(None, "SendMessage", SEND | {"tenant": grpc_agent.name})
    assert grpc_agent.calls[0].json == SEND | {"tenant": "acme"}


async def test_call_that_names_no_agent_is_told_how_to(caller):
    for outcome in (await caller.send(None), await caller.call(None, "GetTask", {"name": "tasks/T"}, G3)):
        assert (outcome.code, outcome.reason) == ("INVALID_ARGUMENT", "invalid_address")
        assert "grpc_agent" in outcome.text


async def test_bytes_that_are_no_message_are_refused(caller, grpc_agent):
    for agent in (None, grpc_agent):
        outcome = await caller.call(agent, "SendMessage", b"\x0a\xff")
        assert (outcome.code, outcome.reason, grpc_agent.calls) == ("INVALID_ARGUMENT", "invalid_request", [])


async def test_caller_that_sends_no_message_is_refused(make_caller):
    caller = await make_caller(limits={"caller_timeout_seconds": 0.5})
    outcome = await outcome_of(caller.channel.stream_stream(PATHS[G1] + "SendStreamingMessage")())
    assert (outcome.reason, "No whole message arrived" in outcome.text) == ("invalid_request", True)


async def test_served_card_lists_grpc_last_and_03_for_the_default_agent_only(make_caller, agent, grpc_agent):
    settings = {"agents": {"usual": {"url": agent.url}}, "grpc_agent": "usual"}
    gateway = (await make_caller(grpc_public_address="grpc.example:443", **settings)).gateway
    usual, other = (await gateway.card("usual")).json, (await gateway.card(grpc_agent)).json
    ours = {"url": "grpc.example:443", "protocolBinding": "GRPC"}
    assert usual["supportedInterfaces"][4:] == [
        ours | {"protocolVersion": "0.3"},
        ours | {"protocolVersion": "1.0", "tenant": "usual"},
    ]
    assert usual["additionalInterfaces"][2:] == [{"url": "grpc.example:443", "transport": "GRPC"}]
    assert other["supportedInterfaces"][4:] == [ours | {"protocolVersion": "1.0", "tenant": grpc_agent.name}]
    assert other["additionalInterfaces"][2:] == []


async def test_key_scope_and_rate_are_checked_and_the_key_stays_here(make_caller, grpc_agent):
    planner = {"key": "key-of-the-planner", "agents": [grpc_agent.name], "rate_limit": "1/minute"}
    caller, key = await make_caller(callers={"planner": planner}), [("a2a-gateway-key", planner["key"])]
    outcomes = [
        await caller.send(grpc_agent),
        await caller.send(grpc_agent, metadata=[("a2a-gateway-key", "wrong")]),
        await caller.send(f"127.0.0.1:{closed_port()}", metadata=key),
        await caller.send(grpc_agent, metadata=key),
        await caller.send(grpc_agent, metadata=key),
    ]
    assert [(outcome.code, outcome.reason) for outcome in outcomes] == [
        ("UNAUTHENTICATED", "unauthenticated"),
        ("UNAUTHENTICATED", "unauthenticated"),
        ("PERMISSION_DENIED", "forbidden"),
        ("OK", None),
        ("RESOURCE_EXHAUSTED", "rate_limited"),
    ]
    assert int(outcomes[-1].trailers["retry-after"]) > 0
    (call,) = grpc_agent.calls
    assert planner["key"] not in str(call.metadata)


async def test_body_and_value_limits_hold_both_ways(make_caller, grpc_agent):
    caller = await make_caller(limits={"max_body_bytes": 10_000, "max_json_values": 100})

    def holding(part):
        return MESSAGE | {"parts": [part]}

    assert (await caller.send(grpc_agent, holding({"data": [1] * 90}))).code == "OK"
    for message in (holding({"text": "x" * 10_000}), holding({"data": [1] * 101})):
        outcome = await caller.send(grpc_agent, message)
        assert (outcome.code, outcome.reason) == ("RESOURCE_EXHAUSTED", "too_large")
        grpc_agent.answer = {"message": message}
        outcome = await caller.send(grpc_agent)
        assert (outcome.reason, "limits.max_" in outcome.text) == ("agent_invalid_response", True)
    assert (await caller.send(grpc_agent, holding({"text": "x" * 100_000}))).code == "RESOURCE_EXHAUSTED"
    assert len(grpc_agent.calls) == 3


async def test_message_beyond_the_default_of_grpc_passes(caller, grpc_agent):
    message = a2a_pb2.Message(message_id="m", role="ROLE_USER", parts=[{"text": "x" * (5 << 20)}])
    grpc_agent.answer = a2a_pb2.SendMessageResponse(message=message).SerializeToString()
    outcome = await caller.call(
        grpc_agent, "SendMessage", a2a_pb2.SendMessageRequest(message=message).SerializeToString()
    )
    assert len(outcome.result["message"]["parts"][0]["text"]) == 5 << 20
    assert outcome.result == grpc_agent.calls[0].json


async def test_call_over_the_limit_of_calls_is_refused(make_caller, grpc_agent):
    caller, grpc_agent.answer = await make_caller(limits={"max_calls": 1}), working
    await (held := caller.start(grpc_agent, "SendStreamingMessage", SEND)).read()
    outcome = await caller.send(grpc_agent)
    assert (outcome.code, outcome.reason, len(grpc_agent.calls)) == ("UNAVAILABLE", "overloaded", 1)
    held.cancel()


async def test_call_that_comes_back_is_a_loop(caller, grpc_agent):
    await caller.send(grpc_agent)
    outcome = await caller.send(grpc_agent, metadata=[("via", grpc_agent.calls[0].metadata["via"])])
    assert (outcome.reason, len(grpc_agent.calls)) == ("loop_detected", 1)


async def test_card_that_names_the_listener_is_blocked(caller, grpc_agent):
    grpc_agent.declare(f"127.0.0.1:{caller.port}")
    outcome = await caller.send(grpc_agent)
    assert (outcome.reason, "this gateway itself" in outcome.text) == ("blocked", True)


async def test_extensions_are_renamed_and_other_metadata_passes(caller, make_grpc_agent):
    agent = await make_grpc_agent(G3)

    async def answer(seen):
        seen.context.set_trailing_metadata([("x-a2a-extensions", "urn:b"), ("cost-bin", b"\xff")])
        return {"message": {"messageId": "r", "role": "ROLE_AGENT", "content": [{"text": "done"}]}}

    agent.answer = answer
    outcome = await caller.send(agent, metadata=[("a2a-extensions", "urn:a"), ("trace-bin", b"\0\xff")])
    seen = agent.calls[0].metadata
    assert (seen["x-a2a-extensions"], seen["trace-bin"], "a2a-extensions" in seen) == ("urn:a", b"\0\xff", False)
    assert outcome.headers == {"a2a-extensions": "urn:b", "cost-bin": b"\xff"}


async def test_stream_begins_with_the_metadata_of_the_agent(caller, grpc_agent):
    async def answer(seen):
        await seen.context.send_initial_metadata([("a2a-extensions", "urn:b")])
        yield REPLY

    grpc_agent.answer = answer
    assert (await caller.stream(grpc_agent)).headers == {"a2a-extensions": "urn:b"}
    assert (await caller.gateway.stream(grpc_agent)).headers["A2A-Extensions"] == "urn:b"


def test_listener_beyond_loopback_needs_callers():
    assert str(Settings.model_validate({"grpc_listen": "0.0.0.0:50051"}).exposed_listener) == "0.0.0.0:50051"
    for guard in ({"allow_anonymous": True}, {"callers": {"planner": {"key": "key-of-the-planner"}}}):
        assert Settings.model_validate({"grpc_listen": "0.0.0.0:50051"} | guard).exposed_listener is None


async def test_port_in_use_is_a_config_error(caller, make_gateway):
    with pytest.raises(ConfigError, match="choose another address with --grpc-listen"):
        await make_gateway(grpc_listen=f"127.0.0.1:{caller.port}")


async def test_tenant_in_a_returned_push_config_cannot_name_another_agent(caller, agent):
    config = {"id": "P", "taskId": "T", "url": "https://hooks.example/"}
    agent.answer = rpc_result({"configs": [config | {"tenant": "acme"}]})
    listed = await caller.call(None, "ListTaskPushNotificationConfigs", {"taskId": "T", "tenant": agent.name})
    assert listed.result == {"configs": [config]}
    by_metadata = await caller.call(agent, "ListTaskPushNotificationConfigs", {"taskId": "T"})
    assert by_metadata.result == {"configs": [config | {"tenant": "acme"}]}


async def test_push_config_takes_the_grpc_interface_that_has_the_callers_version(gateway, grpc_agent):
    interface = {"url": f"http://127.0.0.1:{closed_port()}/", "protocolBinding": "JSONRPC", "protocolVersion": "0.3"}
    grpc_agent.front.card["supportedInterfaces"].insert(0, interface)
    grpc_agent.answer = REPLY
    params = SEND | {"configuration": {"taskPushNotificationConfig": {"url": "https://hooks.example/"}}}
    assert (await gateway.post(gateway.base(grpc_agent) + "/message:send", params)).json == REPLY


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"listen": "127.0.0.1:8080", "grpc_listen": "127.0.0.1:8080"}, "are the same address"),
        ({"agents": {"a.example": {"endpoint": "grpcs://a.example:443"}}}, "needs dialect"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_their_cause(given, said):
    with pytest.raises(ValueError, match=said):
        Settings.model_validate(given)
