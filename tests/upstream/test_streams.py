"""Streams as agents really frame, answer and break them."""

import asyncio
import json
import zlib

import pytest
from aiohttp import web

from tests.sockets import LAST_CHUNK, STREAM_HEAD, chunked, frame, http_request
from tests.support import eventually, rpc_error, sse
from tests.upstream.wire import J1, J3, R1, R3, each

WORKING, DONE = R1.task("working"), R1.status("completed")


@pytest.fixture
async def agent(make_agent):
    return await make_agent("rest-1.0")


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
async def test_events_are_read_with_any_line_end_and_over_several_data_lines(gateway, agent, end):
    events = [WORKING, R1.chunk("a\u2028b\x85c"), DONE]
    texts = [json.dumps(event, indent=1, ensure_ascii=False).split("\n") for event in events]
    agent.answer = sse("".join("".join(f"data: {line}{end}" for line in text) + end for text in texts).encode())
    assert (await gateway.stream(agent)).events == events


async def test_comments_ids_and_heartbeats_are_not_events(gateway, agent):
    noise = b"\xef\xbb\xbf: ping\n\nretry: 5\n\nevent: ping\ndata: 1\n\nid: 7\nevent: message\n"
    agent.answer = sse(noise, WORKING, b"data:" + json.dumps(DONE).encode() + b"\n\n", b"data: [DONE]\n\n")
    reply = await gateway.stream(agent)
    assert reply.events == [WORKING, DONE]
    assert b"id: " not in reply.body


async def test_stream_split_inside_characters_and_line_ends_arrives_whole(gateway, raw):
    event = R1.message("é€😀")
    call = asyncio.create_task(gateway.stream(raw))
    peer = await raw.next_request()
    peer.write(b"HTTP/1.1 200 OK\r\nContent-Type: Text/Event-Stream; charset=utf-8\r\n\r\n")
    await peer.trickle(f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode())
    peer.close()
    assert (await call).events == [event]


async def test_answer_of_megabytes_is_translated(gateway, agent):
    text = "0123456789é" * 200_000
    agent.answer = lambda seen: R1.message(seen.json["message"]["parts"][0]["text"])
    reply = await J3.call(gateway, agent, "send", {"message": J3.bare_message(text, "user")})
    assert J3.result(reply) == J3.message(text)


async def test_event_of_megabytes_is_translated(gateway, agent):
    text = "0123456789é" * 400_000
    agent.answer = sse(WORKING, R1.chunk(text), DONE)
    assert J3.events(await J3.call(gateway, agent, "stream"))[1] == J3.chunk(text)


async def test_last_event_counts_without_its_blank_line(gateway, agent):
    agent.answer = sse(WORKING, frame(DONE).rstrip())
    assert (await gateway.stream(agent)).events == [WORKING, DONE]


@pytest.mark.parametrize("compressed", [False, True])
async def test_each_event_is_relayed_before_the_next_exists(gateway, raw, dial, compressed):
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:stream"))
    peer, deflater = await raw.next_request(), zlib.compressobj(wbits=31)
    peer.write(STREAM_HEAD[:-2] + b"Content-Encoding: gzip\r\n" * compressed + b"\r\n")
    for event, mark in ((WORKING, b"WORKING"), (R1.chunk("first"), b"first"), (DONE, b"COMPLETED")):
        data = deflater.compress(frame(event)) + deflater.flush(zlib.Z_SYNC_FLUSH) if compressed else frame(event)
        peer.write(chunked(data))
        await caller.receives(mark)
    assert gateway.metric("active_streams") == 1
    peer.write(LAST_CHUNK)
    await caller.receives(b"\r\n" + LAST_CHUNK)
    assert (gateway.metric("stream_events_total"), gateway.metric("active_streams")) == (3, 0)


async def test_stream_tells_proxies_not_to_buffer_it(gateway, agent):
    agent.answer = sse(R1.message())
    headers = (await gateway.stream(agent)).headers
    assert headers["Content-Type"].startswith("text/event-stream")
    assert headers["X-Accel-Buffering"] == "no"
    assert {"no-cache", "no-transform"} <= set(headers["Cache-Control"].split(", "))


@pytest.mark.parametrize("said", [b"", STREAM_HEAD, STREAM_HEAD + chunked(frame(WORKING))], ids=range(3))
async def test_caller_gets_comments_while_the_agent_is_silent(make_gateway, raw, dial, said):
    gateway = await make_gateway(limits={"keepalive_seconds": 0.01})
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:stream"))
    peer = await raw.next_request()
    peer.write(said)
    await eventually(lambda: caller.received.count(b": keep-alive\n\n") >= 3)
    peer.write((b"" if said else STREAM_HEAD) + chunked(frame(DONE)) + LAST_CHUNK)
    await caller.receives(b"\r\n" + LAST_CHUNK)
    assert b"COMPLETED" in caller.received
    assert gateway.metric("requests_total", outcome="ok") == 1


@each("caller")
@each("theirs", J3, R1)
async def test_stream_answered_with_plain_json_becomes_one_event(gateway, make_agent, caller, theirs):
    agent = await make_agent(theirs.name)
    agent.answer = theirs.answer(theirs.task())
    assert caller.events(await caller.call(gateway, agent, "stream")) == [caller.task()]


@each("caller")
async def test_stream_answered_with_401_keeps_the_status_and_the_challenge(gateway, agent, caller):
    headers = {"WWW-Authenticate": 'Bearer realm="a"'}
    agent.answer = web.Response(status=401, headers=headers, content_type="text/event-stream")
    reply = await caller.call(gateway, agent, "stream")
    assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, 'Bearer realm="a"')
    assert "credentials" in reply.message


