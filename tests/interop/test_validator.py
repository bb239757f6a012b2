"""The validator recognises an agent of every official SDK, and starts no work on it."""

import asyncio
import json
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

from tests.interop import matrix, peers, processes


@pytest.mark.parametrize("name", peers.AGENTS)
async def test_probe_recognises_the_agent_without_sending_a_message(stack, start, tmp_path, name):
    def messages_received():
        return (tmp_path / f"{name}.log").read_text().count("received a message")

    agent = await start(name, lambda port: [*peers.command("agent", name), "--port", str(port)])

    done = await processes.capture([*matrix.GATEWAY, "validate", agent, "--json"])

    report = json.loads(done.stdout)
    endpoint, errors = agent, ["endpoint_not_https"]
    if peers.binding_of(name) == "grpc":
        card = await asyncio.to_thread(lambda: json.load(urlopen(f"{agent}/.well-known/agent-card.json")))
        endpoint = card.get("url") or card["supportedInterfaces"][0]["url"]
        errors = []  # a gRPC address cannot say whether it has TLS
    assert report["probe"] == [{"endpoint": endpoint, "outcome": "a2a"}]
    assert report["route"]["dialect"] == f"{peers.binding_of(name)}-{peers.sdk_of(name)['protocol']}"
    assert [issue["code"] for issue in report["issues"] if issue["level"] == "error"] == errors
    assert messages_received() == 0

    # The count can be trusted only if a real message does raise it.
    gateway = matrix.Gateway.on_free_ports()
    await gateway.serve(stack, tmp_path)
    outcome = await matrix.run_client("js1-jsonrpc", urlsplit(agent).netloc, gateway, ["fail"])
    assert outcome == {"fail": None}
    assert messages_received() == 1
