"""Which pooled connections are used again."""

import asyncio
import socket
from types import SimpleNamespace

import pytest

from gateway.net import idle
from tests.sockets import http_answer
from tests.support import Clock, card_for, eventually
from tests.upstream.wire import R1

WHOLE = http_answer(R1.task())


@pytest.fixture
def clock(monkeypatch):
    """The clock by which a connection's idle time is measured."""
    monkeypatch.setattr(idle, "time", SimpleNamespace(monotonic=(clock := Clock())))
    return clock


@pytest.mark.parametrize(("operation", "seconds", "connections"), [("send", 0.4, 1), ("send", 0.6, 2), ("get", 3, 1)])
async def test_send_avoids_a_connection_that_the_agent_may_be_closing(
    gateway, raw, clock, operation, seconds, connections
):
    await raw.answers(gateway.send(raw), WHOLE)
    clock.advance(seconds)
    await raw.answers(R1.call(gateway, raw, operation), WHOLE)
    assert len(raw.peers) == connections


@pytest.mark.parametrize(
    ("closes", "safe", "unsafe"), [([(4, False)], 3, 3.1), ([(2, True)], 1, 1.1), ([(2, True), (4, False)], 1, 1.1)]
)
def test_pool_learns_how_long_the_agent_keeps_a_connection(clock, closes, safe, unsafe):
    pool = idle.IdleConnections()
    for seconds, by_agent in closes:
        pool.put("", "closed")
        clock.advance(seconds)
        pool.remove("", "closed", by_agent)
    for seconds, taken in ((safe, "open"), (unsafe, None)):
        pool.put("", "open")
        clock.advance(seconds)
        assert pool.take("", repeatable=False) == taken


async def test_busy_pool_follows_a_change_in_dns(make_gateway, make_agent, monkeypatch):
    monkeypatch.setattr(idle, "MAX_AGE_SECONDS", 0.1)
    monkeypatch.setattr("gateway.net.dns._REMEMBER_SECONDS", 0)
    old = await make_agent(host="127.0.0.1")
    new = await make_agent(host="127.0.0.2", port=old.port)
    old.card, old.answer, new.answer = card_for("/a2a", "rest-1.0"), R1.task(), R1.task()
    gateway = await make_gateway(hosts := {"moving.test": ["127.0.0.1"]})
    assert (await gateway.send(f"moving.test:{old.port}")).status == 200
    hosts["moving.test"] = ["127.0.0.2"]
    async with asyncio.timeout(10):
        while not new.calls:
            assert (await gateway.send(f"moving.test:{old.port}")).status == 200


async def test_callers_never_share_a_connection_to_an_agent(make_gateway, raw):
    gateway = await make_gateway(callers={name: {"key": name} for name in ("ann", "bob")})
    await raw.answers(gateway.send(raw, headers={"A2A-Gateway-Key": "ann"}), WHOLE)
    bobs = asyncio.create_task(gateway.send(raw, headers={"A2A-Gateway-Key": "bob"}))
    peer = await raw.next_request()
    raw.peers[0].write(http_answer(R1.message("a second answer for Ann")))
    peer.write(WHOLE)
    assert (await bobs).json == R1.task()


async def test_agent_that_has_answered_twice_gets_a_new_connection_for_each_call(gateway, raw):
    await raw.answers(gateway.send(raw), WHOLE * 2)
    for _ in range(2):
        assert (await raw.answers(gateway.send(raw), WHOLE)).json == R1.task()
    assert len(raw.peers) == 3


@pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="this system names the option differently")
async def test_silent_connections_are_probed_before_a_nat_forgets_them(gateway, raw):
    call = asyncio.create_task(gateway.send(raw))
    peer = await raw.next_request()
    await eventually(lambda: gateway.listeners._sites["listen"]._http.connections)
    to_agents = [connection._transport for connection in gateway.state.client.connections]
    for transport in (*to_agents, gateway.listeners._sites["listen"]._http.connections[0].transport):
        sock = transport.get_extra_info("socket")
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 60
    peer.write(WHOLE)
    assert (await call).status == 200
