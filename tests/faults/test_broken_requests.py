"""A request that is not valid HTTP, or whose head is too large, gets an error of ours that quotes none of it."""

import json

import pytest

from tests.sockets import http_answer, http_request
from tests.upstream.wire import R1

LIMIT = 1 << 16


async def refusal(caller):
    await caller.receives(b"}}")
    head, _, body = bytes(caller.received).partition(b"\r\n\r\n")
    assert b"Server: a2a-gateway\r\n" in head + b"\r\n"
    assert b"secret" not in caller.received.lower()
    return head.partition(b"\r\n")[0].split(b" ", 1)[1].decode(), json.loads(body)["error"]["message"]


@pytest.mark.parametrize("over", [0, 1])
@pytest.mark.parametrize("count", [1, 1000])
async def test_header_size(gateway, raw, dial, over, count):
    path = gateway.base(raw) + "/message:send"
    usual = len(http_request(path).partition(b"\r\n")[2].partition(b"\r\n\r\n")[0]) + 2
    small = "".join(f"X-{number}: secret\r\n" for number in range(count - 1))
    token = "Authorization: Bearer secret".ljust(LIMIT + over - usual - len(small) - 2, "e")
    raw.standing_answer = http_answer(R1.task())
    caller = await dial(gateway, http_request(path, headers=f"{small}{token}\r\n"))
    if over:
        status, message = await refusal(caller)
        assert (status, raw.requests) == ("431 too_large", [])
        assert "headers are larger than 65536 bytes" in message
        assert gateway.metric("requests_total", outcome="too_large") == 1
    else:
        await caller.receives(b"COMPLETED")
        assert token.encode() in raw.requests[0]


@pytest.mark.parametrize("again", [b"secret", b"secret\r\nX-More: "], ids=["one header", "many headers"])
async def test_endless_headers_are_refused_while_they_are_sent(gateway, dial, again):
    caller = await dial(gateway, b"GET /agents HTTP/1.1\r\nHost: localhost\r\nX-More: ")
    caller.write_for_ever(again * 1000)
    assert (await refusal(caller))[0] == "431 too_large"


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        (b"GET /?" + b"secret" * 3000 + b" HTTP/1.1\r\n\r\n", "414 too_large", "URL is longer"),
        (b"GET / HTTP/1.1\r\nHost: a\r\nAuthorization: secret\x00\r\n\r\n", "400 invalid_request", "not valid HTTP"),
        (b"GET /secret HTTP/1.1\r\n\r\n", "400 invalid_request", "Host"),
        (b"\x16\x03\x01secret", "400 invalid_request", "plain HTTP"),
        (b"GET http://xn--/secret HTTP/1.1\r\nHost: a\r\n\r\n", "400 invalid_request", "first line"),
        (b"SECRET / HTTP/1.1\r\n\r\n", "400 invalid_request", "first line"),
        (
            b"POST /agents/a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nsecret\r\n",
            "400 invalid_request",
            "chunk sizes",
        ),
        (
            b"POST /agents/a HTTP/1.1\r\nHost: a\r\nContent-Encoding: br\r\nContent-Length: 6\r\n\r\nsecret",
            "400 invalid_request",
            "Content-Encoding",
        ),
    ],
    ids=["url", "control character", "no host", "tls", "host in url", "method", "chunks", "encoding"],
)
async def test_request_that_the_parser_refuses_gets_a_reason(gateway, dial, log_lines, request_, status, words):
    line, message = await refusal(await dial(gateway, request_))
    assert line == status
    assert words in message
    assert [line["reason"] for line in log_lines()] == [status[4:]]


async def test_bug_outside_any_handler_gets_a_reason(gateway, monkeypatch):
    monkeypatch.setattr("gateway.server.routes._target", lambda request: 1 / 0)
    reply = await gateway.get("/agents")
    assert (reply.status, reply.reason, reply.headers["Server"]) == (500, "internal_error", "a2a-gateway")


async def test_endless_trailers_are_refused_while_they_are_sent(gateway, agent, dial):
    head = f"POST {gateway.base(agent)}/message:send HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    caller = await dial(gateway, head.encode() + b"2\r\n{}\r\n0\r\n")
    caller.write_for_ever(b"X-More: %b\r\n" % (b"x" * 30_000))
    await caller.is_closed()
    assert caller.sent_bytes < 20 << 20  # the kernel's buffers hold some megabytes
    assert gateway.metric("requests_total", outcome="invalid_request") == 1
