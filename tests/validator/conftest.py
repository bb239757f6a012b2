import ssl

import pytest
import trustme
from aiohttp import web

from tests.support import CARD_PATH, rpc_error
from tests.validator.cards import card


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    file = tmp_path_factory.mktemp("ca") / "ca.pem"
    ca.cert_pem.write_to_path(file)
    return str(file), context, ca


@pytest.fixture
async def flawless(make_agent, authority):
    """A 0.3 agent over HTTPS that scores 100. `serve()` is a handler for its card."""
    agent = await make_agent(ssl=authority[1])
    agent.card = card(url=f"{agent.url}/a2a")
    agent.serve = lambda seen, **options: web.json_response(
        agent.card, headers={"Access-Control-Allow-Origin": "*"}, **options
    )
    agent.pages[CARD_PATH] = agent.serve
    agent.answer = lambda seen: rpc_error(-32001 if seen.json["method"] == "tasks/get" else -32601)
    return agent


@pytest.fixture
def make_validator(make_gateway, authority):
    """A gateway that trusts the test CA, with `await gateway.validate(target)` for the report."""

    async def make(*, agent_settings=None, **given):
        agents = {"127.0.0.1": {"tls": {"ca_file": authority[0]}} | (agent_settings or {})}
        gateway = await make_gateway(**{"internal": ["https://127.0.0.1"], "agents": agents} | given)

        async def validate(target, query=""):
            reply = await gateway.get(f"/api/validate?url={getattr(target, 'name', target)}{query}")
            assert reply.status == 200, reply.body
            return reply.json

        gateway.validate = validate
        return gateway

    return make


@pytest.fixture
async def validate(make_validator):
    return (await make_validator()).validate
