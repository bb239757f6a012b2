"""Reaching an agent over gRPC: addresses, TLS, proxies and credentials."""

import asyncio
import socket
from functools import partial
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.net.grpc_library import grpc
from tests.grpc_binding.rigs import G1, G3, REPLY, Failure
from tests.net.rigs import PUBLIC, speaking, tunnel
from tests.support import closed_port

HOSTS = {"agent.test": ["127.0.0.1"], "other.test": ["127.0.0.1"], "public.test": [PUBLIC]}


@pytest.fixture
def tls_agent(make_grpc_agent, ca):
    async def make(name="agent.test", host="127.0.0.1", wants_certificate=False, scheme="grpcs://"):
        leaf = ca._ca.issue_cert(name)
        pairs = [(leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes())]
        credentials = grpc.ssl_server_credentials(pairs, ca._ca.cert_pem.bytes(), wants_certificate)
        agent = await make_grpc_agent(credentials=credentials, host=host)
        agent.declare(f"{scheme}{name}:{agent.port}")
        return agent

    return make


@pytest.fixture
def gateway_to(make_gateway):
    """Starts a gateway that knows the agent as billing."""

    async def make(agent, limits=(), hosts=HOSTS, **settings):
        entry = {"url": agent.front.url, "trusted_hosts": ["agent.test"]} | settings
        return await make_gateway(hosts, agents={"billing": entry}, limits=dict(limits))

    return make


@pytest.mark.parametrize("form", ["{}", "grpc://{}", "http://{}", "http://{}/a2a/grpc", "dns:///{}"])
async def test_every_form_of_address_is_read(gateway_to, grpc_agent, form):
    grpc_agent.declare(form.format(f"agent.test:{grpc_agent.port}"))
    assert (await (await gateway_to(grpc_agent)).send("billing")).json == REPLY


async def test_http_comes_first_and_grpc_serves_when_it_is_down(gateway, grpc_agent, agent):
    http = {"url": f"{agent.url}/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    grpc_agent.front.card["supportedInterfaces"].append(http)
    agent.answer = speaking("1.0")
    assert ((await gateway.send(grpc_agent)).json, len(agent.calls), grpc_agent.calls) == (REPLY, 1, [])
    await agent.stop()
    assert ((await gateway.send(grpc_agent)).json, len(grpc_agent.calls)) == (REPLY, 1)
    assert ((await gateway.stream(grpc_agent)).events, len(grpc_agent.calls)) == ([REPLY], 2)


async def test_dialect_and_endpoint_choose_grpc_and_a_login_is_sent(gateway_to, grpc_agent):
    grpc_agent.front.card["supportedInterfaces"] = []
    gateway = await gateway_to(grpc_agent, dialect=G1, endpoint=f"user:secret@127.0.0.1:{grpc_agent.port}")
    assert (await gateway.send("billing")).json == REPLY
    assert grpc_agent.calls[0].metadata["authorization"] == "Basic dXNlcjpzZWNyZXQ="


@pytest.mark.parametrize(("spoken", "declared"), [(G1, "0.3"), (G3, "1.0")])
async def test_wrong_version_is_corrected_by_the_probe(gateway, make_grpc_agent, spoken, declared):
    agent = await make_grpc_agent(spoken)
    agent.declare(f"127.0.0.1:{agent.port}", declared)
    agent.answer = {"id": "T", "contextId": "C", "status": {"state": "TASK_STATE_WORKING"}}
    for _ in range(2):
        assert (await gateway.rpc(agent, "CancelTask", {"id": "T"})).json["result"] == agent.answer
    assert (agent.probes, len(agent.calls)) == (1, 2)


async def test_closed_port_and_http_port_are_told_apart(gateway_to, grpc_agent):
    for port, happened in ((closed_port(), "could not be connected to"), (grpc_agent.front.port, "as a gRPC server")):
        grpc_agent.declare(f"127.0.0.1:{port}")
        reply = await (await gateway_to(grpc_agent)).send("billing")
        assert (reply.reason, happened in reply.message) == ("agent_unreachable", True)


async def test_silent_address_does_not_hide_the_next(gateway_to, grpc_agent):
    grpc_agent.declare(f"agent.test:{grpc_agent.port}")
    with socket.create_server(("127.0.0.2", grpc_agent.port)):
        both = await gateway_to(grpc_agent, {"connect_timeout_seconds": 2}, {"agent.test": ["127.0.0.2", "127.0.0.1"]})
        assert (await both.send("billing")).json == REPLY
        one = await gateway_to(grpc_agent, {"connect_timeout_seconds": 0.1}, {"agent.test": ["127.0.0.2"]})
        assert "no answer in 0.1 s" in (await one.send("billing")).message


async def test_address_policy_holds(make_gateway, make_grpc_agent):
    agent = await make_grpc_agent(host="127.0.0.2")
    reply = await (await make_gateway(internal=["127.0.0.1"])).send(agent)
    assert (reply.reason, agent.calls, agent.probes) == ("blocked", [], 0)


async def test_private_ca_is_trusted_only_when_given(gateway_to, tls_agent, ca):
    agent = await tls_agent()
    refused = await (await gateway_to(agent)).send("billing")
    assert (refused.reason, "not trusted" in refused.message, agent.calls) == ("agent_unreachable", True, [])
    assert (await (await gateway_to(agent, tls={"ca_file": ca.file})).send("billing")).json == REPLY


async def test_self_signed_certificate_can_be_the_ca_file(gateway_to, make_grpc_agent, ca):
    key, name, pem = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=a"),
        serialization.Encoding.PEM,
    )
    issued = x509.load_pem_x509_certificate(ca._ca.cert_pem.bytes())
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, issued.not_valid_before_utc, issued.not_valid_after_utc
    )
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("agent.test")]), False)
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    await asyncio.to_thread(Path(ca.file).write_bytes, certificate)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    agent = await make_grpc_agent(credentials=grpc.ssl_server_credentials([(secret, certificate)]))
    agent.declare(f"grpcs://agent.test:{agent.port}")
    assert (await (await gateway_to(agent, tls={"ca_file": ca.file})).send("billing")).json == REPLY


