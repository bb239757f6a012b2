"""Each limit, on both sides of its boundary."""

import asyncio
import gzip

import pytest
from aiohttp import web

from gateway.config.settings import Limits
from tests.sockets import (
    LAST_CHUNK,
    STREAM_HEAD,
    also_over_tls,
    as_bytes,
    chunked,
    frame,
    http_answer,
    http_request,
    nothing_is_held,
)
from tests.support import MESSAGE, eventually
from tests.upstream.wire import J1, J3, R1, R3, each

LIMIT = 100_000
both_sides = pytest.mark.parametrize("over", [0, 1])


def padded(value, size):
    return as_bytes(value).ljust(size)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 0


def test_defaults_are_the_documented_ones():
    expected = {
        "max_card_bytes": 1 << 20,
        "max_body_bytes": 32 << 20,
        "max_buffered_bytes": 256 << 20,
        "max_json_depth": 200,
        "max_json_values": 1_000_000,
        "max_calls": 20_000,
        "max_calls_per_agent": 10_000,
        "connect_timeout_seconds": 5,
        "card_timeout_seconds": 10,
        "call_timeout_seconds": 600,
        "stream_idle_seconds": 600,
        "keepalive_seconds": 15,
        "drain_seconds": 25,
    }
    assert {name: getattr(Limits(), name) for name in expected} == expected


@both_sides
@pytest.mark.parametrize("compressed", [False, True])
async def test_card_size(make_gateway, agent, over, compressed):
    gateway = await make_gateway(limits={"max_card_bytes": LIMIT})
    body, headers = padded(agent.card, LIMIT + over), {"Content-Encoding": "gzip"} if compressed else {}
    agent.card = lambda seen: web.Response(body=gzip.compress(body) if compressed else body, headers=headers)
    assert (await gateway.card(agent)).reason == ("card_too_large" if over else None)


@both_sides
@pytest.mark.parametrize("limit", [500, 400_000])
@pytest.mark.parametrize("form", ["length", "chunks", "gzip"])
async def test_request_size(make_gateway, agent, over, limit, form):
    gateway = await make_gateway(limits={"max_body_bytes": limit})
    agent.answer, body = J1.answer(J1.task()), padded({"message": MESSAGE}, limit + over)
    options = {"chunks": {"chunked": True}, "gzip": {"compress": "gzip"}}.get(form, {})
    reply = await gateway.post(gateway.base(agent) + "/message:send", body, **options)
    assert (reply.status, reply.reason, len(agent.calls)) == ((413, "too_large", 0) if over else (200, None, 1))
    assert not over or "limits.max_body_bytes" in reply.message
    await nothing_is_held(gateway)


async def test_request_that_announces_too_much_is_refused_unread(gateway, agent, dial):
    head = f"POST {gateway.base(agent)} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {(32 << 20) + 1}\r\n\r\n"
    caller = await dial(gateway, head.encode())
    await caller.receives(b"HTTP/1.1 413 too_large")
    caller.close()


async def test_request_that_inflates_is_refused_before_it_is_held(make_gateway, agent):
    gateway = await make_gateway(limits={"max_body_bytes": 1 << 20, "max_buffered_bytes": 2 << 20})
    reply = await gateway.post(
        gateway.base(agent), gzip.compress(bytes(20 << 20)), headers={"Content-Encoding": "gzip"}
    )
    assert reply.reason == "too_large"


@both_sides
@pytest.mark.parametrize("form", ["length", "chunks", "gzip"])
async def test_answer_size(make_gateway, raw, over, form):
    gateway, body = await make_gateway(limits={"max_body_bytes": LIMIT}), padded(R1.task(), LIMIT + over)
    data = {
        "length": http_answer(body),
        "chunks": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunked(body) + LAST_CHUNK,
        "gzip": http_answer(gzip.compress(body), headers="Content-Encoding: gzip\r\n"),
    }
    reply = await raw.answers(gateway.send(raw), data[form])
    assert reply.reason == ("agent_invalid_response" if over else None)
    assert not over or "limits.max_body_bytes" in reply.message


