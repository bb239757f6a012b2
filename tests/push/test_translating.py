"""What a webhook gets."""

import asyncio
import json

import pytest
from aiohttp import web

from gateway.core import delivery
from tests.push.rig import CREDENTIALS, IDS, STATUS_10, TASK_03, TASK_10, TOKEN, authentication, config, sealed_url
from tests.support import rpc_result
from tests.translation.pairs import J1, J3, method
from tests.translation.samples import CONFIG
from tests.upstream import wire

DROPPED = "A2A-Gateway-Dropped"
OLD, NEW = wire.J3, wire.J1


def events(dialect):
    task = dialect.task(artifacts=[dialect.artifact()])
    return [task, dialect.status("completed", final=True), dialect.chunk(append=True), dialect.message()]


async def test_03_task_or_event_is_translated_and_wrapped(rig):
    url = await rig.register(J1, J3)
    for posted, expected in zip(events(OLD), events(NEW), strict=True):
        seen = await rig.delivered(url, posted)
        assert (seen.method, seen.path, seen.json) == ("POST", "/hook?to=me", expected)
        assert (seen.headers["Content-Type"], seen.headers.get(DROPPED)) == ("application/a2a+json", None)
    assert rig.agents[J3].seen == []
    assert rig.gateway.metric("push_deliveries_total", agent=rig.agents[J3].name, outcome="delivered") == 4


async def test_10_task_is_translated(rig):
    seen = await rig.delivered(await rig.register(J3, J1), events(NEW)[0])
    assert (seen.json, seen.headers["Content-Type"]) == (events(OLD)[0], "application/json")
    assert rig.agents[J1].seen == []


@pytest.mark.parametrize(("caller", "agent", "dialect"), [(J3, J1, OLD), (J1, J3, NEW)])
async def test_body_in_the_webhooks_version_passes_as_it_is_whatever_the_card_says(rig, caller, agent, dialect):
    url = await rig.register(caller, agent)
    for event in events(dialect):
        body = json.dumps(event | {"extra": 1.50}, indent=3).encode()
        assert (await rig.delivered(url, body)).body == body


@pytest.mark.parametrize("task", [TASK_10, {key: TASK_03[key] for key in TASK_10}])
async def test_task_with_neither_kind_nor_wrapper_is_read_by_its_shape(rig, task):
    assert (await rig.delivered(await rig.register(J3, J3), task)).json == TASK_03
    assert (await rig.delivered(await rig.register(J1, J3), task)).json == {"task": TASK_10}


async def test_status_is_laid_over_a_task_that_ran_ahead(rig):
    url = await rig.register(J3, J1)
    rig.has_task(NEW.bare_task("completed", artifacts=[NEW.artifact()], history=[NEW.bare_message("hi")]))
    snake = {"status_update": {"task_id": "T", "context_id": "C", "status": TASK_10["status"]}}
    for event in (STATUS_10, snake):
        seen = await rig.delivered(url, event, headers={"Authorization": "Bearer the-agents"})
        assert seen.json == OLD.task("working", artifacts=[OLD.artifact()], history=[OLD.bare_message("hi")])
        assert DROPPED not in seen.headers
    read = rig.agents[J1].calls[0]
    assert (read.json["method"], read.json["params"]) == ("GetTask", {"id": "T"})
    assert "Authorization" not in read.headers


async def test_read_finds_an_agent_that_has_a_name_or_a_path(make_rig):
    rig = await make_rig()
    agent = rig.agents[J1]
    agent.pages["/team/.well-known/agent-card.json"] = agent.card
    rig.reload(agents={"billing": {"url": agent.url}})
    for name in ("billing", f"{agent.name}/team"):
        agent.answer = rpc_result(CONFIG[J1])
        reply = await rig.gateway.rpc(name, "tasks/pushNotificationConfig/set", config(J3, rig.hook(J3)))
        assert "result" in reply.json
        url = agent.calls[-1].json["params"]["url"]
        rig.has_task(TASK_10 | {"metadata": {"read": True}})
        assert (await rig.delivered(url, STATUS_10)).json["metadata"] == {"read": True}
        assert rig.gateway.metric("push_deliveries_total", agent=name, outcome="delivered") == 1


async def test_read_is_for_the_cards_tenant(rig):
    request = method("tasks/pushNotificationConfig/set", config(J3, rig.hook(J3)))
    rig.agents[J1].card["supportedInterfaces"][0]["tenant"] = "acme"
    url = sealed_url(await rig.call(J3, J1, request, CONFIG[J1]))
    rig.has_task(TASK_10)
    await rig.delivered(url, STATUS_10)
    assert rig.agents[J1].calls[-1].json["params"] == {"id": "T", "tenant": "acme"}


