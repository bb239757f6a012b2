import pytest

from gateway.server.demo import demo_agent
from tests.support import MESSAGE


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
    assert (await demo.rpc("demo", method, {"id": "none"})).json["error"]["code"] == code


async def test_naming_the_demo_opens_no_other_port_of_loopback(demo, agent, log_lines):
    assert (await demo.send(agent)).reason == "blocked"
    assert agent.seen == []
    assert [line["reason"] for line in log_lines()] == ["blocked"]
