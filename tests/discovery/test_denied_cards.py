"""A card behind a login that only callers have."""

import json

import pytest

from tests.net.rigs import REPLY, page


@pytest.mark.parametrize("status", [401, 403])
async def test_denied_card_names_card_file_and_that_works(agent, make_gateway, tmp_path, status):
    (file := tmp_path / "card.json").write_text(json.dumps(agent.card))
    agent.card = page(status)
    reply = await (await make_gateway(agents={"billing": {"url": agent.url}})).send("billing")
    assert reply.reason == "card_denied"
    assert "set card_file" in reply.message
    gateway = await make_gateway(agents={"billing": {"url": agent.url, "card_file": str(file)}})
    assert (await gateway.send("billing")).json == REPLY
