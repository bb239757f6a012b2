"""The SDKs that the interop matrix cannot run, pinned by the requests that they send: Java 1.x, .NET and Rust.

Also what the Go, Java and Agno clients need of the gateway's errors and paths.
"""

import base64

import pytest
from aiohttp import web

from tests.sockets import LAST_CHUNK, http_request
from tests.support import card_for, rpc, rpc_error
from tests.upstream.wire import J1, J3, R1, R3, each, in_turn

JAVA, GO = {"User-Agent": "Java-http-client/21.0.5"}, {"User-Agent": "Go-http-client/1.1"}
DOTNET = {"skip_auto_headers": ["User-Agent", "Accept"], "headers": {"A2A-Version": "1.0"}}
WEBHOOK = {"url": "https://hooks.example/done"}


@pytest.fixture
async def gateway(make_gateway):
    return await make_gateway(agents={"127.0.0.1": {"push": "direct"}})


JAVA_MESSAGE = {"messageId": "m1", "contextId": "", "taskId": "", "role": "ROLE_USER", "metadata": {}}
JAVA_MESSAGE |= {"parts": [{"text": "", "filename": "", "mediaType": ""}], "extensions": [], "referenceTaskIds": []}
JAVA_CALLS = {
    "SendMessage": (
        {
            "tenant": "",
            "message": JAVA_MESSAGE,
            "configuration": {"acceptedOutputModes": [], "returnImmediately": False},
        },
        {"message": J3.bare_message("", "user"), "configuration": {"acceptedOutputModes": [], "blocking": True}},
    ),
    "GetTask": ({"tenant": "", "id": "T"}, {"id": "T"}),
    "CreateTaskPushNotificationConfig": (
        {"tenant": "", "id": "", "taskId": "T", **WEBHOOK, "token": "", "authentication": {}},
        {"taskId": "T", "pushNotificationConfig": WEBHOOK},
    ),
    "ListTaskPushNotificationConfigs": ({"tenant": "", "taskId": "T", "pageSize": 0, "pageToken": ""}, {"id": "T"}),
}


@pytest.mark.parametrize("method", JAVA_CALLS)
async def test_unset_fields_that_java_spells_out_are_left_out(gateway, make_agent, method):
    agent = await make_agent(J3.name)
    agent.answer = rpc_error(-32001)
    sent, arrives = JAVA_CALLS[method]
    reply = await gateway.rpc(agent, method, sent, headers=JAVA)
    assert (agent.calls[0].json["params"], reply.headers.get("A2A-Gateway-Dropped")) == (arrives, None)


async def test_unset_filters_of_java_stay_out_of_a_query(gateway, make_agent):
    agent = await make_agent(R1.name)
    agent.answer = {"tasks": []}
    filters = {"tenant": "", "contextId": "", "status": "TASK_STATE_UNSPECIFIED", "pageToken": "", "pageSize": 3}
    await gateway.rpc(agent, "ListTasks", filters, headers=JAVA)
    assert agent.calls[0].path == "/a2a/tasks?pageSize=3"


async def test_empty_content_of_a_part_is_kept(gateway, make_agent):
    agent = await make_agent(J3.name)
    agent.answer = J3.answer(J3.task())
    await gateway.send(agent, R1.bare_message("", "user") | {"parts": [{"data": {}}, {"raw": ""}]})
    parts = [{"kind": "data", "data": {}}, {"kind": "file", "file": {"bytes": ""}}]
    assert agent.calls[0].json["params"]["message"]["parts"] == parts


@pytest.mark.parametrize("authentication", [{}, {"schemes": []}, {"schemes": [], "credentials": ""}])
async def test_empty_authentication_of_03_is_left_out(gateway, agent, authentication):
    agent.answer, config = rpc_error(-32001), WEBHOOK | {"authentication": authentication}
    await J3.call(gateway, agent, "send", {"configuration": {"pushNotificationConfig": config}})
    await gateway.rpc(agent, "tasks/pushNotificationConfig/set", {"taskId": "T", "pushNotificationConfig": config})
    send, create = (seen.json["params"] for seen in agent.calls)
    assert (send["configuration"]["taskPushNotificationConfig"], create) == (WEBHOOK, {"taskId": "T", **WEBHOOK})


