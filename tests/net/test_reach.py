"""Where a running gateway connects, and how: the policy at each hop, TLS, and the outbound proxy."""

import asyncio
import errno
import json

import aiohappyeyeballs
import pytest

from gateway.config.errors import ConfigError
from gateway.net import dns
from gateway.net.proxies import Proxies
from gateway.protocol.urls import Url
from tests.net.rigs import PUBLIC, REPLY, hinted_flag, redirect, restart_with, speaking, tunnel
from tests.support import CARD_PATH, card_for, closed_port

HOSTS = {"a.example": [PUBLIC], "b.example": [PUBLIC], "in.svc": ["127.0.0.1"]}


@pytest.fixture
def dialled(monkeypatch):
    """Every address that a connection was started to, the test's own to the gateway included."""
    addresses, start = [], aiohappyeyeballs.start_connection

    def record(addr_infos, **options):
        addresses.extend(info[4][:2] for info in addr_infos)
        return start(addr_infos, **options)

    monkeypatch.setattr(aiohappyeyeballs, "start_connection", record)
    return addresses


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "in.svc"])
async def test_private_address_is_refused_before_any_connection_and_the_flag_allows_it(
    agent, make_gateway, dialled, host
):
    gateway, name = await make_gateway(HOSTS, internal=[]), f"{host}:{agent.port}"
    agent.card = card_for("/a2a")
    reply = await gateway.send(name)
    assert reply.reason == "blocked" and ("127.0.0.1", agent.port) not in dialled
    assert hinted_flag(reply.message) == ["--internal", host]
    restart_with(gateway, *hinted_flag(reply.message))
    assert (await gateway.send(name)).json == REPLY and ("127.0.0.1", agent.port) in dialled


async def test_public_agent_needs_no_setting(https_agent, make_gateway):
    agent, gateway = await https_agent("a.example"), await make_gateway(HOSTS, internal=[])
    assert (await gateway.send(agent)).json == REPLY


async def test_configured_url_needs_no_flag_and_opens_nothing_else(agent, make_gateway):
    gateway = await make_gateway(internal=[], agents={"billing": {"url": agent.url}})
    assert (await gateway.send("billing")).json == REPLY
    assert (await gateway.send(agent)).reason == "blocked"


async def test_gateway_does_not_call_itself(gateway):
    assert "is this gateway itself" in (await gateway.send(f"localhost:{gateway.port}")).message


async def test_deny_holds_for_the_name_and_for_where_its_card_leads(agent, make_gateway):
    gateway = await make_gateway(HOSTS, deny=["in.svc"])
    agent.card = card_for(f"http://in.svc:{agent.port}/a2a")
    for name in (f"in.svc:{agent.port}", agent.name):
        assert "is on the deny list" in (await gateway.send(name)).message
    assert (await gateway.get(gateway.base(agent) + "/resolution")).json["reason"] == "blocked"
    assert agent.calls == []


@pytest.mark.parametrize("by", [card_for, redirect])
async def test_public_host_cannot_lead_to_an_internal_one(https_agent, make_gateway, dialled, by):
    outer, inner = await https_agent("a.example"), await https_agent("in.svc", "127.0.0.1")
    outer.card = by(f"{inner.url}/a2a")
    reply = await (await make_gateway(HOSTS, internal=["*.svc"])).send(outer)
    assert reply.reason == "blocked" and "a public host cannot lead there" in reply.message
    assert ("127.0.0.1", inner.port) not in dialled
    entry = {"endpoint": f"{inner.url}/a2a"} if by is card_for else {"card_url": inner.url + CARD_PATH}
    assert (await (await make_gateway(HOSTS, internal=[], agents={outer.name: entry})).send(outer)).json == REPLY


