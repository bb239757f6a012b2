from contextlib import AsyncExitStack

import pytest

from tests.interop import processes


@pytest.fixture
async def stack():
    """The servers that are started on this stack run until the test ends."""
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start(stack, tmp_path):
    """Start a server, given its command line for a port, and return its base URL. Its log is tmp_path/NAME.log."""

    async def start(name, command):
        port = processes.free_ports([name])[name]
        await processes.serve(stack, name, command(port), port, logs=tmp_path)
        return f"http://{processes.HOST}:{port}"

    return start
