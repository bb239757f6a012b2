"""Fixtures for `tests.sockets`."""

import asyncio
from functools import partial

import pytest

from tests.net.rigs import ca, raw_server, tunnel  # noqa: F401
from tests.sockets import Peer, RawAgent
from tests.support import card_for


@pytest.fixture
def link():
    return "http"


@pytest.fixture
async def raw(stack, make_agent, link, ca, raw_server, monkeypatch):  # noqa: F811
    raw, raw.site = RawAgent(), await make_agent()
    raw.tls = None if link == "http" else ca.server("127.0.0.1")
    await raw.start(raw.tls)
    stack.push_async_callback(raw.stop)
    raw.url = f"{'https' if raw.tls else 'http'}://127.0.0.1:{raw.port}"
    raw.name, raw.site.card = raw.site.name, card_for(raw.url, "rest-1.0")
    monkeypatch.setenv("SSL_CERT_FILE", ca.file)
    if link == "tunnel":
        monkeypatch.setenv("HTTPS_PROXY", await raw_server(partial(tunnel, "127.0.0.1")))
    return raw


@pytest.fixture
def dial(stack):
    """A caller that has connected to a gateway and sent `data`."""

    async def connect(gateway, data=b""):
        transport, peer = await asyncio.get_running_loop().create_connection(Peer, "127.0.0.1", gateway.port)
        stack.callback(transport.abort)
        peer.write(data)
        return peer

    return connect
