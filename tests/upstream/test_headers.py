"""Which headers cross the gateway, in each direction."""

import asyncio
import ssl
from contextlib import suppress

import pytest
import trustme
from aiohttp import web

from tests.sockets import http_answer, http_request
from tests.support import MESSAGE, card_for, rpc_error
from tests.upstream.wire import J1, J3, R1, each

TRACING = {
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "tracestate": "a=b",
    "baggage": "c=d",
}
NEVER = {
    "Keep-Alive": "timeout=5",
    "TE": "trailers",
    "Proxy-Authorization": "Basic eDp5",
    "A2A-Gateway-Key": "key",
    "A2A-Gateway-Other": "1",
    "Forwarded": "for=10.0.0.1",
    "X-Forwarded-For": "10.0.0.1",
    "X-Forwarded-User": "root",
    "Set-Cookie": "a=b",
    "Cookie": "a=b",
}
SCHEMES = {
    "header": {"type": "apiKey", "in": "header", "name": "X-Token"},
    "query": {"type": "apiKey", "in": "query", "name": "token"},
}


def answering(headers, body=None, status=200):
    return lambda seen: web.json_response(body or J1.answer(J1.task()), status=status, headers=headers)


@pytest.fixture
def agent(agent):
    agent.answer = answering({})
    return agent