@both_sides
async def test_event_size(make_gateway, raw, over):
    gateway = await make_gateway(limits={"max_body_bytes": LIMIT})
    large = frame(padded(R1.chunk(), LIMIT + over))
    events = frame(R1.task("working")) + large * 3 + frame(R1.status("completed"))
    reply = await raw.answers(gateway.stream(raw), STREAM_HEAD + chunked(events) + LAST_CHUNK)
    assert "limits.max_body_bytes" in reply.message if over else len(reply.events) == 5


async def test_events_before_one_that_is_too_large_still_arrive(make_gateway, raw):
    gateway = await make_gateway(limits={"max_body_bytes": 1000})
    events = frame(R1.task("working")) + frame(R1.chunk("x" * 1000))
    reply = await raw.answers(gateway.stream(raw), STREAM_HEAD + chunked(events))
    assert b"TASK_STATE_WORKING" in reply.body
    assert "limits.max_body_bytes" in reply.message


@both_sides
async def test_bytes_held_at_once(make_gateway, raw, agent, over):
    gateway = await make_gateway(limits={"max_buffered_bytes": LIMIT})
    await gateway.card(raw)
    await gateway.card(agent)  # a card fetch would need room too
    held = asyncio.create_task(gateway.post(gateway.base(raw) + "/message:send", padded({"message": MESSAGE}, 60_000)))
    peer = await raw.next_request()
    reply = await gateway.post(gateway.base(agent) + "/v1/message:send", padded({}, LIMIT - 60_000 + over))
    assert (reply.status, reply.reason) == ((503, "overloaded") if over else (422, "invalid_request"))
    assert not over or ("limits.max_buffered_bytes" in reply.message and reply.headers["Retry-After"])
    peer.write(http_answer(R1.task()))
    assert (await held).status == 200
    await nothing_is_held(gateway)


@both_sides
async def test_large_bodies_leave_room_for_small_ones(make_gateway, agent, over):
    gateway = await make_gateway(limits={"max_buffered_bytes": 8 << 20})
    reply = await gateway.post(gateway.base(agent) + "/v1/message:send", padded({}, (7 << 20) + over))
    assert reply.reason == ("overloaded" if over else "invalid_request")


async def test_answer_is_passed_on_although_it_is_larger_than_the_budget(make_gateway, raw):
    gateway = await make_gateway(limits={"max_buffered_bytes": 10_000})
    assert (await raw.answers(gateway.send(raw), http_answer(padded(R1.task(), 1 << 20)))).json == R1.task()
    await nothing_is_held(gateway)


@both_sides
async def test_json_depth(gateway, make_agent, over):
    agent, message = await make_agent("rest-1.0"), MESSAGE | {"metadata": nested(198 + over)}
    agent.answer = R1.task()
    assert (await gateway.send(agent, message)).reason == ("too_large" if over else None)
    agent.answer = {"message": message}
    reply = await gateway.send(agent)
    assert "limits.max_json_depth" in reply.message if over else reply.json == agent.answer


@both_sides
async def test_json_values(make_gateway, make_agent, over):
    gateway, agent = await make_gateway(limits={"max_json_values": 1000}), await make_agent("rest-1.0")
    message = MESSAGE | {"metadata": {"a": [0] * (1000 - 9 + over)}}  # nine values stand around the zeros
    agent.answer = R1.task()
    assert (await gateway.send(agent, message)).reason == ("too_large" if over else None)
    agent.answer = R1.stream({"message": message})
    reply = await gateway.stream(agent)
    assert "limits.max_json_values" in reply.message if over else reply.events == [{"message": message}]


@pytest.mark.parametrize(("limit", "other_status"), [("max_calls", 503), ("max_calls_per_agent", 200)])
async def test_calls_at_once(make_gateway, raw, agent, limit, other_status):
    gateway, agent.answer = await make_gateway(limits={limit: 2}), J1.answer(J1.task())
    calls = [asyncio.create_task(gateway.send(raw)), asyncio.create_task(gateway.stream(raw))]
    peers = [await raw.next_request() for _ in calls]
    refused = await J3.call(gateway, raw, "send")
    assert (refused.status, refused.reason, refused.json["id"]) == (503, "overloaded", "mine")
    assert f"limits.{limit}." in refused.message
    assert (await gateway.send(agent)).status == other_status
    for peer in peers:
        peer.write(http_answer(R1.task()))
    await asyncio.gather(*calls)
    assert (await raw.answers(gateway.send(raw), http_answer(R1.task()))).status == 200


