"""Waiting, `append`, `final` and the end of a stream: what a caller keeps of each turn."""

import asyncio

import pytest
from aiohttp import web

from tests.support import rpc_error
from tests.upstream.wire import J1, J3, R1, R3, each, in_turn

WEBHOOK = {"url": "https://hooks.example/done"}
PUSH_KEYS = {J3: "pushNotificationConfig", R3: "pushNotification"}


@pytest.fixture
async def gateway(make_gateway):
    return await make_gateway(agents={"127.0.0.1": {"push": "direct"}})


def with_pauses(theirs, *events):
    """A stream in which a number stands for a pause of that many seconds."""

    async def answer(seen):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(seen.request)
        for event in events:
            await (asyncio.sleep(event) if isinstance(event, float) else response.write(theirs.stream(event).body))
        return response

    return answer


@each("caller")
@each("theirs", J3, R1)
@pytest.mark.parametrize(("shown", "appends"), [(None, True), (["A"], True), (["B"], False)])
async def test_turn_that_continues_a_task_keeps_append(gateway, make_agent, caller, theirs, shown, appends):
    agent = await make_agent(theirs.name)
    task = [theirs.task("working", artifacts=[theirs.artifact("Dear ", name) for name in shown])] if shown else []
    agent.answer = theirs.stream(*task, theirs.chunk("Ada", append=True), theirs.status("completed", final=True))
    reply = await caller.call(gateway, agent, "stream", {"message": caller.bare_message("go on", "user", taskId="T")})
    chunk = caller.events(reply)[-2]
    assert chunk.get("artifactUpdate", chunk).get("append", False) is appends


async def test_stream_of_messages_and_a_closing_task_reaches_its_own_dialect_unchanged(make_gateway, make_agent):
    agent = await make_agent(J3.name)
    chunks = [J3.message("Guten "), J3.message("Tag")]
    events = [J3.status("working"), *chunks, J3.status("completed", final=True), J3.task(history=[J3.message("all")])]
    agent.answer = lambda seen: J3.stream(*events)
    assert J3.events(await J3.call(await make_gateway(), agent, "stream")) == events

    normalizing = await make_gateway(agents={agent.name: {"normalize": True}})
    as_statuses = [J3.status("working", message=chunk) for chunk in chunks]
    assert J3.events(await J3.call(normalizing, agent, "stream")) == [events[0], *as_statuses, events[3]]


async def test_messages_of_a_stream_with_no_task_become_statuses_for_a_caller_of_10(gateway, make_agent):
    agent = await make_agent(J3.name)
    agent.answer = J3.stream(J3.status("working"), J3.message("Tag"), J3.status("completed", final=True), J3.task())
    expected = [R1.status("working"), R1.status("working", message=R1.bare_message("Tag")), R1.status("completed")]
    assert (await gateway.stream(agent)).events == [*expected, R1.task()]


@each("caller", J3, R3)
@each("theirs", J3, J1)
@pytest.mark.parametrize("pause", [0.0, 0.2])
async def test_auth_required_is_not_final_while_the_stream_goes_on(gateway, make_agent, caller, theirs, pause):
    agent = await make_agent(theirs.name)
    rest = theirs.status("working"), theirs.status("completed", final=theirs.is_03)
    agent.answer = with_pauses(theirs, theirs.task("submitted"), theirs.status("auth-required"), pause, *rest)
    expected = [caller.status("auth-required"), caller.status("working"), caller.status("completed", final=True)]
    assert caller.events(await caller.call(gateway, agent, "stream"))[1:] == expected


@pytest.mark.parametrize(("pause", "before"), [(0.0, []), (0.4, [J3.status("auth-required")])])
async def test_stream_that_closes_at_auth_required_has_a_final_event(gateway, agent, pause, before):
    agent.answer = with_pauses(J1, J1.task("working"), J1.status("auth-required"), pause)
    events = J3.events(await J3.call(gateway, agent, "stream"))
    assert events[1:] == [*before, J3.status("auth-required", final=True)]


@each("caller")
@each("theirs", J3, J1)
async def test_send_with_a_push_config_is_not_polled(gateway, make_agent, caller, theirs):
    agent = await make_agent(theirs.name)
    agent.answer = theirs.answer(theirs.task("submitted"))
    configuration = {PUSH_KEYS.get(caller, "taskPushNotificationConfig"): WEBHOOK}
    reply = await caller.call(gateway, agent, "send", {"configuration": configuration})
    assert (caller.result(reply), len(agent.calls)) == (caller.task("submitted"), 1)