async def test_name_that_turns_private_after_its_card_is_not_dialled(https_agent, make_gateway, dialled, monkeypatch):
    monkeypatch.setattr(dns, "_REMEMBER_SECONDS", 0)
    front, endpoint, hosts = await https_agent("a.example"), await https_agent("b.example", "127.0.0.1"), dict(HOSTS)
    front.card, gateway = endpoint.card, await make_gateway(hosts)
    assert "endpoint" in (await gateway.get(gateway.base(front) + "/resolution")).json
    hosts["b.example"] = ["127.0.0.1"]
    assert (await gateway.send(front)).reason == "blocked"
    assert endpoint.port not in [port for _, port in dialled]


async def test_redirect_is_checked_like_any_address(agent, make_agent, make_gateway):
    other = await make_agent(host="127.0.0.2")
    agent.card = redirect(other.url + CARD_PATH)
    reply = await (await make_gateway(internal=["127.0.0.1"])).card(agent)
    assert hinted_flag(reply.message) == ["--internal", "127.0.0.2"] and other.seen == []


async def test_redirect_never_leaves_https(agent, https_agent, make_gateway):
    secure = await https_agent("in.svc", "127.0.0.1")
    secure.card = redirect(agent.url + CARD_PATH)
    reply = await (await make_gateway(HOSTS, agents={"billing": {"url": secure.url}})).card("billing")
    assert reply.reason == "blocked" and "https is never left" in reply.message and agent.seen == []


async def test_next_address_is_tried_when_one_refuses(agent, make_gateway):
    gateway = await make_gateway({"in.svc": ["127.0.0.2", "127.0.0.1"]})
    agent.card = card_for("/a2a")
    assert (await gateway.send(f"in.svc:{agent.port}")).json == REPLY


