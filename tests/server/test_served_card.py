import pytest

from tests.support import CARD_PATH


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
