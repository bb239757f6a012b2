"""An agent's refusal keeps its status and its words, and the gateway's own errors point at the real cause."""

import json

import pytest
from aiohttp import web

from tests.support import card_for, rpc_error, sse
from tests.upstream.wire import J1, J3, R1, R3, each, in_turn

OFFER = {"x402Version": 2, "error": "Pay first", "accepts": [{"amount": "1500", "network": "testnet"}]}


@each("caller")
@each("theirs", J3, R1)
@pytest.mark.parametrize("operation", ["send", "stream"])
async def test_caller_can_pay_and_repeat(gateway, make_agent, caller, theirs, operation):
    agent = await make_agent(theirs.name)
    paid = web.json_response(theirs.answer(theirs.task()), headers={"Payment-Response": "receipt"})
    agent.answer = in_turn(web.json_response(OFFER, status=402, headers={"Payment-Required": "terms"}), paid)
    reply = await caller.call(gateway, agent, operation)
    assert (reply.status, reply.json, reply.headers["Payment-Required"]) == (402, OFFER, "terms")
    reply = await caller.call(gateway, agent, operation, headers={"Payment-Signature": "signed"})
    assert (reply.headers["Payment-Response"], agent.calls[1].headers["Payment-Signature"]) == ("receipt", "signed")


@pytest.mark.parametrize("header", ["X-Payment", "Payment-Signature"])
async def test_payment_is_withheld_from_another_host_like_any_credential(gateway, agent, make_agent, header):
    other = await make_agent(host="127.0.0.2")
    agent.card = card_for(other.url)
    reply = await gateway.send(agent, headers={header: "signed"})
    assert (reply.reason, other.calls) == ("credentials_withheld", [])


@each("caller")
@each("theirs")
async def test_conflict_that_is_no_a2a_error_keeps_its_status(gateway, make_agent, caller, theirs):
    agent = await make_agent(theirs.name)
    agent.answer = web.json_response({"message": "A run is under way"}, status=409)
    reply = await caller.call(gateway, agent, "send")
    assert (reply.status, reply.reason) == (409, None)
    assert "A run is under way" in reply.message


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({"type": "https://a2a.example/errors/task-not-cancelable", "title": "No", "detail": "Done"}, -32002, "Done"),
        ({"type": "https://a2a.example/errors/task-not-found", "title": "No such task"}, -32001, "No such task"),
        ({"error": "io.a2a.spec.TaskNotFoundError", "message": "Unknown"}, -32001, "Unknown"),
        ({"error": "UnsupportedOperationError"}, -32004, "UnsupportedOperationError"),
    ],
)
@each("theirs", R3, R1)
async def test_error_is_typed_by_a_problem_type_or_a_class_name(gateway, make_agent, theirs, body, code, words):
    agent = await make_agent(theirs.name)
    agent.answer = web.json_response(body, status=404, content_type="application/problem+json")
    error = (await J1.call(gateway, agent, "cancel")).json["error"]
    assert (error["code"], error["message"]) == (code, words)


@each("caller", J3, R1)
@each("theirs")
@pytest.mark.parametrize(
    "data",
    [
        {"error": "Out of tokens"},
        {"title": "Out of tokens", "status": 429},
        {"error": {"message": "Out of tokens"}},
        None,
    ],
    ids=["error", "problem details", "nested", "plain text"],
)
async def test_words_of_an_error_event_reach_the_caller(gateway, make_agent, caller, theirs, data):
    agent = await make_agent(theirs.name)
    event = f"event: error\ndata: {json.dumps(data) if data else 'Out of tokens'}\n\n".encode()
    agent.answer = theirs.stream(theirs.task("working"), event)
    reply = await caller.call(gateway, agent, "stream")
    assert (len(reply.events), reply.message) == (2, "Out of tokens")


async def test_event_that_is_only_named_error_is_passed_on(gateway, agent):
    agent.answer = sse(b"event: error\n", J1.answer(J1.task("failed")))
    assert (await gateway.stream(agent)).events == [R1.task("failed")]


async def test_words_of_a_plain_text_answer_reach_the_caller(gateway, agent):
    agent.answer = web.Response(status=500, text="The model is overloaded\n")
    assert (await gateway.send(agent)).message.endswith('The agent said: "The model is overloaded"')


@pytest.mark.parametrize("media_type", ["application/x-ndjson", "application/jsonl"])
async def test_media_type_of_a_foreign_stream_is_named(gateway, agent, media_type):
    agent.answer = web.Response(body=b'{"a":1}\n{"a":2}\n', content_type=media_type)
    message = (await gateway.stream(agent)).message
    assert media_type in message
    assert "dialect" not in message


async def test_error_names_the_url_that_was_asked(gateway, make_agent):
    agent = await make_agent(R1.name)
    assert f"{agent.url}/a2a/message:send," in (await gateway.send(agent)).message
    agent.answer = web.Response(status=500)
    assert f"{agent.url}/a2a/tasks/T:cancel answered 500" in (await J3.call(gateway, agent, "cancel")).message


@pytest.mark.parametrize("status", [502, 504])
async def test_page_of_a_load_balancer_means_that_the_agent_is_down(gateway, agent, status):
    agent.answer = web.Response(status=status, text="<h1>Upstream error</h1>", content_type="text/html")
    reply = await gateway.send(agent)
    assert (reply.reason, len(agent.calls)) == ("agent_unreachable", 1)
    assert "is down" in reply.message
    assert "dialect" not in reply.message


@pytest.mark.parametrize("operation", ["send", "stream"])
async def test_agent_of_01_is_named_as_such(gateway, make_agent, operation):
    agent = await make_agent(J3.name)
    del agent.card["protocolVersion"]
    agent.answer = lambda seen: rpc_error(-32001 if seen.json["method"] == "tasks/get" else -32601)
    reply = await R1.call(gateway, agent, operation)
    assert (reply.reason, "A2A 0.1" in reply.message) == ("unsupported_version", True)


@pytest.mark.parametrize(
    "body",
    [
        {"jsonrpc": "2.0", "id": 1, "error": {"message": "Out of tokens"}},
        {"id": "request-1", "error": "Out of tokens"},
        {"type": "about:blank", "title": "Limit", "status": 429, "detail": "Out of tokens"},
    ],
    ids=["envelope", "with an id", "problem details"],
)
async def test_error_under_status_200_is_no_success(gateway, make_agent, body):
    agent = await make_agent(R1.name)
    agent.answer = in_turn(body, R1.stream(R1.task("working"), body))
    for operation in ("send", "stream"):
        assert (await J1.call(gateway, agent, operation)).message == "Out of tokens"


async def test_refusal_by_a_web_framework_is_invalid_params(gateway, make_agent):
    agent, body = await make_agent(R1.name), {"detail": [{"loc": ["message"], "msg": "Field required"}]}
    agent.answer = lambda seen: web.json_response(body, status=422)
    reply = await gateway.send(agent)
    assert (reply.status, reply.json) == (422, body)
    error = (await J3.call(gateway, agent, "send")).json["error"]
    assert (error["code"], error["data"]) == (-32602, body)
