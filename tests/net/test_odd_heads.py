"""Heads that curl reads are read, and those whose framing is in doubt stay refused."""

import asyncio

import pytest

from tests.sockets import LAST_CHUNK, STREAM_HEAD, also_over_tls, as_bytes, chunked, frame, http_answer, nothing_is_held
from tests.upstream.wire import R1

TASK = as_bytes(R1.task())
SIZE = len(TASK)
FOLDED = "X-Note: one\r\n two\r\n"


def answer(lines, body=TASK):
    return f"HTTP/1.1 200 OK\r\n{lines}\r\n".encode() + body


READ = {
    "fold": http_answer(TASK, headers=FOLDED),
    "folds with tabs": http_answer(TASK, headers="X-Note: one\r\n\ttwo\r\n \t three\r\n \r\n"),
    "fold that looks like a length": http_answer(TASK, headers="X-Note: one\r\n Content-Length: 3\r\n"),
    "fold and chunks": answer(FOLDED + "Transfer-Encoding: chunked\r\n", chunked(TASK) + LAST_CHUNK),
    "fold in an interim answer": f"HTTP/1.1 103 Hints\r\n{FOLDED}\r\n".encode() + http_answer(TASK),
    "fold after an interim answer": b"HTTP/1.1 100 Continue\r\n\r\n" + http_answer(TASK, headers=FOLDED),
    "fold after empty lines": b"\r\n\r\n" + http_answer(TASK, headers=FOLDED),
    "length on two lines": http_answer(TASK, headers=f"content-LENGTH: {SIZE}\r\nX-Note: a\r\n"),
    "length as a list": answer(f"Content-Length: {SIZE}, {SIZE}\r\n"),
    "length as a folded list": answer(f"Content-Length: {SIZE},\r\n 0{SIZE}\r\n"),
}
REFUSED = {
    "two lengths": http_answer(TASK, headers=f"Content-Length: {SIZE + 1}\r\n"),
    "list of two lengths": answer(f"Content-Length: {SIZE}, {SIZE}0\r\n"),
    "third length": http_answer(TASK, headers=f"Content-Length: {SIZE}, {SIZE}, 2\r\n"),
    "empty length": answer(f"Content-Length: {SIZE},\r\n"),
    "signed length": answer(f"Content-Length: {SIZE}, +{SIZE}\r\n"),
    "length folded between digits": answer(f"Content-Length: {SIZE // 10}\r\n {SIZE % 10}\r\n"),
    "lengths and chunks": answer(
        f"Transfer-Encoding: chunked\r\nContent-Length: {SIZE}, {SIZE}\r\n", chunked(TASK) + LAST_CHUNK
    ),
    "length and folded chunks": http_answer(TASK, headers=FOLDED + "Transfer-Encoding:\r\n chunked\r\n"),
    "fold onto the status line": http_answer(TASK).replace(b"\r\n", b"\r\n ", 1),
    "fold in a name": http_answer(TASK, headers="X-Note\r\n : a\r\n"),
    "fold with a bare line feed": http_answer(TASK, headers="X-Note: a\n b\r\n"),
    "line feed in a fold": http_answer(TASK, headers="X-Note: a\r\n \nSet-Cookie: b\r\n"),
    "carriage return in a fold": http_answer(TASK, headers="X-Note: a\r\n b\rSet-Cookie: c\r\n"),
    "only bare line feeds": http_answer(TASK).replace(b"\r\n", b"\n"),
    "not http": b"\x15\x03\x01\x00\x02\x02\x46",
}


@pytest.mark.parametrize("form", READ)
@also_over_tls
async def test_odd_head_is_read_and_its_connection_is_not_used_again(gateway, raw, form):
    assert (await raw.answers(gateway.send(raw), READ[form])).json == R1.task()
    assert (await raw.answers(gateway.send(raw), http_answer(TASK))).json == R1.task()
    assert len(raw.peers) == 2


@pytest.mark.parametrize("form", READ | REFUSED)
async def test_head_that_comes_byte_by_byte_is_judged_the_same(gateway, raw, form):
    call = asyncio.create_task(gateway.send(raw))
    await (await raw.next_request()).trickle((READ | REFUSED)[form], 0)
    reply = await call
    assert reply.json == R1.task() if form in READ else "not valid HTTP" in reply.message


@pytest.mark.parametrize("form", REFUSED)
async def test_doubtful_head_is_refused_without_waiting_for_a_close(gateway, raw, form):
    reply = await raw.answers(gateway.send(raw), REFUSED[form])
    assert reply.reason == "agent_invalid_response"
    assert "not valid HTTP" in reply.message


async def test_folded_header_is_passed_on_as_one_line(gateway, raw):
    folded = 'WWW-Authenticate: Bearer realm="a",\r\n\terror="invalid_token"\r\n'
    reply = await raw.answers(gateway.send(raw), http_answer(b"", "401 Unauthorized", folded))
    assert reply.headers.getall("WWW-Authenticate") == ['Bearer realm="a", error="invalid_token"']


async def test_body_behind_an_odd_head_is_not_rewritten(gateway, raw):
    body = TASK.replace(b"{", b"{\r\n \r\n\r\n", 1)
    assert (await raw.answers(gateway.send(raw), http_answer(body, headers=FOLDED))).json == R1.task()


async def test_odd_head_is_read_after_a_slow_one_on_the_same_connection(gateway, raw):
    call = asyncio.create_task(gateway.send(raw))
    await (await raw.next_request()).trickle(http_answer(R1.message("first")), 0)
    await call
    assert (await raw.answers(gateway.send(raw), READ["fold"])).json == R1.task()


async def test_stream_with_a_folded_content_type_is_read(gateway, raw):
    events = [R1.task("working"), R1.status("completed")]
    head = STREAM_HEAD.replace(b"event-stream", b"event-stream;\r\n charset=utf-8")
    body = b"".join(chunked(frame(event)) for event in events) + LAST_CHUNK
    assert (await raw.answers(gateway.stream(raw), head + body)).events == events


@pytest.mark.parametrize("again", [b" more\r\n", b"\r\nHTTP/1.1 103 Hints\r\nA: b\r\n c\r\n"], ids=["folds", "heads"])
async def test_endless_odd_head_is_cut_off(gateway, raw, again):
    start = f"HTTP/1.1 103 Hints\r\n{FOLDED}".encode()
    reply = await raw.answers(gateway.send(raw), start, lambda peer: peer.write_for_ever(again * 512))
    assert "bytes of headers" in reply.message
    await nothing_is_held(gateway)


async def test_card_with_an_odd_head_is_read(gateway, agent, raw_server):
    async def handle(head, reader, writer):
        writer.write(http_answer(agent.card, headers=f"{FOLDED}Content-Length: {len(as_bytes(agent.card))}\r\n"))

    assert (await gateway.card(await raw_server(handle))).json["name"] == agent.card["name"]
