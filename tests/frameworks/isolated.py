"""Run programs beside the gateway and some framework agents, in a network namespace that has only loopback.

There nothing can report to a vendor, and the ports that docs/clients.md prints are free.
The tests call `run`, which starts this module in the namespace.
"""

import asyncio
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tests.interop import builds, matrix, processes


class Agent(NamedTuple):
    environment: str
    port: int
    path: str = ""


HERE = Path(__file__).resolve().parent
AGENTS = {
    "fasta2a": Agent("agents", 8000),
    "strands": Agent("agents", 9000),
    "agno": Agent("agno", 7777, "/a2a/agents/echo"),
    # LangGraph derives this id from the name of the graph.
    "langgraph": Agent("langgraph", 2024, "/a2a/046b5dc7-2108-582c-9c6c-31d556d138f0"),
}
GATEWAY_PORT = 8080
ROUTES = ("direct", "gateway")
TELEMETRY_OFF = {
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
}
PROGRAMS_AT_ONCE = 3
TIMEOUT_SECONDS = 240
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


def python(environment):
    """Install an environment if need be, and return its interpreter. The frameworks' requirements conflict."""
    return str(builds.install(HERE / f"requirements-{environment}.txt") / "bin/python")


def address(agent):
    return f"{processes.HOST}:{AGENTS[agent].port}{AGENTS[agent].path}"


def url(agent, route):
    if route == "direct":
        return f"http://{address(agent)}/"
    return f"http://{processes.HOST}:{GATEWAY_PORT}/agents/{quote(address(agent), safe=':')}/"


def run(programs, agents, folder, agent_settings=None):
    """Run each named command line, and return a CompletedProcess under its name. The servers log to `folder`."""
    config = folder / "gateway.yaml"
    config.write_text(json.dumps({"internal": [processes.HOST], "agents": agent_settings or {}}))  # JSON is YAML.
    servers = [("gateway", [*matrix.GATEWAY, "serve", "--config", str(config)], GATEWAY_PORT, "/healthz")]
    for name in agents:
        environment, port, path = AGENTS[name]
        argv = [python(environment), str(HERE / f"agent_{name}.py"), str(port)]
        servers.append((name, argv, port, f"{path}/.well-known/agent-card.json"))
    # Only these variables go in, so no vendor's key or proxy setting reaches a framework.
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    done = subprocess.run(
        ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__, folder],
        input=json.dumps({"servers": servers, "programs": list(programs.values())}),
        cwd=HERE.parents[1],
        env=inherited | TELEMETRY_OFF,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    results = (subprocess.CompletedProcess(**result) for result in json.loads(done.stdout))
    return dict(zip(programs, results, strict=True))


def bring_up_loopback():
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        sys.exit(f"expected a network namespace with only loopback, found {interfaces}")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))  # `ip link set lo up`


async def main(folder, servers, programs):
    slots = asyncio.Semaphore(PROGRAMS_AT_ONCE)

    async def capture(argv):
        async with slots, asyncio.timeout(TIMEOUT_SECONDS):
            return vars(await processes.capture(argv))

    async with AsyncExitStack() as stack:
        for name, argv, port, path in servers:
            await processes.serve(stack, name, argv, port, folder, path, cwd=folder)
        return await asyncio.gather(*map(capture, programs))


if __name__ == "__main__":
    bring_up_loopback()
    print(json.dumps(asyncio.run(main(Path(sys.argv[1]), **json.load(sys.stdin)))))
