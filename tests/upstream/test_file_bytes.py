"""Inline bytes over rest-0.3, checked at the far end: an echo would hide a mistake made both ways."""

import pytest
from aiohttp import web

from tests.support import MESSAGE
from tests.upstream.wire import J1, J3, R1, R3

ONCE, TWICE = "AP/+", "QVAvKw=="  # the bytes 00 ff fe
PYTHON = {"message": "Task not found"}
JAVASCRIPT = {"code": -32001, "message": "Task not found"}
EITHER = {"error": {"code": 404, "message": "Task not found", "details": [{"reason": "TASK_NOT_FOUND"}]}}
WITH_FILE = MESSAGE | {"parts": [{"raw": ONCE}]}


def file_message(encoded, role="agent"):
    return R3.bare_message("", role, content=[{"file": {"fileWithBytes": encoded}}])


def file_task(encoded):
    return R3.bare_task(artifacts=[{"artifactId": "A", "parts": [{"file": {"fileWithBytes": encoded}}]}])


@pytest.fixture
def rest03_agent(make_agent):
    async def make(not_found, answers_with=None):
        def answer(seen):
            if seen.method == "GET":
                return web.json_response(not_found, status=404 if not_found else 503)
            result = {"message": file_message(answers_with)} if answers_with else R3.message()
            return R3.stream(result) if seen.path.endswith(":stream") else result

        agent = await make_agent("rest-0.3")
        agent.answer = answer
        return agent

    return make


def verbs(agent):
    return [seen.method for seen in agent.calls]


@pytest.mark.parametrize(("not_found", "encoded"), [(PYTHON, TWICE), (JAVASCRIPT, ONCE)])
async def test_bytes_take_the_agents_encoding_after_one_probe(gateway, rest03_agent, not_found, encoded):
    agent = await rest03_agent(not_found, encoded)
    assert (await gateway.send(agent, WITH_FILE)).json["message"]["parts"] == [{"raw": ONCE}]
    assert (await gateway.stream(agent, WITH_FILE)).events[0]["message"]["parts"] == [{"raw": ONCE}]
    assert verbs(agent) == ["GET", "POST", "POST"]
    assert [seen.json["message"] for seen in agent.calls[1:]] == [file_message(encoded, "user")] * 2


async def test_agent_is_probed_when_the_first_bytes_come_from_it(gateway, rest03_agent):
    agent = await rest03_agent(PYTHON, TWICE)
    assert (await gateway.send(agent)).json["message"]["parts"] == [{"raw": ONCE}]
    assert verbs(agent) == ["POST", "GET"]


async def test_agent_is_not_probed_without_bytes(gateway, rest03_agent):
    agent = await rest03_agent(EITHER)
    assert (await gateway.send(agent)).json == R1.message()
    assert verbs(agent) == ["POST"]


@pytest.mark.parametrize("not_found", [EITHER, None])
async def test_bytes_are_not_guessed_at_when_the_probe_cannot_tell(gateway, rest03_agent, not_found):
    agent = await rest03_agent(not_found, TWICE)
    sent = await gateway.send(agent, WITH_FILE)
    assert "POST" not in verbs(agent)
    received = await gateway.send(agent)
    assert (sent.reason, received.reason) == ("unsupported_operation", "agent_invalid_response")
    assert "rest03_bytes" in sent.message
    assert "rest03_bytes" in received.message


async def test_another_interface_carries_bytes_when_the_probe_cannot_tell(gateway, rest03_agent):
    agent = await rest03_agent(EITHER)
    agent.card["additionalInterfaces"] = [{"url": f"{agent.url}/rpc", "transport": "JSONRPC"}]
    agent.pages["/rpc"] = J3.answer(J3.task())
    assert (await gateway.send(agent, WITH_FILE)).json == R1.task()
    assert agent.calls[-1].json["params"]["message"]["parts"] == [{"kind": "file", "file": {"bytes": ONCE}}]


@pytest.mark.parametrize(("setting", "encoded"), [("single", ONCE), ("double", TWICE)])
async def test_setting_on_the_agent_settles_it_without_a_probe(make_gateway, rest03_agent, setting, encoded):
    agent = await rest03_agent(EITHER, encoded)
    gateway = await make_gateway(agents={agent.name: {"rest03_bytes": setting}})
    assert (await gateway.send(agent, WITH_FILE)).json["message"]["parts"] == [{"raw": ONCE}]
    assert [seen.json["message"] for seen in agent.calls] == [file_message(encoded, "user")]


async def test_bytes_that_a_python_agent_did_not_double_fail_the_call(gateway, rest03_agent):
    reply = await gateway.send(await rest03_agent(PYTHON, ONCE))
    assert reply.reason == "agent_invalid_response"
    assert "rest03_bytes: single" in reply.message


@pytest.mark.parametrize(("encoded", "expected"), [(TWICE, "COMPLETED"), (ONCE, "WORKING")])
async def test_bytes_in_a_polled_task_are_converted_or_not_given(make_gateway, make_agent, encoded, expected):
    agent = await make_agent("rest-0.3")
    agent.answer = lambda seen: file_task(encoded) if seen.method == "GET" else R3.task("working")
    gateway = await make_gateway(agents={agent.name: {"rest03_bytes": "double"}})
    task = (await gateway.send(agent)).json["task"]
    assert task["status"]["state"] == f"TASK_STATE_{expected}"
    assert [artifact["parts"] for artifact in task.get("artifacts", ())] == [[{"raw": ONCE}]] * (encoded == TWICE)


@pytest.mark.parametrize(
    ("prefix", "user_agent", "setting", "encoded"),
    [
        ("/sdk", "python-httpx/0.28.1", None, TWICE),
        ("/sdk", "node", None, ONCE),
        ("", "python-httpx/0.28.1", None, ONCE),
        ("/sdk", "python-httpx/0.28.1", "single", ONCE),
        ("", "curl/8", "double", TWICE),
    ],
)
async def test_bytes_take_the_callers_encoding(make_gateway, agent, prefix, user_agent, setting, encoded):
    gateway = await make_gateway(callers={"app": {"key": "app-key-0123456789", "rest03_bytes": setting}})
    agent.answer = J1.answer({"message": WITH_FILE})
    headers = {"User-Agent": user_agent, "A2A-Gateway-Key": "app-key-0123456789"}
    body = {"message": file_message(encoded, "user")}
    assert (await gateway.post(f"{gateway.base(agent)}{prefix}/v1/message:send", body, headers=headers)).json == body
    assert agent.calls[0].json["params"]["message"] == WITH_FILE


async def test_bytes_that_a_python_caller_did_not_double_are_refused(gateway, agent):
    body, headers = {"message": file_message(ONCE, "user")}, {"User-Agent": "python-httpx/0.28.1"}
    reply = await gateway.post(gateway.base(agent) + "/sdk/v1/message:send", body, headers=headers)
    assert (reply.json["code"], agent.calls) == (-32602, [])
    assert "rest03_bytes" in reply.message
