"""What agents built with frameworks get wrong, and what the gateway does about it."""

import pytest
from aiohttp import web

from tests.sockets import http_answer
from tests.support import card_for, rpc_error
from tests.upstream.wire import J1, J3, R1, R3, each, in_turn


@each("caller")
@each("theirs", J3, J1)
async def test_send_that_should_wait_is_polled_until_the_task_ends(gateway, make_agent, caller, theirs):
    agent = await make_agent(theirs.name)
    later = theirs.bare_task("working"), theirs.bare_task(artifacts=[theirs.artifact("late")])
    agent.answer = in_turn(*map(theirs.answer, (theirs.task("submitted"), *later)))
    params = {"configuration": {"blocking": True}} if caller.is_03 else {}
    reply = await caller.call(gateway, agent, "send", params, {"Authorization": "Bearer mine"})
    assert caller.result(reply) == caller.task(artifacts=[caller.artifact("late")])
    methods = ["message/send", "tasks/get", "tasks/get"] if theirs.is_03 else ["SendMessage", "GetTask", "GetTask"]
    assert [seen.json["method"] for seen in agent.calls] == methods
    assert {seen.headers["Authorization"] for seen in agent.calls} == {"Bearer mine"}


async def test_polling_ends_when_the_task_needs_input_and_keeps_tenant_and_history_length(gateway, agent):
    agent.answer = in_turn(J1.answer(J1.task("working")), J1.answer(J1.bare_task("input-required")))
    reply = await J1.call(gateway, agent, "send", {"tenant": "acme", "configuration": {"historyLength": 2}})
    assert J1.result(reply) == J1.task("input-required")
    assert agent.calls[1].json["params"] == {"id": "T", "tenant": "acme", "historyLength": 2}


@pytest.mark.parametrize("failure", [rpc_error(-32603), rpc_error(-32601), {"result": {"id": 3}}, None])
async def test_failed_poll_gives_the_last_task_seen(gateway, agent, failure):
    agent.answer = in_turn(J1.answer(J1.task("submitted")), J1.answer(J1.bare_task("working")), failure)
    assert (await gateway.send(agent)).json == R1.task("working")


async def test_polling_backs_off_and_gives_the_last_task_when_time_runs_out(make_gateway, agent):
    gateway = await make_gateway(limits={"call_timeout_seconds": 1})
    agent.answer = lambda seen: J1.answer((J1.bare_task if seen.json["method"] == "GetTask" else J1.task)("working"))
    assert (await gateway.send(agent)).json == R1.task("working")
    assert len(agent.calls) < 12


@pytest.mark.parametrize(
    ("caller", "wish"), [(J1, {"returnImmediately": True}), (J3, {"blocking": False}), (R3, {"blocking": False})]
)
async def test_send_that_should_not_wait_is_not_polled(gateway, agent, caller, wish):
    agent.answer = J1.answer(J1.task("submitted"))
    assert caller.result(await caller.call(gateway, agent, "send", {"configuration": wish})) == caller.task("submitted")
    assert len(agent.calls) == 1


@each("caller")
async def test_timestamp_with_no_zone_is_dropped_and_reported(gateway, agent, caller):
    status = {"state": "TASK_STATE_COMPLETED", "timestamp": "2030-01-02T06:36:19.235737"}
    for operation, answer in (("send", J1.answer), ("stream", J1.stream)):
        agent.answer = answer(J1.task(status=status))
        reply = await caller.call(gateway, agent, operation)
        assert b"2030" not in reply.body
        assert caller.state("completed").encode() in reply.body
        assert "timestamp" in reply.headers["A2A-Gateway-Dropped"]
    assert gateway.metric("dropped_fields_total") == 2


@each("caller")
async def test_append_is_cleared_on_the_first_chunk_of_an_artifact_only(gateway, agent, caller):
    chunks = [J1.chunk("x", name, append=True) for name in ("held", "new", "new")]
    agent.answer = J1.stream(J1.task("working", artifacts=[J1.artifact("x", "held")]), *chunks, J1.status("completed"))
    events = caller.events(await caller.call(gateway, agent, "stream"))[1:-1]
    assert [event.get("artifactUpdate", event).get("append", False) for event in events] == [True, False, True]


async def test_append_stays_for_a_subscriber_that_may_hold_the_start(gateway, make_agent):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = J3.stream(J3.chunk(append=True), J3.status("completed", final=True))
    assert J3.events(await J3.call(gateway, agent, "subscribe"))[0] == J3.chunk(append=True)


async def test_append_is_never_wrongly_cleared_among_thousands_of_artifacts(gateway, agent):
    names = [f"a{number}" for number in range(2000)]
    appended = [J1.chunk("more", name, append=True) for name in (names[0], names[-1])]
    starts = [J1.chunk("x", name) for name in names]
    agent.answer = J1.stream(J1.task("working"), *starts, *appended, J1.status("completed"))
    assert (await gateway.stream(agent)).events[-3:-1] == appended


async def test_card_is_served_with_the_fields_that_libraries_require(gateway, agent):
    del agent.card["description"]
    agent.card["skills"] = [{"id": "s", "name": "S"}]
    card = (await gateway.card(agent)).json
    modes = {"inputModes": ["text/plain"], "outputModes": ["text/plain"]}
    assert card["description"] == ""
    assert card["skills"] == [{"id": "s", "name": "S", "description": "", "tags": [], **modes}]


@pytest.mark.parametrize(("headers", "left"), [({"X-Key": "secret"}, []), ({"X-Other": "secret"}, [{"key": []}])])
async def test_security_that_configured_credentials_meet_is_left_out(make_gateway, agent, headers, left):
    schemes = {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}
    agent.card = card_for(agent.url, "jsonrpc-0.3", securitySchemes=schemes, security=[{"key": []}])
    gateway = await make_gateway(agents={"billing": {"url": agent.url, "headers": headers}})
    card = (await gateway.card("billing")).json
    assert card.get("security", []) == left
    assert len(card.get("securityRequirements", [])) == len(left)


@pytest.mark.parametrize(("status", "connections"), [("500 Internal Server Error", 2), ("501 Not Implemented", 1)])
async def test_connection_is_not_reused_after_a_500(gateway, raw, status, connections):
    assert (await raw.answers(gateway.send(raw), http_answer(b"oops", status))).reason == "agent_invalid_response"
    assert (await raw.answers(gateway.send(raw), http_answer(R1.task()))).json == R1.task()
    assert len(raw.peers) == connections


@pytest.mark.parametrize(("length", "kept"), [(0, []), (1, ["b"]), (2, ["a", "b"])])
async def test_history_is_cut_for_an_agent_that_ignores_its_length(gateway, make_agent, length, kept):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = J3.answer(J3.bare_task(history=[J3.bare_message("a"), J3.bare_message("b")]))
    task = J1.result(await J1.call(gateway, agent, "get", {"historyLength": length}))
    assert task.get("history", []) == [J1.bare_message(text) for text in kept]


async def test_operation_without_a_route_on_a_working_agent_is_unsupported(gateway, make_agent):
    agent = await make_agent("rest-0.3")
    not_found = {"message": "Task not found"}
    agent.answer = lambda seen: web.json_response(not_found, status=404) if seen.method == "GET" else None
    reply = await J1.call(gateway, agent, "stream")
    assert (reply.reason, reply.events[0]["error"]["code"]) == ("unsupported_operation", -32004)
