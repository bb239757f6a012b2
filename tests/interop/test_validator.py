"""The validator recognises an agent of every official SDK, and starts no work on it."""

import json
from urllib.parse import urlsplit

import pytest

from tests.interop import matrix, peers, processes


@pytest.mark.parametrize("name", peers.AGENTS)
async def test_probe_recognises_the_agent_without_sending_a_message(start, tmp_path, name):
    def messages_received():
        return (tmp_path / f"{name}.log").read_text().count("received a message")

    agent = await start(name, lambda port: [*peers.command("agent", name), "--port", str(port)])

    done = await processes.capture([*matrix.GATEWAY, "validate", agent, "--json"])

    report = json.loads(done.stdout)
    assert report["probe"] == [{"endpoint": agent, "outcome": "a2a"}]
    assert report["route"]["dialect"] == f"{name.partition('-')[2]}-{peers.sdk_of(name)['protocol']}"
    assert [issue["code"] for issue in report["issues"] if issue["level"] == "error"] == ["endpoint_not_https"]
    assert messages_received() == 0

    # The count can be trusted only if a real message does raise it.
    gateway = await start("gateway", lambda port: matrix.gateway_command(port, tmp_path))
    outcome = await matrix.run_client("js1-jsonrpc", urlsplit(agent).netloc, urlsplit(gateway).port, ["reply"])
    assert outcome == {"reply": None}
    assert messages_received() == 1