async def test_read_has_the_configured_credentials_and_never_the_callers(make_rig):
    rig = await make_rig()
    rig.reload(agents={rig.agents[J1].name: {"headers": {"X-Api-Key": "ours"}}})
    url = await rig.register(J3, J1, {"Authorization": "Bearer the-callers"})
    rig.has_task(TASK_10)
    seen = await rig.delivered(url, STATUS_10)
    (read,) = rig.agents[J1].calls
    assert (read.headers["X-Api-Key"], read.headers.get("Authorization")) == ("ours", None)
    assert "X-Api-Key" not in seen.headers


@pytest.mark.parametrize(
    "trouble", ["not found", "401", "down", "silent", "another task", "odd", "unwritable", "unreadable"]
)
async def test_thin_task_stands_in_when_the_read_fails(rig, monkeypatch, trouble):
    url, agent = await rig.register(J3, J1), rig.agents[J1]
    if trouble == "401":
        agent.answer = lambda seen: web.Response(status=401)
    elif trouble == "down":
        await agent.stop()
    elif trouble == "silent":
        monkeypatch.setattr(delivery, "_READ_TASK_SECONDS", 0.01)
        agent.answer = lambda seen: asyncio.Event().wait()
    elif trouble != "not found":
        unwritable = TASK_10 | {"artifacts": [{"artifactId": "A", "parts": [{}]}]}
        unreadable = TASK_10 | {"artifacts": [{"artifactId": "A", "parts": [{"text": "kept"}, {"video": "x"}]}]}
        tasks = {"another task": TASK_10 | {"id": "U"}, "odd": [1], "unwritable": unwritable, "unreadable": unreadable}
        rig.has_task(tasks[trouble])
    seen = await rig.delivered(url, NEW.status("failed", message=NEW.bare_message("why")))
    assert seen.json == TASK_03 | {"status": {"state": "failed", "message": OLD.bare_message("why")}}
    assert set(seen.headers[DROPPED].split(", ")) == {"Task.artifacts", "Task.history"}
    assert rig.gateway.metric("dropped_fields_total", field="Task.artifacts") == 1


async def test_metadata_of_a_status_update_is_reported(rig):
    url = await rig.register(J3, J1)
    rig.has_task(TASK_10)
    seen = await rig.delivered(url, {"statusUpdate": STATUS_10["statusUpdate"] | {"metadata": {"a": 1}}})
    assert (seen.json, seen.headers[DROPPED]) == (TASK_03, "StatusUpdate.metadata")


async def test_status_update_that_names_no_task_is_about_the_sealed_one(rig):
    event = {"statusUpdate": {"contextId": "C", "status": TASK_10["status"]}}
    assert (await rig.delivered(await rig.register(J3, J1), event)).json == TASK_03


async def test_artifact_and_message_are_acknowledged_and_skipped_toward_03(rig):
    url = await rig.register(J3, J1)
    assert [(await rig.notify(url, event)).status for event in events(NEW)[2:]] == [204, 204]
    assert rig.webhook.seen == rig.agents[J1].seen == []
    assert rig.gateway.metric("push_deliveries_total", outcome="skipped") == 2


async def test_large_notification_is_delivered_whole(rig):
    text = "x" * (1 << 20)
    seen = await rig.delivered(await rig.register(), OLD.chunk(text))
    assert seen.json == {"artifactUpdate": {**IDS, "artifact": NEW.artifact(text)}}


async def test_webhook_gets_the_callers_secrets_and_none_of_the_agents_headers(rig):
    theirs = dict.fromkeys(("Authorization", "X-A2A-Notification-Token", "Cookie", "X-Other"), "the-agents")
    headers = (await rig.delivered(await rig.register(), headers=theirs)).headers
    assert headers.getall("X-A2A-Notification-Token") == headers.getall("A2A-Notification-Token") == [TOKEN]
    assert headers.getall("Authorization") == [f"Bearer {CREDENTIALS}"]
    assert "the-agents" not in headers.values()


@pytest.mark.parametrize(
    ("given", "expected"),
    [(None, None), (authentication(J1, credentials=""), "Bearer the-agents"), ({"credentials": "X"}, "X")],
)
async def test_agents_authorization_is_forwarded_only_for_a_scheme_with_no_credentials(rig, given, expected):
    url = await rig.register(token=None, authentication=given)
    headers = (await rig.delivered(url, headers={"Authorization": "Bearer the-agents"})).headers
    assert headers.get("Authorization") == expected
    assert not any("token" in name.lower() for name in headers)


async def test_user_and_password_in_the_url_become_basic(rig):
    url = await rig.register(url=rig.hook_url.replace("//", "//u:p@"), authentication=None)
    assert (await rig.delivered(url)).headers["Authorization"] == "Basic dTpw"