async def test_running_out_of_descriptors_is_not_blamed_on_the_agent(agent, gateway, monkeypatch):
    async def exhausted(*arguments, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    await gateway.get("/healthz")  # this connection is used again below
    monkeypatch.setattr(aiohappyeyeballs, "start_connection", exhausted)
    reply = await gateway.card(agent)
    assert reply.reason == "overloaded" and "ulimit" in reply.message


async def test_private_ca_is_trusted_for_its_agent_alone(make_agent, make_gateway, ca):
    agent = await make_agent(ssl=ca.server("127.0.0.1"))
    agent.answer = speaking("1.0")
    agents = {"with": {"url": agent.url, "tls": {"ca_file": ca.file}}, "without": {"url": agent.url}}
    gateway = await make_gateway(agents=agents)
    assert (await gateway.send("with")).json == REPLY
    reply = await gateway.send("without")
    assert reply.reason == "tls_failed" and "not trusted" in reply.message and "tls.ca_file" in reply.message


async def test_certificate_for_another_name_is_refused(https_agent, make_gateway):
    agent = await https_agent("a.example")
    reply = await (await make_gateway(HOSTS)).card(f"b.example:{agent.port}")
    assert reply.reason == "tls_failed" and "mismatch" in reply.message and agent.seen == []


async def test_silent_handshake_ends_at_the_connect_timeout(raw_server, make_gateway, ca):
    name = await raw_server(lambda *_: asyncio.Event().wait())
    gateway = await make_gateway(internal=["https://127.0.0.1"], limits={"connect_timeout_seconds": 0.1})
    assert "no answer in 0.1 s" in (await gateway.card(name)).message


async def test_mutual_tls(https_agent, make_gateway, ca):
    agent = await https_agent("a.example", wants_certificate=True)
    gateway = await make_gateway(HOSTS, agents={agent.name: {"tls": ca.client()}})
    assert (await gateway.send(agent)).json == REPLY
    assert "set tls.cert_file" in (await gateway.send(f"{agent.name}/another")).message
    assert len(agent.seen) == 2


async def test_client_certificate_is_not_shown_to_another_host(https_agent, make_gateway, ca):
    agent, other = await https_agent("a.example"), await https_agent("b.example", wants_certificate=True)
    agent.card = redirect(other.url + CARD_PATH)
    entry = {"tls": ca.client()}
    assert (await (await make_gateway(HOSTS, agents={agent.name: entry})).card(agent)).status == 502
    assert other.seen == []
    entry["trusted_hosts"] = ["b.example"]
    assert (await (await make_gateway(HOSTS, agents={agent.name: entry})).send(agent)).json == REPLY


@pytest.fixture
async def proxy(raw_server, monkeypatch):
    """A CONNECT proxy, named by HTTPS_PROXY. Gives the heads of its requests."""
    heads = []

    async def serve(head, reader, writer):
        heads.append(head.decode())
        await tunnel(HOSTS[head.split()[1].decode().partition(":")[0]][0], head, reader, writer)

    monkeypatch.setenv("HTTPS_PROXY", f"http://gw:p%40ss@{await raw_server(serve)}")
    return heads


async def test_https_is_tunnelled_also_to_a_name_that_only_the_proxy_knows(https_agent, proxy, make_gateway):
    agent = await https_agent("a.example")
    assert (await (await make_gateway(internal=[])).send(agent)).json == REPLY
    login = "Proxy-Authorization: Basic Z3c6cEBzcw=="
    assert set(proxy) == {f"CONNECT {agent.name} HTTP/1.1\r\nHost: {agent.name}\r\n{login}\r\n\r\n"}
    assert all("Proxy-Authorization" not in seen.headers for seen in agent.seen)


async def test_no_proxy_and_plain_http_go_direct(agent, https_agent, proxy, make_gateway, monkeypatch):
    monkeypatch.setenv("NO_PROXY", ".example")
    secure, gateway = await https_agent("a.example"), await make_gateway(HOSTS)
    assert [(await gateway.send(one)).json for one in (secure, agent)] == [REPLY, REPLY]
    assert proxy == []


async def test_proxy_is_no_way_round_the_policy(https_agent, proxy, make_gateway):
    inner = await https_agent("in.svc", "127.0.0.1")
    assert (await (await make_gateway(HOSTS, internal=[])).send(inner)).reason == "blocked" and proxy == []


async def test_configured_partner_behind_the_proxy_cannot_lead_inward(https_agent, proxy, make_gateway):
    outer, inner = await https_agent("a.example"), await https_agent("in.svc", "127.0.0.1")
    outer.card = inner.card
    gateway = await make_gateway({"in.svc": ["127.0.0.1"]}, agents={"partner": {"url": outer.url}})
    assert (await gateway.send("partner")).reason == "blocked" and inner.seen == []


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"HTTP/1.1 407 Who are you\r\n\r\n", "answered 407"),
        (b"", "gave no HTTP answer"),
        ("down", "Connection refused"),
        ("unknown", "has no address"),
    ],
)
async def test_failing_proxy_is_named_without_its_password(raw_server, make_gateway, log_lines, answer, words):
    async def refuse(head, reader, writer):
        writer.write(answer)

    where = {"down": f"127.0.0.1:{closed_port()}", "unknown": "proxy.test"}.get(answer) or await raw_server(refuse)
    message = (await (await make_gateway(proxy=f"http://gw:s3cret@{where}")).card("a.example")).message
    assert f"the proxy http://{where}" in message and words in message and "NO_PROXY" in message
    assert "s3cret" not in message + json.dumps(log_lines())


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("a.example", "a.example x.a.example:8443", "xa.example"),
        (".a.example, *.B.example", "a.example x.a.example x.b.example", "example"),
        ("a.example:8443", "a.example:8443", "a.example"),
        ("10.0.0.0/8 localhost,,<local>", "10.1.2.3 127.0.0.1 [::1]", "11.0.0.1"),
        ("*", "a.example 10.0.0.1", ""),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    hosts = f"{direct} {proxied}".split()
    assert [h for h in hosts if Proxies(None).for_url(Url.parse(f"https://{h}"), None)] == proxied.split()


def test_agents_proxy_beats_the_setting_which_beats_the_variable(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://gw:s3cret@proxy.test")
    url, setting, own = map(Url.parse, ("https://a.example", "http://setting.test", "http://own.test"))
    assert [Proxies(setting).for_url(url, given) for given in (own, None)] == [own, setting]
    with pytest.raises(ConfigError, match=r"^HTTPS_PROXY: it does not start with"):
        Proxies(None)
