"""Agents that are wrong in one way must not cost the caller a call, a message or an explanation."""

import asyncio
import tracemalloc

import pytest
from aiohttp import web

from tests.sockets import http_request, settles
from tests.support import card_for, eventually, rpc, rpc_error, sse
from tests.upstream.wire import J1, J3, R1, R3


def by_method(**answers):
    """Keys are methods with _ for /; `other` answers the rest."""

    def answer(seen):
        found = answers.get(seen.json["method"].replace("/", "_"), answers.get("other"))
        return found() if callable(found) else found

    return answer


def methods(agent):
    return [seen.json["method"] for seen in agent.calls]


async def test_probe_that_leaves_it_open_does_not_overrule_the_card(gateway, make_agent):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = by_method(
        message_send=J3.answer(J3.task()),
        message_stream=rpc_error(-32601, "No streams"),
        tasks_get=rpc_error(-32601),
        other=lambda: web.Response(status=500),
    )
    assert (await gateway.stream(agent)).message == "No streams"
    assert R1.result(await gateway.send(agent)) == R1.task()


async def test_agent_that_can_only_send_keeps_its_own_error_for_the_rest(gateway, make_agent):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = by_method(message_send=J3.answer(J3.task()), other=rpc_error(-32601, "Only send"))
    await gateway.send(agent)
    reply = await J3.call(gateway, agent, "get")
    assert (reply.reason, reply.message) == (None, "Only send")


async def test_send_that_is_called_an_invalid_request_is_not_repeated_in_the_other_version(gateway, make_agent):
    agent = await make_agent("jsonrpc-0.3")
    agent.answer = by_method(
        message_send=rpc_error(-32600, "Step 2"), tasks_get=rpc_error(-32603), other=rpc_error(-32001)
    )
    assert (await gateway.send(agent)).message == "Step 2"
    assert methods(agent) == ["message/send"]


async def test_send_that_gets_400_is_not_repeated_on_another_interface(gateway, make_agent):
    agent = await make_agent("rest-0.3")
    agent.card = card_for(agent.url, "rest-0.3", additionalInterfaces=[{"url": f"{agent.url}/rpc"}])
    agent.pages = {
        "/v1/message:send": web.json_response({"message": "Step 2"}, status=400),
        "/rpc": J3.answer(J3.task()),
    }
    assert (await gateway.send(agent)).message == "Step 2"
    assert len(agent.calls) == 1


async def test_wrong_version_that_is_refused_in_a_first_event_is_healed(gateway, agent):
    agent.answer = by_method(
        SendStreamingMessage=lambda: sse(rpc_error(-32601)),
        tasks_get=rpc_error(-32001),
        message_stream=lambda: J3.stream(J3.task()),
        other=rpc_error(-32601),
    )
    assert (await gateway.stream(agent)).events == [R1.task()]
    assert methods(agent) == ["SendStreamingMessage", "GetTask", "tasks/get", "message/stream"]


@pytest.mark.parametrize(
    ("status", "body"),
    [(500, {"detail": "Quota gone"}), (403, {"message": "Quota gone"}), (200, {"error": "Quota gone"})],
)
async def test_agents_explanation_reaches_the_caller_and_not_the_log(gateway, agent, log_lines, status, body):
    agent.answer = web.json_response(body, status=status)
    assert (await gateway.send(agent)).message.endswith('The agent said: "Quota gone"')
    logged = log_lines()
    assert logged
    assert "Quota" not in str(logged)


@pytest.mark.parametrize("first", [J3.message("1"), J3.status("completed", final=False)])
async def test_pause_does_not_end_a_stream_that_its_agent_has_not_ended(gateway, make_agent, monkeypatch, first):
    monkeypatch.setattr("gateway.upstream.compat.stream_rules._AFTER_FINAL_SECONDS", 0.01)

    async def answer(seen):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(seen.request)
        for event in (first, J3.message("2")):
            await response.write(J3.stream(event).body)
            await asyncio.sleep(0.1)
        return response

    agent = await make_agent("jsonrpc-0.3")
    agent.answer = answer
    assert (await J3.call(gateway, agent, "stream")).events[1:] == [J3.answer(J3.message("2")) | {"id": "mine"}]


