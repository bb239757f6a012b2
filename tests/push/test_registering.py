"""What the agent is given in place of a webhook, and what callers are shown of it."""

import json
from urllib.parse import quote

import pytest
from aiohttp import web

from tests.push.rig import (
    ANN,
    BOB,
    CALLERS,
    CREDENTIALS,
    OTHER_KEY,
    RELAY_URL,
    TASK_03,
    TOKEN,
    authentication,
    config,
    configs,
    in_a_send,
    sealed_url,
    setting,
)
from tests.support import card_for, rpc_error
from tests.translation.pairs import J1, J3, PAIRS, R1, R3, Events, Refusal, Request, method
from tests.translation.samples import CONFIG, REPLY, REQUESTS, hello

NOT_SUPPORTED, INVALID_PARAMS = -32003, -32602


@pytest.mark.parametrize("normalize", [False, True])
async def test_agent_gets_only_the_sealed_url_and_the_id(make_rig, normalize):
    rig = await make_rig(agent={"push": "relay", "normalize": normalize})
    for caller, agent in PAIRS:
        outcome = await rig.set(caller, agent)
        given = outcome.params.get("config", outcome.params)
        assert given.items() >= config(agent, {"id": "P", "url": sealed_url(outcome)}).items(), (caller, agent)
        assert outcome.dropped == set()


@pytest.mark.parametrize("stream", [False, True])
async def test_config_within_a_send_is_sealed_for_any_task(rig, stream):
    for caller, agent in PAIRS:
        request = hello(caller, stream, configuration=in_a_send(caller, rig.hook(caller)))
        outcome = await rig.call(caller, agent, request, Events([REPLY[agent]]) if stream else REPLY[agent])
        url = sealed_url(outcome)
        assert outcome.params["configuration"].items() >= in_a_send(agent, {"id": "P", "url": url}).items()
        assert outcome.result == ([REPLY[caller]] if stream else REPLY[caller])
        seen = await rig.delivered(url, TASK_03 | {"id": "new"})
        assert seen.json.get("task", seen.json)["id"] == "new"
        assert ("kind" in seen.json) == (caller in (J3, R3))


async def test_other_spellings_are_sealed_too(rig):
    new, old = rig.hook(J1), rig.hook(J3)
    draft = {"taskId": "T", "configId": "P", "config": new}
    path = "/tasks/T/pushNotificationConfigs"
    for caller, request, answer in [
        (J1, method("CreateTaskPushNotificationConfig", draft), CONFIG),
        (R1, Request("POST", path, draft), CONFIG),
        (J1, hello(J1, configuration={"pushNotificationConfig": new}), REPLY),
        (R1, hello(R1, configuration={"pushNotificationConfig": new}), REPLY),
        (J1, method("CreateTaskPushNotificationConfig", {"task_id": "T", **new}), CONFIG),
        (R1, hello(R1, configuration={"task_push_notification_config": new}), REPLY),
        (J3, method("tasks/pushNotificationConfig/set", {"task_id": "T", "push_notification_config": old}), CONFIG),
        (J3, hello(J3, configuration={"push_notification_config": old}), REPLY),
        (R3, hello(R3, configuration={"push_notification": old}), REPLY),
        (R3, Request("POST", f"/v1{path}", {"config": {"push_notification_config": old}}), CONFIG),
        (R3, Request("POST", f"/v1{path}?configId=P", {"pushNotificationConfig": old}), CONFIG),
    ]:
        for agent in rig.agents:
            url = sealed_url(await rig.call(caller, agent, request, answer[agent]))
            assert (await rig.delivered(url)).headers["Authorization"] == f"Bearer {CREDENTIALS}", (request, agent)


@pytest.mark.parametrize("normalize", [False, True])
async def test_owner_is_shown_what_it_gave_and_another_caller_only_the_origin(make_rig, normalize):
    rig = await make_rig(agent={"push": "relay", "normalize": normalize}, callers=CALLERS)
    for caller, agent in PAIRS:
        stored = {"id": "P", "url": await rig.register(caller, agent, ANN)}
        for who, shown in ((ANN, rig.hook(caller)), (BOB, {"id": "P", "url": rig.webhook.url})):
            for request, form in (
                (setting(caller, rig.hook(caller)), config),
                (REQUESTS["push_get"][caller], config),
                (REQUESTS["push_list"][caller], configs),
            ):
                outcome = await rig.call(caller, agent, request, form(agent, stored), headers=who)
                assert outcome.result == form(caller, shown), (caller, agent)


async def test_dotnet_agents_answer_is_unsealed(rig):
    def answer(hook):
        return {"id": "P", "taskId": "T", "pushNotificationConfig": hook}

    stored = {"id": "P", "url": await rig.register(J1, J1)}
    assert (await rig.call(J1, J1, REQUESTS["push_get"][J1], answer(stored))).result == answer(rig.hook(J1))


@pytest.mark.parametrize("given", [{"schemes": ["Bearer", "Basic"]}, {"schemes": [], "credentials": CREDENTIALS}])
async def test_partial_authentication_comes_back_as_it_was_given(rig, given):
    outcome = await rig.set(J3, J3, authentication=given)
    stored = outcome.params["pushNotificationConfig"]
    assert stored.get("authentication") == (None if "credentials" in given else given)
    outcome = await rig.call(J3, J3, REQUESTS["push_get"][J3], config(J3, stored))
    assert outcome.result == config(J3, rig.hook(J3, authentication=given))


async def test_schemes_that_are_not_sealed_are_reported(rig):
    for agent in rig.agents:
        outcome = await rig.set(J3, agent, authentication=authentication(J3) | {"schemes": ["Bearer", "Basic"]})
        assert outcome.dropped == {"Authentication.schemes"}, agent


