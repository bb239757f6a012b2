import pytest
from aiohttp import web

from tests.faults import conftest as faults
from tests.push.rig import KEY, RELAY_URL, Rig
from tests.support import DIALECTS


def pytest_asyncio_loop_factories(config, item):
    """The tests of hanging up run on each kind of loop."""
    loops = faults.pytest_asyncio_loop_factories(config, item)
    return loops if "_hang" in item.name else {"asyncio": loops["asyncio"]}


@pytest.fixture
async def webhook(make_agent):
    webhook = await make_agent()
    webhook.answer = lambda seen: web.Response()
    return webhook


@pytest.fixture
async def make_rig(make_gateway, make_agent, webhook):
    """`relay` adds to `push_relay`, and `agent` has the settings that the four agents share. So do all the rigs."""
    agents, rigs = {dialect: await make_agent(dialect) for dialect in DIALECTS}, []

    async def make(relay=(), agent=None, **settings):
        relay = None if relay is None else {"url": RELAY_URL, "keys": [KEY], "webhooks": ["127.0.0.1"], **dict(relay)}
        shared = {"agents": {"127.0.0.1": agent}} if agent else {}
        gateway = await make_gateway(**shared, **({"push_relay": relay} if relay else {}), **settings)
        rigs.append(Rig(gateway, agents, webhook))
        return rigs[-1]

    yield make
    for rig in rigs:
        await rig.idle()


@pytest.fixture
async def rig(make_rig):
    return await make_rig(agent={"push": "relay"})
