"""Between dialects that share a schema, what arrives equals what was sent, but for the repairs that the docs list."""

import json

import pytest
from aiohttp import web

from tests.support import rpc_error
from tests.translation.generated import AGREEING, Generator
from tests.translation.pairs import CALL_ID, J1, J3, PAIRS, R1, R3, Events, Refusal, Request, enveloped, method, sending
from tests.translation.samples import CONFIG, DONE, HELLO, REPLY, REQUESTS, RESULTS, STARTED, TASK, hello


@pytest.fixture
async def pairs(make_pairs):
    return await make_pairs(push="direct", rest03_bytes="single")


def text(value):
    """To Python, 1 equals 1.0 and True."""
    return json.dumps(value, sort_keys=True, indent=1)


@pytest.mark.parametrize(("caller", "agent"), AGREEING)
async def test_generated_payloads_arrive_as_they_were_sent(pairs, caller, agent):
    for number in range(120):
        make = Generator(seed := f"{caller} {agent} {number}", agent)
        params, reply = make.send_params(), make.reply()
        outcome = await pairs.call(caller, agent, sending(caller, params), reply)
        assert (text(outcome.params), text(outcome.result), outcome.dropped) == (text(params), text(reply), set()), seed

        task = make.task()
        outcome = await pairs.call(caller, agent, REQUESTS["get"][caller], task)
        assert (text(outcome.result), outcome.dropped) == (text(task), set()), seed

        params, events = make.send_params(), make.events()
        outcome = await pairs.call(caller, agent, sending(caller, params, stream=True), Events(events))
        assert (text(outcome.params), text(outcome.result)) == (text(params), text(events)), seed
        assert not outcome.dropped, seed


@pytest.mark.parametrize("operation", RESULTS)
async def test_each_operation_passes_unchanged(pairs, operation):
    requests, results = REQUESTS[operation], RESULTS[operation]
    for caller, agent in AGREEING:
        outcome = await pairs.call(caller, agent, requests[caller], results[agent])
        assert outcome.received == requests[agent], (caller, agent)
        assert (outcome.result or None) == (results[agent] or None), (caller, agent)


@pytest.mark.parametrize(
    "result", [None, "done", 7, [], ["a"], {}, {"kind": "note", "status": {}}, {"status": "indexing"}], ids=str
)
async def test_result_of_any_shape_is_passed_on(pairs, result):
    for dialect in (J3, J1):
        assert (await pairs.call(dialect, dialect, hello(dialect), result)).result == result
        streamed = await pairs.call(dialect, dialect, hello(dialect, stream=True), Events([STARTED[dialect], result]))
        assert streamed.result == [STARTED[dialect], result]


@pytest.mark.parametrize("params", [{"params": None}, {"params": ["T"]}, {"params": {"id": 7}}, {}], ids=str)
async def test_params_of_any_shape_are_for_the_agent_to_judge(pairs, params):
    request = Request("POST", "", {"jsonrpc": "2.0", "id": CALL_ID, "method": "GetTask", **params})
    refusal = rpc_error(-32602, "In my own words", CALL_ID)
    outcome = await pairs.call(J1, J1, request, Refusal(200, refusal))
    assert (outcome.received, outcome.document) == (request, refusal)


@pytest.mark.parametrize("task_id", ["..", ".", "", None, 7, ["../x"]], ids=str)
async def test_caller_never_chooses_a_path(pairs, task_id):
    outcome = await pairs.call(J1, R1, method("CancelTask", {"id": task_id}))
    assert (outcome.code, outcome.seen) == (-32602, [])
    if task_id:
        outcome = await pairs.call(J1, R1, method("SendMessage", {"message": HELLO[J1], "tenant": task_id}))
        assert (outcome.code, outcome.seen) == (-32602, [])


async def test_limits_and_envelopes_are_still_ours_to_judge(pairs):
    for request, code in [
        (method("GetTask", {"id": "x" * 4097}), -32602),
        (Request("POST", "", b"{"), -32700),
        (Request("POST", "", {"id": 1, "method": "GetTask"}), -32600),
    ]:
        outcome = await pairs.call(J1, J1, request)
        assert (outcome.code, outcome.seen) == (code, [])
    outcome = await pairs.call(R1, R1, Request("POST", "/notes:list", {}))
    assert (outcome.reply.status, outcome.seen) == (404, [])


