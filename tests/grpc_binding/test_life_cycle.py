"""Breaks, deadlines, cancellation, slow readers, drain and reload."""

import asyncio

import pytest

from gateway.net import grpc_channels
from gateway.net.grpc_library import grpc
from tests.grpc_binding.rigs import REPLY, WORKING, Failure, is_idle, never, outcome_of, working
from tests.support import MESSAGE, eventually

SEND = {"message": MESSAGE}
DONE = {"statusUpdate": {"taskId": "T", "contextId": "C", "status": {"state": "TASK_STATE_COMPLETED"}}}
CHUNK = {
    "artifactUpdate": {
        "taskId": "T",
        "contextId": "C",
        "artifact": {"artifactId": "A", "parts": [{"text": "x" * 60_000}]},
    }
}
_HEADERS, _DATA, _SETTINGS, _GOAWAY = 1, 0, 4, 7


def frame(kind, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, 0]) + bytes(4) + payload


@pytest.mark.parametrize("last_words", [b"", frame(_GOAWAY, bytes(8)), frame(_GOAWAY, (1).to_bytes(4) + bytes(4))])
async def test_call_is_not_sent_again_after_a_break(gateway, grpc_agent, raw_server, last_words):
    calls = []

    async def take_the_call_and_leave(head, reader, writer):
        await reader.readexactly(len(b"SM\r\n\r\n"))
        writer.write(frame(_SETTINGS))
        kind = None
        while kind != _DATA:
            header = await reader.readexactly(9)
            kind, payload = header[3], await reader.readexactly(int.from_bytes(header[:3]))
            calls.extend([payload] if kind == _HEADERS else [])
        writer.write(last_words)

    grpc_agent.declare(await raw_server(take_the_call_and_leave))
    reply = await gateway.send(grpc_agent)
    assert (reply.reason, "was not repeated" in reply.message, len(calls)) == ("agent_unreachable", True, 1)
    assert ((await gateway.stream(grpc_agent)).reason, len(calls)) == ("stream_interrupted", 2)


async def test_agent_that_comes_back_is_reached_again(gateway, grpc_agent):
    assert (await gateway.send(grpc_agent)).json == REPLY
    await grpc_agent.stop()
    assert (await gateway.send(grpc_agent)).reason == "agent_unreachable"
    await grpc_agent.start()
    gateway.clock.advance(60)
    assert ((await gateway.send(grpc_agent)).json, len(gateway.state.client.channels._open)) == (REPLY, 1)


async def test_agent_learns_the_earlier_of_the_two_deadlines(make_caller, grpc_agent):
    caller, left = await make_caller(limits={"call_timeout_seconds": 300}), []
    grpc_agent.answer = lambda seen: left.append(seen.context.time_remaining()) or REPLY
    for seconds in (100, 900, None):
        await caller.send(grpc_agent, timeout=seconds)
    assert [round(seconds, -2) for seconds in left] == [100, 300, 300]


async def test_another_attempt_keeps_the_callers_deadline(caller, grpc_agent):
    left = []
    grpc_agent.declare(f"127.0.0.1:{grpc_agent.port}", "0.3")
    grpc_agent.answer = lambda seen: left.append(seen.context.time_remaining()) or REPLY
    await caller.send(grpc_agent, timeout=100)
    assert (grpc_agent.probes, round(left[0], -2)) == (1, 100)


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
async def test_deadline_of_the_caller_is_named(caller, grpc_agent, monkeypatch, method):
    await caller.send(grpc_agent)
    monkeypatch.setattr("gateway.downstream.grpc.calls._DEADLINE_MARGIN_SECONDS", 9.7)
    grpc_agent.answer = never
    outcome = await caller.call(grpc_agent, method, SEND, timeout=10)
    assert (outcome.code, outcome.reason) == ("DEADLINE_EXCEEDED", "agent_timeout")
    assert "the caller's deadline" in outcome.text
    await eventually(lambda: grpc_agent.calls[-1].ended)


async def test_time_limits_of_the_gateway_are_named(make_gateway, grpc_agent):
    gateway = await make_gateway(limits={"call_timeout_seconds": 0.3, "stream_idle_seconds": 0.3})
    grpc_agent.answer = never
    reply = await gateway.send(grpc_agent)
    assert (reply.reason, "did not answer in 0.3 s" in reply.message) == ("agent_timeout", True)
    assert "was silent for 0.3 s" in (await gateway.stream(grpc_agent)).message
    await eventually(lambda: all(call.ended for call in grpc_agent.calls))


