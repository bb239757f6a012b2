import pytest

from tests.support import DIALECTS
from tests.translation.pairs import Pairs


@pytest.fixture
def make_pairs(make_gateway, make_agent):
    """Takes the settings that all four agents share."""

    async def make(**settings):
        gateway = await make_gateway(agents={"127.0.0.1": settings} if settings else {})
        return Pairs(gateway, {dialect: await make_agent(dialect) for dialect in DIALECTS})

    return make


@pytest.fixture
async def pairs(make_pairs):
    """Every pair is translated, also those that would pass their payloads as they came."""
    return await make_pairs(push="direct", normalize=True)


@pytest.fixture
async def default_pairs(make_pairs):
    return await make_pairs(push="direct")