async def test_tenant_of_the_card_replaces_that_of_an_invalid_request(pairs):
    for agent in (J1, R1):
        pairs.agents[agent].card["supportedInterfaces"][0]["tenant"] = "acme"
        for caller in (J1, R1):
            outcome = await pairs.call(caller, agent, sending(caller, {"message": 1, "tenant": "other"}), REPLY[agent])
            assert "acme" in str(outcome.received)
            assert "other" not in str(outcome.received)


async def test_error_of_the_same_dialect_is_passed_on_whole(pairs):
    error = {"code": -32001, "message": "Gone", "data": [1, 2], "retry": False}
    for dialect in (J3, J1):
        refusal = Refusal(200, {"jsonrpc": "2.0", "id": CALL_ID, "error": error})
        assert (await pairs.call(dialect, dialect, hello(dialect), refusal)).error == error
    refusal = Refusal(412, {"error": {"code": 412, "status": "ABORTED", "message": "Stale"}, "trace": "t1"})
    outcome = await pairs.call(R1, R1, hello(R1), refusal)
    assert (outcome.reply.status, outcome.document) == refusal


# Repairs


def status_at(timestamp):
    return {"id": "T", "status": {"state": "TASK_STATE_COMPLETED", **({"timestamp": timestamp} if timestamp else {})}}


def holding(*parts, **fields):
    return {"id": "T", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"parts": list(parts)}], **fields}


BARE_03 = {"id": "T", "status": {"state": "completed"}}
REPAIRS = {
    "wrapper": (J1, status_at(""), {"task": status_at("")}),
    "kind": (J3, BARE_03, {"kind": "task", **BARE_03}),
    "wrapper in place of kind": (J3, {"task": BARE_03}, {"kind": "task", **BARE_03}),
    "state of 1.0": (J3, {"kind": "task", **status_at("")}, {"kind": "task", **BARE_03}),
    "state of 0.3": (R1, {"kind": "task", **BARE_03}, {"task": status_at("")}),
    "file of 0.3": (
        J1,
        {"task": holding({"kind": "file", "file": {"uri": "u", "name": "n"}, "x": 1}, kind="task")},
        {"task": holding({"url": "u", "filename": "n", "x": 1})},
    ),
    "file among nulls": (
        R1,
        {"task": holding({"kind": "file", "data": None, "file": {"uri": "u"}})},
        {"task": holding({"url": "u"})},
    ),
    "file of 1.0": (
        R3,
        {"task": holding({"raw": "WFla", "mediaType": "a/b"})},
        {"task": holding({"file": {"fileWithBytes": "WFla", "mimeType": "a/b"}})},
    ),
    "data of 1.0": (R3, {"task": holding({"data": {"a": 1}})}, {"task": holding({"data": {"data": {"a": 1}}})}),
    "content": (R1, {"message": HELLO[R3]}, {"message": HELLO[R1]}),
    "time with a space": (
        J1,
        {"task": status_at("2030-01-02 03:04:05+01:00")},
        {"task": status_at("2030-01-02T02:04:05Z")},
    ),
}


@pytest.mark.parametrize(("dialect", "sent", "arrives"), REPAIRS.values(), ids=REPAIRS)
async def test_repair_loses_nothing(pairs, dialect, sent, arrives):
    outcome = await pairs.call(dialect, dialect, hello(dialect), sent)
    assert (outcome.result, outcome.dropped) == (arrives, set())


async def test_timestamp_with_no_zone_is_dropped_only_toward_a_proto_schema(pairs):
    outcome = await pairs.call(J1, R1, REQUESTS["get"][J1], status_at("2030-01-02T03:04:05"))
    assert (outcome.result, outcome.dropped) == (status_at(""), {"TaskStatus.timestamp"})
    offset = status_at("2030-01-02T03:04:05+02:00")
    assert (await pairs.call(J1, R1, REQUESTS["get"][J1], offset)).result == offset
    task = {"kind": "task", "id": "T", "status": {"state": "completed", "timestamp": "2030-01-02T03:04:05"}}
    assert (await pairs.call(J3, J3, REQUESTS["get"][J3], task)).result == task


