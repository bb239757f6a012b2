from contextlib import AsyncExitStack

import pytest

from tests.interop import matrix


@pytest.fixture
async def start(tmp_path):
    """Start a server, given its command line for a port, and return its base URL. Its log is tmp_path/NAME.log."""
    async with AsyncExitStack() as stack:

        async def start(name, command):
            port = matrix.free_ports([name])[name]
            await matrix.serve(stack, name, command(port), port, logs=tmp_path)
            return f"http://{matrix.HOST}:{port}"

        yield start
