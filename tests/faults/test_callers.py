"""Callers that hang up, stall or flood leave nothing open, held or growing."""

import asyncio
import json
import random

import pytest

from tests.sockets import (
    LAST_CHUNK,
    STREAM_HEAD,
    Peer,
    also_over_tls,
    chunked,
    deaf,
    frame,
    http_answer,
    http_request,
    nothing_is_held,
    stalls,
)
from tests.support import MESSAGE, card_for, eventually
from tests.upstream.wire import J1, R1

WORKING = STREAM_HEAD + chunked(frame(R1.task("working")))


@pytest.mark.parametrize("hang_up", [Peer.close, Peer.reset])
@pytest.mark.parametrize(
    ("route", "said"),
    [("send", b""), ("send", http_answer(R1.task())[:-5]), ("stream", STREAM_HEAD), ("stream", WORKING)],
    ids=["call", "answer", "stream", "event"],
)
@also_over_tls
async def test_caller_that_hangs_up_closes_the_agents_connection(gateway, raw, dial, hang_up, route, said):
    caller = await dial(gateway, http_request(f"{gateway.base(raw)}/message:{route}"))
    peer = await raw.next_request()
    peer.write(said)
    if said == WORKING:
        await caller.receives(b"WORKING")
    hang_up(caller)
    await peer.is_closed()
    await nothing_is_held(gateway)
    assert gateway.metric("requests_total") == gateway.metric("requests_total", outcome="caller_disconnected") == 1


async def test_hanging_up_at_the_last_event_is_a_success(gateway, raw, dial):
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:stream"))
    (await raw.next_request()).write(WORKING + chunked(frame(R1.status("input-required"))))
    await caller.receives(b"INPUT_REQUIRED")
    caller.close()
    await nothing_is_held(gateway)
    assert gateway.metric("requests_total", outcome="ok") == 1


async def test_card_fetch_outlives_its_caller_and_the_call_is_not_sent(gateway, agent, dial):
    card, released = agent.card, asyncio.Event()

    async def slow_card(seen):
        await released.wait()
        return card

    agent.card, agent.answer = slow_card, J1.answer(J1.task())
    caller = await dial(gateway, http_request(gateway.base(agent) + "/message:send"))
    await eventually(lambda: agent.fetches)
    caller.close()
    await nothing_is_held(gateway)
    released.set()
    assert (await gateway.send(agent)).json == R1.task()
    assert (len(agent.fetches), len(agent.calls)) == (1, 1)


async def test_caller_that_hangs_up_during_the_connect_leaves_no_socket(make_gateway, raw, dial):
    gateway = await make_gateway(limits={"connect_timeout_seconds": 60})
    raw.site.card = card_for(f"https://127.0.0.1:{raw.port}")  # the handshake gets no answer
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:send"))
    await eventually(lambda: raw.peers and raw.peers[0].received)
    caller.close()
    await raw.peers[0].is_closed()
    await nothing_is_held(gateway)


async def test_caller_that_hangs_up_while_its_task_is_polled_ends_the_polling(gateway, raw, dial):
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:send"))
    (await raw.next_request()).write(http_answer(R1.task("working")))
    peer = await raw.next_request()
    caller.close()
    await peer.is_closed()
    await nothing_is_held(gateway)


async def test_caller_that_hangs_up_in_its_body_reaches_no_agent(gateway, agent, dial):
    caller = await dial(gateway, http_request(gateway.base(agent) + "/message:send")[:-5])
    await eventually(lambda: gateway.metric("buffered_bytes"))
    caller.close()
    await nothing_is_held(gateway)
    assert agent.seen == []
    assert gateway.metric("requests_total", outcome="caller_disconnected") == 1


async def test_hang_ups_leave_no_tasks_behind(gateway, raw, dial):
    await gateway.card(raw)
    before = gateway.metric("asyncio_tasks")
    for _ in range(20):
        caller = await dial(gateway, http_request(gateway.base(raw) + "/message:stream"))
        (await raw.next_request()).write(WORKING)
        await caller.receives(b"WORKING")
        caller.reset()
    await eventually(lambda: gateway.metric("asyncio_tasks") <= before and all(peer.closed for peer in raw.peers))


@also_over_tls
async def test_slow_caller_slows_an_endless_stream_and_loses_nothing(make_gateway, raw, dial):
    gateway = await make_gateway(limits={"max_buffered_bytes": 4 << 20})
    caller = await deaf(dial, gateway, http_request(gateway.base(raw) + "/message:stream"))
    peer, event = await raw.next_request(), chunked(frame(R1.chunk("x" * 60_000)))
    peer.write(WORKING)
    peer.write_for_ever(event)
    await stalls(peer)
    assert gateway.metric("active_streams") == 1
    assert gateway.metric("buffered_bytes") < 4 << 20
    sent = (peer.sent_bytes - len(WORKING)) // len(event)
    peer.write_for_ever(None)
    peer.write(chunked(frame(R1.status("completed"))) + LAST_CHUNK)
    caller.transport.resume_reading()
    await eventually(lambda: caller.received.endswith(b"\r\n" + LAST_CHUNK))
    assert caller.received.count(b"artifactUpdate") == sent
    assert gateway.metric("requests_total", outcome="ok") == 1


@also_over_tls
async def test_stream_of_a_caller_that_stalls_and_then_hangs_up_is_closed(gateway, raw, dial):
    caller = await deaf(dial, gateway, http_request(gateway.base(raw) + "/message:stream"))
    peer = await raw.next_request()
    peer.write(WORKING)
    peer.write_for_ever(chunked(frame(R1.chunk("x" * 60_000))))
    await stalls(peer)
    caller.reset()
    await peer.is_closed()
    await nothing_is_held(gateway)


