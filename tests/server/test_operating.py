"""Mistakes and accidents of those who run the gateway."""

import asyncio
import gc
import socket
import weakref

import pytest
from aiohttp import web

from gateway.config.errors import ConfigError
from gateway.config.settings import Settings
from gateway.server.process import reload
from tests.support import eventually, rpc_error
from tests.upstream.wire import J1

CALLERS = {"one": {"key": "first-key"}, "two": {"key": "second-key"}}
KEY = {"A2A-Gateway-Key": "first-key"}


async def test_reload_that_would_remove_every_key_is_refused(make_gateway, log_lines):
    gateway = await make_gateway(callers=CALLERS)
    reload(gateway.state, lambda: Settings.model_validate({"listen": "127.0.0.1:0"}))
    assert "allow_anonymous" in log_lines()[-1]["message"]
    assert (await gateway.get("/agents")).status == 401


async def test_unknown_option_of_the_store_is_a_config_error(make_gateway):
    with pytest.raises(ConfigError, match="rate_limit_store"):
        await make_gateway(rate_limit_store="redis://127.0.0.1:1/0?timeout=2")


async def test_requests_with_no_key_take_no_room_from_those_with_one(make_gateway, agent):
    gateway = await make_gateway(callers=CALLERS, limits={"max_buffered_bytes": 10_000})
    agent.answer = J1.answer(J1.task())
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(b"POST /agents/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20000\r\n\r\n" + b" " * 9_990)
    await eventually(lambda: gateway.state.refused_budget.used_bytes)
    assert (await gateway.send(agent, headers=KEY)).status == 200
    assert await reader.readline() == b"HTTP/1.1 401 unauthenticated\r\n"
    writer.close()


async def test_key_in_the_endpoints_query_is_a_secret(make_gateway, agent):
    gateway = await make_gateway(callers=CALLERS, agents={agent.name: {"endpoint": f"{agent.url}/rpc?code=hunter22"}})
    agent.answer = lambda seen: rpc_error(-32603, f"Failed: {seen.path}")
    assert (await gateway.send(agent, headers=KEY)).message == "Failed: /rpc?code=[redacted]"
    assert (await gateway.rpc(agent, "ListTasks", {}, headers=KEY)).reason == "forbidden"
    agent.pages["/other/.well-known/agent-card.json"] = agent.card
    assert (await gateway.send(f"{agent.name}/other", headers=KEY)).message == "Failed: /rpc"


async def test_redirect_that_quotes_a_secret_is_shown_without_it(make_gateway, agent):
    gateway = await make_gateway(agents={agent.name: {"headers": {"X-Api-Key": "hunter22"}}})
    agent.answer = web.Response(status=302, headers={"Location": "/login/hunter22"})
    assert "redirecting to /login/[redacted]" in (await gateway.send(agent)).message


async def test_name_cannot_be_padded_past_its_limit(gateway, agent):
    assert (await gateway.card(agent.name + "/" * 600)).reason == "invalid_address"


async def test_failing_token_server_is_not_asked_for_every_call(make_gateway, agent):
    oauth2 = {"token_url": f"{agent.url}/token", "client_id": "id", "client_secret": "secret"}
    agent.pages["/token"] = lambda seen: web.Response(status=429)
    gateway = await make_gateway(agents={agent.name: {"oauth2": oauth2}})
    for _ in range(3):
        assert (await gateway.send(agent)).reason == "credentials_failed"
        gateway.clock.advance(6)  # past the remembered miss, but the token's clock is the real one
    assert len(agent.calls) == 1


async def test_draining_waits_for_the_end_of_a_reply_that_is_still_in_our_buffer(make_gateway, agent):
    gateway = await make_gateway(limits={"drain_seconds": 10})
    agent.answer = J1.answer(J1.task(artifacts=[J1.artifact("x" * 50_000)]))
    loop = asyncio.get_running_loop()
    gateway.listeners._sites["listen"]._server.sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2048)
    with socket.socket() as caller:
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        caller.setblocking(False)
        await loop.sock_connect(caller, ("127.0.0.1", gateway.port))
        body = b'{"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "hi"}]}}'
        head = f"POST {gateway.base(agent)}/message:send HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        await loop.sock_sendall(caller, head.encode() + body)
        await eventually(lambda: gateway.metric("requests_total", outcome="ok"))
        draining = asyncio.create_task(gateway.listeners.drain())
        assert not (await asyncio.wait([draining], timeout=0.3))[0]
        received = b""
        while more := await loop.sock_recv(caller, 1 << 16):
            received += more
        await draining
    assert received.endswith(b"x" * 50_000 + b'"}]}]}}')


async def test_old_settings_are_freed_after_a_reload(gateway, agent):
    agent.answer = J1.answer(J1.task())
    await gateway.send(agent)
    old = weakref.ref(gateway.state.setup.directory), weakref.ref(gateway.state.setup.resolver)
    gateway.state.configure(gateway.state.setup.settings)
    assert (await gateway.send(agent)).status == 200
    gc.collect()
    assert [reference() for reference in old] == [None, None]
