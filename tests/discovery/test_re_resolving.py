"""The probe and retries. Neither may ever deliver a message twice."""

import asyncio

import pytest
from aiohttp import web

from tests.net.rigs import HOME_PAGE, REPLY, methods, page, settled, speaking
from tests.support import MESSAGE, card_for, closed_port, eventually, rpc_error, rpc_result

TASK = {"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_COMPLETED"}}


def unversioned(url, binding="JSONRPC", **fields):
    return {"name": "Test", "supportedInterfaces": [{"url": url, "protocolBinding": binding, **fields}]}


async def resolution(gateway, agent):
    return (await gateway.get(gateway.base(agent) + "/resolution")).json


@pytest.mark.parametrize("card", [unversioned("/a2a"), card_for("/a2a", "jsonrpc-0.3", protocolVersion="1.0")])
@pytest.mark.parametrize(
    ("version", "seen"),
    [("1.0", ["GetTask", *["SendMessage"] * 2]), ("0.3", ["GetTask", "tasks/get", *["message/send"] * 2])],
)
async def test_uncertain_version_is_probed_once_for_each_card(agent, gateway, card, version, seen):
    agent.card, agent.answer = card, speaking(version)
    assert (await gateway.send(agent)).json == REPLY
    gateway.clock.advance(300)
    assert (await gateway.send(agent)).json == REPLY
    await settled(gateway)
    assert (methods(agent), len(agent.fetches)) == (seen, 2)


def by_version(new, old):
    return lambda seen: (new if seen.headers["A2A-Version"] == "1.0" else old)(seen)


def error(code):
    return lambda seen: rpc_error(code, "no", seen.json["id"])


async def test_what_the_probe_concludes(agent, gateway):
    for answer, top_level, expected in [
        (lambda seen: rpc_result(TASK), "0.3", "jsonrpc-1.0"),
        (by_version(error(-32009), error(-32001)), "1.0", "jsonrpc-0.3"),
        (by_version(error(-32600), error(-32001)), "1.0", "jsonrpc-0.3"),
        (by_version(page(500), error(-32001)), "1.0", "jsonrpc-0.3"),
        (by_version(error(-32601), error(-32603)), "1.0", "jsonrpc-0.3"),
        (by_version(lambda seen: rpc_result(None), error(-32601)), "0.3", "jsonrpc-1.0"),
        (page(401), "0.3", "jsonrpc-0.3"),
        (page(401), None, "jsonrpc-1.0"),
        (HOME_PAGE, None, "endpoint_not_a2a"),
    ]:
        agent.card, agent.answer = unversioned("/a2a") | {"protocolVersion": top_level}, answer
        gateway.clock.advance(5000)
        shown = await resolution(gateway, agent)
        assert shown.get("dialect", shown.get("reason")) == expected, shown["steps"]
    assert set(methods(agent)) == {"GetTask", "tasks/get"}


async def test_probe_of_http_json_asks_for_a_task_at_each_versions_route(agent, gateway):
    agent.card = unversioned("/a2a", "HTTP+JSON", tenant="acme")
    missing = {"message": "Task not found"}
    agent.answer = lambda seen: web.json_response(missing, status=404) if "/v1/" in seen.path else None
    assert (await resolution(gateway, agent))["dialect"] == "rest-0.3"
    asked = [(seen.method, seen.path.rpartition("/")[0]) for seen in agent.calls]
    assert asked == [("GET", "/a2a/acme/tasks"), ("GET", "/a2a/v1/tasks")]


async def test_guess_is_probed_again_at_the_next_refresh(agent, gateway):
    agent.card, agent.answer = unversioned("/a2a"), page(503)
    assert (await resolution(gateway, agent))["dialect"] == "jsonrpc-1.0"
    agent.answer = speaking("0.3")
    gateway.clock.advance(300)
    await gateway.card(agent)
    await settled(gateway)
    assert (await resolution(gateway, agent))["dialect"] == "jsonrpc-0.3"


async def test_silent_endpoint_does_not_keep_the_card_from_callers(agent, gateway):
    agent.card = unversioned(f"http://127.0.0.1:{closed_port()}/a2a")
    assert (await gateway.card(agent)).status == 200
    assert "Connection refused" in (await resolution(gateway, agent))["steps"][-1]["result"]


async def test_guess_behind_a_login_is_mended_with_the_callers_credentials(agent, gateway):
    agent.card = unversioned("/a2a")
    agent.answer = lambda seen: (speaking("0.3") if "Authorization" in seen.headers else page(401))(seen)
    assert (await gateway.send(agent, headers={"Authorization": "Bearer mine"})).json == REPLY
    assert methods(agent).count("message/send") == 1


@pytest.mark.parametrize(
    ("claimed", "spoken", "seen"),
    [
        ("1.0", "0.3", ["SendMessage", "GetTask", "tasks/get", "message/send", "message/send"]),
        ("0.3", "1.0", ["message/send", "tasks/get", "GetTask", "SendMessage", "SendMessage"]),
    ],
)
async def test_card_that_states_the_wrong_version_is_corrected_for_good(agent, gateway, claimed, spoken, seen):
    agent.card, agent.answer = card_for("/a2a", f"jsonrpc-{claimed}"), speaking(spoken)
    assert (await gateway.send(agent)).json == REPLY
    gateway.clock.advance(300)
    await gateway.card(agent)
    await settled(gateway)
    assert (await gateway.send(agent)).json == REPLY
    assert methods(agent) == seen