async def test_certificate_for_another_name_is_refused(gateway_to, tls_agent, ca):
    agent = await tls_agent("other.test")
    agent.declare(f"https://agent.test:{agent.port}/a2a/grpc")
    reply = await (await gateway_to(agent, tls={"ca_file": ca.file})).send("billing")
    assert (reply.reason, "mismatch" in reply.message, agent.calls) == ("agent_unreachable", True, [])


async def test_mutual_tls(gateway_to, tls_agent, ca):
    agent = await tls_agent(wants_certificate=True)
    refused = await (await gateway_to(agent, tls={"ca_file": ca.file})).send("billing")
    assert (refused.reason, "client certificate" in refused.message, agent.calls) == ("agent_unreachable", True, [])
    assert (await (await gateway_to(agent, tls={"ca_file": ca.file, **ca.client()})).send("billing")).json == REPLY
    assert list(agent.calls[0].identities) == [b"gateway.test"]


async def test_tls_is_never_given_up(gateway_to, make_grpc_agent, public):
    for host, address in (("127.0.0.1", "grpcs://agent.test"), (PUBLIC, "public.test"), (PUBLIC, "http://public.test")):
        agent = await make_grpc_agent(host=host)
        agent.declare(f"{address}:{agent.port}")
        reply = await (await gateway_to(agent)).send("billing")
        assert (reply.reason, "TLS" in reply.message, agent.calls, agent.probes) == ("agent_unreachable", True, [], 0)


@pytest.mark.parametrize("scheme", ["grpcs://", ""])
async def test_tls_goes_through_the_proxy(gateway_to, tls_agent, ca, raw_server, public, monkeypatch, scheme):
    heads = []

    async def proxy(head, reader, writer):
        heads.append(head)
        await tunnel(PUBLIC, head, reader, writer)

    agent = await tls_agent("public.test", PUBLIC, scheme=scheme)
    gateway = await gateway_to(agent, tls={"ca_file": ca.file}, proxy=f"http://user:secret@{await raw_server(proxy)}")
    assert (await gateway.send("billing")).json == REPLY
    (head,) = heads
    assert head.startswith(b"CONNECT public.test:%d " % agent.port)
    assert b"Basic dXNlcjpzZWNyZXQ=" in head


async def test_plain_grpc_ignores_proxy_variables(gateway_to, grpc_agent, monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{closed_port()}")
    assert (await (await gateway_to(grpc_agent)).send("billing")).json == REPLY


async def test_credentials_stay_away_from_another_host(gateway_to, grpc_agent):
    grpc_agent.declare(f"other.test:{grpc_agent.port}")
    configured, plain = await gateway_to(grpc_agent, headers={"X-Api-Key": "secret"}), await gateway_to(grpc_agent)
    for send in (configured.send, partial(plain.send, headers={"Authorization": "Bearer mine"})):
        assert ((await send("billing")).reason, grpc_agent.calls) == ("credentials_withheld", [])


async def test_configured_header_replaces_the_callers_and_is_kept_out_of_errors(gateway_to, grpc_agent):
    gateway = await gateway_to(grpc_agent, headers={"X-Api-Key": "the-configured-secret"})
    for status in ("UNAUTHENTICATED", "UNAVAILABLE"):
        grpc_agent.answer = Failure(status, "Bad key the-configured-secret.")
        reply = await gateway.send("billing", headers={"X-Api-Key": "mine"})
        assert ("Bad key" in reply.message, b"the-configured-secret" in reply.body) == (True, False)
    assert grpc_agent.calls[0].metadata["x-api-key"] == "the-configured-secret"


async def test_token_is_sent_and_renewed_after_a_refusal(gateway_to, grpc_agent, agent):
    agent.answer = lambda seen: {"access_token": f"token-{len(agent.seen)}", "expires_in": 3600}
    oauth2 = {"token_url": f"{agent.url}/token", "client_id": "gw", "client_secret": "secret"}
    gateway = await gateway_to(grpc_agent, oauth2=oauth2)
    gateway.state.setup.directory.lookup("billing").credentials.tokens.clock = gateway.clock
    for grpc_agent.answer in (REPLY, Failure("UNAUTHENTICATED"), REPLY):
        await gateway.send("billing")
        gateway.clock.advance(30)
    assert [call.metadata["authorization"] for call in grpc_agent.calls] == [f"Bearer token-{n}" for n in (1, 1, 2)]