@each("theirs", J3, J1)
async def test_draft_spellings_of_dotnet_are_read_as_meant(gateway, make_agent, theirs):
    agent = await make_agent(theirs.name)
    agent.answer = rpc_error(-32001)
    send = {"message": J1.bare_message("hi", "user"), "configuration": {"pushNotificationConfig": WEBHOOK}}
    for method, params in [
        ("SendMessage", send),
        ("CreateTaskPushNotificationConfig", {"taskId": "T", "configId": "P", "config": WEBHOOK}),
        ("ListTaskPushNotificationConfig", {"taskId": "T"}),
    ]:
        assert "A2A-Gateway-Dropped" not in (await gateway.rpc(agent, method, params, **DOTNET)).headers
    send, create, listing = (seen.json for seen in agent.calls)
    key = "pushNotificationConfig" if theirs.is_03 else "taskPushNotificationConfig"
    assert send["params"]["configuration"][key] == WEBHOOK
    config = create["params"].get("pushNotificationConfig", create["params"])
    assert (create["params"]["taskId"], config["id"], config["url"]) == ("T", "P", WEBHOOK["url"])
    assert listing["method"] == (
        "tasks/pushNotificationConfig/list" if theirs.is_03 else "ListTaskPushNotificationConfigs"
    )


async def test_agent_of_dotnet_gets_its_draft_spellings(gateway, agent):
    agent.answer = in_turn(rpc_error(-32601), J1.answer({"configs": []}), J1.answer(WEBHOOK))
    assert (await gateway.rpc(agent, "ListTaskPushNotificationConfig", {"taskId": "T"})).json["result"] == {
        "configs": []
    }
    assert agent.calls[1].json["method"] == "ListTaskPushNotificationConfig"
    await gateway.rpc(agent, "CreateTaskPushNotificationConfig", {"taskId": "T", "config": WEBHOOK})
    assert agent.calls[2].json["params"]["config"] == WEBHOOK


@each("caller", J3, J1)
async def test_stream_that_fails_before_its_first_event_gets_an_event(gateway, agent, caller):
    agent.answer = rpc_error(-32005, "No video")
    reply = await caller.call(gateway, agent, "stream", headers=GO)
    assert reply.headers["Content-Type"] == "text/event-stream"
    assert [event["error"]["code"] for event in reply.events] == [-32005]


@pytest.mark.parametrize(
    ("headers", "media_type"),
    [
        ({"Accept": "*/*", "Content-Type": "application/json"}, "application/json"),
        ({"Accept": "application/a2a+json, application/json"}, "application/a2a+json"),
        ({"Content-Type": "Application/A2A+json; charset=utf-8"}, "application/a2a+json"),
    ],
)
async def test_rest_10_error_has_the_media_type_that_its_caller_knows(gateway, agent, headers, media_type):
    agent.answer = rpc_error(-32002)
    assert (await R1.call(gateway, agent, "cancel", headers=headers)).headers["Content-Type"] == media_type


async def test_error_data_is_an_object_toward_03(gateway, agent):
    agent.answer = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32002, "message": "No", "data": ["late"]}}
    assert (await J3.call(gateway, agent, "cancel")).json["error"]["data"] == {"details": ["late"]}
    ours = (await J3.call(gateway, "gone.invalid", "cancel")).json["error"]["data"]
    assert ours["details"][0]["reason"] == "DNS_FAILED"


async def test_rest_03_error_is_typed_as_each_sdk_reads_it(gateway, agent):
    agent.answer = rpc_error(-32002, "Too late")
    assert (await R3.call(gateway, agent, "cancel", headers=JAVA)).json["error"] == "io.a2a.spec.TaskNotCancelableError"
    for_go = await R3.call(gateway, agent, "cancel", headers=GO)
    assert (for_go.status, for_go.json["error"]["details"][0]["reason"]) == (409, "TASK_NOT_CANCELABLE")


async def test_error_within_a_rest_stream_breaks_the_connection_for_dotnet(gateway, agent, dial):
    agent.answer = J1.stream(J1.task("working"), b'data: {"jsonrpc":"2.0","error":{"code":1,"message":"Lost"}}\n\n')
    request = http_request(gateway.base(agent) + "/message:stream")
    caller = await dial(gateway, request)
    await caller.is_closed()
    assert b"event: error" in caller.received
    assert not caller.received.endswith(LAST_CHUNK)
    assert gateway.metric("requests_total", outcome="agent_error") == 1


@each("caller", R3, R1)
@pytest.mark.parametrize(("code", "status"), [(-31401, 401), (-31403, 403)])
async def test_codes_of_a_go_agent_get_their_status(gateway, agent, caller, code, status):
    agent.answer = rpc_error(code, "Who are you?")
    reply = await caller.call(gateway, agent, "get")
    assert (reply.status, reply.message) == (status, "Who are you?")