@also_over_tls
async def test_unread_answer_counts_as_held_until_the_caller_is_gone(gateway, raw, dial):
    caller = await deaf(dial, gateway, http_request(gateway.base(raw) + "/message:send"))
    peer = await raw.next_request()
    peer.write(http_answer(R1.message("x" * (12 << 20))))
    caller.transport.resume_reading()
    caller.on_data = lambda peer: peer.transport.pause_reading()
    await caller.receives(b"200 OK")
    assert gateway.metric("buffered_bytes") >= 12 << 20
    caller.reset()
    await nothing_is_held(gateway)
    assert gateway.metric("requests_total", outcome="caller_disconnected") == 1


@pytest.mark.parametrize("start", [b"", b"POST /agents/a HTTP/1.1\r\nX-Slow: "], ids=["silent", "trickling"])
async def test_caller_that_never_ends_its_headers_is_dropped(make_gateway, dial, start):
    caller = await dial(await make_gateway(limits={"caller_timeout_seconds": 0.05}), start)
    await caller.trickle(b"x" * 1000 * bool(start), 0.01)
    await caller.is_closed()


async def test_caller_that_trickles_its_body_gets_408(make_gateway, agent, dial):
    gateway = await make_gateway(limits={"caller_timeout_seconds": 0.3})
    caller = await dial(gateway, http_request(gateway.base(agent), b" " * 2000)[:-2000])
    trickling = asyncio.create_task(caller.trickle(b" " * 1000, 0.01))
    await caller.receives(b"limits.caller_timeout_seconds")
    trickling.cancel()
    assert caller.received.startswith(b"HTTP/1.1 408 ")
    caller.close()
    await nothing_is_held(gateway)


async def test_request_that_trickles_in_time_is_served(gateway, raw, dial):
    caller = await dial(gateway)
    await caller.trickle(http_request(gateway.base(raw) + "/message:send"), 0)
    (await raw.next_request()).write(http_answer(R1.task()))
    await caller.receives(b"COMPLETED")


async def test_caller_that_expects_100_is_told_to_go_on(gateway, raw, dial):
    request = http_request(gateway.base(raw) + "/message:send", headers="Expect: 100-continue\r\n")
    head, gap, body = request.partition(b"\r\n\r\n")
    caller = await dial(gateway, head + gap)
    await caller.receives(b"HTTP/1.1 100 Continue\r\n\r\n")
    caller.write(body)
    await raw.next_request()
    assert b"expect" not in raw.requests[0].lower()


@pytest.mark.parametrize(
    ("header", "body"),
    [
        (b"Content-Encoding: gzip\r\nContent-Length: 10", b"not gzip!!"),
        (b"Transfer-Encoding: chunked", b"zz\r\n"),
        (b"Transfer-Encoding: chunked", b"2\r\n{}\r\n-1\r\n"),
    ],
    ids=["gzip", "first chunk", "later chunk"],
)
async def test_broken_body_is_refused_at_once(gateway, agent, dial, header, body):
    path = f"{gateway.base(agent)}/message:send".encode()
    head = b"POST %b HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n%b\r\n\r\n" % (path, header)
    caller = await dial(gateway, head)
    await caller.receives(b" 100 ")
    caller.write(body)
    await caller.receives(b" 400 invalid_request")
    await caller.is_closed()
    await nothing_is_held(gateway)
    assert agent.seen == []


async def test_endless_wrong_names_leave_labels_and_logs_bounded(gateway, agent, log_lines):
    agent.answer = J1.answer(J1.task())
    for batch in range(3):
        replies = await asyncio.gather(*(gateway.send(f"n{batch}-{number}.invalid") for number in range(80)))
        assert {reply.reason for reply in replies} == {"dns_failed"}
    await gateway.send(agent)
    assert gateway.metric("resolution_misses_total") == 240
    assert gateway.metric("resolution_misses_total", agent="other") == 40
    assert gateway.metric("requests_total", agent=agent.name, outcome="ok") == 1
    seconds = [line["timestamp"][:19] for line in log_lines()]
    assert 0 < max(map(seconds.count, seconds)) <= 100  # the log's seconds are not those of the wall clock


async def test_endless_good_names_leave_the_cache_bounded(make_gateway, agent):
    hosts = {f"n{number}.test": ["127.0.0.1"] for number in range(30)}
    gateway = await make_gateway(hosts, limits={"card_cache_bytes": 30_000})
    agent.card = card_for("/a2a")
    for host in hosts:
        assert (await gateway.card(f"{host}:{agent.port}")).status == 200
    assert 0 < len((await gateway.get("/agents")).json["agents"]) <= 10


async def test_callers_never_see_each_others_data(gateway, agent):
    chance = random.Random(1)

    async def echo(seen):
        await asyncio.sleep(chance.random() / 200)
        said = J1.message(seen.json["params"]["message"]["parts"][0]["text"] + seen.headers["Authorization"])
        return J1.stream(said) if seen.json["method"] == "SendStreamingMessage" else J1.answer(said)

    async def converse(who):
        for turn in range(8):
            call = chance.choice([gateway.send, gateway.stream])
            message = MESSAGE | {"parts": [{"text": f"{turn} of "}]}
            task = asyncio.create_task(call(agent, message, headers={"Authorization": who}))
            if chance.random() < 0.3:
                await asyncio.wait([task], timeout=chance.random() / 100)
                task.cancel()
                continue
            reply = await task
            assert json.loads(reply.body.removeprefix(b"data: ")) == R1.message(f"{turn} of {who}")

    agent.answer = echo
    await asyncio.gather(*(converse(f"caller-{number}") for number in range(16)))
    await nothing_is_held(gateway)
