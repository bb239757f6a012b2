import pytest

from tests.support import CARD_PATH, card_for, rpc_result


async def test_card_leads_callers_of_all_four_dialects_back(gateway, agent):
    agent.card["signatures"] = [{"protected": "e30", "signature": "AA"}]
    reply, base = await gateway.card(agent), gateway.url + gateway.base(agent)
    offered = {
        (each["protocolBinding"], each["protocolVersion"]): each["url"] for each in reply.json["supportedInterfaces"]
    }
    assert offered == {
        ("JSONRPC", "1.0"): base,
        ("HTTP+JSON", "1.0"): base,
        ("JSONRPC", "0.3"): base,
        ("HTTP+JSON", "0.3"): base + "/sdk",
    }
    assert (reply.json["url"], "signatures" in reply.json) == (base, False)
    assert {"url": base + "/sdk", "transport": "HTTP+JSON"} in reply.json["additionalInterfaces"]
    assert agent.url.encode() not in reply.body


async def test_card_is_at_every_place_where_libraries_ask(gateway, agent):
    paths = ("", "/", CARD_PATH, "/.well-known/agent.json", CARD_PATH + "?x=1")
    assert len({(await gateway.get(gateway.base(agent) + path)).json["url"] for path in paths}) == 1
    assert (await gateway.request("HEAD", gateway.base(agent))).status == 200
    assert len(agent.fetches) == 1


async def test_agent_under_a_path_has_its_card_at_the_natural_url(gateway, agent):
    agent.pages["/a2a/billing" + CARD_PATH] = agent.card
    card = (await gateway.get(f"/agents/{agent.name}/a2a/billing{CARD_PATH}")).json
    assert card["url"] == f"{gateway.url}/agents/{agent.name}%2Fa2a%2Fbilling"


async def test_base_url_that_the_js_sdk_cut_short_is_explained(gateway):
    reply = await gateway.get("/agents" + CARD_PATH)
    assert reply.status == 404
    assert "slash" in reply.message


async def test_miss_stands_in_the_status_line(gateway):
    reply = await gateway.card("gone.invalid")
    assert (reply.status, reply.phrase, reply.reason) == (502, "dns_failed", "dns_failed")


async def test_etag_holds_until_the_served_card_changes(gateway, agent):
    first = await gateway.card(agent)
    etag = first.headers["ETag"]
    assert first.headers["Cache-Control"].startswith("private")
    for held, status in ((etag, 304), (f'"x", W/{etag}', 304), ("*", 304), ('"x"', 200)):
        reply = await gateway.card(agent, headers={"If-None-Match": held})
        assert (reply.status, reply.headers["ETag"], bool(reply.body)) == (status, etag, status == 200)
    assert (await gateway.card(agent, headers={"If-None-Match": etag, "Host": "localhost"})).status == 200
    agent.card["name"] = "Renamed"
    await gateway.request("DELETE", gateway.base(agent) + "/resolution")
    assert (await gateway.card(agent, headers={"If-None-Match": etag})).json["name"] == "Renamed"


async def test_one_callers_host_never_stands_in_anothers_card(gateway, agent):
    for host in ("one", "two:81", "one"):
        assert (await gateway.card(agent, headers={"Host": host})).json["url"] == f"http://{host}/agents/{agent.name}"


FORWARDED = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "front.example"}


@pytest.mark.parametrize(
    ("settings", "headers", "base"),
    [
        ({}, FORWARDED, "http://gw"),
        ({"trusted_proxies": ["10.0.0.0/8"]}, FORWARDED, "http://gw"),
        ({"trusted_proxies": ["127.0.0.1"]}, FORWARDED, "https://front.example"),
        ({"trusted_proxies": ["127.0.0.0/8"]}, {"X-Forwarded-Proto": "https"}, "https://gw"),
        (
            {"trusted_proxies": ["127.0.0.1"]},
            {"X-Forwarded-Host": "claimed.example, front.example"},
            "http://front.example",
        ),
        ({"trusted_proxies": ["127.0.0.1"]}, {"X-Forwarded-Proto": "javascript"}, "http://gw"),
        (
            {"trusted_proxies": ["127.0.0.1"]},
            [("X-Forwarded-Host", "claimed.example"), ("X-Forwarded-Host", "front.example")],
            "http://front.example",
        ),
        (
            {"trusted_proxies": ["127.0.0.1"], "public_url": "https://gw.example/a2a/"},
            FORWARDED,
            "https://gw.example/a2a",
        ),
    ],
)
async def test_card_names_the_gateway_as_its_callers_know_it(make_gateway, agent, settings, headers, base):
    gateway = await make_gateway(**settings)
    headers = [("Host", "gw"), *(headers.items() if isinstance(headers, dict) else headers)]
    assert (await gateway.card(agent, headers=headers)).json["url"] == f"{base}/agents/{agent.name}"


