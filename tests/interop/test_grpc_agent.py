"""A gRPC client of 0.3 needs only the served card when its agent is the gateway's `grpc_agent`."""

import pytest

from tests.interop import matrix

SCENARIOS = ["card", "file_bytes", "stream", "extended_card"]


@pytest.mark.parametrize("client", ["py03-grpc", "js03-grpc", "go03-grpc"])
async def test_client_of_03_reaches_the_default_agent_by_its_card(stack, tmp_path, client):
    address = await matrix.start_agent(stack, "go1-jsonrpc", tmp_path)
    gateway = matrix.Gateway.on_free_ports()
    await gateway.serve(stack, tmp_path, grpc_agent=address)

    outcome = await matrix.run_client(client, address, gateway, SCENARIOS, name_agent=False)

    assert outcome == dict.fromkeys(SCENARIOS)
