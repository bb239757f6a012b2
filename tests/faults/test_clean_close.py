"""Whatever an agent sent before it closed its connection cleanly reaches the caller."""

import asyncio
import socket
import ssl
from contextlib import suppress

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
)
from tests.support import card_for, eventually
from tests.upstream.wire import R1

EVENTS = [frame(R1.task("working")), *[frame(R1.chunk("x" * 900))] * 6000, frame(R1.status("completed"))]
MESSAGE = as_bytes(R1.message("x" * (6 << 20) + "THE END"))
ANSWERS = {
    "chunked stream": STREAM_HEAD + b"".join(map(chunked, EVENTS)) + LAST_CHUNK,
    "stream until the close": b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + b"".join(EVENTS),
    "answer": http_answer(MESSAGE),
    "answer until the close": b"HTTP/1.1 200 OK\r\n\r\n" + MESSAGE,
}


def answer_and_close(listener, tls, answer, notifies):
    """This blocks, because the event loops' own TLS servers wait for the peer before they close."""
    sock = listener.accept()[0]
    sock.settimeout(20)
    with tls.wrap_socket(sock, server_side=True) if tls else sock as sock:
        request = b""
        while not request.endswith(b"]}}"):
            request += sock.recv(65536)
        sock.sendall(answer)
        if tls and notifies:
            sock.setblocking(False)
            with suppress(ssl.SSLError):
                sock.unwrap()


@also_over_tls
@pytest.mark.parametrize("notifies", [True, False], ids=["close_notify", "bare close"])
@pytest.mark.parametrize("kind", ANSWERS)
async def test_all_that_was_sent_before_a_clean_close_arrives(make_gateway, raw, dial, stack, kind, notifies):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(20)
    raw.site.card = card_for(f"{raw.url.rpartition(':')[0]}:{listener.getsockname()[1]}", "rest-1.0")
    serving = asyncio.create_task(asyncio.to_thread(answer_and_close, listener, raw.tls, ANSWERS[kind], notifies))
    streams = "stream" in kind
    # The small budget makes the gateway pause within a whole answer too.
    gateway = await make_gateway(limits={"max_buffered_bytes": 1 << 20})
    caller = await deaf(dial, gateway, http_request(f"{gateway.base(raw)}/message:{'stream' if streams else 'send'}"))
    caller.on_data = lambda peer: peer.transport.pause_reading()
    async with asyncio.timeout(60):
        while not caller.received.endswith(LAST_CHUNK if streams else b"}}"):
            caller.transport.resume_reading()
            await asyncio.sleep(0.002)
    await serving
    assert (b"COMPLETED" if streams else b"THE END") in caller.received
    assert caller.received.count(b"artifactUpdate") == (6000 if streams else 0)
    await eventually(lambda: gateway.metric("requests_total", outcome="ok"))
    await nothing_is_held(gateway)
