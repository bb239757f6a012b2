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
from contextlib import AsyncExitStack
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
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

SCENARIOS = [
    "card", "reply", "task", "part_details", "file_bytes", "fail", "stream", "multi_turn", "get_history",
    "cancel", "subscribe", "push_set_get", "push_list", "push_delete", "extended_card", "list_tasks",
    "not_found", "not_cancelable",
]  # fmt: skip
EXTRA = [
    "card_security", "stream_reply", "stream_ask", "stream_append", "stream_error", "subscribe_snapshot",
    "history_zero", "data_values", "push_get_by_id", "push_delivery",
]  # fmt: skip


def gateway_command(port: int, folder: Path) -> list[str]:
    config = {"internal": [HOST], "agents": {HOST: {"push": "direct"}}}
    path = folder / "gateway.yaml"
    path.write_text(json.dumps(config))  # JSON is YAML.
    if not shutil.which(GATEWAY[0]):
        raise SetupError(f"{GATEWAY[0]} not found; set A2A_GATEWAY to the gateway's command")
    return [*GATEWAY, "serve", "--listen", f"{HOST}:{port}", "--config", str(path)]


def base_url(address: str, gateway_port: int | None) -> str:
    if gateway_port is None:
        return f"http://{address}/"
    return f"http://{HOST}:{gateway_port}/agents/{quote(address, safe=':')}/"


async def run_client(
    client: str, address: str, gateway_port: int | None, scenarios: list[str]
) -> dict[str, str | None]:
    """Return why each scenario failed, or None. One that the client does not report has failed."""
    outcome: dict[str, str | None] = dict.fromkeys(scenarios, "the client lacks this scenario")
    scenarios = [name for name in scenarios if name not in peers.sdk_of(client).get("client_lacks", [])]
    if not scenarios:
        return outcome
    argv = [*peers.command("client", client), "--url", base_url(address, gateway_port), "--only", *scenarios]
    if "card_security" in scenarios:
        argv += ["--secured-url", base_url(f"{address}/secured", gateway_port)]
    done = await capture(argv)
    outcome |= dict.fromkeys(scenarios, f"no result (exit {done.returncode}): {done.stderr[-300:]}")
    lines = done.stdout.split("\n")  # A detail may hold U+2028, at which splitlines() would split.
    for result in (json.loads(line) for line in lines if line.startswith('{"scenario"')):
        outcome[result["scenario"]] = None if result["ok"] else result["detail"]
    return outcome


async def run_pairs(clients: list[str], agents: list[str], scenarios: list[str], jobs: int, logs: Path) -> list[Cell]:
    main_task = asyncio.current_task()
    assert main_task
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(stop, lambda: main_task.cancelling() or main_task.cancel())
    ports = free_ports(["gateway", *agents])
    slots = asyncio.Semaphore(jobs)

    async def run_pair(client: str, agent: str) -> list[Cell]:
        async with slots:
            direct = await run_client(client, f"{HOST}:{ports[agent]}", None, scenarios)
            gateway = await run_client(client, f"{HOST}:{ports[agent]}", ports["gateway"], scenarios)
        return [Cell(client, agent, name, direct[name], gateway[name]) for name in scenarios]

    async with AsyncExitStack() as stack:
        await serve(stack, "gateway", gateway_command(ports["gateway"], logs), ports["gateway"], logs)
        for agent in agents:
            await serve(stack, agent, [*peers.command("agent", agent), "--port", str(ports[agent])], ports[agent], logs)
            await run_client(agent, f"{HOST}:{ports[agent]}", None, peers.sdk_of(agent).get("warm_up", []))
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
