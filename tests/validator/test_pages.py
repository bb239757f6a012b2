"""The pages as HTTP. tests/system/test_browser.py drives them in a browser."""

import re

import pytest

from tests.support import CARD_PATH


async def html(gateway, path="/", **options):
    reply = await gateway.get(path, **options)
    assert reply.status == 200
    return reply.body.decode()


@pytest.mark.parametrize("path", ["/", "/validate"])
async def test_page_has_a_strict_policy_and_loads_only_our_own_files(gateway, path):
    policy = (await gateway.get(path)).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    links = re.findall(r'(?:src|href)="(?:\./)?([^"]*)"', await html(gateway, path))
    assert "static/style.css" in links
    assert {(await gateway.get(f"/{link}")).status for link in links} == {200}


async def test_final_slash_would_break_relative_links_and_is_redirected(gateway):
    assert (await gateway.get("/validate/?url=a.test")).headers["Location"] == "../validate?url=a.test"


async def test_empty_status_page_says_how_to_call_an_agent(gateway):
    assert f"{gateway.url}/agents/example.com/" in await html(gateway)


async def test_status_page_shows_each_agent_with_misses_first(make_gateway, agent):
    gateway = await make_gateway(agents={"billing": {"url": agent.url}, "idle": {"url": agent.url}})
    await gateway.card("billing")
    gateway.clock.advance(120)
    await gateway.card("nowhere.test")
    missed, resolved, idle = re.findall(r'<tr><th scope="row">.*', await html(gateway))
    assert all(text in missed for text in ("nowhere.test", "Missed", "<code>dns_failed</code> 0&nbsp;s ago"))
    assert all(text in resolved for text in (f"{agent.url}/a2a", "jsonrpc-1.0", "2&nbsp;min"))
    assert re.findall(r'href="(.*?)"', resolved) == ["agents/billing/resolution", "validate?url=billing"]
    assert "Not called yet" in idle


async def test_markup_from_a_card_an_address_or_the_filter_stays_text(gateway, agent):
    agent.pages[CARD_PATH] = {"<img src=x>": 1}
    await gateway.card(agent)
    await gateway.card('nowhere.test/"><i>')
    pages = await html(gateway) + await html(gateway, "/?q=%22%3E%3Cb%3E")
    assert all(text in pages for text in ("&lt;img src=x&gt;", "&lt;i&gt;", "&lt;b&gt;", "No known agent has"))
    assert not any(text in pages for text in ("<img src=x", "<i>", "<b>"))


async def test_many_agents_come_in_pages(make_gateway):
    gateway = await make_gateway(agents={f"agent-{n:03}.test": {"push": "direct"} for n in range(250)})
    queries = ["", "page=3", "page=99", "page=x", "q=AGENT-24"]
    pages = [await html(gateway, f"/?{query}") for query in queries]
    assert [page.count('scope="row"') for page in pages] == [100, 50, 50, 100, 10]
    assert 'href="?q=&amp;page=2">Next' in pages[0]
    assert "Next" not in pages[1]


async def test_status_page_shows_a_caller_only_its_own_agents(make_gateway, agent):
    agents = {"billing": {"url": agent.url}, "payroll": {"url": agent.url}}
    gateway = await make_gateway(agents=agents, callers={"one": {"key": "key-of-one", "agents": ["billing"]}})
    assert (await gateway.get("/")).status == 401
    page = await html(gateway, headers={"A2A-Gateway-Key": "key-of-one"})
    assert "billing" in page
    assert "payroll" not in page


async def test_no_grade_link_where_the_validator_would_want_a_key(make_gateway, agent):
    callers = {"one": {"key": "key-of-one"}}
    page = await html(await make_gateway(agents={"billing": {"url": agent.url}}, callers=callers, allow_anonymous=True))
    assert "agents/billing/resolution" in page
    assert "validate?url" not in page
