"""What the gateway tells about itself."""

import pytest

from gateway.config.errors import ConfigError
from tests.support import card_for


async def test_known_agents_are_listed_with_route_age_and_last_miss(make_gateway, agent):
    gateway = await make_gateway(agents={"unused": {"url": agent.url}})
    await gateway.card(agent)
    await gateway.card("gone.invalid")
    gateway.clock.advance(42)
    resolved, missed, unused = (await gateway.get("/agents/")).json["agents"]
    assert resolved == {
        "agent": agent.name,
        "path": f"/agents/{agent.name}/",
        "endpoint": f"{agent.url}/a2a",
        "dialect": "jsonrpc-1.0",
        "card_age_seconds": 42,
        "last_miss": None,
    }
    assert (missed["last_miss"]["reason"], missed["last_miss"]["age_seconds"]) == ("dns_failed", 42)
    assert (unused["agent"], unused["endpoint"]) == ("unused", None)


async def test_resolution_shows_the_route_the_original_card_and_its_cache_state(gateway, agent):
    path = gateway.base(agent) + "/resolution"
    shown = (await gateway.get(path)).json
    assert (shown["endpoint"], shown["dialect"], shown["card"]) == (f"{agent.url}/a2a", "jsonrpc-1.0", agent.card)
    assert shown["steps"]
    assert (shown["cache"]["state"], shown["cache"]["expires_in_seconds"]) == ("fresh", 300)
    assert (await gateway.request("DELETE", path)).status == 204
    assert (await gateway.get("/agents")).json == {"agents": []}
    await gateway.get(path)
    assert len(agent.fetches) == 2


async def test_resolution_shows_no_password_and_no_query_value(make_gateway, agent):
    agent.card = card_for(f"http://user:hunter2@{agent.name}/a2a?key=hunter2", description="Key: our-secret. Why?")
    agent.card["additionalInterfaces"] = [{"url": "/rpc?key=hunter2", "transport": "JSONRPC"}]
    gateway = await make_gateway(agents={agent.name: {"headers": {"X-Key": "our-secret"}}})
    reply = await gateway.get(gateway.base(agent) + "/resolution")
    assert reply.json["card"]["supportedInterfaces"][0]["url"] == f"{agent.url}/a2a?key=..."
    assert reply.json["card"]["description"] == "Key: [redacted]. Why?"
    assert b"hunter2" not in reply.body + (await gateway.get("/agents")).body


@pytest.mark.parametrize(("card", "status", "reason"), [({}, 502, "card_invalid"), (None, 403, "blocked")])
async def test_resolution_that_misses_has_the_status_and_the_metric(make_gateway, agent, card, status, reason):
    agent.card = card_for("http://127.0.0.2:1/") if card is None else card
    gateway = await make_gateway(internal=["127.0.0.1"])
    reply = await gateway.get(gateway.base(agent) + "/resolution")
    assert (reply.status, reply.reason, reply.json["reason"]) == (status, reason, reason)
    assert reply.json.keys() == {"reason", "message", "hint", "steps"}
    assert reply.json["steps"]
    assert gateway.metric("resolution_misses_total", agent=agent.name, reason=reason) == 1


async def test_resolution_that_is_refused_is_no_miss(make_gateway, agent):
    gateway = await make_gateway(limits={"max_buffered_bytes": 10})
    assert (await gateway.get(gateway.base(agent) + "/resolution")).reason == "overloaded"
    assert gateway.metric("resolution_misses_total") == 0


async def test_wrong_path_or_verb_is_explained(gateway):
    missing, wrong_verb = await gateway.get("/example.com"), await gateway.post("/metrics")
    assert (missing.status, wrong_verb.status, wrong_verb.headers["Allow"]) == (404, 405, "GET")
    assert "/agents/example.com/" in missing.message


async def test_request_target_may_be_a_whole_url(gateway, dial):
    caller = await dial(gateway, b"GET http://localhost/healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    await caller.receives(b"\r\n\r\n")
    assert caller.received.startswith(b"HTTP/1.1 200 ")


async def test_metrics_listener_needs_no_key_and_serves_nothing_else(make_gateway, agent):
    gateway = await make_gateway(metrics_listen="127.0.0.1:0", callers={"app": {"key": "app-key-0123456789"}})
    gateway.url = f"http://{gateway.state.addresses['metrics_listen']}"
    reply = await gateway.get("/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert b"a2a_gateway_build_info{" in reply.body
    paths = ("/healthz", "/readyz", "/", "/agents", "/validate", gateway.base(agent))
    assert [(await gateway.get(path)).status for path in paths] == [200, 200, 404, 404, 404, 404]
    assert agent.seen == []


@pytest.mark.parametrize("setting", ["listen", "metrics_listen"])
async def test_port_in_use_is_named_with_its_flag(make_gateway, agent, setting):
    with pytest.raises(ConfigError, match=rf"cannot listen on {agent.name}: .*in use.* --{setting.replace('_', '-')}$"):
        await make_gateway(**{setting: agent.name})


@pytest.mark.parametrize("path", ["/message:send", "", "/resolution"])
async def test_bug_is_a_500_that_quotes_nothing(make_gateway, log_lines, path):
    class BrokenHosts:
        def get(self, host, default):
            raise RuntimeError("private words")

    gateway = await make_gateway(BrokenHosts())
    reply = await (gateway.send("bug.test") if "send" in path else gateway.get("/agents/bug.test" + path))
    assert (reply.status, reply.reason) == (500, "internal_error")
    lines = log_lines()
    assert lines[0]["exception"] == "RuntimeError"
    assert "private words" not in f"{lines}{reply.body}"
    assert gateway.metric("requests_total", outcome="internal_error") == gateway.metric("requests_total")
