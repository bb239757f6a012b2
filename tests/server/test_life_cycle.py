"""Draining, and reloading the settings."""

import asyncio

import pytest

from gateway.config.errors import ConfigError
from gateway.config.settings import Settings
from gateway.server.process import reload
from tests.sockets import STREAM_HEAD, chunked, frame, http_answer, http_request
from tests.support import eventually
from tests.upstream.wire import J1, J3, R1, each


async def test_draining_stops_accepting_and_lets_calls_finish(make_gateway, raw, dial):
    gateway = await make_gateway(limits={"drain_seconds": 30}, metrics_listen="127.0.0.1:0")
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:send"))
    peer = await raw.next_request()
    draining = asyncio.create_task(gateway.listeners.drain())
    gateway.url = f"http://{gateway.state.addresses['metrics_listen']}"
    assert [(await gateway.get(path)).status for path in ("/healthz", "/readyz")] == [200, 503]
    with pytest.raises(ConnectionRefusedError):
        await dial(gateway)
    await asyncio.sleep(0.12)
    assert not draining.done()
    peer.write(http_answer(R1.task()))
    await caller.is_closed()
    assert b"COMPLETED" in caller.received
    assert b"Connection: close" in caller.received
    await asyncio.wait_for(draining, 10)


async def test_draining_lets_a_request_for_a_card_finish(make_gateway, agent):
    gateway, card = await make_gateway(limits={"drain_seconds": 30}), agent.card
    agent.card = lambda seen: asyncio.sleep(0.2, card)
    asking = asyncio.create_task(gateway.card(agent))
    await eventually(lambda: agent.fetches)
    await gateway.listeners.drain()
    assert gateway.metric("requests_total", operation="card", outcome="ok") == 1
    assert (await asking).status == 200


@each("caller")
async def test_what_is_left_at_the_deadline_ends_with_an_error_that_says_so(gateway, raw, caller):
    stream = asyncio.create_task(caller.call(gateway, raw, "stream"))
    (await raw.next_request()).write(STREAM_HEAD + chunked(frame(R1.task("working"))))
    await eventually(lambda: gateway.metric("stream_events_total"))
    call = asyncio.create_task(caller.call(gateway, raw, "send"))
    await raw.next_request()
    await gateway.listeners.drain()
    assert (await stream).message.startswith("stream_interrupted: The gateway is shutting down")
    assert (await call).message.startswith("agent_timeout: The gateway is shutting down")
    assert "get it, or subscribe to it" in (await stream).message
    assert "subscribe" not in (await call).message  # its caller has no task id
    await eventually(lambda: all(peer.closed for peer in raw.peers))


async def test_send_that_is_being_polled_at_the_deadline_gets_its_task(gateway, raw):
    call = asyncio.create_task(J3.call(gateway, raw, "send"))
    (await raw.next_request()).write(http_answer(R1.task("working")))
    await raw.next_request()
    await gateway.listeners.drain()
    assert (await call).json.get("result") == J3.task("working")


def settings(**given):
    return Settings.model_validate({"listen": "127.0.0.1:0", "limits": {"drain_seconds": 0}} | given)


async def test_reload_applies_to_new_calls_and_leaves_running_ones_alone(gateway, raw):
    call = asyncio.create_task(gateway.send(raw))
    peer = await raw.next_request()
    reload(gateway.state, settings)
    assert (await gateway.send(raw)).reason == "blocked"
    peer.write(http_answer(R1.task()))
    assert (await call).json == R1.task()
    assert gateway.metric("config_reloads_total", outcome="ok") == 1


def unreadable():
    raise ConfigError("line 3 is wrong")


@pytest.mark.parametrize(
    ("load", "said"),
    [
        (unreadable, "line 3"),
        (lambda: settings(listen="127.0.0.1:1"), "restart"),
        (lambda: settings(rate_limit_store="valkey://127.0.0.1:1?socket_timeout=soon"), "rate_limit_store"),
    ],
)
async def test_failed_reload_keeps_the_old_settings(gateway, agent, log_lines, load, said):
    agent.answer = J1.answer(J1.task())
    reload(gateway.state, load)
    assert said in log_lines()[0]["message"]
    assert (await gateway.send(agent)).status == 200
    assert gateway.metric("config_last_reload_successful") == 0
