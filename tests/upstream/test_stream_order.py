"""A stream's events come in the order, and with the flags, that the caller's version promises."""

import asyncio

import pytest
from aiohttp import web

from tests.sockets import frame
from tests.support import eventually, rpc_error, sse
from tests.upstream.wire import J1, J3, R1, R3, each, in_turn


@pytest.fixture
def relayed(gateway, make_agent):
    async def relay(caller, theirs, *events, operation="stream"):
        agent = await make_agent(theirs.name)
        agent.answer = theirs.stream(*events)
        return caller.events(await caller.call(gateway, agent, operation))

    return relay


@each("caller", J3, R3)
@pytest.mark.parametrize("state", ["completed", "failed", "rejected", "input-required", "auth-required"])
async def test_final_is_derived_from_the_state_for_03_callers(relayed, caller, state):
    events = await relayed(caller, J1, J1.task("submitted"), J1.status("working"), J1.status(state))
    assert events == [caller.task("submitted"), caller.status("working"), caller.status(state, final=True)]


async def test_final_is_set_where_a_03_agent_leaves_it_off(relayed):
    events = await relayed(R3, J3, J3.task("working"), J3.status("input-required", final=False))
    assert events[-1] == R3.status("input-required", final=True)


async def test_final_never_reaches_a_10_caller(relayed):
    events = await relayed(J1, J3, J3.task("working"), J3.status("completed", final=True))
    assert events == [J1.task("working"), J1.status("completed")]


@each("caller", J3, R3)
async def test_late_task_becomes_updates_for_03_callers(relayed, caller):
    events = await relayed(caller, R1, R1.task("working"), R1.task("completed", artifacts=[R1.artifact("all")]))
    assert events == [caller.task("working"), caller.chunk("all"), caller.status("completed", final=True)]


async def test_late_task_keeps_its_metadata(relayed):
    events = await relayed(J3, R1, R1.task("working"), R1.task("completed", metadata={"cost": 3}))
    assert events[-1] == J3.status("completed", final=True) | {"metadata": {"cost": 3}}


async def test_task_repeated_at_the_end_adds_nothing_for_03_callers(relayed):
    repeated = R1.task("completed", artifacts=[R1.artifact()])
    events = await relayed(J3, R1, R1.task("working"), R1.chunk(), R1.status("completed"), repeated)
    assert events == [J3.task("working"), J3.chunk(), J3.status("completed", final=True)]


@each("caller", J3, R3)
@pytest.mark.parametrize("first", [J1.task("working"), J1.status("working")], ids=["task", "update"])
async def test_late_message_becomes_a_status_for_03_callers(relayed, caller, first):
    events = await relayed(caller, J1, first, J1.message("soon"), J1.status("completed"))
    late = caller.status("working", message=caller.bare_message("soon"))
    assert events[1:] == [late, caller.status("completed", final=True)]


async def test_late_task_and_message_reach_10_callers_as_they_are(relayed):
    events = [J1.task("working"), J1.message(), J1.task("completed")]
    assert await relayed(R1, J1, *events) == events


@each("caller", J3, J1)
async def test_close_after_a_late_message_is_a_proper_end(relayed, caller):
    events = await relayed(caller, J1, J1.task("working"), J1.message("the answer"))
    assert len(events) == 2
    assert "the answer" in str(events[-1])


async def test_second_message_of_a_stream_with_no_task_is_valid_for_03_callers(relayed):
    last = (await relayed(J3, J1, J1.message("one"), J1.message("two")))[-1]
    assert last.get("kind") != "status-update" or {"taskId", "contextId"} <= last.keys()
    assert "internal_error" not in str(last)


async def test_history_length_holds_for_the_task_in_a_stream(gateway, make_agent):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = J3.stream(J3.task(history=[J3.bare_message("old"), J3.bare_message("new")]))
    reply = await J1.call(gateway, agent, "stream", {"configuration": {"historyLength": 1}})
    assert J1.events(reply) == [J1.task(history=[J1.bare_message("new")])]


@each("caller", J1, R1)
async def test_10_subscriber_gets_the_task_first_from_a_03_agent(gateway, make_agent, caller):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = in_turn(J3.stream(J3.status("completed", final=True)), J3.answer(J3.bare_task("working")))
    events = caller.events(await caller.call(gateway, agent, "subscribe"))
    assert events == [caller.task("working"), caller.status("completed")]
    assert [seen.json["method"] for seen in agent.calls] == ["tasks/resubscribe", "tasks/get"]