async def test_correction_survives_a_change_elsewhere_in_the_card(agent, gateway):
    agent.answer = speaking("0.3")
    await gateway.send(agent)
    agent.card["description"], agent.answer = "Restarting.", lambda seen: None
    gateway.clock.advance(6)

    def back_again(seen):
        agent.answer = speaking("0.3")
        return card

    card, agent.card = agent.card, back_again
    await gateway.send(agent)
    assert (await gateway.send(agent)).json == REPLY


async def test_configured_dialect_is_never_second_guessed(agent, make_gateway):
    gateway = await make_gateway(agents={agent.name: {"dialect": "jsonrpc-0.3"}})
    assert (await gateway.send(agent)).reason == "endpoint_not_a2a"
    assert methods(agent) == ["message/send", "tasks/get"]


@pytest.mark.parametrize("refusal", [404, 405, 410, "no connection"])
async def test_call_that_did_not_start_follows_the_card_to_its_new_endpoint(agent, make_agent, gateway, refusal):
    old = await make_agent()
    card, agent.card = agent.card, old.card
    await gateway.card(agent)
    agent.card = card
    if refusal == "no connection":
        await old.stop()
    else:
        old.answer = page(refusal)
    assert (await gateway.send(agent)).json == REPLY
    assert methods(agent) == ["SendMessage"]


def hang_up(seen):
    seen.request.transport.abort()


@pytest.mark.parametrize("answer", [page(500), page(502), page(400), page(200), error(-32603), error(-32001), hang_up])
async def test_call_that_may_have_started_is_never_repeated(agent, gateway, answer):
    await gateway.card(agent)
    agent.card, agent.pages["/a2a"] = card_for("/moved"), answer
    assert (await gateway.send(agent)).status >= 400
    assert ([seen.path for seen in agent.calls], len(agent.fetches)) == (["/a2a"], 1)


async def test_unchanged_route_gets_no_second_try_and_heals_once_in_five_seconds(agent, gateway):
    agent.answer = None
    for seconds, fetches in ((0, 2), (4.9, 2), (0.2, 3)):
        gateway.clock.advance(seconds)
        assert (await gateway.send(agent)).reason == "endpoint_not_a2a"
        assert len(agent.fetches) == fetches
    assert methods(agent).count("SendMessage") == 3 and "message/send" not in methods(agent)


async def test_simultaneous_calls_share_one_healing_and_each_arrives_once(agent, gateway):
    agent.answer = speaking("0.3")
    replies = await asyncio.gather(*(gateway.send(agent, MESSAGE | {"messageId": str(n)}) for n in range(30)))
    assert [reply.json for reply in replies] == [REPLY] * 30
    arrived = [s.json["params"]["message"]["messageId"] for s in agent.calls if s.json["method"] == "message/send"]
    assert sorted(map(int, arrived)) == list(range(30))
    assert (len(agent.fetches), methods(agent).count("tasks/get")) == (2, 1)


async def test_healing_that_finds_the_card_gone_reports_that(agent, gateway):
    await gateway.card(agent)
    agent.card = agent.answer = None
    assert (await gateway.send(agent)).reason == "card_not_found"


async def test_agent_that_is_down_is_unreachable_and_keeps_its_card(agent, gateway):
    await gateway.card(agent)
    await agent.stop()
    await eventually(lambda: not gateway.state.client.connections)
    assert (await gateway.send(agent)).reason == "agent_unreachable"
    assert (await gateway.card(agent)).status == 200


async def test_dead_interface_gives_way_to_the_next(agent, gateway):
    agent.card["supportedInterfaces"].insert(0, card_for("/gone")["supportedInterfaces"][0])
    agent.pages["/gone"] = None
    assert (await gateway.send(agent)).json == REPLY
    assert (await resolution(gateway, agent))["endpoint"] == f"{agent.url}/a2a"


async def test_each_caller_gets_the_interface_of_its_own_version(agent, gateway):
    agent.card["supportedInterfaces"].append({"url": "/old", "protocolBinding": "JSONRPC", "protocolVersion": "0.3"})
    await gateway.rpc(agent, "GetTask", {"id": "t"})
    agent.answer = speaking("0.3")
    await gateway.rpc(agent, "tasks/get", {"id": "t"})
    assert [seen.path for seen in agent.calls] == ["/a2a", "/old"]


async def test_file_bytes_encoding_is_probed_once(make_agent, gateway):
    agent = await make_agent("rest-0.3")
    reply = {"message": {"messageId": "r", "role": "ROLE_AGENT", "content": [{"text": "ok"}]}}
    agent.answer = lambda s: reply if s.method == "POST" else web.json_response({"message": "No task"}, status=404)
    for _ in range(2):
        assert (await gateway.send(agent, MESSAGE | {"parts": [{"raw": "aGk="}]})).status == 200
    assert [seen.method for seen in agent.calls] == ["GET", "POST", "POST"]
    assert b'"YUdrPQ=="' in agent.calls[-1].body
