"""When the budget is used up, new calls are refused, and those that the agent has seen still get their answers."""

import asyncio
import gzip

import pytest

from tests.sockets import (
    LAST_CHUNK,
    STREAM_HEAD,
    also_over_tls,
    as_bytes,
    chunked,
    deaf,
    frame,
    http_answer,
    http_request,
    nothing_is_held,
    settles,
)
from tests.support import MESSAGE, eventually
from tests.upstream.wire import J1, R1

MIB = 1 << 20
WORKING = STREAM_HEAD + chunked(frame(R1.task("working")))


async def waiting_call(gateway, raw, size=0):
    """A send of `size` bytes that has reached the agent: the task of its reply, and the agent's end."""
    body = as_bytes({"message": MESSAGE}).ljust(size)
    call = asyncio.create_task(gateway.post(gateway.base(raw) + "/message:send", body))
    return call, await raw.next_request()


@pytest.fixture
async def full(make_gateway, raw):
    """Makes a gateway whose budget is all taken by two waiting sends and a third call, which the test brings."""

    async def make(first_call, **limits):
        gateway = await make_gateway(limits={"max_buffered_bytes": 200_000, **limits})
        first = await first_call(gateway)
        held = [await waiting_call(gateway, raw, 100_000)]
        held.append(await waiting_call(gateway, raw, 200_000 - int(gateway.metric("buffered_bytes"))))
        assert (await gateway.send(raw)).reason == "overloaded"
        return gateway, first, held

    return make


async def finish(gateway, held):
    for call, peer in held:
        peer.write(http_answer(R1.task()))
        assert (await call).json == R1.task()
    await nothing_is_held(gateway)


@also_over_tls
@pytest.mark.parametrize("size", [1, 2 * MIB])
@pytest.mark.parametrize("compressed", [False, True])
async def test_answer_arrives_while_requests_hold_the_whole_budget(full, raw, size, compressed):
    gateway, (call, peer), held = await full(lambda gateway: waiting_call(gateway, raw))
    body = as_bytes(R1.message("x" * size))
    peer.write(
        http_answer(gzip.compress(body), headers="Content-Encoding: gzip\r\n") if compressed else http_answer(body)
    )
    assert (await call).body == body
    await finish(gateway, held)


@also_over_tls
async def test_open_stream_is_not_cut_for_the_bytes_of_other_calls(full, raw):
    async def open_stream(gateway):
        call = asyncio.create_task(gateway.stream(raw))
        (peer := await raw.next_request()).write(WORKING)
        await eventually(lambda: gateway.metric("stream_events_total") and not gateway.metric("buffered_bytes"))
        return call, peer

    gateway, (call, peer), held = await full(open_stream)
    events = [R1.chunk("small"), R1.chunk("x" * MIB), R1.chunk("y" * MIB), R1.status("completed")]
    peer.write(b"".join(chunked(frame(event)) for event in events) + LAST_CHUNK)
    assert (await call).events[1:] == events
    await finish(gateway, held)


async def test_stalled_answer_does_not_keep_the_others_waiting(full, raw):
    gateway, (call, peer), held = await full(lambda gateway: waiting_call(gateway, raw))
    stalled, stalling = held.pop()
    answer = http_answer(R1.message("x" * 100_000))
    stalling.write(answer[:20_000])
    await eventually(lambda: gateway.metric("buffered_bytes") > 215_000)
    peer.write(answer)
    assert (await asyncio.wait_for(call, 10)).status == 200
    stalling.write(answer[20_000:])
    assert (await stalled).status == 200
    await finish(gateway, held)


@also_over_tls
@pytest.mark.parametrize("kind", ["result", "error", "error event"])
async def test_large_answers_that_nobody_reads_stay_within_the_budget_and_arrive_later(make_gateway, raw, dial, kind):
    text, count, budget = "x" * (6 * MIB) + "THE END", 6, 8 * MIB
    error = {"error": {"code": 500, "message": text}}
    answer = {
        "result": http_answer(R1.message(text)),
        "error": http_answer(error, "500 Broken"),
        "error event": WORKING + chunked(frame(error)) + LAST_CHUNK,
    }[kind]
    gateway = await make_gateway(limits={"max_buffered_bytes": budget})
    request = http_request(f"{gateway.base(raw)}/message:{'stream' if 'event' in kind else 'send'}")
    callers = [await deaf(dial, gateway, request) for _ in range(count)]
    for peer in [await raw.next_request() for _ in callers]:
        peer.write(answer)
    await eventually(lambda: gateway.metric("buffered_bytes") >= budget * 7 // 8)
    await settles(lambda: gateway.metric("buffered_bytes"))
    assert len(text) < gateway.metric("buffered_bytes") < budget + len(text)
    assert gateway.metric("active_calls") == count
    assert (await raw.answers(gateway.send(raw), http_answer(R1.task()))).json == R1.task()
    for caller in callers:
        caller.transport.resume_reading()
    await nothing_is_held(gateway)
    for caller in callers:
        await caller.receives(b"THE END")


async def hog(gateway, agent, dial, headers=""):
    """A caller that does not read an answer of three times the budget."""
    agent.answer = J1.answer(J1.message("x" * (12 * MIB)))
    slow = await deaf(dial, gateway, http_request(gateway.base(agent) + "/message:send", headers=headers))
    await eventually(lambda: gateway.metric("buffered_bytes") > 12 * MIB)
    return slow


async def test_time_spent_waiting_for_room_is_not_the_agents(make_gateway, raw, agent, dial):
    limits, agents = {"max_buffered_bytes": 4 * MIB}, {raw.name: {"limits": {"call_timeout_seconds": 2}}}
    gateway = await make_gateway(limits=limits, agents=agents, callers={"a": {"key": "a"}}, allow_anonymous=True)
    await gateway.card(agent)
    call, peer = await waiting_call(gateway, raw)
    slow = await hog(gateway, agent, dial)
    peer.write(http_answer(R1.message("y" * (2 * MIB))))
    assert not (await asyncio.wait([call], timeout=2))[0]
    slow.reset()
    assert (await call).json == R1.message("y" * (2 * MIB))


@pytest.mark.parametrize("keys", [True, False], ids=["another caller", "another agent"])
async def test_one_slow_party_does_not_hold_up_the_large_answers_of_another(make_gateway, raw, agent, dial, keys):
    settings = {"callers": {"a": {"key": "a"}}, "allow_anonymous": True} if keys else {}
    gateway = await make_gateway(limits={"max_buffered_bytes": 4 * MIB}, **settings)
    await hog(gateway, agent, dial, "A2A-Gateway-Key: a\r\n")
    answer = R1.message("y" * (2 * MIB))
    assert (await raw.answers(gateway.send(raw), http_answer(answer))).json == answer


async def test_large_card_that_nobody_reads_counts_against_the_budget(make_gateway, agent, dial):
    gateway = await make_gateway(limits={"max_buffered_bytes": 20 * MIB, "max_card_bytes": 16 * MIB})
    agent.card["description"] = "x" * (12 * MIB)
    slow = await deaf(dial, gateway, b"GET %b HTTP/1.1\r\nHost: localhost\r\n\r\n" % gateway.base(agent).encode())
    await eventually(lambda: gateway.metric("requests_total") and gateway.metric("buffered_bytes") > 12 * MIB)
    assert (await gateway.card(agent)).reason == "overloaded"
    slow.reset()
    await nothing_is_held(gateway)
    assert (await gateway.card(agent)).json["description"] == agent.card["description"]