@pytest.mark.parametrize("state", ["input-required", "auth-required"])
async def test_stream_that_takes_up_work_again_and_closes_is_cut(gateway, agent, state):
    agent.answer = J1.stream(J1.task(state), J1.chunk("half"))
    assert (await gateway.stream(agent)).message.startswith("stream_interrupted: ")


async def test_what_a_closing_task_cannot_tell_a_03_caller_is_reported(gateway, agent):
    closing = J1.task("completed", artifacts=[J1.artifact("full")], metadata={"cost": 5})
    closing["task"]["status"]["message"] = J1.bare_message("answer")
    agent.answer = J1.stream(J1.task("working"), J1.chunk("part"), J1.status("completed"), closing)
    reply = await J3.call(gateway, agent, "stream")
    assert reply.headers["A2A-Gateway-Dropped"] == "Task.artifacts, Task.metadata, Task.status.message"


async def test_no_task_is_invented_for_a_stream_of_messages(gateway, agent):
    agent.answer = J1.stream(J1.message("1"), J1.message("2"))
    assert J3.events(await J3.call(gateway, agent, "stream")) == [J3.message("1"), J3.message("2")]


async def test_update_without_ids_gets_those_of_its_stream(gateway, agent):
    agent.answer = J1.stream(J1.task("working"), {"statusUpdate": {"status": {"state": "TASK_STATE_COMPLETED"}}})
    assert J3.events(await J3.call(gateway, agent, "stream"))[1] == J3.status("completed", final=True)


async def test_long_id_is_not_copied_into_the_events_of_a_second_task(gateway, agent):
    artifacts = [J1.artifact("x", str(number)) for number in range(500)]
    agent.answer = J1.stream(J1.status("working"), J1.task(contextId="c" * 100_000, artifacts=artifacts))
    reply = await J3.call(gateway, agent, "stream")
    assert len(reply.events) == 502
    assert len(reply.body) < 200_000


async def test_frames_that_outgrow_their_events_do_not_fill_the_buffers(make_gateway, agent, dial):
    gateway = await make_gateway(limits={"max_buffered_bytes": 600_000})
    agent.answer = J1.stream(J1.task("working"), *[J1.chunk("x")] * 5000, J1.status("completed"))
    call = rpc("SendStreamingMessage", {"message": J1.bare_message("hi", "user")}, "i" * 4000)
    tracemalloc.start()
    try:
        caller = await dial(gateway, http_request(gateway.base(agent), call))
        caller.transport.pause_reading()
        await eventually(lambda: gateway.metric("stream_events_total"))
        await settles(lambda: gateway.metric("stream_events_total"))
        assert tracemalloc.get_traced_memory()[0] < 3 << 20  # one read's frames would come to 7 MB
    finally:
        tracemalloc.stop()
    caller.transport.resume_reading()
    await caller.receives(b"COMPLETED")
    assert caller.received.count(b"artifactUpdate") == 5000


@pytest.mark.parametrize("text", ["hello world!", "data:text/plain;base64,aGk=", "!!!!"])
async def test_bytes_that_are_not_base64_are_refused_and_not_altered(gateway, make_agent, text):
    agent = await make_agent("jsonrpc-0.3")
    reply = await gateway.send(agent, J1.bare_message("", "user") | {"parts": [{"raw": text}]})
    assert "message.parts[0].raw must be a base64 string" in reply.message
    assert agent.calls == []


@pytest.mark.parametrize(
    ("fields", "lost"),
    [
        ({"artifacts": {"a": 1}}, "Task.artifacts"),
        ({"history": "none"}, "Task.history"),
        ({"status": {"state": "TASK_STATE_COMPLETED", "message": "done"}}, "TaskStatus.message"),
        ({"status": {"state": "TASK_STATE_COMPLETED", "timestamp": "2025-13-45T00:00:00Z"}}, "TaskStatus.timestamp"),
    ],
)
async def test_optional_field_of_the_wrong_type_costs_only_itself(gateway, agent, fields, lost):
    agent.answer = J1.answer(J1.task(**fields))
    reply = await R3.call(gateway, agent, "send")
    assert (reply.json, reply.headers["A2A-Gateway-Dropped"]) == (R3.task(), lost)
