"""Which values of `token_type` stand for a bearer token."""

import pytest

from tests.net.rigs import REPLY


@pytest.fixture
def send_with(agent, make_agent, make_gateway):
    async def send(token_type):
        login = await make_agent()
        login.answer = {"access_token": "AbC123", "token_type": token_type, "expires_in": "1799", "status": "approved"}
        oauth2 = {"token_url": f"{login.url}/token", "client_id": "gw", "client_secret": "secret"}
        gateway = await make_gateway(agents={"billing": {"url": agent.url, "oauth2": oauth2}})
        return await gateway.send("billing")

    return send


@pytest.mark.parametrize("token_type", ["BearerToken", "bearertoken", "BEARER", "Bearer ", "", None])
async def test_other_spelling_of_bearer_is_sent_as_bearer(agent, send_with, token_type):
    assert (await send_with(token_type)).json == REPLY
    assert agent.calls[-1].headers["Authorization"] == "Bearer AbC123"


@pytest.mark.parametrize("token_type", ["DPoP", "mac", "N_A", "pop", "not-bearer"])
async def test_token_of_another_scheme_is_not_sent(agent, send_with, token_type):
    assert (await send_with(token_type)).reason == "credentials_failed"
    assert not agent.seen
