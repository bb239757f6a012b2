"""Replies are framed rightly for every way in which a caller may use its connection."""

import asyncio
import re
import socket
import sys

import pytest

from tests.sockets import also_over_tls, as_bytes, http_answer, http_request, nothing_is_held, settles
from tests.support import MESSAGE, eventually
from tests.upstream.wire import J1, R1


@pytest.fixture
def request_for(gateway, agent):
    def echo(seen):
        said = J1.message(seen.json["params"]["message"]["parts"][0]["text"])
        return J1.stream(said) if seen.json["method"] == "SendStreamingMessage" else J1.answer(said)

    def request(text, route="send", headers=""):
        body = {"message": MESSAGE | {"parts": [{"text": text}]}}
        return http_request(f"{gateway.base(agent)}/message:{route}", body, headers)

    agent.answer = echo
    return request


@pytest.mark.parametrize("route", ["send", "stream"])
@pytest.mark.parametrize("how", ["http 1.0", "connection: close"])
async def test_connection_is_closed_after_the_reply_when_the_caller_wants(gateway, dial, request_for, how, route):
    old = how == "http 1.0"
    request = request_for("hi", route, "" if old else "Connection: close\r\n")
    caller = await dial(gateway, request.replace(b"HTTP/1.1", b"HTTP/1.0") if old else request)
    await caller.is_closed()
    head, _, body = bytes(caller.received).partition(b"\r\n\r\n")
    assert as_bytes(R1.message("hi")) in body
    assert b"chunked" not in head if old else b"Connection: close" in head


async def test_http_10_caller_that_asks_to_keep_the_connection_is_told_what_happens(gateway, dial, request_for):
    request = request_for("hi", headers="Connection: keep-alive\r\n").replace(b"HTTP/1.1", b"HTTP/1.0")
    caller = await dial(gateway, request)
    await caller.receives(b'"hi"')
    await eventually(lambda: caller.closed or b"Connection: keep-alive" in caller.received)


async def test_pipelined_requests_are_answered_in_order(gateway, dial, request_for):
    requests = [request_for("said1" + "x" * 300_000), request_for("said2", "stream"), request_for("said3", "nothing")]
    caller = await dial(gateway, b"".join([*requests, request_for("said4", headers="Connection: close\r\n")]))
    await caller.is_closed()
    marks = re.findall(rb"HTTP/1.1 \d+|said\d", caller.received)
    assert b" ".join(marks).replace(b"HTTP/1.1 ", b"") == b"200 said1 200 said2 404 200 said4"


async def test_idle_connection_is_dropped_after_a_reply(make_gateway, raw, dial):
    gateway = await make_gateway(limits={"caller_timeout_seconds": 0.3})
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:send"))
    (await raw.next_request()).write(http_answer(R1.task()))
    await caller.is_closed()
    assert b"COMPLETED" in caller.received


@also_over_tls
async def test_caller_that_never_reads_is_dropped(make_gateway, raw, dial):
    # Only Linux has the socket option behind the first of these limits.
    gateway = await make_gateway(
        limits={"caller_timeout_seconds" if sys.platform == "linux" else "call_timeout_seconds": 0.5}
    )
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:send"))
    caller.transport.pause_reading()
    (await raw.next_request()).write(http_answer(R1.message("x" * (12 << 20))))
    await eventually(lambda: gateway.metric("requests_total", outcome="caller_disconnected"))
    await nothing_is_held(gateway)


@also_over_tls
async def test_replies_do_not_pile_up_for_a_caller_that_pipelines_and_never_reads(gateway, raw, dial):
    raw.standing_answer = http_answer(R1.message("x" * 60_000))
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:send") * 1000)
    caller.transport.pause_reading()
    await eventually(lambda: raw.requests)
    await settles(lambda: len(raw.requests))
    assert len(raw.requests) < 500  # the kernel's buffers hold some megabytes
    caller.reset()
    await nothing_is_held(gateway)


async def test_waiting_callers_are_accepted_in_few_turns_of_the_loop(gateway, stack):
    waiting = [stack.enter_context(socket.create_connection(("127.0.0.1", gateway.port))) for _ in range(100)]
    for sock in waiting:
        sock.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    for _ in range(30):  # a turn takes long on a busy gateway
        await asyncio.sleep(0)
    for sock in waiting:
        sock.settimeout(5)
        assert sock.recv(1000).startswith(b"HTTP/1.1 200 ")


async def test_port_is_closed_once_draining_begins(gateway, dial):
    await gateway.listeners.drain()
    with pytest.raises(ConnectionRefusedError):
        await dial(gateway)
