"""Cards as people deploy them. Each case works at once, or works after doing what its message says."""

import json

import pytest
import rfc8785
from joserfc import jws
from joserfc.jwk import ECKey

from tests.net.rigs import (
    HOME_PAGE,
    OLD_CARD_PATH,
    PUBLIC,
    REPLY,
    hinted_flag,
    methods,
    page,
    redirect,
    restart_with,
)
from tests.support import CARD_PATH, card_for, closed_port, rpc_error

HOSTS = {"billing.svc": ["127.0.0.1"], "a.example": [PUBLIC]}


@pytest.mark.parametrize(
    ("host", "advertised", "reason"),
    [
        ("billing.svc", "localhost", "invalid_endpoint"),
        ("billing.svc", "127.0.0.1", "invalid_endpoint"),
        ("billing.svc", "0.0.0.0", "invalid_endpoint"),
        ("billing.svc", "[::]", "invalid_endpoint"),
        ("billing.svc", "billing.prod.cluster.local", "agent_unreachable"),
        ("billing.svc", "billing.svc", "agent_unreachable"),
        ("localhost", "localhost", "agent_unreachable"),
    ],
)
async def test_card_that_advertises_the_wrong_address(agent, make_gateway, host, advertised, reason):
    gateway, name = await make_gateway(HOSTS), f"{host}:{agent.port}"
    agent.card = card_for(f"http://{advertised}:{closed_port()}/rpc?v=1")
    reply = await gateway.send(name)
    assert reply.reason == reason and advertised in reply.message and "use_card_origin" in reply.message
    restart_with(gateway, "--internal", host, *hinted_flag(reply.message))
    assert (await gateway.send(name)).json == REPLY
    assert [seen.path for seen in agent.calls] == ["/rpc?v=1"]


async def test_card_that_advertises_http_behind_a_tls_proxy(https_agent, make_gateway):
    agent, gateway = await https_agent("a.example"), await make_gateway(HOSTS)
    agent.card = card_for(f"http://{agent.name}/a2a")
    reply = await gateway.send(agent)
    assert reply.reason == "invalid_endpoint" and "plain http, although the card came over https" in reply.message
    restart_with(gateway, *hinted_flag(reply.message))
    assert (await gateway.send(agent)).json == REPLY


async def test_resolution_warns_of_an_endpoint_that_has_no_address(agent, gateway):
    agent.card = card_for("http://billing.prod.cluster.local/a2a")
    steps = (await gateway.get(gateway.base(agent) + "/resolution")).json["steps"]
    assert steps[-1]["step"] == "warning" and "has no address" in steps[-1]["result"]
    assert "use_card_origin" in steps[-1]["result"]


async def test_card_at_the_old_path(agent, gateway):
    agent.pages[OLD_CARD_PATH], agent.card = agent.card, HOME_PAGE
    assert (await gateway.send(agent)).json == REPLY


async def test_card_two_redirects_away_on_another_port(agent, make_agent, gateway):
    front = await make_agent()
    front.card, front.pages["/next"] = redirect("/next"), redirect(f"{agent.url}/cards/1")
    agent.pages["/cards/1"] = card_for("/a2a")
    assert (await gateway.send(front)).json == REPLY


async def test_card_under_a_path_prefix(agent, gateway):
    agent.pages[f"/a2a/Billing{CARD_PATH}"], agent.card = agent.card, None
    assert "Name an agent under a path as host%2Fpath" in (await gateway.send(agent)).message
    assert (await gateway.send(f"{agent.name}/a2a/Billing")).json == REPLY
    card = (await gateway.get(f"/agents/{agent.name}/a2a/Billing{CARD_PATH}")).json
    assert card["url"].rstrip("/") == f"{gateway.url}/agents/{agent.name}%2Fa2a%2FBilling"


@pytest.mark.parametrize("setting", ["card_url", "url"])
async def test_card_at_a_url_that_does_not_end_in_json(agent, make_gateway, setting):
    agent.pages["/v1/card"], agent.card, agent.pages["/v1/card" + CARD_PATH] = agent.card, None, None
    assert "set card_url for this agent" in (await (await make_gateway()).send(f"{agent.name}/v1/card")).message
    assert agent.calls == []  # a caller cannot have any path fetched
    gateway = await make_gateway(agents={"billing": {setting: f"{agent.url}/v1/card"}})
    assert (await gateway.send("billing")).json == REPLY


