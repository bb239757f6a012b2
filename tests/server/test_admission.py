"""Who may call, and what each caller may see."""

import asyncio
import base64

import pytest

from gateway.config.errors import ConfigError
from tests.sockets import http_answer
from tests.support import CARD_PATH, card_for
from tests.upstream.wire import J1, J3, R1, each

ANN, BOB, OPS = ({"A2A-Gateway-Key": f"{name}-key-0123456789"} for name in ("ann", "bob", "ops"))


def caller(headers, **settings):
    return {"key": headers["A2A-Gateway-Key"], **settings}


@pytest.fixture
def agent(agent):
    agent.answer = lambda seen: J1.answer({"tasks": []} if b"ListTasks" in seen.body else J1.task())
    return agent


@pytest.fixture
def keyed(make_gateway, agent):
    """Ann may reach billing, Bob the hosts under .test, and operations everything."""

    async def make(**settings):
        callers = {"ann": caller(ANN, agents=["billing"]), "bob": caller(BOB, agents=["*.test"]), "ops": caller(OPS)}
        settings = {"callers": callers, "agents": {"billing": {"url": agent.url}}} | settings
        return await make_gateway({"billing": ["127.0.0.1"]}, **settings)

    return make


GUARDED = [
    ("POST", "/agents/billing"),
    ("GET", "/agents/billing/tasks/T"),
    ("GET", "/agents/billing"),
    ("GET", "/agents/billing" + CARD_PATH),
    ("GET", "/agents/billing/resolution"),
    ("DELETE", "/agents/billing/resolution"),
]


@pytest.mark.parametrize("headers", [{}, {"A2A-Gateway-Key": "wrong"}], ids=["none", "wrong"])
async def test_key_is_needed_for_all_but_health(keyed, agent, headers):
    gateway = await keyed()
    for verb, path in [*GUARDED, ("GET", "/agents"), ("GET", "/metrics")]:
        reply = await gateway.request(verb, path, headers=headers)
        assert (reply.status, reply.phrase, reply.reason) == (401, "unauthenticated", "unauthenticated"), path
        assert "A2A-Gateway-Key" in reply.message
        assert "WWW-Authenticate" in reply.headers
    assert [(await gateway.get(path, headers=headers)).status for path in ("/healthz", "/readyz")] == [200, 200]
    assert agent.seen == []


async def test_scope_covers_calls_cards_and_resolutions(keyed, agent):
    gateway = await keyed()
    for verb, path in GUARDED:
        reply = await gateway.request(verb, path, headers=BOB)
        assert (reply.status, reply.reason) == (403, "forbidden"), path
        assert "callers.bob.agents" in reply.message
    assert agent.seen == []
    assert (await gateway.send("billing", headers=ANN)).status == 200
    assert "A2A-Gateway-Key" not in agent.calls[0].headers


async def test_configured_name_in_a_scope_opens_no_host_of_that_name(keyed, agent):
    gateway = await keyed()
    for other in (f"billing:{agent.port}", "billing/elsewhere", agent.name):
        assert (await gateway.send(other, headers=ANN)).reason == "forbidden"


async def test_empty_scope_reaches_nothing(keyed):
    gateway = await keyed(callers={"ann": caller(ANN, agents=[])})
    assert (await gateway.send("billing", headers=ANN)).reason == "forbidden"
    assert (await gateway.get("/agents", headers=ANN)).json == {"agents": []}


async def test_list_of_agents_and_metrics_show_only_the_callers_scope(keyed):
    gateway = await keyed()
    await gateway.send("billing", headers=ANN)
    await gateway.send("gone.test", headers=BOB)
    for headers, visible in ((ANN, ["billing"]), (BOB, ["gone.test"]), (OPS, ["billing", "gone.test"])):
        assert [row["agent"] for row in (await gateway.get("/agents", headers=headers)).json["agents"]] == visible
        metrics = (await gateway.get("/metrics", headers=headers)).body.decode()
        assert [name for name in ("billing", "gone.test") if name in metrics] == visible


@each("wire")
async def test_refusal_at_the_door_keeps_its_status_in_the_callers_dialect(keyed, wire):
    reply = await wire.call(await keyed(), "billing", "stream")
    assert (reply.status, reply.message[:16]) == (401, "unauthenticated:")
    assert reply.json.get("id") == ("mine" if wire.is_rpc else None)


async def test_anonymous_callers_can_be_allowed_beside_keys_but_a_wrong_key_cannot(keyed):
    gateway = await keyed(allow_anonymous=True)
    assert (await gateway.send("billing")).status == 200
    assert (await gateway.send("billing", headers={"A2A-Gateway-Key": "wrong"})).status == 401


async def test_browser_may_give_the_key_as_a_password_only_to_read_about_the_gateway(keyed):
    gateway = await keyed()
    basic = {"Authorization": "Basic " + base64.b64encode(b"any:" + ANN["A2A-Gateway-Key"].encode()).decode()}
    assert (await gateway.get("/agents/billing/resolution", headers=basic)).status == 200
    assert (await gateway.request("DELETE", "/agents/billing/resolution", headers=basic)).status == 401
    assert (await gateway.send("billing", headers=basic)).status == 401
    assert (await gateway.get("/agents", headers={"Authorization": "Basic ///"})).status == 401


