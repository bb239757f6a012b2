"""Whatever an agent does with its connection, the caller is told the truth and nothing is sent twice."""

import asyncio
import gzip
import zlib

import pytest

from tests.sockets import (
    LAST_CHUNK,
    STREAM_HEAD,
    Peer,
    also_over_tls,
    as_bytes,
    chunked,
    frame,
    http_answer,
    nothing_is_held,
)
from tests.support import MESSAGE, card_for, closed_port, eventually
from tests.upstream.wire import J3, R1

TASK = as_bytes(R1.task())
WHOLE = http_answer(TASK)
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
GZIP = "Content-Encoding: gzip\r\n"

BROKEN = {
    "nothing": (b"", "agent_unreachable"),
    "half a head": (WHOLE[:25], "agent_unreachable"),
    "less than its length": (WHOLE[:-5], "agent_unreachable"),
    "no last chunk": (CHUNKED + chunked(TASK), "agent_unreachable"),
    "more than its length": (OK + b"Content-Length: 20\r\n\r\n" + TASK, "agent_invalid_response"),
    "not http": (b"SSH-2.0-OpenSSH_9.2\r\n", "agent_invalid_response"),
    "bad chunk size": (CHUNKED + b"-1\r\n" + TASK, "agent_invalid_response"),
    "two lengths": (http_answer(TASK, headers="Content-Length: 3\r\n"), "agent_invalid_response"),
    "length and chunks": (http_answer(TASK, headers="Transfer-Encoding: chunked\r\n"), "agent_invalid_response"),
    "header with no colon": (http_answer(TASK, headers="nonsense\r\n"), "agent_invalid_response"),
    "control character": (http_answer(TASK, headers="X-Note: a\x00b\r\n"), "agent_invalid_response"),
    "delete character": (http_answer(TASK, headers="X-Note: a\x7fb\r\n"), "agent_invalid_response"),
    "bare line feed": (http_answer(TASK, headers="X-Note: a\nSet-Cookie: b\r\n"), "agent_invalid_response"),
    "upgrade": (b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n", "agent_invalid_response"),
    "unknown encoding": (http_answer(TASK, headers="Content-Encoding: br\r\n"), "agent_invalid_response"),
    "broken gzip": (http_answer(TASK, headers=GZIP), "agent_invalid_response"),
    "bytes after gzip": (http_answer(gzip.compress(TASK, mtime=0) + b"x", headers=GZIP), "agent_invalid_response"),
    "redirect": (http_answer(b"", "307 Moved", "Location: /other\r\n"), "agent_invalid_response"),
    "unknown status": (http_answer(TASK, "999 Eh"), "agent_invalid_response"),
}

UNUSUAL = {
    "until the close": OK + b"\r\n" + TASK,
    "http 1.0": b"HTTP/1.0 200 OK\r\n\r\n" + TASK,
    "interim answers": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nContent-Encoding: br\r\n\r\n" + WHOLE,
    "chunk extensions": CHUNKED + b"%x;a=b\r\n%b\r\n" % (len(TASK), TASK) + LAST_CHUNK,
    "trailers": CHUNKED + chunked(TASK) + b"0\r\nContent-Encoding: gzip\r\n\r\n",
    "gzip": http_answer(gzip.compress(TASK), headers=GZIP),
    "deflate": http_answer(zlib.compress(TASK), headers="Content-Encoding: Deflate\r\n"),
    "latin-1 header": http_answer(TASK, headers="X-Note: caf\xe9\r\n"),
    "padded length": OK + b"Content-Length: %b%d \r\n\r\n" % (b"0" * 5000, len(TASK)) + TASK,
    "created": http_answer(TASK, "201 Created"),
}


@pytest.mark.parametrize("fault", BROKEN)
@also_over_tls
async def test_broken_answer_fails_with_a_reason_and_is_not_asked_for_again(gateway, raw, fault):
    data, reason = BROKEN[fault]
    reply = await raw.answers(gateway.send(raw), data, Peer.close)
    assert (reply.status, reply.reason, len(raw.requests)) == (502, reason, 1)
    assert f"127.0.0.1:{raw.port}" in reply.message
    assert gateway.metric("requests_total", outcome=reason) == 1
    await nothing_is_held(gateway)


@pytest.mark.parametrize("form", UNUSUAL)
@also_over_tls
async def test_unusual_but_valid_answer_is_read(gateway, raw, form):
    assert (await raw.answers(gateway.send(raw), UNUSUAL[form], Peer.close)).json == R1.task()


async def test_agent_that_refuses_the_connection_is_unreachable(gateway, agent):
    agent.card = card_for(f"http://127.0.0.1:{closed_port()}/")
    reply = await J3.call(gateway, agent, "send")
    assert (reply.status, reply.reason, reply.json["error"]["code"]) == (200, "agent_unreachable", -32051)


@pytest.mark.parametrize("said", [b"", WHOLE[:-5], OK + b"\r\n" + TASK], ids=range(3))
async def test_agent_that_resets_is_unreachable_and_may_have_acted(gateway, raw, said):
    reply = await raw.answers(gateway.send(raw), said, Peer.reset)
    assert (reply.reason, len(raw.requests)) == ("agent_unreachable", 1)
    assert "may have acted" in reply.message


async def test_reset_in_a_stream_is_an_error(gateway, raw):
    call = asyncio.create_task(gateway.stream(raw))
    peer = await raw.next_request()
    peer.write(STREAM_HEAD + chunked(frame(R1.task("working"))))
    await eventually(lambda: gateway.metric("stream_events_total"))
    peer.reset()
    assert (await call).message.startswith("stream_interrupted: ")


async def test_trickled_answer_is_read(gateway, raw):
    call = asyncio.create_task(gateway.send(raw))
    await (await raw.next_request()).trickle(CHUNKED + chunked(TASK) + LAST_CHUNK, 0)
    assert (await call).json == R1.task()


@pytest.mark.parametrize("head", [OK + b"X-Slow: ", OK + b"\r\n"], ids=["head", "body"])
async def test_trickling_does_not_put_off_the_deadline(make_gateway, raw, head):
    gateway = await make_gateway(limits={"call_timeout_seconds": 0.1})
    call = asyncio.create_task(gateway.send(raw))
    peer = await raw.next_request()
    peer.write(head)
    await peer.trickle(b"x" * 1000, 0.01)
    assert peer.closed
    assert (await call).reason == "agent_timeout"


ENDLESS = {
    "headers": (OK, b"X-More: 1\r\n"),
    "header value": (OK + b"X-Long: ", b"x"),
    "interim answers": (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
    "trailers": (CHUNKED + chunked(TASK) + b"0\r\n", b"X-More: 1\r\n"),
    "chunk extension": (CHUNKED + b"1;a=", b"x"),
    "body": (CHUNKED, chunked(b" " * 16)),
    "event": (STREAM_HEAD + chunked(b"data: "), chunked(b"x" * 16)),
    "lines of an event": (STREAM_HEAD, chunked(b"data: xxxxxxxxxx\n")),
}


@pytest.mark.parametrize("what", ENDLESS)
async def test_endless_answer_is_cut_off(make_gateway, raw, what):
    gateway = await make_gateway(limits={"max_body_bytes": 100_000})
    start, again = ENDLESS[what]
    reply = await raw.answers(gateway.stream(raw), start, lambda peer: peer.write_for_ever(again * 4096))
    assert reply.reason == "agent_invalid_response"
    await raw.peers[0].is_closed()
    await nothing_is_held(gateway)


@pytest.fixture(scope="module")
def four_gigabytes():
    deflater = zlib.compressobj(wbits=31)
    first, again = (deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + again * 4096


@pytest.mark.parametrize("head", [CHUNKED, STREAM_HEAD], ids=["plain", "stream"])
@also_over_tls
async def test_answer_that_inflates_to_gigabytes_is_cut_off(make_gateway, raw, four_gigabytes, head):
    gateway = await make_gateway(limits={"max_body_bytes": 5 << 20, "max_buffered_bytes": 8 << 20})
    reply = await raw.answers(gateway.stream(raw), head[:-2] + GZIP.encode() + b"\r\n" + chunked(four_gigabytes))
    assert reply.reason == "agent_invalid_response"
    assert "limits.max_body_bytes" in reply.message
    await nothing_is_held(gateway)


async def test_compressed_stream_is_limited_by_event_and_not_by_chunk(make_gateway, raw):
    gateway = await make_gateway(limits={"max_body_bytes": 10_000})
    events = [R1.task("working"), *[R1.chunk()] * 200, R1.status("completed")]
    body = chunked(gzip.compress(b"".join(map(frame, events)))) + LAST_CHUNK
    reply = await raw.answers(gateway.stream(raw), STREAM_HEAD[:-2] + GZIP.encode() + b"\r\n" + body)
    assert reply.events == events


@pytest.mark.parametrize("together", [True, False])
@also_over_tls
async def test_second_answer_never_reaches_the_next_caller(gateway, raw, together):
    stray = http_answer(R1.message("for the first caller"))
    assert (await raw.answers(gateway.send(raw), WHOLE + stray * together)).json == R1.task()
    raw.peers[0].write(stray)
    await raw.peers[0].is_closed()
    assert (await raw.answers(gateway.send(raw), http_answer(R1.message("second")))).json == R1.message("second")


async def test_late_answer_never_reaches_the_next_caller(make_gateway, raw):
    gateway = await make_gateway(limits={"call_timeout_seconds": 0.05})
    assert (await raw.answers(gateway.send(raw), b"")).reason == "agent_timeout"
    raw.peers[0].write(WHOLE)
    assert (await raw.answers(gateway.send(raw), b"")).reason == "agent_timeout"
    assert len(raw.peers) == 2


@also_over_tls
async def test_answer_that_comes_before_the_request_is_read_ends_its_connection(gateway, raw):
    raw.reads_bodies = False
    large = MESSAGE | {"parts": [{"text": "x" * (12 << 20)}]}
    assert (await raw.answers(gateway.send(raw, large), http_answer(b"", "413 Too Large"))).status == 413
    assert (await raw.answers(gateway.send(raw), WHOLE)).json == R1.task()
    assert len(raw.peers) == 2
    await nothing_is_held(gateway)


@pytest.mark.parametrize("operation", ["send", "stream", "cancel"])
@pytest.mark.parametrize("end", [Peer.close, Peer.reset])
async def test_call_that_changes_state_is_not_repeated_when_a_reused_connection_closes(gateway, raw, operation, end):
    await raw.answers(gateway.send(raw), WHOLE)
    reply = await raw.answers(R1.call(gateway, raw, operation), b"", end)
    assert (reply.reason, len(raw.requests), len(raw.peers)) == ("agent_unreachable", 2, 1)


@pytest.mark.parametrize(("second", "status"), [(http_answer(R1.bare_task()), 200), (b"", 502)], ids=["ok", "closed"])
async def test_read_is_repeated_once_when_a_reused_connection_closes(gateway, raw, second, status):
    await raw.answers(gateway.send(raw), WHOLE)
    call = asyncio.create_task(R1.call(gateway, raw, "get"))
    (await raw.next_request()).close()
    assert (await raw.answers(call, second, Peer.close)).status == status
    assert (len(raw.requests), len(raw.peers)) == (3, 2)


async def test_idle_connection_that_the_agent_closed_is_not_used(gateway, raw):
    await raw.answers(gateway.send(raw), WHOLE, Peer.close)
    await eventually(
        lambda: not any(pool.origin.url.port == raw.port for pool in gateway.state.client.connections.values())
    )
    assert (await raw.answers(gateway.send(raw), WHOLE)).json == R1.task()


@pytest.mark.parametrize("header", ["Connection: close", "Keep-Alive: timeout=0"])
async def test_connection_is_given_up_when_the_agent_says_so(gateway, raw, header):
    await raw.answers(gateway.send(raw), http_answer(TASK, headers=header + "\r\n"))
    await raw.answers(gateway.send(raw), WHOLE)
    assert len(raw.peers) == 2


async def test_hanging_agent_does_not_hold_up_another(gateway, raw, agent):
    agent.answer = {"result": R1.task()}
    calls = [asyncio.create_task(gateway.send(raw)) for _ in range(50)]
    peers = [await raw.next_request() for _ in calls]
    assert (await gateway.send(agent)).json == R1.task()
    for peer in peers:
        peer.write(WHOLE)
    assert {reply.status for reply in await asyncio.gather(*calls)} == {200}