@pytest.mark.parametrize(
    ("caller", "theirs", "configuration", "polled"),
    [
        (J3, J3, {}, False),
        (J3, J1, {}, True),
        (J3, J3, {"blocking": True, "pushNotificationConfig": WEBHOOK}, True),
        (J1, J1, {}, True),
        (J1, J1, {"blocking": False}, False),
        (R1, J3, {"blocking": False}, False),
        (J1, J1, {"returnImmediately": False, "taskPushNotificationConfig": WEBHOOK}, False),
        (J1, J1, {"blocking": True, "taskPushNotificationConfig": WEBHOOK}, True),
    ],
)
async def test_send_is_polled_only_if_it_asks_to_wait(gateway, make_agent, caller, theirs, configuration, polled):
    agent = await make_agent(theirs.name)
    agent.answer = in_turn(theirs.answer(theirs.task("submitted")), theirs.answer(theirs.bare_task(extra=1)))
    task = caller.result(await caller.call(gateway, agent, "send", {"configuration": configuration}))
    kept = {"extra": 1} if caller == theirs else {}
    assert task == (caller.task(**kept) if polled else caller.task("submitted"))


@each("caller")
@pytest.mark.parametrize(
    "after",
    [
        b"data: bye\n\n",
        b'data: {"a"',
        b"data: [1]\n\n",
        b'data: {"jsonrpc":"2.0","error":{"code":-32603}}\n\n',
        J3.status("working"),
    ],
    ids=["text", "cut", "no envelope", "error", "stray event"],
)
async def test_nothing_after_the_last_event_makes_a_success_an_error(gateway, make_agent, caller, after):
    agent = await make_agent(J3.name)
    agent.answer = J3.stream(J3.task("working"), J3.status("completed", final=True), after)
    reply = await caller.call(gateway, agent, "stream")
    assert caller.events(reply)[1] == caller.status("completed", final=caller.is_03)
    assert gateway.metric("requests_total", outcome="ok") == 1


async def test_error_after_a_failed_task_still_says_why(gateway, agent):
    agent.answer = J1.stream(J1.task("failed"), b'data: {"jsonrpc":"2.0","error":{"code":1,"message":"No GPU"}}\n\n')
    assert (await gateway.stream(agent)).message == "No GPU"


@each("caller", J1, R1)
@pytest.mark.parametrize(
    "refusal",
    [
        lambda: rpc_error(-32001),
        lambda: J3.stream(),
        lambda: J3.stream(b'data: {"jsonrpc":"2.0","error":{"code":-32001}}\n\n'),
    ],
    ids=["plain", "empty stream", "event"],
)
async def test_subscriber_gets_a_task_that_waits_for_input(gateway, make_agent, caller, refusal):
    agent = await make_agent(J3.name)
    agent.answer = in_turn(refusal(), J3.answer(J3.task("input-required")))
    assert caller.events(await caller.call(gateway, agent, "subscribe")) == [caller.task("input-required")]
    agent.answer = in_turn(refusal(), rpc_error(-32001))
    assert b"error" in (await caller.call(gateway, agent, "subscribe")).body


async def test_subscriber_gets_the_task_first_from_an_agent_of_10(gateway, agent):
    agent.answer = in_turn(J1.stream(J1.status("completed")), J1.answer(J1.bare_task("working", extra=1)))
    events = J1.events(await J1.call(gateway, agent, "subscribe"))
    assert events == [J1.task("working", extra=1), J1.status("completed")]


async def test_task_is_not_read_before_the_second_verb_has_opened_the_subscription(gateway, make_agent):
    agent, said = await make_agent(R3.name), ["1"]

    async def answer(seen):
        if "subscribe" not in seen.path:
            return R3.bare_task("working", artifacts=[R3.artifact("".join(said))])
        if seen.method == "GET":
            return web.Response(status=405, headers={"Retry-After": "9"})
        await asyncio.sleep(0.4)
        said.append("2")
        return R3.stream(R3.chunk("3", append=True), R3.status("completed", final=True))

    agent.answer = answer
    reply = await R1.call(gateway, agent, "subscribe")
    assert reply.events[:2] == [R1.task("working", artifacts=[R1.artifact("12")]), R1.chunk("3", append=True)]
    assert "Retry-After" not in reply.headers


async def test_silent_subscription_to_a_finished_task_ends(gateway, make_agent, monkeypatch):
    monkeypatch.setattr("gateway.upstream.compat.stream_rules._AFTER_FINAL_SECONDS", 0.01)
    agent = await make_agent(J3.name)
    silent = with_pauses(J3, 3600.0)
    agent.answer = lambda seen: J3.answer(J3.task()) if seen.json["method"] == "tasks/get" else silent(seen)
    async with asyncio.timeout(20):
        assert (await R1.call(gateway, agent, "subscribe")).events == [R1.task()]


async def test_odd_part_does_not_hide_the_state_of_its_task(gateway, agent):
    odd = {"artifactId": "A", "parts": [{"video": "x"}]}
    agent.answer = in_turn(J1.answer(J1.task("working")), J1.answer(J1.bare_task(artifacts=[odd])))
    assert (await gateway.send(agent)).json == R1.task(artifacts=[odd])
    agent.answer = J1.stream(J1.task("working"), J1.tagged("artifactUpdate", {"artifact": odd}))
    assert (await gateway.stream(agent)).message.startswith("stream_interrupted: ")