@pytest.mark.parametrize(
    "not_found",
    [
        lambda: web.json_response({"error": "io.a2a.spec.TaskNotFoundError", "message": "No"}, status=404),
        lambda: web.json_response(
            {"error": {"code": 404, "message": "No", "details": [{"reason": "TASK_NOT_FOUND"}]}},
            status=404,
            content_type="application/problem+json",
        ),
    ],
    ids=["java", "go"],
)
async def test_rest_03_agents_of_java_and_go_get_bytes_in_base64_twice(gateway, make_agent, not_found):
    agent = await make_agent(R3.name)
    agent.answer = lambda seen: not_found() if seen.method == "GET" else R3.task()
    await gateway.send(agent, R1.bare_message("", "user") | {"parts": [{"raw": "WFla"}]})
    file = agent.calls[-1].json["message"]["content"][0]["file"]
    assert base64.b64decode(file["fileWithBytes"]) == b"WFla"


# Shapes at the wrong path


@each("theirs")
async def test_jsonrpc_envelope_at_a_rest_path_is_answered_in_jsonrpc(gateway, make_agent, theirs):
    agent = await make_agent(theirs.name)
    agent.answer = in_turn(theirs.answer(theirs.task()), theirs.stream(theirs.task()))
    params, base = {"message": J3.bare_message("hi", "user")}, gateway.base(agent)
    answer = {"jsonrpc": "2.0", "id": "a1", "result": J3.task()}
    assert (await gateway.post(base + "/v1/message:send", rpc("message/send", params, "a1"))).json == answer
    assert (await gateway.post(base + "/v1/message:stream", rpc("message/stream", params, "a1"))).events == [answer]


async def test_jsonrpc_error_at_a_rest_path_has_a_failing_status(gateway):
    request = rpc("message/stream", {"message": J3.bare_message("hi", "user")}, "a1")
    reply = await gateway.post("/agents/gone.invalid/v1/message:stream", request)
    assert (reply.status, reply.json["id"], reply.json["error"]["code"]) == (502, "a1", -32050)


@each("theirs")
@pytest.mark.parametrize("path", ["/v1/message:send", "/message:send"])
async def test_objects_of_jsonrpc_at_a_rest_path_are_answered_in_kind(gateway, make_agent, theirs, path):
    agent = await make_agent(theirs.name)
    agent.answer = theirs.answer(theirs.message("ok"))
    reply = await gateway.post(gateway.base(agent) + path, {"message": J3.bare_message("hi", "user")})
    assert reply.json == J3.message("ok")
    arrives = (J3 if theirs == R3 else theirs).bare_message("hi", "user")
    assert agent.calls[0].json.get("params", agent.calls[0].json)["message"] == arrives


@each("caller")
async def test_parts_of_03_in_a_task_of_10_are_read(gateway, agent, caller):
    parts = [{"kind": "file", "file": {"uri": "https://files.example/a", "mimeType": "a/b"}}, *J3.parts("x")]
    agent.answer = J1.answer(J1.task(kind="task", artifacts=[{"artifactId": "A", "parts": parts}]))
    reply = await caller.call(gateway, agent, "send")
    file = {
        J3: parts[0],
        R3: {"file": {"fileWithUri": "https://files.example/a", "mimeType": "a/b"}},
    }.get(caller, {"url": "https://files.example/a", "mediaType": "a/b"})
    assert caller.result(reply) == caller.task(artifacts=[{"artifactId": "A", "parts": [file, *caller.parts("x")]}])
    assert "A2A-Gateway-Dropped" not in reply.headers


@each("caller")
async def test_agent_with_a_url_for_each_method_is_called_at_each(gateway, make_agent, caller):
    agent = await make_agent(J3.name)
    agent.card = card_for(f"{agent.url}/agents/poet/v1/message:stream", J3.name)
    agent.pages["/agents/poet/v1/message:send"] = J3.answer(J3.message("whole"))
    agent.pages["/agents/poet/v1/message:stream"] = lambda seen: J3.stream(J3.message("streamed"))
    agent.pages["/agents/poet/v1/tasks:get"] = J3.answer(J3.task())
    assert caller.result(await caller.call(gateway, agent, "send")) == caller.message("whole")
    assert caller.events(await caller.call(gateway, agent, "stream")) == [caller.message("streamed")]
    assert caller.result(await caller.call(gateway, agent, "get")) == caller.bare_task()


async def test_agent_that_serves_every_method_at_such_a_url_still_works(gateway, make_agent):
    agent = await make_agent(J3.name)
    agent.card = card_for(f"{agent.url}/v1/message:stream", J3.name)
    agent.pages["/v1/message:stream"] = J3.answer(J3.task())
    assert (await gateway.send(agent)).json == R1.task()
