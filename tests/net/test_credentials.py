import asyncio
import base64
import json
from urllib.parse import parse_qsl

import pytest
from aiohttp import web

from tests.net.rigs import REPLY, hinted_flag, page, redirect, restart_with, settled, speaking
from tests.support import CARD_PATH, card_for, closed_port, eventually, rpc_error

HOSTS = {name: ["127.0.0.1"] for name in ("a.svc", "api.a.svc", "b.svc")}
SECRET = "s3cret-value"


def authorizations(requests):
    return [seen.headers.get("Authorization") for seen in requests]


@pytest.fixture
async def login(make_agent):
    """A token server that gives token-1, token-2, ..., each for an hour."""
    server = await make_agent()
    server.answer = lambda seen: {
        "access_token": f"token-{len(server.seen)}",
        "token_type": "Bearer",
        "expires_in": 3600,
    }
    return server


@pytest.fixture
def with_oauth2(agent, login, make_gateway):
    async def make(settings=None, **given):
        oauth2 = {"token_url": f"{login.url}/token", "client_id": "gw", "client_secret": SECRET} | given
        entry = {"url": agent.url, "oauth2": oauth2}
        gateway = await make_gateway(HOSTS, internal=[], agents={"billing": entry}, **settings or {})
        gateway.state.setup.directory.lookup("billing").credentials.tokens.clock = gateway.clock
        return gateway

    return make


async def test_client_credentials_are_form_encoded_inside_basic(agent, login, with_oauth2):
    gateway = await with_oauth2(client_id="g w:1", client_secret="p+%/é", scopes=["read", "write"], audience="api")
    assert (await gateway.send("billing", headers={"Authorization": "Bearer the-callers"})).json == REPLY
    [asked] = login.seen
    assert (asked.method, asked.headers["Content-Type"]) == ("POST", "application/x-www-form-urlencoded")
    assert asked.body == b"grant_type=client_credentials&scope=read+write&audience=api"
    assert asked.headers["Authorization"] == "Basic " + base64.b64encode(b"g+w%3A1:p%2B%25%2F%C3%A9").decode()
    assert [seen.headers.getall("Authorization") for seen in agent.seen] == [["Bearer token-1"]] * 2


async def test_client_credentials_can_go_in_the_body(login, with_oauth2):
    await (await with_oauth2(auth_method="post")).send("billing")
    form = dict(parse_qsl(login.seen[0].body.decode()))
    assert form == {"grant_type": "client_credentials", "client_id": "gw", "client_secret": SECRET}
    assert authorizations(login.seen) == [None]


@pytest.mark.parametrize(("stated", "seconds"), [(3600, 3600), ("120", 120), (20.5, 20.5), (None, 300), ("soon", 300)])
async def test_expired_token_is_never_sent_and_is_renewed_once(agent, login, with_oauth2, stated, seconds):
    login.answer = lambda seen: {"access_token": f"token-{len(login.seen)}", "expires_in": stated}
    gateway = await with_oauth2()
    await gateway.send("billing")
    gateway.clock.advance(seconds * 0.4)
    await gateway.send("billing")
    gateway.clock.advance(seconds * 0.6)
    await asyncio.gather(*(gateway.send("billing") for _ in range(20)))
    assert authorizations(agent.calls) == ["Bearer token-1"] * 2 + ["Bearer token-2"] * 20
    assert len(login.seen) == 2


async def test_token_is_renewed_ahead_of_time_and_serves_while_that_fails(agent, login, with_oauth2):
    gateway = await with_oauth2()
    await gateway.send("billing")
    for login.answer, seconds in ((page(503), 3545), ({"access_token": "renewed"}, 5), (None, 0)):
        gateway.clock.advance(seconds)
        assert (await gateway.send("billing")).json == REPLY
        await settled(gateway)
    assert authorizations(agent.calls) == ["Bearer token-1"] * 3 + ["Bearer renewed"]


async def test_failed_early_renewal_is_logged_and_tried_again_after_five_seconds(login, with_oauth2, log_lines):
    gateway = await with_oauth2(token_url=f"{login.url}/token?key={SECRET}")
    await gateway.send("billing")

    def fail_slowly(seen):
        gateway.clock.advance(3)
        return web.json_response({"error": "server_error", "error_description": f"{SECRET} token-1"}, status=503)

    login.answer, asked = fail_slowly, []
    for seconds in (3541, 1, 3.5, 0.5):
        gateway.clock.advance(seconds)
        assert (await gateway.send("billing")).json == REPLY
        await settled(gateway)
        asked.append(len(login.seen) - 1)
    assert asked == [1, 1, 1, 2]
    line = log_lines()[0]
    assert (line["event"], line["agent"], line["reason"]) == ("token kept", "billing", "credentials_failed")
    assert "answered 503 (server_error)" in line["message"]
    assert SECRET not in str(line) and "token-1" not in str(line)


