"""`serve` as a real process."""

import asyncio
import json
import signal
import sys
from asyncio.subprocess import PIPE

import aiohttp
import pytest

from tests.net.rigs import REPLY, speaking
from tests.support import MESSAGE, eventually


@pytest.fixture
def serve(stack):
    async def start(*arguments):
        command = (sys.executable, "-m", "gateway", "serve", *arguments)
        process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)

        async def end():
            if process.returncode is None:
                process.kill()
            await process.communicate()

        stack.push_async_callback(end)
        return process

    return start


async def logged(process, event):
    async with asyncio.timeout(30):
        while True:
            line = json.loads(await process.stderr.readline())
            if line["event"].startswith(event):
                return line


async def test_listening_off_loopback_needs_callers_or_allow_anonymous(serve):
    process = await serve("--listen", "0.0.0.0:0")
    _, message = await asyncio.wait_for(process.communicate(), 30)
    assert process.returncode == 2
    assert b"callers" in message and b"allow_anonymous" in message and message.count(b"\n") == 1


async def test_sighup_reloads_and_sigterm_drains_and_neither_loses_a_call(serve, agent, stack, tmp_path):
    session, config = await stack.enter_async_context(aiohttp.ClientSession()), tmp_path / "gateway.yaml"
    config.write_text(f"agents: {{first: {{url: '{agent.url}'}}}}\nallow: []")
    process = await serve("--listen", "127.0.0.1:0", "--config", str(config), "--demo")
    url = f"http://{(await logged(process, 'listening'))['listen']}"

    async def send(name):
        async with session.post(f"{url}/agents/{name}/message:send", json={"message": MESSAGE}) as response:
            return response.headers.get("A2A-Gateway-Error") or await response.json()

    async def reload(text, event):
        config.write_text(text)
        process.send_signal(signal.SIGHUP)
        return await logged(process, event)

    async def answer_late(seen):
        await release.wait()
        return speaking("1.0")(seen)

    release, agent.answer = asyncio.Event(), answer_late
    slow = asyncio.create_task(send("first"))
    await eventually(lambda: agent.calls)
    agent.answer = speaking("1.0")

    await reload(f"agents: {{second: {{url: '{agent.url}'}}}}\nallow: []", "reloaded")
    assert [await send("first"), await send("second")] == ["blocked", REPLY]
    assert "hi" in json.dumps(await send("demo"))

    assert 'did you mean "agents"' in (await reload("agnets: {}", "reload failed"))["message"]
    assert "only with a restart" in (await reload("metrics_listen: 127.0.0.1:0", "reload failed"))["message"]
    assert "is empty" in (await reload("", "reload failed"))["message"]
    assert await send("second") == REPLY
    async with session.get(f"{url}/metrics") as response:
        metrics = await response.text()
    assert 'config_reloads_total{outcome="failed"} 3' in metrics and "last_reload_successful 0" in metrics

    process.send_signal(signal.SIGTERM)
    assert (await logged(process, "draining"))["calls"] == 1
    release.set()
    assert await slow == REPLY
    printed, _ = await asyncio.wait_for(process.communicate(), 30)
    assert process.returncode == 0 and f"curl {url}/agents/demo/message:send".encode() in printed
