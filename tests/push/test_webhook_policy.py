"""Where a webhook may be. Only loopback is ever named."""

import pytest

from gateway.net import dns
from tests.net.rigs import PUBLIC, public  # noqa: F401
from tests.translation.pairs import J1, J3


async def refusal(rig, url):
    outcome = await rig.set(J1, J3, url=url)
    assert (outcome.code, outcome.seen) == (-32602, [])
    return outcome.error["message"]


async def test_what_is_allowed_for_agents_is_not_for_webhooks(make_rig, webhook):
    rig = await make_rig({"webhooks": []}, agents={"mine": {"url": webhook.url}})
    said = await refusal(rig, rig.hook_url)
    assert "private" in said and "push_relay.webhooks" in said and "--internal" not in said


async def test_deny_holds_for_webhooks(make_rig, webhook):
    rig = await make_rig(deny=[webhook.name])
    assert "deny list" in await refusal(rig, rig.hook_url)


async def test_own_listeners_are_refused(make_rig):
    rig = await make_rig({"listen": "127.0.0.1:0"}, metrics_listen="127.0.0.1:0")
    assert len(rig.gateway.state.addresses) == 3
    for address in rig.gateway.state.addresses.values():
        assert "this gateway itself" in await refusal(rig, f"http://{address}/")


@pytest.mark.usefixtures("public")
async def test_public_webhook_needs_https_and_no_setting(make_rig, make_agent, ca, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", ca.file)
    rig = await make_rig({"webhooks": []})
    secure = await make_agent(host=PUBLIC, ssl=ca.server(PUBLIC))
    secure.answer = {}
    assert "plain http" in await refusal(rig, f"http://{secure.name}/")
    assert (await rig.notify(await rig.register(url=secure.url))).status == 204
    assert len(secure.seen) == 1


async def test_credentials_of_an_agent_at_the_same_host_stay_out(rig):
    url = await rig.register(authentication=None)
    rig.reload(agents={rig.webhook.name: {"headers": {"Authorization": "Bearer ours"}}})
    assert "Authorization" not in (await rig.delivered(url)).headers


async def test_reload_holds_for_the_next_delivery_despite_an_open_connection(rig, log_lines):
    url = await rig.register()
    for changes in ({"relay": {"webhooks": []}}, {"deny": [rig.webhook.name]}):
        rig.reload()
        await rig.delivered(url)
        rig.reload(**changes)
        assert await rig.refused(url) == (502, "blocked")
    assert rig.webhook.seen == []
    assert any("push_relay.webhooks" in line.get("message", "") for line in log_lines())


@pytest.mark.parametrize("at_first", [["127.0.0.2"], []])
async def test_name_is_checked_again_when_its_address_changes(make_rig, webhook, monkeypatch, at_first):
    monkeypatch.setattr(dns, "_REMEMBER_SECONDS", -1)
    hosts = {"hooks.example": at_first}
    rig = await make_rig({"webhooks": ["127.0.0.2"]}, hosts=hosts)
    url = await rig.register(url=f"http://hooks.example:{webhook.port}/")
    hosts["hooks.example"] = ["127.0.0.1"]
    assert (await rig.refused(url), webhook.seen) == ((502, "blocked"), [])