async def test_refused_token_is_replaced_but_the_call_is_not_repeated(agent, with_oauth2):
    gateway = await with_oauth2()
    agent.answer = lambda seen: (page(401) if "token-1" in seen.headers["Authorization"] else speaking("1.0"))(seen)
    assert [(await gateway.send("billing")).status for _ in range(2)] == [401, 200]
    assert authorizations(agent.calls) == ["Bearer token-1", "Bearer token-2"]


async def test_late_refusal_of_an_old_token_keeps_the_new_one_and_shows_neither(agent, login, with_oauth2):
    gateway, release = await with_oauth2(), asyncio.Event()

    async def refuse_late(seen):
        await release.wait()
        return web.json_response(rpc_error(-32000, f"{seen.headers['Authorization']} expired"), status=401)

    agent.answer = refuse_late
    slow = asyncio.create_task(gateway.send("billing"))
    await eventually(lambda: agent.calls)
    agent.answer = speaking("1.0")
    gateway.clock.advance(3600)
    await gateway.send("billing")
    release.set()
    assert (await slow).message == "Bearer [redacted] expired"
    await gateway.send("billing")
    assert len(login.seen) == 2


async def test_card_is_asked_for_again_when_its_host_refuses_a_token(agent, with_oauth2):
    card, gateway = agent.card, await with_oauth2()
    agent.card = lambda seen: page(401)(seen) if "token-1" in seen.headers["Authorization"] else card
    assert (await gateway.send("billing")).json == REPLY


async def test_token_server_that_fails(agent, login, with_oauth2, log_lines):
    gateway = await with_oauth2()
    refusal = {"error": "invalid_client", "error_description": f"{SECRET} is wrong"}
    for login.answer, words in [
        (page(401, json.dumps(refusal)), "answered 401 (invalid_client)."),
        (page(400, json.dumps({"error": SECRET})), "answered 400."),
        (page(500, "<html>"), "answered 500."),
        (redirect(f"{agent.url}/token", 307), "answered 307."),
        ([], "answered with no usable access_token."),
        ({"access_token": "a\r\nX-Evil: 1"}, "answered with no usable access_token."),
        ({"access_token": "a", "token_type": "mac"}, "gave a token that is no bearer token."),
        ({"access_token": "a" * 70_000}, "sent more than 65536 bytes."),
    ]:
        gateway.clock.advance(6)
        reply = await gateway.send("billing")
        assert reply.status == 502
        assert reply.message.startswith(f"credentials_failed: The token URL {login.url}/token {words} Hint: Check")
    assert agent.seen == [] and SECRET not in json.dumps(log_lines())


async def test_token_url_is_subject_to_the_policy(login, with_oauth2):
    gateway = await with_oauth2({"deny": ["b.svc"]}, token_url=f"http://b.svc:{login.port}/token")
    reply = await gateway.send("billing")
    assert reply.reason == "credentials_failed" and "Remove it from the setting deny" in reply.message
    assert login.seen == []


async def test_full_buffers_are_not_blamed_on_the_token_server(with_oauth2):
    gateway = await with_oauth2({"limits": {"max_buffered_bytes": 10}})
    reply = await gateway.card("billing")
    assert (reply.reason, reply.headers["Retry-After"]) == ("overloaded", "1")


async def test_configured_headers_replace_the_callers_and_card_headers_replace_those(agent, make_gateway):
    entry = {"headers": {"X-Api-Key": "for-calls", "X-Team": "blue"}, "card_headers": {"x-api-key": "for-cards"}}
    await (await make_gateway(agents={agent.name: entry})).send(agent, headers={"X-API-KEY": "mine"})
    sent = [(seen.headers.getall("X-Api-Key"), seen.headers["X-Team"]) for seen in agent.seen]
    assert sent == [(["for-cards"], "blue"), (["for-calls"], "blue")]


async def test_secret_does_not_go_to_another_port_or_path_of_its_host(agent, make_agent, make_gateway):
    other = await make_agent()
    gateway = await make_gateway(agents={agent.name: {"headers": {"Authorization": SECRET}}})
    for name in (other.name, f"{agent.name}/tenant"):
        await gateway.card(name)
    assert authorizations(other.seen + agent.seen) == [None] * 3


@pytest.mark.parametrize("path", ["", "/Billing"])
async def test_callers_credentials_are_withheld_from_another_host_until_it_is_trusted(agent, make_gateway, path):
    gateway, name, mine = await make_gateway(HOSTS), f"a.svc:{agent.port}{path}", {"Authorization": "Bearer mine"}
    agent.pages[path + CARD_PATH] = card_for(f"http://b.svc:{agent.port}/a2a")
    reply = await gateway.send(name, headers=mine)
    assert (reply.status, reply.reason, agent.calls) == (403, "credentials_withheld", [])
    assert (await gateway.send(name)).json == REPLY
    warning = (await gateway.get(gateway.base(name) + "/resolution")).json["steps"][-1]
    assert warning["step"] == "warning" and f"--trust {name}=b.svc" in warning["result"]
    restart_with(gateway, "--internal", "*.svc", *hinted_flag(reply.message))
    assert (await gateway.send(name, headers=mine)).json == REPLY
    assert authorizations(agent.calls) == [None, "Bearer mine"]


