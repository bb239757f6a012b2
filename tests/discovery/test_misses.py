"""Every miss gives one reason: in the reply, its header, the log and the metric."""

import asyncio
import gzip
import json
import socket
import struct

import pytest

from gateway.protocol.errors import Reason, Stage
from tests.net.rigs import HOME_PAGE, OLD_CARD_PATH, page, redirect
from tests.support import CARD_PATH, MESSAGE, card_for, closed_port


def with_interface(**fields):
    def cause(agent, tmp_path):
        agent.card["supportedInterfaces"][0] |= fields

    return cause


def with_card(card, **settings):
    def cause(agent, tmp_path):
        agent.card = card
        return settings

    return cause


def named(name, **settings):
    def cause(agent, tmp_path):
        agent.name = name or f"127.0.0.1:{closed_port()}"
        return settings

    return cause


def unsigned(agent, tmp_path):
    (keys := tmp_path / "keys.json").write_text('{"kty": "oct", "k": "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY"}')
    return {"agents": {agent.name: {"signing_keys": str(keys)}}}


def a_site(agent, tmp_path):
    agent.answer = None


def hang(seen):
    return asyncio.Event().wait()


MISSES = {
    "invalid_address": (400, named("no_such..host"), "names no agent"),
    "blocked": (403, lambda *_: {"internal": []}, "pass --internal 127.0.0.1"),
    "dns_failed": (502, named("nowhere.example"), "https://nowhere.example/.well-known/agent-card.json has no address"),
    "connect_failed": (502, named(None), "Connection refused"),
    "tls_failed": (502, lambda *_: {"internal": ["https://127.0.0.1"]}, "failed the TLS handshake"),
    "card_timeout": (504, with_card(hang, limits={"card_timeout_seconds": 0.05}), "gave no card in 0.05 s"),
    "card_not_found": (502, with_card(None), "agent.json answered 404"),
    "card_denied": (502, with_card(page(401)), "agent-card.json answered 401"),
    "card_unavailable": (502, with_card(page(503)), "agent-card.json answered 503"),
    "card_too_large": (502, lambda *_: {"limits": {"max_card_bytes": 100}}, "raise limits.max_card_bytes"),
    "card_invalid": (502, with_card(page(text='{"name": ')), "is not JSON"),
    "signature_invalid": (502, unsigned, "the card is not signed"),
    "no_endpoint": (502, with_card({"name": "A", "skills": [], "endpoint": "https://a.example"}), 'It has "endpoint"'),
    "invalid_endpoint": (502, with_interface(url="https://{host}/a2a"), "a placeholder"),
    "endpoint_not_a2a": (502, a_site, "/a2a, declared as jsonrpc-1.0, answered 404"),
    "unsupported_binding": (502, with_interface(protocolBinding="WEBSOCKET"), '"WEBSOCKET"'),
    "unsupported_version": (502, with_interface(protocolVersion="2.0"), "A2A 2.0"),
}


def test_every_miss_reason_has_a_case():
    assert set(MISSES) == {reason.value for reason in Reason if reason.stage is Stage.MISS}


@pytest.mark.parametrize("reason", MISSES)
async def test_miss_is_told_alike_everywhere(reason, agent, make_gateway, log_lines, tmp_path, ca):
    status, cause, words = MISSES[reason]
    gateway = await make_gateway(**cause(agent, tmp_path) or {})

    rest = await gateway.send(agent)
    assert (rest.status, rest.reason) == (status, reason)
    assert rest.message.startswith(f"{reason}: ") and words in rest.message and " Hint: " in rest.message
    info = rest.json["error"]["details"][0]
    assert (info["reason"], info["domain"]) == (reason.upper(), "a2a-gateway")

    rpc = await gateway.rpc(agent, "SendMessage", {"message": MESSAGE}, call_id="mine")
    assert (rpc.status, rpc.reason, rpc.json["id"], rpc.json["error"]["code"]) == (200, reason, "mine", -32050)
    assert rpc.message == rest.message

    card = await gateway.card(agent)
    if reason == "endpoint_not_a2a":  # the card itself is in order
        assert card.status == 200
    else:
        assert (card.status, card.phrase, card.reason, card.message) == (status, reason, reason, rest.message)

    label = "other" if reason == "invalid_address" else agent.name
    assert gateway.metric("resolution_misses_total", agent=label, reason=reason) == 2 + (card.status != 200)
    assert gateway.metric("requests_total", operation="send", outcome=reason) == 2
    logged = [(line["agent"], line["reason"], line["message"]) for line in log_lines() if line["event"] == "miss"]
    assert logged == [(label, reason, rest.message.partition(" The agent said: ")[0])]  # a body is never logged


