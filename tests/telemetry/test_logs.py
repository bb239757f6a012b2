import asyncio
import logging
import os
import sys

import pytest
from aiohttp import web

from gateway.telemetry.logs import LibraryLogs, Log
from tests.support import MESSAGE, Clock, card_for, rpc_error
from tests.upstream.wire import J1


async def test_miss_has_one_reason_in_the_reply_the_log_and_the_metric(gateway, log_lines):
    reply = await gateway.send("gone.invalid")
    (line,) = log_lines()
    assert line.pop("timestamp").endswith("Z")
    facts = {"agent": "gone.invalid", "reason": reply.reason}
    assert line == {"event": "miss", "level": "warning", "operation": "send", "message": reply.message, **facts}
    assert gateway.metric("resolution_misses_total", **facts) == 1


@pytest.mark.parametrize("log_calls", [False, True])
async def test_line_per_call_is_optional(make_gateway, agent, log_lines, log_calls):
    gateway = await make_gateway(log_calls=log_calls, callers={"app": {"key": "app-key-0123456789"}})
    agent.answer = J1.answer(J1.task())
    await gateway.send(agent, headers={"A2A-Gateway-Key": "app-key-0123456789"})
    names = ("event", "caller", "agent", "operation", "caller_dialect", "agent_dialect", "outcome")
    expected = ("call", "app", agent.name, "send", "rest-1.0", "jsonrpc-1.0", "ok")
    assert [tuple(line[name] for name in names) for line in log_lines()] == [expected] * log_calls


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda seen: web.json_response(rpc_error(-32000, "private answer"), status=401), MESSAGE),
        (lambda seen: web.Response(status=500, text="private answer"), MESSAGE),
        (J1.answer({"task": {"id": "T", "status": {"state": "private answer"}}}), MESSAGE),
        (J1.answer({"message": MESSAGE | {"parts": "private answer"}}), MESSAGE),
        (None, MESSAGE | {"role": "private words"}),
        (None, MESSAGE | {"parts": "private words"}),
    ],
    ids=["refusal", "crash", "bad state", "bad answer", "bad role", "bad parts"],
)
async def test_log_holds_no_credential_and_no_body(make_gateway, agent, log_lines, answer, message):
    agent.card, agent.answer = card_for(f"http://user:private-password@{agent.name}/a2a?key=private-value"), answer
    agents = {agent.name: {"headers": {"X-Key": "private-header"}, "normalize": True}}
    callers = {"app": {"key": "private-caller-key"}}
    gateway = await make_gateway(log_calls=True, agents=agents, callers=callers)
    headers = {"A2A-Gateway-Key": "private-caller-key", "Authorization": "Bearer private-token"}
    body = {"message": message | {"metadata": {"note": "private words"}}}
    await gateway.post(gateway.base(agent) + "/message:send?token=private-query", body, headers=headers)
    await gateway.send(agent, headers={"A2A-Gateway-Key": "private-wrong-key"})
    lines = log_lines()
    assert len(lines) == 4
    assert "private" not in str(lines)


@pytest.mark.parametrize("log_format", ["json", "text"])
async def test_control_characters_cannot_forge_a_line(make_gateway, capfd, log_format):
    gateway = await make_gateway(log_format=log_format)
    await gateway.send("a\nforged\x1b[2J\u2028\u202e")
    await gateway.rpc("a.invalid", "b\r\nforged\x1b[2J\x85", {})
    lines = capfd.readouterr().err.splitlines()
    assert len(lines) == 2
    assert all(line.isprintable() and line.startswith("{") is (log_format == "json") for line in lines)


def test_repeats_are_thinned_out_and_then_counted(log_lines):
    log = Log("json", clock := Clock())
    for seconds in (0, 1, 8.5, 0.5, 10):
        clock.advance(seconds)
        log.failure("miss", "same kind")
    assert [line.get("repeats") for line in log_lines()] == [None, 2, None]


def test_flood_of_different_failures_is_capped_and_then_counted(log_lines):
    log = Log("json", clock := Clock())
    for kind in range(500):
        log.failure("miss", kind)
    assert len(log_lines()) == 50
    clock.advance(1)
    log.failure("miss", "next")
    assert log_lines()[0]["other_lines_left_out"] == 450


def test_closed_pipe_fails_nothing(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with pytest.raises(BrokenPipeError), open(writing, "w", buffering=1) as pipe:  # raised by the close, not the log
        monkeypatch.setattr(sys, "stderr", pipe)
        Log("json").info("listening")
        logged = True
    assert logged


@pytest.fixture
def library_logs():
    logging.root.addHandler(handler := LibraryLogs(Log("json")))
    yield
    logging.root.removeHandler(handler)


async def test_broken_request_is_logged_without_its_bytes(gateway, dial, library_logs, log_lines):
    caller = await dial(gateway, b"GET / HTTP/1.1\r\nAuthorization: private\x00\r\n\r\n")
    await caller.receives(b" 400 ")
    (line,) = log_lines()
    assert (line["event"], line["reason"]) == ("refused", "invalid_request")
    assert "private" not in str(line)


async def test_failed_callback_is_logged_without_its_arguments(library_logs, log_lines):
    asyncio.get_running_loop().call_soon(int, "private")
    await asyncio.sleep(0)
    (line,) = log_lines()
    assert (line["source"], line["exception"]) == ("asyncio", "ValueError")
    assert "private" not in str(line)
