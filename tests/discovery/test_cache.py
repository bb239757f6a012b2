import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.discovery.freshness import lifetime_seconds
from tests.net.rigs import HOME_PAGE, OLD_CARD_PATH, page, settled
from tests.support import CARD_PATH, card_for, eventually


@pytest.mark.parametrize(
    ("cache_control", "age", "seconds"),
    [
        ("", "", 300),
        ("public", "", 300),
        ("max-age=60", "", 60),
        ('public , Max-Age="60"', "", 60),
        ("max-age=9", "", 10),
        ("max-age=11", "", 11),
        ("max-age=3599", "", 3599),
        ("max-age=3601", "", 3600),
        ("max-age=" + "9" * 500, "", 3600),
        ("max-age=0000000000000060", "", 60),
        ("max-age=-1", "", 10),
        ("max-age=soon", "", 10),
        ("max-age=60, max-age=600", "", 60),
        ("max-age=60, s-maxage=120", "", 120),
        ("no-store, max-age=60", "", 10),
        ("max-age=60, no-cache", "", 10),
        ('no-cache="set-cookie, max-age=20", max-age=60', "", 60),
        ("max-age=60", "20", 40),
        ("max-age=60", "20, 30", 40),
        ("max-age=60", "-20", 60),
        ("max-age=60", "600", 10),
    ],
)
def test_lifetime(cache_control, age, seconds):
    assert lifetime_seconds(cache_control, age) == seconds


@given(st.lists(st.sampled_from(["max-age", "s-maxage", "=", '"', ",", "7", "²", "٣"]) | st.text()), st.text())
def test_any_header_gives_a_lifetime_within_bounds(pieces, age):
    assert 10 <= lifetime_seconds("".join(pieces), age) <= 3600


def held_back(agent):
    """The card is served once the event is set."""
    release, card = asyncio.Event(), agent.card

    async def serve(seen):
        await release.wait()
        return card

    agent.card = serve
    return release


async def card_after(gateway, agent, seconds):
    gateway.clock.advance(seconds)
    reply = await gateway.card(agent)
    await settled(gateway)
    return reply


def lookups(gateway):
    counts = {r: gateway.metric("card_cache_lookups_total", result=r) for r in ("hit", "stale", "negative", "miss")}
    return {result: count for result, count in counts.items() if count}


async def test_200_first_calls_cause_one_fetch(agent, gateway):
    release = held_back(agent)
    calls = asyncio.gather(*(gateway.send(agent) for _ in range(200)))
    await eventually(lambda: len(gateway.state.calls) == 200)
    release.set()
    assert {reply.status for reply in await calls} == {200}
    assert (len(agent.fetches), len(agent.calls), gateway.metric("card_fetches_total", outcome="ok")) == (1, 200, 1)


async def test_fetch_survives_its_first_caller_hanging_up(agent, gateway):
    release = held_back(agent)
    first = asyncio.create_task(gateway.send(agent))
    await eventually(lambda: agent.fetches)
    first.cancel()
    await eventually(lambda: gateway.metric("requests_total", outcome="caller_disconnected"))
    second = asyncio.create_task(gateway.send(agent))
    await eventually(lambda: gateway.state.calls)
    release.set()
    assert (await second).status == 200
    assert (len(agent.fetches), len(agent.calls)) == (1, 1)


async def test_fetches_under_way_are_bounded(agent, make_gateway):
    gateway, release = await make_gateway(limits={"max_calls": 1}), held_back(agent)
    first = asyncio.create_task(gateway.card(agent))
    await eventually(lambda: agent.fetches)
    assert (await gateway.card("other.example")).reason == "overloaded"
    release.set()
    assert (await first).status == 200


async def test_spellings_of_one_agent_share_its_card(agent, make_gateway):
    gateway = await make_gateway(hosts={"xn--bcher-kva.example": ["127.0.0.1"]})
    agent.card = card_for("/a2a")
    for host in ("bücher.example", "BÜCHER.Example.", "xn--bcher-kva.example"):
        assert (await gateway.send(f"{host}:{agent.port}")).status == 200
    assert len(agent.fetches) == 1


