import asyncio
import subprocess
import sys

import pytest

from gateway.server.demo import demo_agent
from tests.support import CARD_PATH, MESSAGE, rpc


@pytest.fixture
async def demo(stack, make_gateway):
    return await make_gateway(internal=[], agents={"demo": {"url": await stack.enter_async_context(demo_agent())}})


async def test_demo_echoes_and_remembers_the_task(demo):
    task = (await demo.send("demo")).json["task"]
    assert task["artifacts"] == [{"artifactId": "echo", "parts": MESSAGE["parts"]}]
    assert (await demo.rpc("demo", "GetTask", {"id": task["id"]})).json["result"] == task
    assert (await demo.rpc("demo", "CancelTask", {"id": task["id"]})).json["error"]["code"] == -32002
    assert demo.metric("requests_total", agent="demo", agent_dialect="jsonrpc-0.3", outcome="ok") == 2


async def test_demo_streams(demo):
    events = (await demo.stream("demo")).events
    assert [key for event in events for key in event] == ["task", "artifactUpdate", "statusUpdate"]


@pytest.mark.parametrize(("method", "code"), [("GetTask", -32001), ("SubscribeToTask", -32004)])
async def test_demo_refuses_what_it_cannot_do(demo, method, code):
    reply = await demo.rpc("demo", method, {"id": "none"})
    assert (reply.events or [reply.json])[0]["error"]["code"] == code


async def test_naming_the_demo_opens_no_other_port_of_loopback(demo, agent, log_lines):
    assert (await demo.send(agent)).reason == "blocked"
    assert agent.seen == []
    assert [line["reason"] for line in log_lines()] == ["blocked"]


async def test_demo_by_itself_speaks_only_jsonrpc_03_and_stops_on_sigterm(gateway):
    command = [sys.executable, "-m", "gateway.server.demo", "127.0.0.1:0"]
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    try:
        gateway.url = (await process.stdout.readline()).decode().split()[-1]
        assert (await gateway.get(CARD_PATH)).json["url"] == gateway.url + "/"
        assert (await gateway.post("/", rpc("SendMessage", {"message": MESSAGE}))).json["error"]["code"] == -32601
        assert (await gateway.post("/message:send", {"message": MESSAGE})).status == 404
    finally:
        process.terminate()
        await process.communicate()
    assert process.returncode == 0