@pytest.mark.parametrize(("setting", "on_call"), [("headers", "s3cret"), ("card_headers", None)])
async def test_card_behind_authentication(agent, make_gateway, setting, on_call):
    card = agent.card
    agent.card = lambda seen: card if seen.headers.get("X-Api-Key") == "s3cret" else page(401)(seen)
    reply = await (await make_gateway()).send(agent, headers={"X-Api-Key": "s3cret"})
    assert reply.reason == "card_denied" and "set headers or card_headers for this agent" in reply.message
    gateway = await make_gateway(agents={agent.name: {setting: {"X-Api-Key": "s3cret"}}})
    assert (await gateway.send(agent)).json == REPLY
    assert agent.calls[0].headers.get("X-Api-Key") == on_call


async def test_endpoint_that_knows_only_version_0_1(agent, gateway):
    agent.card = {"name": "Old", "url": f"{agent.url}/a2a", "skills": []}
    agent.answer = lambda s: rpc_error(-32001 if s.json["method"] == "tasks/get" else -32601, "no", s.json["id"])
    reply = await gateway.send(agent)
    assert reply.reason == "unsupported_version" and "A2A 0.1 (tasks/send)" in reply.message
    assert "Upgrade the agent to A2A 0.2 or later" in reply.message
    assert methods(agent) == ["message/send", "tasks/get"]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({}, "is an empty object, not a card"),
        (HOME_PAGE, "is HTML, not a card"),
        ({"agent": False, "note": "There is no agent here."}, 'is not an A2A card: its keys are "agent", "note"'),
        ({"name": "Shop", "status": "no agent here"}, 'is not an A2A card: its keys are "name", "status"'),
    ],
)
async def test_document_that_is_no_card(agent, gateway, document, words):
    card, agent.card = agent.card, document
    reply = await gateway.send(agent)
    assert reply.message.startswith(f"card_invalid: {agent.url}{CARD_PATH} {words}.")
    agent.card = card
    gateway.clock.advance(6)
    assert (await gateway.send(agent)).json == REPLY


async def test_card_with_no_address_works_with_a_configured_endpoint(agent, make_gateway):
    agent.card = {"name": "A", "skills": []}
    assert "set endpoint for this agent" in (await (await make_gateway()).send(agent)).message
    gateway = await make_gateway(agents={agent.name: {"endpoint": f"{agent.url}/rpc"}})
    assert (await gateway.send(agent)).json == REPLY


async def test_internal_host_that_serves_plain_http_under_an_https_pattern(agent, make_gateway, ca):
    gateway, name = await make_gateway(HOSTS, internal=["https://*.svc"]), f"billing.svc:{agent.port}"
    agent.card = card_for("/a2a")
    reply = await gateway.send(name)
    assert reply.reason == "tls_failed"
    restart_with(gateway, "--internal", "https://*.svc", *hinted_flag(reply.message))
    assert (await gateway.send(name)).json == REPLY


async def test_internal_host_that_serves_https_under_a_plain_pattern(https_agent, make_gateway):
    agent, gateway = await https_agent("billing.svc", "127.0.0.1"), await make_gateway(HOSTS, internal=["*.svc"])
    reply = await gateway.send(agent)
    restart_with(gateway, "--internal", "*.svc", *hinted_flag(reply.message))
    assert (await gateway.send(agent)).json == REPLY


async def test_card_signed_by_a_new_key_works_once_that_key_is_configured(agent, make_gateway, tmp_path):
    old, new, file = ECKey.generate_key(), ECKey.generate_key(), tmp_path / "keys.json"
    protected, _, signature = jws.serialize_compact({"alg": "ES256"}, rfc8785.dumps(agent.card), new).split(".")
    agent.card["signatures"] = [{"protected": protected, "signature": signature}]

    def trusting(key):
        file.write_text(json.dumps(key.as_dict(private=False)))
        return make_gateway(agents={agent.name: {"signing_keys": str(file)}})

    assert "update signing_keys for this agent" in (await (await trusting(old)).send(agent)).message
    gateway = await trusting(new)
    assert (await gateway.send(agent)).json == REPLY
    steps = (await gateway.get(gateway.base(agent) + "/resolution")).json["steps"]
    assert [step["step"] for step in steps] == ["fetch", "verify", "interface"]