@pytest.mark.parametrize(("headers", "seconds"), [({}, 300), ({"Cache_Control": "max-age=60", "Age": "15"}, 45)])
async def test_card_is_used_for_its_lifetime_and_then_refreshed_in_the_background(agent, gateway, headers, seconds):
    card, agent.card = agent.card, page(text=json.dumps(agent.card), **headers)
    await gateway.card(agent)
    await card_after(gateway, agent, seconds - 1)
    assert len(agent.fetches) == 1

    agent.card = card | {"name": "Renamed"}
    release = held_back(agent)
    gateway.clock.advance(1)
    assert [(await gateway.card(agent)).json["name"] for _ in range(2)] == ["Test", "Test"]
    release.set()
    await settled(gateway)
    assert (await gateway.card(agent)).json["name"] == "Renamed"
    assert (len(agent.fetches), lookups(gateway)) == (2, {"miss": 1, "hit": 2, "stale": 2})


@pytest.mark.parametrize(
    ("validator", "condition", "value"),
    [("ETag", "If-None-Match", 'W/"v1"'), ("Last-Modified", "If-Modified-Since", "Wed, 21 Oct 2026 07:28:00 GMT")],
)
async def test_expired_card_is_revalidated(agent, gateway, validator, condition, value):
    agent.card = page(text=json.dumps(agent.card), **{validator: value})
    await gateway.card(agent)
    agent.card = page(304)
    for _ in range(2):
        assert (await card_after(gateway, agent, 300)).json["name"] == "Test"
    assert [seen.headers.get(condition) for seen in agent.fetches] == [None, value, value]
    assert gateway.metric("card_fetches_total", outcome="not_modified") == 2


async def test_304_updates_the_headers_that_it_holds_and_keeps_the_rest(agent, gateway):
    agent.card = page(text=json.dumps(agent.card), ETag='"1"', Cache_Control="max-age=100", Age="80")
    assert (await gateway.card(agent)).headers["Cache-Control"] == "private, max-age=20"
    for answer, seconds in ((page(304, ETag='"2"'), 100), (page(304, Cache_Control="max-age=50"), 50)):
        agent.card = answer
        await card_after(gateway, agent, 100)
        assert (await gateway.card(agent)).headers["Cache-Control"] == f"private, max-age={seconds}"
    assert agent.fetches[-1].headers["If-None-Match"] == '"2"'


async def test_validators_go_only_to_the_url_that_gave_them(agent, gateway):
    agent.pages[OLD_CARD_PATH], agent.card = page(text=json.dumps(agent.card), ETag='"1"'), None
    await gateway.card(agent)
    await card_after(gateway, agent, 300)
    assert [seen.headers.get("If-None-Match") for seen in agent.fetches] == [None, None, None, '"1"']


async def test_304_that_was_not_asked_for_is_a_miss(agent, gateway):
    agent.card = page(304)
    assert (await gateway.card(agent)).reason == "card_unavailable"


@pytest.mark.parametrize("failure", [429, 500, "down"])
async def test_expired_card_serves_for_an_hour_while_its_host_fails(agent, gateway, log_lines, failure):
    await gateway.card(agent)
    if failure == "down":
        await agent.stop()
    else:
        agent.card = page(failure)
    assert [(await card_after(gateway, agent, seconds)).status for seconds in (300, 4, 3595)] == [200, 200, 200]
    assert gateway.metric("card_fetches_total") == 3  # none within 5 s of a failed one
    assert "card kept" in [line["event"] for line in log_lines()]
    assert (await card_after(gateway, agent, 1)).reason == (
        "connect_failed" if failure == "down" else "card_unavailable"
    )


async def test_card_at_the_old_path_outlasts_an_outage_there(agent, gateway):
    agent.pages = {CARD_PATH: page(403), OLD_CARD_PATH: agent.card}
    await gateway.card(agent)
    agent.pages[OLD_CARD_PATH] = page(503)
    assert [(await card_after(gateway, agent, 300)).status for _ in range(2)] == [200, 200]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (page(404), "card_not_found"),
        (page(403), "card_denied"),
        (page(400), "card_unavailable"),
        (HOME_PAGE, "card_invalid"),
        ({"name": "A", "skills": []}, "no_endpoint"),
    ],
)
async def test_any_other_failed_refresh_drops_the_card(agent, gateway, answer, reason):
    await gateway.card(agent)
    agent.card = answer
    assert (await card_after(gateway, agent, 300)).status == 200
    assert (await gateway.card(agent)).reason == reason


