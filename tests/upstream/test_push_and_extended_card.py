import pytest
from aiohttp import web

from tests.support import card_for, rpc_error, rpc_result
from tests.upstream.wire import J1, J3, R1, each, in_turn

HOOK = "https://hooks.example/a"
CONFIG_10 = {"taskId": "T", "id": "P", "url": HOOK, "token": "K"}
CONFIG_03 = {"taskId": "T", "pushNotificationConfig": {"id": "P", "url": HOOK, "token": "K"}}
OTHER_03 = {"taskId": "T", "pushNotificationConfig": {"id": "first", "url": HOOK}}
SET_10, SET_03 = "CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"
GET_10, GET_03 = "GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get"


@pytest.fixture
async def old_agent(make_agent):
    return await make_agent("jsonrpc-0.3")


async def test_push_config_passes_between_bindings_of_one_version(gateway, make_agent):
    agent = await make_agent("rest-1.0")
    agent.answer = CONFIG_10
    assert (await gateway.rpc(agent, SET_10, CONFIG_10)).json["result"] == CONFIG_10
    assert (agent.calls[0].path, agent.calls[0].json) == ("/a2a/tasks/T/pushNotificationConfigs", CONFIG_10)


async def test_push_config_across_versions_is_refused_naming_the_setting(gateway, agent, old_agent):
    replies = [
        await gateway.rpc(old_agent, SET_10, CONFIG_10),
        await gateway.rpc(agent, SET_03, CONFIG_03),
        await J1.call(gateway, old_agent, "send", {"configuration": {"taskPushNotificationConfig": {"url": HOOK}}}),
        await J3.call(gateway, agent, "send", {"configuration": {"pushNotificationConfig": {"url": HOOK}}}),
    ]
    assert [reply.json["error"]["code"] for reply in replies] == [-32003] * 4
    assert all("push: direct" in reply.message for reply in replies)
    assert agent.calls == old_agent.calls == []


async def test_push_direct_translates_the_config(make_gateway, old_agent):
    gateway = await make_gateway(agents={old_agent.name: {"push": "direct"}})
    old_agent.answer = rpc_result(CONFIG_03)
    assert (await gateway.rpc(old_agent, SET_10, CONFIG_10)).json["result"] == CONFIG_10
    assert old_agent.calls[0].json["params"] == CONFIG_03


async def test_push_get_takes_the_agents_answer_when_the_id_is_right(gateway, old_agent):
    old_agent.answer = in_turn(rpc_result(CONFIG_03))
    assert (await gateway.rpc(old_agent, GET_10, {"taskId": "T", "id": "P"})).json["result"] == CONFIG_10


async def test_push_get_finds_the_config_for_an_agent_that_ignores_the_id(gateway, old_agent):
    old_agent.answer = in_turn(rpc_result(OTHER_03), rpc_result([OTHER_03, CONFIG_03]))
    assert (await gateway.rpc(old_agent, GET_10, {"taskId": "T", "id": "P"})).json["result"] == CONFIG_10


async def test_push_get_never_gives_another_config(gateway, old_agent):
    old_agent.answer = in_turn(rpc_result(OTHER_03), rpc_result([OTHER_03]))
    reply = await gateway.rpc(old_agent, GET_10, {"taskId": "T", "id": "P"})
    assert reply.json["error"]["code"] == -32001
    assert '"P"' in reply.message


async def test_push_get_without_an_id_takes_the_first_of_the_pages(gateway, agent):
    agent.answer = in_turn(rpc_result({"nextPageToken": "2"}), rpc_result({"configs": [CONFIG_10]}))
    assert (await gateway.rpc(agent, GET_03, {"id": "T"})).json["result"] == CONFIG_03
    assert [seen.json["params"] for seen in agent.calls] == [{"taskId": "T"}, {"taskId": "T", "pageToken": "2"}]


async def test_push_get_gives_up_on_endless_pages(gateway, agent):
    agent.answer = rpc_result({"nextPageToken": "more"})
    reply = await gateway.rpc(agent, GET_03, {"id": "T"})
    assert (reply.reason, len(agent.calls)) == ("agent_invalid_response", 100)


async def test_tasks_cannot_be_listed_on_a_03_agent(gateway, old_agent):
    assert (await gateway.rpc(old_agent, "ListTasks", {})).json["error"]["code"] == -32004
    assert old_agent.calls == []


@each("caller")
@each("theirs")
async def test_extended_card_is_rewritten_in_the_callers_shape(gateway, make_agent, caller, theirs):
    agent = await make_agent(theirs.name)
    agent.answer = theirs.answer(agent.card | {"name": "Extended", "signatures": [{"protected": "e30"}]})
    reply = await caller.call(gateway, agent, "extended_card")
    card, base = caller.result(reply), gateway.url + gateway.base(agent)
    assert (card["name"], "signatures" in card) == ("Extended", False)
    assert ("url" in card, "supportedInterfaces" in card) == (caller.is_03, not caller.is_03)
    assert (card if caller.is_03 else card["supportedInterfaces"][0])["url"] == base
    assert agent.url.encode() not in reply.body


async def test_extended_card_is_never_cached(gateway, agent):
    agent.answer = lambda seen: rpc_result(agent.card | {"name": seen.headers["Authorization"]})
    for who in ("ann", "bob"):
        reply = await R1.call(gateway, agent, "extended_card", headers={"Authorization": who})
        assert (reply.json["name"], reply.headers.getall("Cache-Control")) == (who, ["no-store"])
    assert (await gateway.card(agent)).json["name"] == "Test"


async def test_extended_card_that_is_no_card_is_an_invalid_response(gateway, agent):
    agent.answer = rpc_result({"hello": 1})
    assert (await R1.call(gateway, agent, "extended_card")).reason == "agent_invalid_response"


@pytest.fixture
def agent_02(old_agent):
    old_agent.card = card_for(f"{old_agent.url}/app/a2a", "jsonrpc-0.3", protocolVersion="0.2.5")
    old_agent.answer = lambda seen: rpc_error(-32001 if b"tasks/get" in seen.body else -32600) if seen.body else None
    return old_agent


async def test_extended_card_of_a_02_agent_is_fetched_beside_its_endpoint(gateway, agent_02):
    agent_02.pages["/app/agent/authenticatedExtendedCard"] = agent_02.card | {"name": "Extended"}
    reply = await R1.call(gateway, agent_02, "extended_card", headers={"Authorization": "Bearer mine"})
    assert reply.json["name"] == "Extended"
    assert agent_02.calls[-1].headers["Authorization"] == "Bearer mine"


async def test_02_agents_refusal_of_the_extended_card_keeps_its_status(gateway, agent_02):
    refusal = web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})
    agent_02.pages["/app/agent/authenticatedExtendedCard"] = refusal
    reply = await J1.call(gateway, agent_02, "extended_card")
    assert (reply.status, reply.headers.get("WWW-Authenticate")) == (401, "Bearer")


@pytest.mark.parametrize("status", [404, 500])
async def test_02_agent_without_an_extended_card_gives_its_own_error(gateway, agent_02, status):
    agent_02.pages["/app/agent/authenticatedExtendedCard"] = web.Response(status=status)
    assert (await J1.call(gateway, agent_02, "extended_card")).json["error"]["code"] == -32600


async def test_02_caller_gets_the_extended_card_by_its_own_route(gateway, agent):
    agent.answer = rpc_result(agent.card)
    reply = await gateway.get(gateway.base(agent) + "/agent/authenticatedExtendedCard")
    assert reply.json["url"] == gateway.url + gateway.base(agent)