async def test_configured_credentials_go_to_a_subdomain_and_to_no_other_host(agent, make_gateway):
    entry = {"url": f"http://a.svc:{agent.port}", "headers": {"Authorization": SECRET}}
    gateway = await make_gateway(HOSTS, agents={"billing": entry})
    for host, reason in (("b.svc", "credentials_withheld"), ("api.a.svc", None)):
        agent.card = {"name": "Probed", "supportedInterfaces": [{"url": f"http://{host}:{agent.port}/a2a"}]}
        gateway.clock.advance(5000)
        assert (await gateway.send("billing")).reason == reason
    sent = [(seen.headers["Host"].partition(":")[0], seen.headers.get("Authorization")) for seen in agent.calls]
    assert sent == [("b.svc", None), ("api.a.svc", SECRET), ("api.a.svc", SECRET)]


async def test_credentials_stay_behind_when_a_card_redirects_to_another_host(agent, make_gateway, tmp_path):
    name = f"a.svc:{agent.port}"
    agent.pages["/card"] = lambda seen: card_for("/a2a") if "Authorization" in seen.headers else page(401)(seen)
    agent.card = redirect(f"http://b.svc:{agent.port}/card")
    agents = {name: {"headers": {"Authorization": SECRET}}}
    gateway = await make_gateway(HOSTS, agents=agents)
    reply = await gateway.send(name)
    assert reply.reason == "card_denied" and authorizations(agent.calls) == [None]
    (file := tmp_path / "gateway.yaml").write_text(json.dumps({"agents": agents, "internal": "*.svc"}))
    restart_with(gateway, "--config", str(file), *hinted_flag(reply.message))
    assert (await gateway.send(name)).json == REPLY


async def test_password_in_a_url_goes_to_its_origin_alone_and_netrc_never_counts(
    agent, make_gateway, tmp_path, monkeypatch
):
    (netrc := tmp_path / ".netrc").write_text("default login me password mine")
    monkeypatch.setenv("NETRC", str(netrc))
    agent.pages = {"/here": redirect(f"http://b.svc:{agent.port}/there"), "/there": agent.card}
    agent.card = redirect("/here")
    await (await make_gateway(HOSTS, agents={"billing": {"url": f"http://u:p%40ss@{agent.name}"}})).card("billing")
    assert authorizations(agent.seen) == ["Basic dTpwQHNz", "Basic dTpwQHNz", None]


async def test_no_secret_is_shown_anywhere(agent, login, make_gateway, capfd):
    def quote_the_request(seen):
        quoted = [seen.headers.get(name, "") for name in ("Authorization", "X-Api-Key")]
        error = {"code": -32000, "message": f"Refused: {quoted}", "data": {"got": quoted, "retry": 1}}
        return web.json_response({"jsonrpc": "2.0", "id": 1, "error": error}, status=403)

    agent.answer, login.answer = quote_the_request, {"access_token": f"{SECRET}-token"}
    dead = f"http://u:{SECRET}@127.0.0.1:{closed_port()}/x?key={SECRET}"
    oauth2 = {"token_url": f"{login.url}/token", "client_id": "gw", "client_secret": SECRET}
    agents = {
        "headers": {"url": f"http://u:{SECRET}@{agent.name}/?key={SECRET}", "headers": {"X-Api-Key": SECRET}},
        "token": {"url": agent.url, "oauth2": oauth2},
        "password": {"url": agent.url, "endpoint": f"http://u:{SECRET}@{agent.name}/a2a?key={SECRET}"},
        "dead-card": {"card_url": dead},
        "dead-endpoint": {"url": agent.url, "endpoint": dead},
        "dead-login": {"url": agent.url, "oauth2": oauth2 | {"token_url": dead}},
    }
    gateway, shown = await make_gateway(agents=agents, log_calls=True), []
    for name in agents:
        shown += [await gateway.send(name), await gateway.rpc(name, "tasks/get", {"id": "t"})]
        assert shown[-2].status >= 400
        shown += [await gateway.card(name), await gateway.get(f"/agents/{name}/resolution")]
    shown += [await gateway.get(path) for path in ("/agents", "/metrics", "/")]
    everything = repr(shown) + capfd.readouterr().err + repr(gateway.state.setup.settings)
    assert "Refused: ['Bearer [redacted]', '']" in shown[4].message
    assert SECRET not in everything and base64.b64encode(f"u:{SECRET}".encode()).decode() not in everything