async def test_miss_is_remembered_for_five_seconds_and_counted_each_time(agent, gateway):
    card, agent.card = agent.card, page(500)
    await gateway.card(agent)
    agent.card = card
    assert (await card_after(gateway, agent, 4.9)).reason == "card_unavailable"
    assert (await card_after(gateway, agent, 0.2)).status == 200
    assert (len(agent.fetches), lookups(gateway)) == (2, {"miss": 2, "negative": 1})
    assert gateway.metric("resolution_misses_total") == 2


async def test_cache_is_bounded_in_bytes_and_drops_the_least_recently_used(agent, make_gateway):
    gateway = await make_gateway(limits={"card_cache_bytes": 80_000})
    for name, size in (("a", 10_000), ("b", 10_000), ("c", 10_000), ("huge", 100_000)):
        agent.pages[f"/{name}{CARD_PATH}"] = agent.card | {"description": "x" * size}
    for name in ("a", "b", "a", "c", "huge", "nothing"):
        await gateway.get("/agents")  # looking is not using
        assert (await gateway.send(f"{agent.name}/{name}")).status == (502 if name == "nothing" else 200)
    cached = [row["agent"] for row in (await gateway.get("/agents")).json["agents"] if row["endpoint"]]
    assert cached == [f"{agent.name}/a", f"{agent.name}/c"]


async def test_resolution_shows_the_route_the_card_and_its_age(agent, gateway):
    agent.card["supportedInterfaces"][0]["tenant"] = "acme"
    await gateway.card(agent)
    gateway.clock.advance(40)
    shown = (await gateway.get(gateway.base(agent) + "/resolution")).json
    assert [(step["step"], step["url"], step["result"]) for step in shown.pop("steps")] == [
        ("fetch", agent.url + CARD_PATH, "200 application/json"),
        ("interface", f"{agent.url}/a2a", "jsonrpc-1.0"),
    ]
    assert shown == {
        "endpoint": f"{agent.url}/a2a",
        "dialect": "jsonrpc-1.0",
        "tenant": "acme",
        "card": agent.card,
        "cache": {"state": "fresh", "card_url": agent.url + CARD_PATH, "age_seconds": 40, "expires_in_seconds": 260},
    }


async def test_resolution_shows_a_miss_with_its_steps_and_agents_lists_it(agent, gateway):
    agent.card = None
    shown = (await gateway.get(gateway.base(agent) + "/resolution")).json
    assert list(shown) == ["reason", "message", "hint", "steps"] and shown["reason"] == "card_not_found"
    assert [step["url"] for step in shown["steps"]] == [agent.url + CARD_PATH, agent.url + OLD_CARD_PATH]
    [row] = (await gateway.get("/agents")).json["agents"]
    assert (row["agent"], row["endpoint"], row["last_miss"]["reason"]) == (agent.name, None, "card_not_found")


async def test_delete_forgets_a_miss_and_a_card(agent, gateway):
    card = agent.card
    for agent.card, status in ((None, 502), (card, 200), (None, 502)):
        assert (await gateway.request("DELETE", gateway.base(agent) + "/resolution")).status == 204
        assert (await gateway.card(agent)).status == status


async def test_delete_also_forgets_a_refresh_that_is_under_way(agent, gateway):
    await gateway.card(agent)
    card, release = agent.card, held_back(agent)
    gateway.clock.advance(300)
    await gateway.card(agent)
    await eventually(lambda: len(agent.fetches) == 2)
    agent.card = card | {"name": "Renamed"}
    await gateway.request("DELETE", gateway.base(agent) + "/resolution")
    release.set()
    await settled(gateway)
    assert (await gateway.card(agent)).json["name"] == "Renamed"
