import json
import os
import socket
from contextlib import AsyncExitStack

import aiohttp
import pytest
from hypothesis import HealthCheck, settings

from gateway.config.settings import Settings
from gateway.core.gateway import Gateway
from gateway.server.listeners import Listeners
from tests.support import Agent, Clock, Running

pytest_plugins = ["tests.socket_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("A2A_GATEWAY_", "OTEL_")) or name.upper() in ("HTTPS_PROXY", "NO_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def make_agent(stack):
    async def make(dialect="jsonrpc-1.0", *, host="127.0.0.1", port=0, ssl=None):
        agent = Agent()
        await agent.start(dialect, host, port, ssl)
        stack.push_async_callback(agent.stop)
        return agent

    return make


@pytest.fixture
def make_gateway(stack):
    """Takes settings as in the file; loopback is internal unless they say otherwise.

    `hosts` is all the DNS there is, so no test asks a real name server: names to lists of loopback addresses.
    """

    async def make(hosts=None, **given):
        hosts = {} if hosts is None else hosts

        async def lookup(host):
            if found := hosts.get(host, ["127.0.0.1"] if host == "localhost" else None):
                return found
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

        given = {"listen": "127.0.0.1:0", "internal": ["127.0.0.0/8"], "log_format": "json"} | given
        given["limits"] = {"drain_seconds": 0} | given.get("limits", {})
        state = Gateway(Settings.model_validate(given), lookup=lookup, clock=(clock := Clock()))
        listeners = await stack.enter_async_context(Listeners(state))
        connector = aiohttp.TCPConnector(limit=0)
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        return Running(state, listeners, clock, await stack.enter_async_context(session))

    return make


@pytest.fixture
async def agent(make_agent):
    return await make_agent()


@pytest.fixture
async def gateway(make_gateway):
    return await make_gateway()


@pytest.fixture
def log_lines(capfd):
    """Call it for the gateway's log lines since the last call."""
    return lambda: [json.loads(line) for line in capfd.readouterr().err.splitlines() if line.startswith("{")]
