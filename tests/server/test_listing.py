"""Listing tasks is refused wherever the list could hold those of other callers."""

import json

import pytest

from tests.support import CARD_PATH, card_for
from tests.upstream.wire import J1

SCHEMES = {"bearer": {"type": "http", "scheme": "bearer"}, "certificate": {"type": "mutualTLS"}}
OURS = {"headers": {"Authorization": "Bearer ours"}}


@pytest.fixture
def lists(make_gateway, agent):
    """Whether Ann can list the tasks of "chat", with a credential that she has made up."""

    async def ask(security=(), entry=None, bobs_scope=("chat",), others=None, **settings):
        agent.answer = J1.answer({"tasks": []})
        agent.card |= {"securitySchemes": SCHEMES, "security": list(security)}
        callers = {"ann": {"key": "ann", "agents": ["chat"]}, "bob": {"key": "bob", "agents": list(bobs_scope)}}
        agents = {"chat": {"url": agent.url, **(entry or {})}, **(others or {})}
        gateway = await make_gateway(callers=callers, agents=agents, **settings)
        headers = {"A2A-Gateway-Key": "ann", "Authorization": "Bearer made-up"}
        replies = [await gateway.get("/agents/chat/tasks", headers=headers)]
        replies.append(await gateway.rpc("chat", "ListTasks", {}, headers=headers))
        if agent.calls:
            assert [reply.status for reply in replies] == [200, 200]
            return True
        assert all(reply.reason == "forbidden" and "shared_tasks: true" in reply.message for reply in replies)
        return False

    return ask


@pytest.mark.parametrize(
    ("security", "entry", "allowed"),
    [
        ([], {}, False),
        ([{"bearer": []}, {}], {}, False),
        ([{"certificate": []}], {}, False),
        ([{"undeclared": []}], {}, False),
        ([{"bearer": []}], OURS, False),
        ([{"bearer": []}], {}, True),
        ([{"bearer": []}], {"headers": {"X-Team": "blue"}}, True),
        ([], {"shared_tasks": True}, True),
        ([{"bearer": []}], OURS | {"shared_tasks": True}, True),
    ],
)
async def test_tasks_are_listed_only_if_the_agent_can_tell_callers_apart(lists, security, entry, allowed):
    assert await lists(security, entry) == allowed


@pytest.mark.parametrize("entry", [{}, OURS])
@pytest.mark.parametrize("anonymous", [False, True])
async def test_only_caller_of_an_agent_may_list(lists, entry, anonymous):
    assert await lists(entry=entry, bobs_scope=[], allow_anonymous=anonymous) != anonymous


@pytest.mark.parametrize(
    ("anns", "bobs", "security", "allowed"),
    [
        ({}, {}, [], False),
        ({"headers": {"X-Team": "red"}}, {"headers": {"Authorization": "Bearer unchecked"}}, [], False),
        (OURS, {"headers": {"authorization": "Bearer ours", "X-Team": "blue"}}, [{"bearer": []}], False),
        (OURS, OURS, [{"bearer": []}], False),
        (OURS, {"headers": {"Authorization": "Bearer other"}}, [{"bearer": []}], True),
    ],
)
async def test_second_name_for_an_agent_is_no_way_round(lists, agent, anns, bobs, security, allowed):
    others = {"alias": {"url": agent.url.replace("127.0.0.1", "localhost") + "/", **bobs}}
    assert await lists(security, anns, ["alias"], others) == allowed


@pytest.mark.parametrize("by", ["card_url", "card_file"])
async def test_name_that_finds_the_card_in_another_way_is_no_way_round(lists, agent, tmp_path, by):
    (file := tmp_path / "card.json").write_text(json.dumps(agent.card))
    alias = {by: str(file) if by == "card_file" else agent.url + CARD_PATH}
    assert not await lists(bobs_scope=["alias"], others={"alias": alias})


async def test_another_agent_on_the_same_host_is_no_reason_to_refuse(lists, agent):
    agent.pages["/other" + CARD_PATH] = card_for(agent.url + "/other/a2a")
    assert await lists(bobs_scope=["other"], others={"other": {"url": agent.url + "/other"}})


async def test_agents_own_address_is_no_way_round(lists, agent):
    assert not await lists(bobs_scope=[agent.name])


async def test_sidecar_with_no_keys_may_list(gateway, agent):
    agent.answer = J1.answer({"tasks": []})
    assert (await gateway.get(gateway.base(agent) + "/tasks")).status == 200
