"""Run each framework example of docs/clients.md against each agent, and print the results as JSON.

test_frameworks.py starts this in a new network namespace. There nothing can report to a vendor,
and the ports that the page prints are free.
"""

import asyncio
import fcntl
import json
import socket
import struct
import sys
from contextlib import AsyncExitStack
from itertools import product
from pathlib import Path

from tests.interop import matrix
from tests.interop.snippets import FRAMEWORK_SNIPPETS, snippet

HERE = Path(__file__).resolve().parent
AGENT_PORTS = {"fasta2a": 8000, "strands": 9000}
GATEWAY_PORT = 8080
ROUTES = {"direct": "http://", "gateway": f"http://{matrix.HOST}:{GATEWAY_PORT}/agents/"}
PRINTED_URL = "http://127.0.0.1:8080/agents/127.0.0.1:8000/"
CALL_TIMEOUT_SECONDS = 120
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


def python(role):
    """The callers need a2a-sdk 1.x and Strands needs 0.3, so each role has an environment of its own."""
    return matrix.install(HERE / f"requirements-{role}.txt") / "bin/python"


def bring_up_loopback():
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        sys.exit(f"expected a network namespace with only loopback, found {interfaces}")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))  # `ip link set lo up`


async def call(example, agent, route):
    source = snippet(example, PRINTED_URL, f"{ROUTES[route]}{matrix.HOST}:{AGENT_PORTS[agent]}/")
    done = await asyncio.wait_for(matrix.capture([python("callers"), "-c", source]), CALL_TIMEOUT_SECONDS)
    return {"exit": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


async def main(logs):
    async with AsyncExitStack() as stack:
        gateway = [*matrix.GATEWAY, "serve", "--internal", matrix.HOST]
        await matrix.serve(stack, "gateway", gateway, GATEWAY_PORT, logs)
        for agent, port in AGENT_PORTS.items():
            await matrix.serve(stack, agent, [python("agents"), HERE / f"agent_{agent}.py", str(port)], port, logs)
        return {" ".join(case): await call(*case) for case in product(FRAMEWORK_SNIPPETS, AGENT_PORTS, ROUTES)}


if __name__ == "__main__":
    bring_up_loopback()
    print(json.dumps(asyncio.run(main(Path(sys.argv[1])))))
