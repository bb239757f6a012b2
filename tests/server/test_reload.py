"""What a reload keeps of cards, tokens and connections, and what it must not keep."""

import asyncio
import gc
import json
import weakref

import pytest
from joserfc.jwk import ECKey

from gateway.config.settings import Settings
from gateway.discovery import endpoints
from gateway.upstream import resolver
from tests.discovery.test_signatures import KEY, sign
from tests.net.rigs import REPLY, Authority, methods, page, redirect, settled, speaking
from tests.support import CARD_PATH, card_for

HOSTS = {"a.svc": ["127.0.0.1"], "cards.svc": ["127.0.0.2"]}
DOWN = page(503)


def reload(gateway, **given):
    gateway.state.configure(
        Settings.model_validate({"internal": ["127.0.0.0/8"], "limits": {"drain_seconds": 0}} | given)
    )


def connections(requests):
    return len({id(seen.request.protocol) for seen in requests})


@pytest.fixture
async def agent(make_agent):
    agent = await make_agent()
    agent.answer = speaking("1.0")
    return agent


@pytest.fixture(autouse=True)
def _wait_for_every_revalidation(monkeypatch):
    monkeypatch.setattr(resolver, "RELOAD_WAIT_SECONDS", 30, raising=False)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"internal": ["127.0.0.0/8", "*.other"]},
        {"internal": ["127.0.0.0/8", "10.0.0.0/8"]},
        {"internal": ["*.svc"]},
        {"deny": ["other.example", "10.0.0.0/8"]},
        {"allow": ["*.svc"]},
        {"limits": {"drain_seconds": 0, "call_timeout_seconds": 7}},
    ],
    ids=str,
)
async def test_card_whose_host_is_down_serves_across_reloads(make_gateway, agent, change):
    gateway, name = await make_gateway(HOSTS), f"a.svc:{agent.port}"
    agent.card = card_for("/a2a")
    await gateway.send(name)
    agent.card = DOWN
    for _ in range(2):
        reload(gateway, **change)
        reload(gateway, **change)
        assert (await gateway.send(name)).json == REPLY


async def test_card_whose_host_hangs_serves_after_a_reload(gateway, agent, monkeypatch):
    await gateway.send(agent)
    monkeypatch.setattr(resolver, "RELOAD_WAIT_SECONDS", 0.01)
    agent.card = lambda seen: asyncio.Event().wait()
    reload(gateway)
    assert (await gateway.send(agent)).json == REPLY
    assert gateway.metric("card_fetches_total") == 1


async def test_reloads_do_not_extend_the_life_of_a_card(gateway, agent):
    await gateway.send(agent)
    agent.card, reasons = DOWN, []
    for _ in range(3):
        reload(gateway)
        reasons.append((await gateway.send(agent)).reason)
        gateway.clock.advance(2000)
    assert reasons == [None, None, "card_unavailable"]


async def test_new_settings_apply_to_the_next_call_on_a_kept_card(make_gateway, agent):
    gateway = await make_gateway(agents={"a": {"url": agent.url, "headers": {"X-Key": "old"}}})
    await gateway.send("a")
    agent.card = DOWN
    reload(gateway, agents={"a": {"url": agent.url, "headers": {"X-Key": "new"}, "endpoint": f"{agent.url}/moved"}})
    assert (await gateway.send("a")).json == REPLY
    assert [(seen.path, seen.headers["X-Key"]) for seen in agent.calls] == [("/a2a", "old"), ("/moved", "new")]


@pytest.mark.parametrize("down", [False, True])
async def test_reload_keeps_what_the_probe_learnt_until_a_dialect_is_set(gateway, agent, down):
    agent.card = {"name": "A", "supportedInterfaces": [{"url": f"{agent.url}/a2a"}]}
    agent.answer = speaking("0.3")
    await gateway.send(agent)
    agent.card = DOWN if down else agent.card
    agent.seen.clear()
    reload(gateway)
    assert (await gateway.send(agent)).json == REPLY
    agent.answer = speaking("1.0")
    reload(gateway, agents={agent.name: {"dialect": "jsonrpc-1.0"}})
    assert (await gateway.send(agent)).json == REPLY
    assert methods(agent) == ["message/send", "SendMessage"]


@pytest.mark.parametrize("in_file", [False, True])
async def test_first_calls_after_a_reload_follow_a_changed_card(make_gateway, agent, tmp_path, in_file):
    (file := tmp_path / "card.json").write_text(json.dumps(agent.card))
    agents = {"a": {"card_file": str(file)} if in_file else {"url": agent.url}}
    gateway = await make_gateway(agents=agents)
    await gateway.send("a")
    agent.card = card_for(f"{agent.url}/moved")
    file.write_text(json.dumps(agent.card))
    reload(gateway, agents=agents)
    await asyncio.gather(*(gateway.send("a") for _ in range(10)))
    assert [seen.path for seen in agent.calls] == ["/a2a"] + ["/moved"] * 10
    assert gateway.metric("card_fetches_total") == 2


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    "rule", [{"deny": ["cards.svc"]}, {"deny": ["127.0.0.2/32"]}, {"internal": ["127.0.0.1"]}], ids=str
)
async def test_card_from_a_host_that_is_now_refused_is_dropped(make_gateway, make_agent, agent, rule, redirected):
    cards, gateway = await make_agent(host="127.0.0.2"), await make_gateway(HOSTS)
    cards.card, name = card_for(f"http://a.svc:{agent.port}/a2a"), f"cards.svc:{cards.port}"
    if redirected:
        agent.card, name = redirect(f"http://{name}{CARD_PATH}"), agent.name
    assert (await gateway.send(name)).json == REPLY
    agent.card = cards.card = DOWN
    reload(gateway, **rule)
    assert (await gateway.send(name)).reason == ("card_unavailable" if redirected else "blocked")
    assert len(agent.calls) == 1