async def test_listening_beyond_loopback_needs_keys_or_consent(make_gateway):
    with pytest.raises(ConfigError, match=r"callers.*allow_anonymous"):
        await make_gateway(listen="0.0.0.0:0")


async def test_rate_limit_counts_each_caller_exactly(keyed, agent):
    gateway = await keyed(callers={"ann": caller(ANN, rate_limit="5/hour"), "bob": caller(BOB, rate_limit="5/hour")})
    replies = await asyncio.gather(*(J3.call(gateway, "billing", "send", headers=ANN) for _ in range(8)))
    assert sorted(reply.status for reply in replies) == [200] * 5 + [429] * 3
    refused = await gateway.card("billing", headers=ANN)
    assert refused.reason == "rate_limited"
    assert 3000 < int(refused.headers["Retry-After"]) <= 3600
    assert "callers.ann.rate_limit" in refused.message
    assert (await gateway.send("billing", headers=BOB)).status == 200
    assert len(agent.calls) == 6


async def test_rate_limit_holds_in_memory_while_its_store_fails(keyed, raw, log_lines):
    store = f"valkey://:store-password@127.0.0.1:{raw.port}"
    await raw.stop()
    gateway = await keyed(callers={"ann": caller(ANN, rate_limit="2/hour")}, rate_limit_store=store)
    assert [(await gateway.send("billing", headers=ANN)).status for _ in range(3)] == [200, 200, 429]
    assert gateway.metric("rate_limit_store_up") == 0
    lines = log_lines()
    assert lines[0]["event"] == "rate limit store failed"
    assert "store-password" not in str(lines)


async def test_host_must_be_one_that_no_web_page_can_own(make_gateway):
    gateway = await make_gateway(public_url="https://gw.example.com", allowed_hosts=["*.corp.example"])
    ours = ["127.0.0.1:1", "[::1]:80", "localhost", "gateway:8080", "gw.prod.svc", "gw.prod.svc.cluster.local:80"]
    ours += ["gw.example.com", "GW.Example.com.:443", "a.corp.example"]
    foreign = ["evil.example", "gw.example.com.evil.example", "127.0.0.1.evil.example", "svc.example", "a@b", "a/b"]
    statuses = {host: (await gateway.get("/agents", headers={"Host": host})).status for host in ours + foreign}
    assert statuses == dict.fromkeys(ours, 200) | dict.fromkeys(foreign, 403)


async def test_request_with_no_host_is_served(gateway, dial):
    await (await dial(gateway, b"GET /agents HTTP/1.0\r\n\r\n")).receives(b" 200 OK")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost:1"}, 200),
        ({"Origin": "https://gw.example.com"}, 200),
        ({"Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Sec-Fetch-Site": "same-origin", "Sec-Fetch-Dest": "empty"}, 200),
        ({"Host": "evil.example", "Origin": "http://evil.example"}, 403),
    ],
)
async def test_web_page_on_another_origin_cannot_use_the_gateway(make_gateway, agent, headers, status):
    gateway, headers = await make_gateway(public_url="https://gw.example.com"), {"Host": "localhost:1"} | headers
    replies = [await ask(agent, headers=headers) for ask in (gateway.send, gateway.card)]
    replies += [await gateway.get(path, headers=headers) for path in ("/metrics", gateway.base(agent) + "/resolution")]
    assert [reply.status for reply in replies] == [status] * 4
    assert bool(agent.seen) is (status == 200)


async def test_call_that_comes_round_again_is_stopped(make_gateway, make_agent):
    first, second = await make_gateway(), await make_gateway()
    here, there = await make_agent(), await make_agent()
    here.card, there.card = card_for(second.url + second.base(there)), card_for(first.url + first.base(here))
    reply = await first.send(here)
    assert "loop_detected" in reply.message
    assert first.metric("requests_total", outcome="loop_detected") == 1


async def test_own_name_in_any_via_line_is_a_loop(gateway, raw):
    await raw.answers(gateway.send(raw, headers={"Via": "1.1 front"}), http_answer(R1.task()))
    lines = [line.partition(b": ")[2].decode() for line in raw.requests[0].split(b"\r\n") if line.startswith(b"Via")]
    assert lines[0] == "1.1 front"
    reply = await gateway.send(raw, headers=[("Via", line) for line in lines])
    assert (reply.status, reply.reason) == (508, "loop_detected")


@pytest.mark.parametrize(("proxies", "statuses"), [([], [200, 429, 429]), (["127.0.0.1"], [200, 200, 429])])
async def test_forwarded_address_counts_only_from_a_trusted_proxy(make_gateway, agent, proxies, statuses):
    gateway = await make_gateway(trusted_proxies=proxies, limits={"validations": "1/hour"})
    claims = ("192.0.2.1", "192.0.2.2", "192.0.2.3, 192.0.2.1")
    path = f"/api/validate?url={agent.name}"
    assert [(await gateway.get(path, headers={"X-Forwarded-For": claim})).status for claim in claims] == statuses