async def test_old_path_is_tried_only_after_answers_that_say_no_card_here(agent, gateway):
    agent.pages[OLD_CARD_PATH] = agent.card
    tried = {status: page(status) for status in (401, 403, 404, 405, 410, 200)} | {"html": HOME_PAGE, "{}": {}}
    for name, first in (tried | {status: page(status) for status in (400, 429, 500)}).items():
        agent.card = first
        await gateway.request("DELETE", gateway.base(agent) + "/resolution")
        assert (await gateway.card(agent)).reason == (None if name in tried else "card_unavailable"), name


async def test_more_telling_of_two_failures_is_reported_and_both_are_shown(agent, make_gateway):
    gateway = await make_gateway(limits={"max_card_bytes": 1000})
    broken = page(text='{"name": "A",}')
    for first, second, reason, where in [
        (page(404), page(401), "card_denied", OLD_CARD_PATH),
        (page(403), page(404), "card_denied", CARD_PATH),
        (HOME_PAGE, page(401), "card_denied", OLD_CARD_PATH),
        (page(404), HOME_PAGE, "card_invalid", OLD_CARD_PATH),
        (HOME_PAGE, broken, "card_invalid", OLD_CARD_PATH),
        (page(401), broken, "card_invalid", OLD_CARD_PATH),
        (broken, page(400), "card_invalid", CARD_PATH),
        (page(401), page(500), "card_denied", CARD_PATH),
        (HOME_PAGE, page(503), "card_unavailable", OLD_CARD_PATH),
        (page(401), page(text=" " * 1001), "card_too_large", OLD_CARD_PATH),
    ]:
        agent.pages = {CARD_PATH: first, OLD_CARD_PATH: second}
        gateway.clock.advance(6)
        message = (await gateway.card(agent)).message
        assert message.startswith(f"{reason}: {agent.url}{where} ")
        assert CARD_PATH in message and OLD_CARD_PATH in message


async def test_three_redirects_are_followed_and_four_are_not(agent, gateway):
    agent.pages = {"/1": redirect("2", 307), "/2": redirect(f"{agent.url}/3", 308), "/3": agent.card}
    agent.card = redirect("/1", 301)
    assert (await gateway.card(agent)).status == 200

    agent.pages |= {"/3": redirect("/4", 303), "/4": agent.pages["/3"]}
    gateway.clock.advance(5000)
    assert "/3 redirects once more after 3 redirects" in (await gateway.card(agent)).message
    assert "/4" not in [seen.path for seen in agent.seen]


@pytest.mark.parametrize("location", ["", "ftp://127.0.0.1/card", "http://[broken"])
async def test_redirect_to_no_http_url_is_a_miss(agent, gateway, location):
    agent.card = redirect(location)
    reply = await gateway.card(agent)
    assert reply.reason == "card_unavailable" and "redirects to something that is no http URL" in reply.message


CARD = json.dumps(card_for("/a2a")).encode()
OK = b"HTTP/1.1 200 OK\r\n"


def sending(*pieces):
    async def handle(head, reader, writer):
        writer.write(b"".join(pieces))

    return handle


async def resetting(head, reader, writer):
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


async def trickling(head, reader, writer):
    writer.write(OK + b"Content-Length: 100000\r\n\r\n")
    while True:
        writer.write(b" ")
        await writer.drain()
        await asyncio.sleep(0.02)


async def endless(head, reader, writer):
    writer.write(OK + b"\r\n")
    while True:
        writer.write(b" " * 65536)
        await writer.drain()