async def test_card_is_dropped_when_the_new_settings_refuse_it_or_look_elsewhere(gateway, agent):
    card = agent.card
    for change, reason in [
        ({"allow": []}, "blocked"),
        ({"deny": [agent.name]}, "blocked"),
        ({"agents": {agent.name: {"limits": {"max_card_bytes": 50}}}}, "card_unavailable"),
        ({"agents": {agent.name: {"url": f"{agent.url}/other"}}}, "card_not_found"),
    ]:
        agent.card = card
        reload(gateway)
        assert (await gateway.send(agent)).json == REPLY
        agent.card = DOWN
        reload(gateway, **change)
        assert (await gateway.card(agent)).reason == reason


async def test_kept_card_is_verified_with_the_keys_that_are_in_the_file_now(make_gateway, agent, tmp_path):
    (file := tmp_path / "keys.json").write_text(json.dumps(KEY.as_dict(private=False)))
    agent.card, agents = sign(agent.card), {agent.name: {"signing_keys": str(file)}}
    gateway = await make_gateway(agents=agents)
    await gateway.send(agent)
    agent.card = DOWN
    reload(gateway, agents=agents)
    assert (await gateway.send(agent)).json == REPLY
    file.write_text(json.dumps(ECKey.generate_key("P-256").as_dict(private=False)))
    reload(gateway, agents=agents)
    assert (await gateway.send(agent)).reason == "card_unavailable"


async def test_kept_card_can_be_forgotten(gateway, agent):
    await gateway.send(agent)
    agent.card = DOWN
    reload(gateway)
    await gateway.request("DELETE", gateway.base(agent) + "/resolution")
    assert (await gateway.send(agent)).reason == "card_unavailable"


async def test_token_is_kept_until_its_settings_change_or_its_url_is_denied(make_gateway, make_agent, agent):
    login = await make_agent(host="127.0.0.2")
    login.answer = lambda seen: {"access_token": f"token-{len(login.seen)}"}

    def agents(secret, **more):
        oauth2 = {"token_url": f"{login.url}/token", "client_id": "gw", "client_secret": secret}
        return {"a": {"url": agent.url, "oauth2": oauth2, **more}}

    gateway = await make_gateway(agents=agents("old"))
    await gateway.send("a")
    for changed in (agents("old"), agents("old", headers={"X-Team": "blue"}), agents("new")):
        reload(gateway, agents=changed)
        await gateway.send("a")
    assert [seen.headers["Authorization"] for seen in agent.calls] == ["Bearer token-1"] * 3 + ["Bearer token-2"]
    reload(gateway, agents=agents("new"), deny=["127.0.0.2"])
    assert (await gateway.send("a")).reason == "credentials_failed"


async def test_tls_connection_is_kept_until_its_files_change(make_gateway, make_agent, tmp_path):
    ca = Authority(tmp_path)
    agent = await make_agent(ssl=ca.server("127.0.0.1", wants_certificate=True))
    agent.answer = speaking("1.0")
    agents = {"a": {"url": agent.url, "tls": {"ca_file": ca.file, **ca.client()}}}
    gateway = await make_gateway(agents=agents)
    await gateway.send("a")
    reload(gateway, agents=agents)
    await gateway.send("a")
    assert connections(agent.calls) == 1
    ca.client()  # This writes a new certificate to the same files.
    reload(gateway, agents=agents)
    assert (await gateway.send("a")).json == REPLY
    assert connections(agent.calls) == 2


async def test_reload_reads_no_card_and_frees_the_settings_of_idle_agents(make_gateway, agent, monkeypatch):
    agent.pages["/token"] = {"access_token": "token"}
    oauth2 = {"token_url": f"{agent.url}/token", "client_id": "gw", "client_secret": "secret"}
    gateway = await make_gateway(agents={agent.name: {"oauth2": oauth2}})
    await gateway.send(agent)
    await settled(gateway)
    old = weakref.ref(gateway.state.setup.directory), weakref.ref(gateway.state.setup.resolver)
    with monkeypatch.context() as patch:
        patch.setattr(endpoints, "parse_card", None)
        gateway.state.configure(gateway.state.setup.settings)
    await gateway.get("/healthz")
    gc.collect()
    assert [reference() for reference in old] == [None, None]
    agent.card = DOWN
    assert (await gateway.send(agent)).json == REPLY