async def test_deadline_within_the_agent_is_not_blamed_on_a_limit(gateway, grpc_agent):
    grpc_agent.answer = Failure("DEADLINE_EXCEEDED", "The model was slow.")
    reply = await gateway.send(grpc_agent)
    assert (reply.reason, "The model was slow." in reply.message) == ("agent_timeout", True)
    assert "call_timeout_seconds" not in reply.message


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
async def test_cancellation_reaches_the_agent(caller, grpc_agent, method):
    grpc_agent.answer = never
    call = caller.start(grpc_agent, method, SEND)
    await eventually(lambda: grpc_agent.calls)
    call.cancel()
    await eventually(lambda: grpc_agent.calls[0].ended and is_idle(caller.gateway))
    assert caller.gateway.metric("requests_total", outcome="caller_disconnected") == 1


@pytest.fixture
def flood(grpc_agent):
    """The agent streams 60 large events as fast as they are taken. The list has one item for each that was."""
    sent = []

    async def answer(seen):
        yield WORKING
        for number in range(60):
            yield CHUNK
            sent.append(number)
        yield DONE

    grpc_agent.answer = answer
    return sent


async def test_stalled_reader_holds_back_the_agent_and_loses_nothing(caller, grpc_agent, make_grpc_agent, flood):
    call, other = caller.start(grpc_agent, "SendStreamingMessage", SEND), await make_grpc_agent()
    await call.read()
    for _ in range(20):
        assert (await caller.send(other)).result == REPLY
    assert len(flood) < 10
    outcome = await outcome_of(call)
    assert (outcome.code, outcome.results == [CHUNK] * 60 + [DONE]) == ("OK", True)


async def test_reader_that_stays_stalled_is_dropped(make_caller, grpc_agent, flood):
    caller = await make_caller(limits={"caller_timeout_seconds": 0.5})
    call = caller.start(grpc_agent, "SendStreamingMessage", SEND)
    await call.read()
    await eventually(lambda: grpc_agent.calls[0].ended and is_idle(caller.gateway))
    assert (len(flood) < 10, caller.gateway.metric("requests_total", outcome="caller_disconnected")) == (True, 1)
    async with asyncio.timeout(10):
        assert (await outcome_of(call)).reason == "caller_disconnected"


async def test_drain_lets_a_stream_finish(make_caller, grpc_agent):
    caller, go_on = await make_caller(limits={"drain_seconds": 20}), asyncio.Event()

    async def answer(seen):
        yield WORKING
        await go_on.wait()
        yield DONE

    grpc_agent.answer = answer
    await (call := caller.start(grpc_agent, "SendStreamingMessage", SEND)).read()
    draining = asyncio.create_task(caller.gateway.listeners.drain())
    await eventually(lambda: caller.channel.get_state() is not grpc.ChannelConnectivity.READY)
    assert ((await caller.send(grpc_agent)).code, len(grpc_agent.calls)) == ("UNAVAILABLE", 1)
    go_on.set()
    assert (await outcome_of(call))[:3] == ("OK", "", [DONE])
    await draining


async def test_stream_that_outlasts_the_drain_is_told_why(caller, grpc_agent):
    grpc_agent.answer = working
    await (call := caller.start(grpc_agent, "SendStreamingMessage", SEND)).read()
    await caller.gateway.listeners.drain()
    outcome = await outcome_of(call)
    assert (outcome.reason, "shutting down" in outcome.text) == ("stream_interrupted", True)


async def test_reload_guards_new_calls_and_keeps_open_streams(caller, grpc_agent):
    grpc_agent.answer, state = working, caller.gateway.state
    await (call := caller.start(grpc_agent, "SendStreamingMessage", SEND)).read()
    settings = {"grpc_listen": "127.0.0.1:0", "callers": {"planner": {"key": "key-of-the-planner"}}}
    state.configure(type(state.setup.settings).model_validate(settings | {"limits": {"drain_seconds": 0}}))
    assert ((await caller.send(grpc_agent)).reason, grpc_agent.calls[0].ended) == ("unauthenticated", False)
    call.cancel()


async def test_calls_share_a_channel_which_closes_after_its_last_call(caller, grpc_agent):
    await asyncio.gather(*(caller.send(grpc_agent) for _ in range(10)))
    assert len({call.peer for call in grpc_agent.calls}) == 1
    channels, grpc_agent.answer = caller.gateway.state.client.channels, working
    await (call := caller.start(grpc_agent, "SendStreamingMessage", SEND)).read()
    channels._retire(*channels._current)
    assert (len(channels._open), grpc_agent.calls[-1].ended) == (1, False)
    call.cancel()
    await eventually(lambda: not (channels._open or channels._closing))


async def test_old_channel_is_closed_and_no_task_is_left(caller, grpc_agent, monkeypatch):
    monkeypatch.setattr(grpc_channels, "_LIFETIME_SECONDS", 1)
    assert (await caller.send(grpc_agent)).result == REPLY
    await eventually(lambda: not caller.gateway.state.client.channels._open)
    await eventually(lambda: not [task for task in asyncio.all_tasks() if "gateway/" in str(task.get_coro())])