async def test_connect_time(make_gateway, raw, tmp_path):
    (card := tmp_path / "card.json").write_bytes(as_bytes(raw.site.card))
    silent = {"card_file": str(card), "endpoint": f"https://127.0.0.1:{raw.port}"}  # the handshake gets no answer
    gateway = await make_gateway(agents={raw.name: silent}, limits={"connect_timeout_seconds": 0.05})
    reply = await gateway.send(raw)
    assert reply.reason == "agent_unreachable"
    assert "no answer in 0.05 s" in reply.message


@both_sides
@pytest.mark.parametrize(("limit", "reason"), [("card", "card_timeout"), ("call", "agent_timeout")])
async def test_card_and_call_time(make_gateway, agent, over, limit, reason):
    def slowly(answer):
        return lambda seen: asyncio.sleep(60 if over else 0.05, answer)

    gateway = await make_gateway(limits={f"{limit}_timeout_seconds": 0.05 if over else 30})
    agent.answer = J1.answer(J1.task())
    setattr(agent, *(("card", slowly(agent.card)) if limit == "card" else ("answer", slowly(agent.answer))))
    reply = await gateway.send(agent)
    assert (reply.status, reply.reason) == ((504, reason) if over else (200, None))
    assert not over or f"limits.{limit}_timeout_seconds" in reply.message


@each("caller", J3, R1)
async def test_silence_in_a_stream_ends_it(make_gateway, raw, caller):
    gateway = await make_gateway(limits={"stream_idle_seconds": 0.05, "keepalive_seconds": 0.01})
    reply = await raw.answers(caller.call(gateway, raw, "stream"), STREAM_HEAD + chunked(frame(R1.task("working"))))
    assert reply.message.startswith("stream_interrupted: ")
    assert "limits.stream_idle_seconds" in reply.message
    await raw.peers[0].is_closed()


async def test_stream_that_keeps_talking_outlasts_both_time_limits(make_gateway, raw, dial):
    gateway = await make_gateway(limits={"stream_idle_seconds": 0.6, "call_timeout_seconds": 0.6})
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:stream"))
    peer = await raw.next_request()
    peer.write(STREAM_HEAD)
    for _ in range(70):
        peer.write(chunked(b": thinking\n\n"))
        await asyncio.sleep(0.01)
    peer.write(chunked(frame(R1.task())) + LAST_CHUNK)
    await caller.receives(b"COMPLETED")


@also_over_tls
async def test_large_reply_is_not_held_for_longer_than_a_call_may_take(make_gateway, raw, dial):
    gateway = await make_gateway(limits={"call_timeout_seconds": 1})
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:send"))
    caller.transport.pause_reading()
    (await raw.next_request()).write(http_answer(R1.message("x" * (8 << 20))))
    await eventually(lambda: gateway.metric("requests_total", outcome="caller_disconnected"))
    await nothing_is_held(gateway)


async def test_limit_of_one_agent_leaves_the_others_alone(make_gateway, make_agent, agent):
    strict = await make_agent()
    gateway = await make_gateway(agents={strict.name: {"limits": {"max_body_bytes": 10}}})
    agent.answer = J1.answer(J1.task())
    assert [(await gateway.send(each)).status for each in (strict, agent)] == [413, 200]


async def test_endless_new_field_names_in_a_stream_are_counted_but_not_kept(gateway, raw, dial):
    caller = await dial(
        gateway, http_request(gateway.base(raw) + "/v1/message:stream", {"message": R3.bare_message("hi", "user")})
    )
    peer = await raw.next_request()
    peer.write(STREAM_HEAD)
    for turn in range(4):
        fields = {f"field{turn}x{number}": 1 for number in range(50)}
        peer.write(chunked(frame({"artifactUpdate": R1.chunk(f"turn{turn}")["artifactUpdate"] | fields})))
        await caller.receives(b"turn%d" % turn)
    caller.close()
    await eventually(lambda: gateway.metric("dropped_fields_total", field="unknown") == 200)
    assert b"field3x" not in caller.received
