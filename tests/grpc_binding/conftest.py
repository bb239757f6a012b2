import pytest

from tests.grpc_binding.rigs import G1, GrpcAgent, GrpcCaller, is_idle
from tests.net.rigs import ca, public, raw_server  # noqa: F401
from tests.support import eventually


@pytest.fixture
def make_grpc_agent(stack, make_agent):
    async def make(dialect=G1, **options):
        agent = GrpcAgent(dialect, await make_agent())
        await agent.start(**options)
        stack.push_async_callback(agent.stop)
        return agent

    return make


@pytest.fixture
def make_caller(stack, make_gateway):
    """Starts a gateway with a gRPC listener. At the end of the test, its calls must have given back all they held."""

    async def make(hosts=None, **settings):
        caller = GrpcCaller(await make_gateway(hosts, grpc_listen="127.0.0.1:0", **settings))
        stack.push_async_callback(eventually, lambda: is_idle(caller.gateway))
        stack.push_async_callback(caller.channel.close)
        return caller

    return make


@pytest.fixture
async def grpc_agent(make_grpc_agent):
    return await make_grpc_agent()


@pytest.fixture
async def caller(make_caller):
    return await make_caller()
