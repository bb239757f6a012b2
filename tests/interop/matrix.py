"""Run every official-SDK client against every official-SDK agent, directly and through the gateway."""

import argparse
import asyncio
import json
import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from tests.interop import peers
from tests.interop.builds import CACHE
from tests.interop.exemptions import EXEMPTIONS
from tests.interop.processes import HOST, SetupError, capture, free_ports, serve
from tests.interop.report import report
from tests.interop.verdict import Cell, acceptable

GATEWAY = shlex.split(os.environ.get("A2A_GATEWAY", "")) or [sys.executable, "-m", "gateway"]
# A client spends much of its time waiting for slow tasks and push notifications.
PAIRS_AT_ONCE = 6
PUSH_KEY = "the-key-that-seals-the-matrix-push-configs"

SCENARIOS = [
    "card", "reply", "task", "part_details", "file_bytes", "fail", "stream", "multi_turn", "get_history",
    "cancel", "subscribe", "push_set_get", "push_list", "push_delete", "extended_card", "list_tasks",
    "not_found", "not_cancelable",
]  # fmt: skip
EXTRA = [
    "card_security", "stream_reply", "stream_ask", "stream_append", "stream_error", "subscribe_snapshot",
    "history_zero", "data_values", "push_get_by_id", "push_delivery",
]  # fmt: skip


class Gateway(NamedTuple):
    """The ports of the gateway under test."""

    port: int
    grpc_port: int

    @classmethod
    def on_free_ports(cls) -> Self:
        return cls(**free_ports(list(cls._fields)))

    def command(self, folder: Path, keys: Sequence[str] = (PUSH_KEY,), **settings: Any) -> list[str]:
        """Write its config into the folder, and return its command line. `keys` are those of the push relay."""
        relay = {"url": f"http://{HOST}:{self.port}", "keys": keys, "webhooks": [HOST]}
        config = {"internal": [HOST], "grpc_listen": f"{HOST}:{self.grpc_port}", "push_relay": relay, **settings}
        path = folder / "gateway.yaml"
        path.write_text(json.dumps(config))  # JSON is YAML.
        if not shutil.which(GATEWAY[0]):
            raise SetupError(f"{GATEWAY[0]} not found; set A2A_GATEWAY to the gateway's command")
        return [*GATEWAY, "serve", "--listen", f"{HOST}:{self.port}", "--config", str(path)]

    async def serve(self, stack: AsyncExitStack, folder: Path, **settings: Any) -> None:
        await serve(stack, "gateway", self.command(folder, **settings), self.port, folder, "/healthz")


def base_url(address: str, gateway: Gateway | None) -> str:
    if gateway is None:
        return f"http://{address}/"
    return f"http://{HOST}:{gateway.port}/agents/{quote(address, safe=':')}/"


async def run_client(
    client: str, address: str, gateway: Gateway | None, scenarios: list[str], name_agent: bool = True
) -> dict[str, str | None]:
    """Return why each scenario failed, or None. One that the client does not report has failed.

    Without `name_agent`, a gRPC client of 0.3 has only the served card to go by, as every other client has.
    """
    outcome: dict[str, str | None] = dict.fromkeys(scenarios, "the client lacks this scenario")
    scenarios = [name for name in scenarios if name not in peers.sdk_of(client).get("client_lacks", [])]
    if not scenarios:
        return outcome
    argv = [*peers.command("client", client), "--url", base_url(address, gateway), "--only", *scenarios]
    if "card_security" in scenarios:
        argv += ["--secured-url", base_url(f"{address}/secured", gateway)]
    if gateway and peers.binding_of(client) == "grpc":
        argv += ["--grpc-address", f"{HOST}:{gateway.grpc_port}"]
        if name_agent and peers.sdk_of(client)["protocol"] == "0.3":
            argv += ["--grpc-agent", address]
    done = await capture(argv)
    outcome |= dict.fromkeys(scenarios, f"no result (exit {done.returncode}): {done.stderr[-300:]}")
    lines = done.stdout.split("\n")  # A detail may hold U+2028, at which splitlines() would split.
    for result in (json.loads(line) for line in lines if line.startswith('{"scenario"')):
        outcome[result["scenario"]] = None if result["ok"] else result["detail"]
    return outcome


async def start_agent(stack: AsyncExitStack, agent: str, logs: Path) -> str:
    """Start the agent, warm it up, and return its address."""
    port = free_ports([agent])[agent]
    await serve(stack, agent, [*peers.command("agent", agent), "--port", str(port)], port, logs)
    await run_client(agent, f"{HOST}:{port}", None, peers.sdk_of(agent).get("warm_up", []))
    return f"{HOST}:{port}"


async def run_pairs(clients: list[str], agents: list[str], scenarios: list[str], jobs: int, logs: Path) -> list[Cell]:
    main_task = asyncio.current_task()
    assert main_task
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(stop, lambda: main_task.cancelling() or main_task.cancel())
    slots = asyncio.Semaphore(jobs)

    async def run_pair(client: str, agent: str) -> list[Cell]:
        direct: dict[str, str | None] = dict.fromkeys(scenarios, "the agent does not have the client's binding")
        async with slots:
            if peers.binding_of(client) == peers.binding_of(agent):
                direct = await run_client(client, addresses[agent], None, scenarios)
            proxied = await run_client(client, addresses[agent], gateway, scenarios)
        return [Cell(client, agent, name, direct[name], proxied[name]) for name in scenarios]

    async with AsyncExitStack() as stack:
        addresses = {agent: await start_agent(stack, agent, logs) for agent in agents}
        gateway = Gateway.on_free_ports()
        relayed = {addresses[agent]: {"push": "relay"} for agent in agents if peers.is_always_relayed(agent)}
        await gateway.serve(stack, logs, agents=relayed)
        async with asyncio.TaskGroup() as group:
            runs = [group.create_task(run_pair(client, agent)) for client, agent in product(clients, agents)]
    return [cell for run in runs for cell in run.result()]


def chosen(names: list[str], beginnings: list[str]) -> list[str]:
    return [name for name in names if any(fnmatch(name, f"{beginning}*") for beginning in beginnings)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {' '.join(peers.AGENTS)}")
    for role in ("client", "agent"):
        parser.add_argument(f"--{role}", nargs="+", default=[""], metavar="GLOB", help="only names that begin so")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS + EXTRA, metavar="SCENARIO", help="of: %(choices)s")
    parser.add_argument("--extra", action="store_true", help="also run the harder scenarios")
    parser.add_argument("--jobs", type=int, default=PAIRS_AT_ONCE, metavar="N", help="pairs at once (%(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every cell, with why each route failed")
    args = parser.parse_args()
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    clients, agents = chosen(peers.CLIENTS, args.client), chosen(peers.AGENTS, args.agent)
    if not clients or not agents:
        parser.error("no pair matches --client and --agent")
    scenarios = args.only or (SCENARIOS + EXTRA if args.extra else SCENARIOS)

    for peer in clients + agents:
        peers.installed(peer)
    logs = Path(tempfile.mkdtemp(prefix="logs-", dir=CACHE))
    cells = asyncio.run(run_pairs(clients, agents, scenarios, args.jobs, logs))
    print(report(cells, EXEMPTIONS))
    if args.json:
        args.json.write_text(json.dumps([cell._asdict() for cell in cells], indent=1))
    if not acceptable(cells, EXEMPTIONS):
        print(f"The servers' logs are in {logs}")
        return 1
    shutil.rmtree(logs)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (SetupError, OSError) as error:
        sys.exit(f"matrix: {error}")
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("matrix: interrupted")