BAD_HOSTS = {
    "hangs up": (sending(b""), "card_unavailable"),
    "resets": (resetting, "card_unavailable"),
    "is no HTTP server": (sending(b"SSH-2.0-OpenSSH\r\n"), "card_unavailable"),
    "trickles": (trickling, "card_timeout"),
    "never ends": (endless, "card_too_large"),
    "promises more": (sending(OK, b"Content-Length: 9000\r\n\r\n", CARD), "card_unavailable"),
    "promises less": (sending(OK, b"Connection: close\r\nContent-Length: 20\r\n\r\n", CARD), "card_invalid"),
    "promises a terabyte": (sending(OK, b"Content-Length: 1000000000000\r\n\r\n"), "card_too_large"),
    "breaks a chunk": (sending(OK, b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"), "card_unavailable"),
    "inflates": (sending(OK, b"Content-Encoding: gzip\r\n\r\n", gzip.compress(b" " * (8 << 20))), "card_too_large"),
    "has a huge home page": (
        sending(OK, b"Content-Type: text/html\r\nContent-Length: 9000000\r\n\r\n"),
        "card_invalid",
    ),
    "compresses": (sending(OK, b"Content-Encoding: gzip\r\n\r\n", gzip.compress(CARD)), None),
    "writes a BOM": (sending(OK, b"\r\n\xef\xbb\xbf", CARD), None),
}


@pytest.mark.parametrize("fault", BAD_HOSTS)
async def test_card_host_that_misbehaves_leaves_nothing_held(fault, raw_server, make_gateway):
    handle, reason = BAD_HOSTS[fault]
    gateway = await make_gateway(limits={"card_timeout_seconds": 0.15 if reason == "card_timeout" else 10})
    assert (await gateway.card(await raw_server(handle))).reason == reason
    assert gateway.metric("card_fetches_total", outcome=reason or "ok") == 1
    assert gateway.metric("buffered_bytes") == 0


@pytest.mark.parametrize("way", ["plain", "gzip", "file"])
async def test_card_may_be_as_large_as_the_limit_and_no_larger(agent, make_gateway, tmp_path, way):
    (file := tmp_path / "card.json").touch()
    entry = {"url": agent.url, "card_file": str(file) if way == "file" else None, "limits": {"max_card_bytes": 1000}}
    gateway = await make_gateway(agents={"billing": entry})
    for size, reason in ((1001, "card_too_large"), (1000, None)):
        file.write_bytes(body := CARD.ljust(size))
        agent.card = page(text=gzip.compress(body), Content_Encoding="gzip") if way == "gzip" else page(text=body)
        gateway.clock.advance(6)
        assert (await gateway.card("billing")).reason == reason


async def test_card_file_that_has_gone_is_a_miss(agent, make_gateway, tmp_path):
    (file := tmp_path / "card.json").write_text(json.dumps(agent.card))
    gateway = await make_gateway(agents={"billing": {"card_file": str(file)}})
    assert (await gateway.send("billing")).status == 200 and not agent.fetches
    file.unlink()
    gateway.clock.advance(5000)
    assert "card_not_found: " in (message := (await gateway.send("billing")).message) and "Check card_file" in message


async def test_full_buffers_refuse_a_fetch_and_are_not_remembered_as_a_miss(agent, gateway):
    gateway.state.budget.max_bytes, usual = 50, gateway.state.budget.max_bytes
    reply = await gateway.card(agent)
    assert (reply.status, reply.reason, reply.headers["Retry-After"]) == (503, "overloaded", "1")
    gateway.state.budget.max_bytes = usual
    assert (await gateway.card(agent)).status == 200
    assert gateway.metric("resolution_misses_total") == 0


async def test_card_fetch_carries_nothing_of_the_caller(agent, gateway):
    await gateway.send(agent, headers={"Authorization": "Bearer mine", "Cookie": "a=b", "X-Team": "blue"})
    assert set(agent.fetches[0].headers) == {"Host", "Accept", "Accept-Encoding", "User-Agent", "Via"}
