"""gRPC costs nothing until it is used, and its absence is explained."""

import subprocess
import sys

import pytest

from gateway.config.settings import Settings
from gateway.protocol.bindings import grpc

PLAIN_GATEWAY = """
import asyncio, sys
import gateway.cli.serve
from gateway.config.settings import Settings
from gateway.core.gateway import Gateway
from gateway.server.listeners import Listeners
from tests.support import Agent, Running, rpc_result, MESSAGE
import aiohttp

async def main():
    await (agent := Agent()).start("jsonrpc-1.0", "127.0.0.1", 0, None)
    agent.answer = rpc_result({"message": MESSAGE})
    agent.card["supportedInterfaces"].append({"url": agent.name, "protocolBinding": "GRPC", "protocolVersion": "1.0"})
    state = Gateway(Settings.model_validate({"listen": "127.0.0.1:0", "internal": ["127.0.0.1"]}))
    async with Listeners(state) as listeners, aiohttp.ClientSession() as session:
        gateway = Running(state, listeners, None, session)
        print((await gateway.card(agent)).status, (await gateway.send(agent)).status)
    await agent.stop()

asyncio.run(main())
print([name for name in ("grpc", "google.protobuf", "a2a") if name in sys.modules])
"""


def test_gateway_that_calls_over_http_imports_neither_grpc_nor_protobuf(pytestconfig):
    printed = subprocess.check_output([sys.executable, "-c", PLAIN_GATEWAY], cwd=pytestconfig.rootpath, timeout=60)
    assert printed.split() == [b"200", b"200", b"[]"]


@pytest.fixture
def without_extra(monkeypatch):
    monkeypatch.setattr(grpc, "is_installed", lambda: False)


async def test_card_with_only_grpc_says_what_to_install(without_extra, gateway, grpc_agent):
    reply = await gateway.send(grpc_agent)
    assert (reply.reason, "pip install '.[grpc]'" in reply.message) == ("unsupported_binding", True)


@pytest.mark.parametrize("given", [{"grpc_listen": "127.0.0.1:0"}, {"agents": {"a.test": {"dialect": "grpc-1.0"}}}])
def test_setting_that_needs_grpc_says_what_to_install(without_extra, given):
    with pytest.raises(ValueError, match=r"pip install '\.\[grpc\]'"):
        Settings.model_validate(given)
