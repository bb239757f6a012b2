"""A real agent's notification arrives after the gateway that sealed its config was replaced."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer

from tests.interop import matrix
from tests.interop.processes import HOST

OLD_KEY = "the-key-of-the-gateway-that-is-replaced"
NEW_KEY = "the-key-of-the-gateway-that-replaces-it"
DELIVERY_TIMEOUT_SECONDS = 20


@pytest.fixture
async def webhook():
    """Its URL, and a queue that fills with the token and the body of each notification."""
    deliveries = asyncio.Queue()

    async def receive(request):
        deliveries.put_nowait((request.headers.get("X-A2A-Notification-Token"), await request.json()))
        return web.Response(status=204)

    async with RawTestServer(receive, host=HOST) as server:
        yield str(server.make_url("/hook")), deliveries


async def call(url, method, **params):
    """Make a call of JSON-RPC 0.3, and return its result."""
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    async with ClientSession() as session, session.post(url, json=request) as response:
        answer = await response.json()
    assert "result" in answer, answer
    return answer["result"]


async def send(url, text, **ids):
    message = {"kind": "message", "messageId": text, "role": "user", "parts": [{"kind": "text", "text": text}], **ids}
    return await call(url, "message/send", message=message, configuration={"blocking": True})


@pytest.mark.parametrize("agent", ["py1-jsonrpc", "js1-rest", "go1-grpc"])
async def test_delivery_arrives_through_a_new_gateway_with_a_newer_key(stack, tmp_path, webhook, agent):
    webhook_url, deliveries = webhook
    address = await matrix.start_agent(stack, agent, tmp_path)
    gateway = matrix.Gateway.on_free_ports()
    url = matrix.base_url(address, gateway)
    config = {"id": "a", "url": webhook_url, "token": "token-1"}
    async with AsyncExitStack() as replaced:
        await gateway.serve(replaced, tmp_path, keys=[OLD_KEY])
        task = await send(url, "ask")
        await call(url, "tasks/pushNotificationConfig/set", taskId=task["id"], pushNotificationConfig=config)
    await gateway.serve(stack, tmp_path, keys=[NEW_KEY, OLD_KEY])

    await send(url, "blue", taskId=task["id"], contextId=task["contextId"])

    state = None
    while state != "completed":
        token, body = await asyncio.wait_for(deliveries.get(), DELIVERY_TIMEOUT_SECONDS)
        assert (token, body["kind"], body["id"]) == ("token-1", "task", task["id"])
        state = body["status"]["state"]
    assert body["artifacts"][0]["parts"] == [{"kind": "text", "text": "blue"}]
    stored = await call(url, "tasks/pushNotificationConfig/get", id=task["id"], pushNotificationConfigId="a")
    assert stored["pushNotificationConfig"] == config