GO = {"User-Agent": "Go-http-client/1.1"}
SECURED = {
    "securitySchemes": {"b": {"type": "http", "scheme": "bearer"}},
    "security": [{"b": []}],
    "skills": [{"id": "s", "security": [{"b": ["read"]}]}],
}
SCOPE_FORMS = [(GO, [[], ["read"]]), ({"User-Agent": "other/1"}, [{"list": []}, {"list": ["read"]}])]


def scopes_in(card):
    return [holder["securityRequirements"][0]["schemes"]["b"] for holder in (card, card["skills"][0])]


async def test_each_client_gets_scopes_in_the_form_that_it_reads(gateway, agent):
    agent.card |= SECURED
    agent.answer = rpc_result(agent.card)
    for headers, scopes in SCOPE_FORMS * 2:
        assert scopes_in((await gateway.card(agent, headers=headers)).json) == scopes
        extended = await gateway.get(gateway.base(agent) + "/extendedAgentCard", headers=headers)
        assert scopes_in(extended.json) == scopes


async def test_etag_of_one_form_does_not_stand_for_the_other(gateway, agent):
    agent.card |= SECURED
    held = {"If-None-Match": (await gateway.card(agent, headers=GO)).headers["ETag"]}
    for headers, status in ((held | GO, 304), (held, 200)):
        reply = await gateway.card(agent, headers=headers)
        assert (reply.status, reply.headers["Vary"]) == (status, "User-Agent, A2A-Version")


@pytest.mark.parametrize(
    ("settings", "vary"),
    [
        ({}, "User-Agent, A2A-Version, X-Forwarded-Host, X-Forwarded-Proto"),
        ({"public_url": "https://gw.example"}, "User-Agent, A2A-Version"),
    ],
)
async def test_vary_names_the_forwarded_headers_where_they_count(make_gateway, agent, settings, vary):
    gateway = await make_gateway(trusted_proxies=["127.0.0.1"], **settings)
    assert (await gateway.card(agent)).headers["Vary"] == vary


@pytest.mark.parametrize(
    ("fields", "forms"),
    [
        (SECURED, 2),
        ({"skills": ["s" * 20] * 10}, 2),
        (SECURED | {"skills": ["s" * 20] * 10}, 1),
        ({"skills": [{}] * 100}, 0),
    ],
)
async def test_cached_forms_of_a_card_stay_within_their_room(gateway, agent, fields, forms):
    agent.card |= fields
    for host in ("one", "two"):
        for headers, _ in SCOPE_FORMS:
            await gateway.card(agent, headers=headers | {"Host": host})
    resolution = gateway.state.setup.resolver.peek(agent.name)
    bodies = {id(body): len(body) for body, _ in resolution.served.values()}
    assert len(resolution.served) == forms
    assert sum(bodies.values()) <= resolution.room_for_served_bytes


async def test_configured_endpoint_is_kept_out_of_both_cards(make_gateway, agent):
    agent.card |= {"x-direct": agent.url + "/inner", "x-endpoint-tier": "gold"}
    agent.answer = rpc_result(agent.card)
    gateway = await make_gateway(agents={"a": {"url": agent.url, "endpoint": agent.url + "/inner"}})
    for path in (CARD_PATH, "/v1/card"):
        card = (await gateway.get("/agents/a" + path)).json
        assert ("x-direct" in card, card["x-endpoint-tier"]) == (False, "gold")


async def test_key_of_a_scheme_with_no_type_is_guarded_as_a_credential(make_gateway, agent):
    scheme = {"securitySchemes": {"k": {"in": "header", "name": "X-Secret"}}, "security": [{"k": []}]}
    agent.card |= scheme
    await (await make_gateway()).send(agent, headers={"X-Secret": "mine"})
    assert agent.calls[-1].headers["X-Secret"] == "mine"
    gateway = await make_gateway(agents={"a": {"url": agent.url, "headers": {"X-Secret": "ours"}}})
    assert "security" not in (await gateway.get("/agents/a" + CARD_PATH)).json
    agent.card = card_for(f"http://elsewhere.test:{agent.port}/a2a", **scheme)
    gateway = await make_gateway({"elsewhere.test": ["127.0.0.1"]})
    assert (await gateway.send(agent, headers={"X-Secret": "mine"})).reason == "credentials_withheld"


async def test_caller_that_states_10_gets_schemes_in_that_shape_alone(gateway, agent):
    agent.card["securitySchemes"] = {"login": {"type": "http", "scheme": "basic"}}
    wrapped = {"httpAuthSecurityScheme": {"scheme": "basic"}}
    for headers, scheme in (({"A2A-Version": "1.0"}, wrapped), ({}, {"type": "http", "scheme": "basic", **wrapped})):
        assert (await gateway.card(agent, headers=headers)).json["securitySchemes"] == {"login": scheme}