async def test_config_that_was_not_relayed_is_shown_as_it_is(rig):
    hook = rig.hook(J1, url="https://hooks.example/push/1" + "a" * 60)
    assert (await rig.call(J1, J1, REQUESTS["push_get"][J1], config(J1, hook))).result == config(J1, hook)


async def test_seal_that_only_another_replica_opens_is_not_shown(make_rig):
    url = await (await make_rig({"keys": [OTHER_KEY]})).register()
    outcome = await (await make_rig()).call(J1, J3, REQUESTS["push_get"][J1], config(J3, {"id": "P", "url": url}))
    assert outcome.result["url"] == f"{RELAY_URL}/push/..."


@pytest.mark.parametrize(
    ("mode", "relay", "same", "dual_card", "across"),
    [
        ("auto", {}, "passed", "relayed", "relayed"),
        ("relay", {}, "relayed", "relayed", "relayed"),
        ("direct", {}, "passed", "passed", "passed"),
        ("refuse", {}, "passed", "passed", "refused"),
        ("auto", None, "passed", "passed", "refused"),
        ("direct", None, "passed", "passed", "passed"),
        ("refuse", None, "passed", "passed", "refused"),
    ],
)
async def test_modes(make_rig, mode, relay, same, dual_card, across):
    rig = await make_rig(relay, {"push": mode})
    rig.agents[R3].card |= card_for(rig.agents[R3].url + "/a2a", R1)

    async def fate(caller, agent):
        outcome = await rig.set(caller, agent)
        if outcome.seen:
            return "passed" if rig.hook_url.encode() in outcome.seen[0].body else sealed_url(outcome) and "relayed"
        assert outcome.code == NOT_SUPPORTED
        assert "push_relay" in outcome.error["message"]
        assert ("Remove push: refuse" in outcome.error["message"]) == (mode == "refuse")
        return "refused"

    assert [await fate(J3, J3), await fate(J1, R1), await fate(R3, R3)] == [same, same, dual_card]
    assert [await fate(J3, J1), await fate(J1, J3)] == [across, across]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"url": "hook"}, "url"),
        ({"url": "ftp://127.0.0.1/hook"}, "no usable url"),
        ({"url": ""}, "url"),
        ({"url": None}, "url"),
        ({"token": "a\r\nX-More: b"}, "no header can hold"),
        ({"token": "\ud800"}, "no header can hold"),
        ({"authentication": {"scheme": "Bearer", "credentials": "a\nb"}}, "no header can hold"),
        ({"token": "t" * 3000}, "too long to be sealed"),
        ({"token": ["t"]}, "token"),
        ({"authentication": "Bearer t"}, "authentication"),
    ],
)
async def test_config_that_cannot_be_sealed_never_reaches_the_agent(rig, changes, said):
    hook = rig.hook(J1, **changes)
    for request in (setting(J1, hook), *(hello(J1, s, configuration=in_a_send(J1, hook)) for s in (False, True))):
        for agent in (J1, R1, J3):
            outcome = await rig.call(J1, agent, request, CONFIG[agent])
            assert (outcome.seen, outcome.code) == ([], INVALID_PARAMS)
            assert said in outcome.error["message"]


async def test_invalid_send_passes_as_it_came_unless_it_holds_a_webhook(rig):
    refusal = Refusal(200, rpc_error(INVALID_PARAMS, "The agent's own words"))
    outcome = await rig.call(J1, J1, method("SendMessage", {"message": 1}), refusal)
    assert (outcome.params, outcome.error["message"]) == ({"message": 1}, "The agent's own words")
    request = method("SendMessage", {"message": 1, "configuration": in_a_send(J1, rig.hook(J1))})
    outcome = await rig.call(J1, J1, request, refusal)
    assert (outcome.seen, outcome.code) == ([], INVALID_PARAMS)


async def test_invalid_config_passes_as_it_came_where_the_relay_is_not_required(make_rig):
    rig = await make_rig()
    request = setting(J3, rig.hook(J3, token=["t"]))
    assert (await rig.call(J3, J3, request, CONFIG[J3])).received == request


async def test_long_credentials_fit(rig):
    url = await rig.register(authentication=authentication(J1, credentials="c" * 2800))
    assert (await rig.delivered(url)).headers["Authorization"] == "Bearer " + "c" * 2800


async def test_error_that_quotes_the_url_loses_the_seal(make_rig, capfd):
    rig = await make_rig(callers=CALLERS, log_calls=True)
    url = await rig.register(J3, J1, ANN)
    error = {"code": -32603, "message": f"{url} is down", "data": [{"@type": "t", url: quote(url, safe="")}]}
    for caller in (J3, J1, R1):
        stream = hello(caller, True, configuration=in_a_send(caller, rig.hook(caller)))
        for request in (stream, *(REQUESTS[name][caller] for name in ("push_get", "push_list", "push_delete"))):
            for answer in (
                Refusal(200, {"jsonrpc": "2.0", "id": 1, "error": error}),
                web.Response(status=500, text=f"{url} is down"),
                web.Response(status=503, text=json.dumps({"error": url})),
            ):
                outcome = await rig.call(caller, J1, request, answer, headers=BOB)
                assert "/push/..." in outcome.error["message"]
                assert url[-60:-30] not in outcome.reply.body.decode()
    logged = capfd.readouterr().err
    assert "push_delete" in logged
    assert not any(secret in logged for secret in (url.rpartition("/")[2][:30], TOKEN, CREDENTIALS))