async def test_10_subscriber_gets_the_task_while_the_03_agent_is_silent(gateway, make_agent):
    agent = await make_agent("jsonrpc-0.3")

    async def answer(seen):
        if seen.json["method"] == "tasks/get":
            file = {"artifactId": "A", "parts": [{"kind": "file", "file": {"bytes": "AP/+"}}]}
            return J3.answer(J3.bare_task("working", artifacts=[file]))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(seen.request)
        await eventually(lambda: gateway.metric("stream_events_total"))
        await response.write(frame(J3.answer(J3.status("completed", final=True))))
        return response

    agent.answer = answer
    async with asyncio.timeout(10):
        events = (await R1.call(gateway, agent, "subscribe")).events
    snapshot = R1.task("working", artifacts=[{"artifactId": "A", "parts": [{"raw": "AP/+"}]}])
    assert events == [snapshot, R1.status("completed")]


@pytest.mark.parametrize(("caller", "first"), [(J1, J3.task("working")), (J3, J3.status("working"))])
async def test_no_task_is_fetched_for_a_subscriber_that_needs_none(gateway, make_agent, caller, first):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = J3.stream(first, J3.status("completed", final=True))
    assert len((await caller.call(gateway, agent, "subscribe")).events) == 2
    assert len(agent.calls) == 1


async def test_subscription_goes_on_when_the_task_cannot_be_fetched(gateway, make_agent):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = in_turn(J3.stream(J3.status("completed", final=True)), rpc_error(-32603))
    assert (await R1.call(gateway, agent, "subscribe")).events == [R1.status("completed")]


@pytest.mark.parametrize(
    ("theirs", "status", "text", "verbs"),
    [
        (R3, 405, "", ["GET", "POST"]),
        (R3, 404, '{"code":-32001,"message":"Task not found: T:subscribe"}', ["GET", "POST"]),
        (R1, 405, "", ["POST", "GET"]),
    ],
)
async def test_subscribe_tries_the_other_verb(gateway, make_agent, theirs, status, text, verbs):
    agent = await make_agent(theirs.name)
    agent.answer = in_turn(web.Response(status=status, text=text), theirs.stream(theirs.task()))
    assert (await R1.call(gateway, agent, "subscribe")).events == [R1.task()]
    assert [seen.method for seen in agent.calls] == verbs


@pytest.mark.parametrize("verb", ["GET", "POST"])
@pytest.mark.parametrize("prefix", ["", "/v1"])
async def test_callers_may_subscribe_by_either_verb(gateway, agent, verb, prefix):
    agent.answer = J1.stream(J1.task())
    assert (await gateway.request(verb, f"{gateway.base(agent)}{prefix}/tasks/T:subscribe")).events == [R1.task()]


@pytest.mark.parametrize(
    ("status", "found", "code"),
    [
        (404, {"message": "Task not found"}, -32001),
        (200, R3.bare_task("completed"), -32004),
        (200, R3.bare_task("working"), -32051),
        (500, {"message": "unknown exception"}, -32051),
    ],
)
async def test_error_lost_by_a_rest03_stream_is_recovered_from_the_task(gateway, make_agent, status, found, code):
    agent = await make_agent("rest-0.3")
    agent.answer = in_turn(sse(), web.json_response(found, status=status))
    assert (await J3.call(gateway, agent, "subscribe")).events[-1]["error"]["code"] == code
    assert [seen.path for seen in agent.calls] == ["/a2a/v1/tasks/T:subscribe", "/a2a/v1/tasks/T"]


async def test_history_of_a_late_task_is_reported_as_dropped(gateway, agent):
    agent.answer = J1.stream(J1.task("working"), J1.task("completed", history=[J1.bare_message("hi")]))
    reply = await J3.call(gateway, agent, "stream")
    assert J3.events(reply) == [J3.task("working"), J3.status("completed", final=True)]
    assert reply.headers["A2A-Gateway-Dropped"] == "Task.history"


@pytest.mark.parametrize(
    ("in_task", "streamed", "relayed"),
    [("ab", "cd", "cd"), ("abc", "cd", "d"), ("abcd", "cd", ""), ("aab", "abab", "ab"), ("aaa", "aa", "")],
)
async def test_subscriber_gets_no_chunk_that_its_first_task_holds(gateway, make_agent, in_task, streamed, relayed):
    def task(wire):
        parts = [part for text in in_task for part in wire.parts(text)]
        return {"artifacts": [{"artifactId": "A", "parts": parts}], "history": [wire.bare_message("half done")]}

    agent = await make_agent("jsonrpc-0.3")
    progress = J3.status("working", message=J3.bare_message("half done"))
    events = [progress, *(J3.chunk(text, append=True) for text in streamed), J3.status("completed", final=True)]
    agent.answer = in_turn(J3.stream(*events), J3.answer(J3.bare_task("working", **task(J3))))
    assert (await R1.call(gateway, agent, "subscribe")).events == [
        R1.task("working", **task(R1)),
        *(R1.chunk(text, append=True) for text in relayed),
        R1.status("completed"),
    ]
