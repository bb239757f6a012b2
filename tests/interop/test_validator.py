"""The validator recognises an agent of every official SDK, and starts no work on it."""

import asyncio
import json

import pytest

from tests.interop import matrix


@pytest.mark.parametrize("name", matrix.AGENTS)
async def test_probe_recognises_the_agent_without_sending_a_message(start, tmp_path, name):
    def messages_received():
        return (tmp_path / f"{name}.log").read_text().count("received a message")

    agent = await start(name, lambda port: [*matrix.command("agent", name, tmp_path), "--port", str(port)])

    done = await matrix.capture([*matrix.GATEWAY, "validate", agent, "--json"])

    report = json.loads(done.stdout)
    sdk, binding = name.split("-")
    assert report["probe"] == [{"endpoint": agent, "outcome": "a2a"}]
    assert report["route"]["dialect"] == f"{binding}-{'1.0' if sdk.endswith('1') else '0.3'}"
    assert [issue["code"] for issue in report["issues"] if issue["level"] == "error"] == ["endpoint_not_https"]
    assert messages_received() == 0

    # The count can be trusted only if a real message does raise it.
    gateway = await start("gateway", lambda port: matrix.gateway_command(port, tmp_path))
    client = matrix.command("client", "js1-jsonrpc", tmp_path)
    url = f"{gateway}/agents/{agent.removeprefix('http://')}/"
    assert await matrix.run_client(client, url, ["reply"], asyncio.Semaphore()) == {"reply": None}
    assert messages_received() == 1