@pytest.fixture
async def stranger(stack, make_agent, make_gateway, tmp_path):
    """An agent that counts as public: its name has no address here, and a proxy on loopback leads to it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("agent.example").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    agent, tunnels = await make_agent(ssl=context), []
    agent.name, agent.answer = "agent.example", answering({})
    agent.card = card_for("https://agent.example/a2a", securitySchemes=SCHEMES)

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append(asyncio.current_task())
        await reader.readuntil(b"\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", agent.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def gateway(**settings):
        agents = {"*.example": {"tls": {"ca_file": str(tmp_path / "ca.pem")}}} | settings.pop("agents", {})
        return await make_gateway(
            proxy=f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", agents=agents, **settings
        )

    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    stack.callback(proxy.close)
    stack.push_async_callback(lambda: asyncio.gather(*tunnels))
    agent.gateway = gateway
    return agent


def received(agent, names):
    return {name: agent.calls[-1].headers[name] for name in names if name in agent.calls[-1].headers}


async def test_internal_agent_gets_every_end_to_end_header_and_no_other(gateway, agent):
    passed = TRACING | {"X-Tenant": "acme", "Authorization": "Bearer mine", "User-Agent": "planner/1"}
    per_hop = {"Connection": "keep-alive, X-Hop", "X-Hop": "1"}
    reply = await gateway.send(agent, headers=passed | NEVER | per_hop)
    assert received(agent, passed | NEVER | per_hop) == passed
    assert agent.calls[0].headers.getall("Host") == [agent.name]
    assert reply.headers["A2A-Gateway-Dropped"] == "header:cookie"


async def test_other_agent_gets_only_the_known_kinds_of_header(stranger):
    gateway = await stranger.gateway(forward_headers=["X-Listed"])
    passed = TRACING | {"Authorization": "a", "X-API-Key": "b", "X-Token": "c", "User-Agent": "d", "X-Listed": "e"}
    held = {"X-Tenant": "acme", "Referer": "http://intranet/", "Sec-Fetch-Mode": "cors"}
    reply = await gateway.send(stranger, headers=passed | held | NEVER)
    assert received(stranger, passed | held | NEVER) == passed
    assert reply.headers["A2A-Gateway-Dropped"] == "header:x-tenant, header:cookie"
    assert gateway.metric("dropped_fields_total", field="header") == 2


async def test_configured_agent_gets_every_header(stranger):
    gateway = await stranger.gateway(agents={stranger.name: {}})
    await gateway.send(stranger, headers={"X-Tenant": "acme"})
    assert stranger.calls[0].headers["X-Tenant"] == "acme"


async def test_other_agent_gets_only_the_query_that_its_card_names(stranger):
    gateway = await stranger.gateway()
    reply = await gateway.post("/agents/agent.example/message:send?token=a%26b&debug=1", {"message": MESSAGE})
    assert (stranger.calls[0].path, reply.headers["A2A-Gateway-Dropped"]) == ("/a2a?token=a%26b", "query:debug")


async def test_only_cookie_of_the_barred_headers_can_be_listed(make_gateway, agent):
    gateway = await make_gateway(forward_headers=list(NEVER))
    await gateway.send(agent, headers=NEVER)
    assert received(agent, NEVER) == {"Cookie": "a=b"}


async def test_card_cannot_ask_for_barred_headers_as_its_credentials(gateway, agent):
    agent.card["securitySchemes"] = {name: {"type": "apiKey", "in": "header", "name": name} for name in NEVER}
    await gateway.send(agent, headers=NEVER)
    assert received(agent, NEVER) == {}


async def test_card_is_fetched_without_the_callers_headers(gateway, agent):
    await gateway.send(agent, headers={"Authorization": "Bearer mine", "X-Tenant": "acme"})
    assert not {"Authorization", "X-Tenant"} & set(agent.fetches[0].headers)


async def test_configured_credential_replaces_the_callers_and_is_never_shown(make_gateway, agent):
    gateway = await make_gateway(agents={agent.name: {"headers": {"Authorization": "Bearer our-secret"}}})
    agent.answer = answering({"WWW-Authenticate": "Bearer error=our-secret"}, rpc_error(-32000, "Bad our-secret"), 401)
    reply = await gateway.send(agent, headers={"authorization": "Bearer mine"})
    assert agent.calls[0].headers.getall("Authorization") == ["Bearer our-secret"]
    assert reply.status == 401
    assert "our-secret" not in f"{reply.headers}{reply.body}"


@pytest.mark.parametrize(
    ("query", "headers", "entry"),
    [
        ("", {"Authorization": "a"}, {}),
        ("", {"X-Token": "a"}, {}),
        ("?token=a", {}, {}),
        ("", {}, {"headers": {"X-Key": "ours"}}),
    ],
)
async def test_credentials_do_not_follow_a_card_to_another_host(make_gateway, agent, query, headers, entry):
    agent.card = card_for(f"http://elsewhere.test:{agent.port}/a2a", securitySchemes=SCHEMES)
    gateway = await make_gateway({"elsewhere.test": ["127.0.0.1"]}, agents={agent.name: entry})
    reply = await gateway.post(f"{gateway.base(agent)}/message:send{query}", {"message": MESSAGE}, headers=headers)
    assert (reply.status, reply.reason, agent.calls) == (403, "credentials_withheld", [])
    assert f"--trust {agent.name}=elsewhere.test" in reply.message


RETURNED = {"X-Cost": "3", "traceparent": TRACING["traceparent"], "X-Listed": "1"}
NEVER_RETURNED = {
    "Set-Cookie": "session=1",
    "A2A-Gateway-Error": "blocked",
    "A2A-Gateway-Dropped": "x",
    "X-Forwarded-For": "10.0.0.1",
    "Access-Control-Allow-Origin": "*",
    "Keep-Alive": "timeout=5",
    "X-Hop": "1",
}


@pytest.mark.parametrize("internal", [True, False])
async def test_answers_headers_follow_the_same_rules(make_gateway, agent, stranger, internal):
    gateway = await (make_gateway if internal else stranger.gateway)(forward_headers=["X-Listed"])
    agent = agent if internal else stranger
    agent.answer = answering(RETURNED | NEVER_RETURNED | {"Connection": "X-Hop"})
    reply = await gateway.send(agent)
    assert [name for name in RETURNED | NEVER_RETURNED if name in reply.headers] == list(RETURNED)[not internal :]
    await gateway.send(agent)
    assert "Cookie" not in agent.calls[1].headers


async def test_task_read_by_get_cannot_be_kept_by_a_shared_cache(gateway, agent):
    agent.answer = answering({"Cache-Control": "no-store"}, J1.answer(J1.bare_task()))
    assert (await R1.call(gateway, agent, "get")).headers.get("Cache-Control") == "no-store"


@each("caller")
@each("theirs")
async def test_version_and_extensions_are_set_for_the_receiver(gateway, make_agent, caller, theirs):
    def name(wire):
        return "X-A2A-Extensions" if wire.is_03 else "A2A-Extensions"

    agent, names = await make_agent(theirs.name), ("X-A2A-Extensions", "A2A-Extensions")
    for operation, answer in (
        ("send", answering({}, theirs.answer(theirs.task()))(None)),
        ("stream", theirs.stream(theirs.task())),
    ):
        answer.headers[name(theirs)], agent.answer = "urn:a", answer
        reply = await caller.call(gateway, agent, operation, headers={name(caller): "urn:a, urn:b"})
        assert received(agent, names) == {name(theirs): "urn:a, urn:b"}
        assert agent.calls[-1].headers.getall("A2A-Version") == [theirs.name[-3:]]
        assert {each: reply.headers[each] for each in names if each in reply.headers} == {name(caller): "urn:a"}


@each("caller")
@pytest.mark.parametrize(
    "body",
    [b"<html>No</html>", b'{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"No"}}'],
    ids=["html", "a2a"],
)
async def test_statuses_that_callers_act_on_are_kept(gateway, agent, caller, body):
    headers = {"Retry-After": "7", "WWW-Authenticate": "Bearer"}
    for status in (401, 403, 413, 429, 503):
        agent.answer = web.Response(status=status, body=body, headers=headers)
        reply = await caller.call(gateway, agent, "send")
        assert (reply.status, reply.reason) == (status, None)
        assert {name: reply.headers[name] for name in headers} == headers
    assert len(agent.calls) == 5


@pytest.mark.parametrize(("media_type", "said"), [("text/html", "text/html"), ("application/json", "is not JSON")])
async def test_web_page_in_place_of_an_answer_is_named(gateway, agent, media_type, said):
    agent.answer = web.Response(body=b"<html>", content_type=media_type)
    reply = await gateway.send(agent)
    assert (reply.reason, said in reply.message) == ("agent_invalid_response", True)


async def test_call_follows_no_redirect(gateway, agent):
    agent.answer = web.Response(status=307, headers={"Location": f"{agent.url}/other?key=secret"})
    reply = await J3.call(gateway, agent, "send")
    assert (reply.reason, len(agent.calls), "Location" in reply.headers) == ("agent_invalid_response", 1, False)
    assert "/other" in reply.message
    assert "secret" not in reply.message


async def test_header_bytes_pass_unchanged(gateway, raw, dial):
    caller = await dial(gateway, http_request(gateway.base(raw) + "/message:send", headers="X-Name: caf\xe9\r\n"))
    (await raw.next_request()).write(http_answer(R1.task(), headers="X-Name: caf\xc3\xa9\r\n"))
    await caller.receives(b"COMPLETED")
    assert b"\r\nX-Name: caf\xe9\r\n" in raw.requests[0]
    assert b": caf\xc3\xa9\r\n" in caller.received


async def test_tenant_of_the_card_replaces_the_callers(gateway, agent):
    agent.card["supportedInterfaces"][0]["tenant"] = "theirs"
    await J1.call(gateway, agent, "send", {"tenant": "mine"})
    assert agent.calls[0].json["params"]["tenant"] == "theirs"


async def test_id_and_tenant_stay_one_path_segment(gateway, raw):
    odd, encoded = "../a?b#c%2F\r\nX: y", b"..%2Fa%3Fb%23c%252F%0D%0AX%3A%20y"
    await raw.answers(J1.call(gateway, raw, "get", {"id": odd, "tenant": odd}), http_answer(R1.bare_task()))
    assert raw.requests[0].startswith(b"GET /%b/tasks/%b HTTP/1.1\r\n" % (encoded, encoded))
    for params in ({"id": ""}, {"id": "."}, {"id": ".."}, {"tenant": ".."}):
        assert (await J1.call(gateway, raw, "get", params)).json["error"]["code"] == -32602