async def test_final_flag_does_not_reach_a_caller_of_10(pairs):
    sent = {"kind": "status-update", **DONE[J1]["statusUpdate"], "final": True}
    assert (await pairs.call(J1, J1, hello(J1, stream=True), Events([sent]))).result == [DONE[J1]]


async def test_history_is_cut_only_for_an_agent_of_02(pairs):
    task, request = TASK[J3] | {"history": [HELLO[J3]] * 3}, method("tasks/get", {"id": "T", "historyLength": 1})
    assert (await pairs.call(J3, J3, request, task)).result == task
    pairs.agents[J3].card["protocolVersion"] = "0.2.6"
    await pairs.gateway.request("DELETE", pairs.gateway.base(pairs.agents[J3]) + "/resolution")
    assert (await pairs.call(J3, J3, request, task)).result == task | {"history": [HELLO[J3]]}


# Methods that A2A does not define


@pytest.mark.parametrize("dialect", [J3, J1])
async def test_method_of_an_extension_is_passed_on(pairs, dialect):
    request, page = method("calendar.slots", ["monday", {"n": 2**70}]), {"status": {}, "slots": [9, 10]}
    outcome = await pairs.call(dialect, dialect, request, page)
    assert (outcome.received, outcome.document) == (request, enveloped(dialect, page))
    assert (await pairs.call(dialect, dialect, request, Events([1, page]))).result == [1, page]
    refusal = rpc_error(-32601, "No calendar here", CALL_ID)
    outcome = await pairs.call(dialect, dialect, request, Refusal(200, refusal))
    assert (outcome.document, len(pairs.agents[dialect].calls)) == (refusal, 3)
    assert pairs.gateway.metric("requests_total", operation="unknown", outcome="ok") == 2


async def test_method_of_an_extension_is_never_translated(pairs):
    for caller, agent in PAIRS:
        if caller in (J3, J1) and caller != agent:
            outcome = await pairs.call(caller, agent, method("calendar.slots", {}))
            assert (outcome.code, outcome.reply.reason, outcome.seen) == (-32601, "invalid_request", [])


async def test_method_of_an_extension_finds_the_jsonrpc_interface(gateway, make_agent):
    agent = await make_agent("rest-1.0")
    interface = {"url": f"{agent.url}/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    agent.card["supportedInterfaces"].append(interface)
    agent.pages["/rpc"] = lambda seen: web.json_response({"jsonrpc": "2.0", "id": 1, "result": seen.json["method"]})
    reply = await gateway.rpc(agent, "calendar.slots", {}, headers={"A2A-Version": "1.0"})
    assert reply.json["result"] == "calendar.slots"


async def test_task_lists_of_03_are_guarded_like_those_of_10(make_gateway, make_agent):
    gateway = await make_gateway(allow_anonymous=True)
    by_rpc, by_rest = await make_agent(J3), await make_agent(R3)
    assert (await gateway.rpc(by_rpc, "tasks/list", {})).reason == "forbidden"
    assert (await gateway.get(gateway.base(by_rest) + "/v1/tasks")).reason == "forbidden"
    assert by_rpc.calls == by_rest.calls == []


async def test_bare_push_config_gets_its_wrapper_unless_the_agent_refuses_that(pairs):
    bare = Request("POST", "/v1/tasks/T/pushNotificationConfigs", CONFIG[R3])
    assert (await pairs.call(R3, R3, bare, CONFIG[R3])).received == REQUESTS["push_set"][R3]
    refusal = Refusal(400, {"code": -32602, "message": "pushNotificationConfig is required"})
    outcome = await pairs.call(R3, R3, bare, refusal, CONFIG[R3])
    assert (outcome.seen[1].json, outcome.result) == (CONFIG[R3], CONFIG[R3])
    assert len((await pairs.call(R3, R3, REQUESTS["push_set"][R3], refusal)).seen) == 1
