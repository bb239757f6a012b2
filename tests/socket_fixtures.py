"""Fixtures for `tests.sockets`. A conftest.py imports those that its folder needs."""

import asyncio

import pytest

from tests.sockets import Peer, RawAgent
from tests.support import card_for


@pytest.fixture
async def raw(stack, make_agent):
    raw, raw.site = RawAgent(), await make_agent()
    await raw.start()
    stack.push_async_callback(raw.stop)
    raw.name, raw.site.card = raw.site.name, card_for(f"http://127.0.0.1:{raw.port}", "rest-1.0")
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