@pytest.mark.parametrize(
    ("caller", "status", "media_type"),
    [(J3, 200, "text/event-stream"), (J1, 200, "text/event-stream"), (R3, 502, "application/json"), (R1, 502, "json")],
)
async def test_stream_with_no_event_is_an_error_that_the_callers_sdk_reads(gateway, agent, caller, status, media_type):
    agent.answer = sse()
    reply = await caller.call(gateway, agent, "stream")
    assert (reply.status, reply.reason) == (status, "stream_interrupted")
    assert media_type in reply.headers["Content-Type"]
    assert reply.message.startswith(f"stream_interrupted: The endpoint {agent.url}/a2a ended its stream with no event")


async def test_stream_answered_with_200_and_no_body_is_an_error(gateway, agent):
    agent.answer = web.Response()
    reply = await gateway.stream(agent)
    assert reply.reason == "agent_invalid_response"
    assert "200 with no body" in reply.message


@each("theirs", J1, R1)
async def test_bare_task_from_a_10_agent_gets_its_wrapper(gateway, make_agent, theirs):
    agent = await make_agent(theirs.name)
    agent.answer = theirs.answer(theirs.bare_task())
    assert (await gateway.send(agent)).json == R1.task()
    agent.answer = theirs.stream(theirs.bare_task("working"), DONE["statusUpdate"])
    assert (await gateway.stream(agent)).events == [WORKING, DONE]


CUTS = {
    "closed while working": LAST_CHUNK,
    "closed with no last chunk": b"",
    "closed inside an event": chunked(frame(DONE)[:-9]) + LAST_CHUNK,
    "broken chunk": b"zz\r\n",
}


@each("caller")
@pytest.mark.parametrize("cut", CUTS)
async def test_cut_stream_ends_in_an_error_in_the_callers_form(gateway, raw, caller, cut):
    data = STREAM_HEAD + chunked(frame(WORKING)) + CUTS[cut]
    reply = await raw.answers(caller.call(gateway, raw, "stream"), data, lambda peer: peer.close())
    first, last = caller.events(reply)
    assert first == caller.task("working")
    assert reply.message.startswith("stream_interrupted: ")
    assert "get it, or subscribe to it" in reply.message
    assert (b"event: error\ndata: " in reply.body) is (caller != J3)
    if caller.is_rpc:
        assert (last["id"], last["error"]["code"]) == ("mine", -32051)
    if caller == R1:
        assert last["error"]["details"][0]["reason"] == "STREAM_INTERRUPTED"
    assert gateway.metric("requests_total", outcome="stream_interrupted") == 1


@pytest.mark.parametrize("tail", [b"", chunked(b"data: {") + LAST_CHUNK])
async def test_break_after_the_task_has_ended_is_no_error(gateway, raw, tail):
    data = STREAM_HEAD + chunked(frame(WORKING) + frame(DONE)) + tail
    assert (await raw.answers(gateway.stream(raw), data, lambda peer: peer.close())).events == [WORKING, DONE]


async def test_stream_is_ended_for_an_agent_that_stays_on_after_the_last_event(gateway, raw):
    assert (await raw.answers(gateway.stream(raw), STREAM_HEAD + chunked(frame(R1.task())))).events == [R1.task()]
    await raw.peers[0].is_closed()


@pytest.mark.parametrize(
    ("event", "said"),
    [
        (b"data: {nope\n\n", "is not JSON"),
        (b"data: [1]\n\n", "no JSON-RPC response"),
        (J1.tagged("statusUpdate", {"taskId": "T", "status": 3}), "status"),
    ],
)
async def test_events_before_a_bad_one_arrive_and_then_the_error(make_gateway, make_agent, event, said):
    agent = await make_agent("jsonrpc-1.0")
    gateway = await make_gateway(agents={agent.name: {"normalize": True}})
    agent.answer = J1.stream(WORKING, event, DONE)
    reply = await gateway.stream(agent)
    assert reply.events[:-1] == [WORKING]
    assert reply.message.startswith("agent_invalid_response: ")
    assert said in reply.message


@each("caller")
async def test_agents_own_error_in_a_stream_keeps_its_type_and_message(gateway, make_agent, caller):
    agent = await make_agent("jsonrpc-1.0")
    agent.answer = sse(J1.answer(WORKING), b"event: error\n", rpc_error(-32005, "No images."))
    reply = await caller.call(gateway, agent, "stream")
    assert reply.message == "No images."
    assert (b"CONTENT_TYPE_NOT_SUPPORTED" if caller == R1 else b"-32005") in reply.body
    assert gateway.metric("requests_total", outcome="agent_error") == 1


@pytest.mark.parametrize("operation", ["send", "stream"])
async def test_answer_that_the_callers_dialect_cannot_hold_is_an_invalid_response(gateway, agent, operation):
    roleless = {"message": R1.bare_message("x") | {"role": "ROLE_UNSPECIFIED"}}
    agent.answer = R1.stream(roleless) if operation == "stream" else roleless
    reply = await J3.call(gateway, agent, operation)
    assert reply.message.startswith("agent_invalid_response: ")
    assert "role" in reply.message


async def test_field_dropped_after_the_headers_is_named_in_a_comment(gateway, agent):
    first = asyncio.Event()

    async def answer(seen):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(seen.request)
        await response.write(frame(WORKING))
        await first.wait()
        await response.write(frame(R1.status("completed", timestamp="2030-01-01T00:00:00")))
        return response

    agent.answer = answer
    call = asyncio.create_task(gateway.stream(agent))
    await eventually(lambda: gateway.metric("stream_events_total"))
    first.set()
    comment = next(line for line in (await call).body.split(b"\n") if line.startswith(b": A2A-Gateway-Dropped: "))
    assert b"timestamp" in comment
    assert gateway.metric("dropped_fields_total") == 1
