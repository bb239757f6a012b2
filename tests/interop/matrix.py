#!/usr/bin/env python3
"""Run every official-SDK client against every official-SDK agent, through the gateway."""

import argparse
import asyncio
import ctypes
import fcntl
import hashlib
import http.client
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "a2a-interop"
GATEWAY = shlex.split(os.environ.get("A2A_GATEWAY", "")) or [sys.executable, "-m", "gateway"]
HOST = "127.0.0.1"
PAIRS_AT_ONCE = 3
START_TIMEOUT_SECONDS = 60
STOP_TIMEOUT_SECONDS = 5
PRCTL = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
PR_SET_PDEATHSIG = 1

# SDK: (what to install, the suffix of its agent and client scripts)
SDKS = {
    "py1": ("python/requirements-v1.txt", "v1.py"),
    "py03": ("python/requirements-v03.txt", "v03.py"),
    "py02": ("python/requirements-v02.txt", "v03.py"),
    "js1": ("js/package.json", "v1.mjs"),
    "js03": ("js/package.json", "v03.mjs"),
}
CLIENTS = [f"{sdk}-{binding}" for sdk in ("py1", "js1", "py03", "js03") for binding in ("jsonrpc", "rest")]
AGENTS = [*CLIENTS, "py02-jsonrpc"]

SCENARIOS = [
    "card", "reply", "task", "part_details", "file_bytes", "fail", "stream", "multi_turn", "get_history",
    "cancel", "subscribe", "push_set_get", "push_list", "push_delete", "extended_card", "list_tasks",
    "not_found", "not_cancelable",
]  # fmt: skip
EXTRA = [
    "stream_reply", "stream_ask", "stream_error", "subscribe_snapshot", "history_zero", "data_values",
    "push_get_by_id", "push_delivery",
]  # fmt: skip

# What cannot pass, because one end cannot do it: (client, agent, scenarios, cause).
# A difference that a gateway could even out does not belong here; the gateway must even it out.
EXEMPT = [
    ("*03-*", "*", "list_tasks", "0.3 has no call to list tasks"),
    ("*", "*0[23]-*", "list_tasks", "0.3 has no call to list tasks"),
    ("js03-rest", "*", "part_details", "the client drops file names and part metadata"),
    ("*", "js03-rest", "part_details", "the agent drops file names and part metadata"),
    ("*", "py03-rest", "push_list push_delete", "the agent implements neither (500, 405)"),
    ("*", "py02-*", "cancel subscribe", "the agent always blocks, so the task is over when its id arrives"),
    # Only with --extra:
    ("*03-*", "*", "subscribe_snapshot history_zero data_values", "these are promises of 1.0"),
    ("*", "py02-*", "subscribe_snapshot", "the agent always blocks"),
    ("*1-*", "*0[23]-*", "push_delivery", "the agent posts in its own version"),
    ("*03-*", "*1-*", "push_delivery", "the agent posts in its own version"),
    ("*", "py03-rest", "push_get_by_id", "the agent returns the first config whatever the id, and cannot list"),
    ("*", "js03-rest", "data_values", "the agent drops the part metadata that marks a wrapped value"),
    ("py1-*", "js1-*", "data_values", "the agent turns a null data part into an empty part"),
]

Pair = tuple[str, str]  # client, agent
Outcome = dict[str, str | None]  # scenario: why it failed, or None


class SetupError(Exception):
    """Something could not be installed or started."""


def required(pair: Pair, scenarios: list[str]) -> list[str]:
    rows = [names for client, agent, names, _ in EXEMPT if fnmatch(pair[0], client) and fnmatch(pair[1], agent)]
    return [name for name in scenarios if name not in " ".join(rows).split()]


def install(manifest: Path) -> Path:
    """Return the folder that holds the manifest's packages; fill it on first use."""
    folder = CACHE / f"{manifest.stem}-{hashlib.sha256(manifest.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / "installed").exists():
            return folder
        print(f"installing {manifest.name} into {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        shutil.copyfile(manifest, folder / manifest.name)
        steps = [["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]]
        if manifest.suffix == ".txt":
            steps = [[sys.executable, "-m", "venv", "."], ["bin/python", "-m", "pip", "install", "-r", manifest.name]]
        for step in steps:
            done = subprocess.run(step, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                raise SetupError(f"{shlex.join(step)} failed:\n{(done.stdout + done.stderr)[-2000:]}")
        (folder / "installed").touch()
    return folder


def command(role: str, name: str, scratch: Path) -> list[str]:
    """The command line of an agent or a client, installed if need be."""
    sdk, binding = name.split("-")
    manifest, suffix = SDKS[sdk]
    packages = install(KIT / manifest)
    if suffix.endswith(".py"):
        return [f"{packages}/bin/python", "-B", f"{KIT}/python/{role}_{suffix}", "--binding", binding]
    # Node looks for packages beside the script, so the scripts run from a copy.
    if not (scratch / "node_modules").exists():
        (scratch / "node_modules").symlink_to(packages / "node_modules")
        for script in KIT.glob("js/*.mjs"):
            shutil.copyfile(script, scratch / script.name)
    return ["node", f"{scratch}/{role}_{suffix}", "--binding", binding]


def gateway_command(port: int, scratch: Path) -> list[str]:
    config = {"internal": [HOST], "agents": {HOST: {"push": "direct"}}}
    path = scratch / "gateway.yaml"
    path.write_text(json.dumps(config))  # JSON is YAML
    if not shutil.which(GATEWAY[0]):
        raise SetupError(f"{GATEWAY[0]} not found; set A2A_GATEWAY to the gateway's command, or use --direct")
    return [*GATEWAY, "serve", "--listen", f"{HOST}:{port}", "--config", str(path)]


def free_ports(names: list[str]) -> dict[str, int]:
    with ExitStack() as held:
        return {name: held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for name in names}


def stop_with_runner() -> None:
    """Runs in each child, so that it is stopped even when the runner is killed outright."""
    if PRCTL:
        PRCTL(PR_SET_PDEATHSIG, signal.SIGTERM)


@asynccontextmanager
async def running(argv: list[str], **streams: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    """A process in a group of its own; the group is stopped on the way out."""
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=stop_with_runner, **streams
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            for stop in (signal.SIGTERM, signal.SIGKILL):  # both: a wrapper may end before its children do
                with suppress(ProcessLookupError, TimeoutError):
                    os.killpg(process.pid, stop)
                    await asyncio.wait_for(process.wait(), STOP_TIMEOUT_SECONDS)


async def capture(argv: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, and return what it printed."""
    async with running(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        stdout, stderr = await process.communicate()
    return subprocess.CompletedProcess(argv, await process.wait(), stdout.decode(), stderr.decode())


def answers(port: int, path: str) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=1)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


async def serve(stack: AsyncExitStack, name: str, argv: list[str], port: int, logs: Path = CACHE / "logs") -> None:
    """Start an agent or the gateway, to run until the stack closes, and wait until it answers."""
    path = {"gateway": "/healthz", "py02-jsonrpc": "/.well-known/agent.json"}.get(name, "/.well-known/agent-card.json")
    log = logs / f"{name}.log"
    with log.open("w") as output:
        process = await stack.enter_async_context(running(argv, stdout=output, stderr=output))
    with suppress(TimeoutError):
        async with asyncio.timeout(START_TIMEOUT_SECONDS):
            while process.returncode is None:
                if answers(port, path):
                    return
                await asyncio.sleep(0.1)
    raise SetupError(f"{name} did not answer {path}; the end of {log}:\n{log.read_text()[-2000:]}")


async def run_client(argv: list[str], url: str, scenarios: list[str], slots: asyncio.Semaphore) -> Outcome:
    """Run the scenarios, which the client limits in time. One that it does not report has failed."""
    if not scenarios:
        return {}
    async with slots:
        done = await capture([*argv, "--url", url, "--only", *scenarios])
    outcome: Outcome = dict.fromkeys(scenarios, f"no result (exit {done.returncode}): {done.stderr[-300:]}")
    lines = done.stdout.split("\n")  # not splitlines(): a detail may hold U+2028
    for result in (json.loads(line) for line in lines if line.startswith('{"scenario"')):
        outcome[result["scenario"]] = None if result["ok"] else result["detail"]
    return outcome


async def run_pairs(
    clients: dict[str, list[str]], servers: dict[str, list[str]], ports: dict[str, int], scenarios: list[str]
) -> dict[Pair, Outcome]:
    main_task = asyncio.current_task()
    assert main_task
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(stop, lambda: main_task.cancelling() or main_task.cancel())
    base = f"http://{HOST}:{ports['gateway']}/agents/" if "gateway" in servers else "http://"
    urls = {name: f"{base}{HOST}:{ports[name]}/" for name in servers if name != "gateway"}
    slots = asyncio.Semaphore(PAIRS_AT_ONCE)
    async with AsyncExitStack() as stack:
        for name, argv in servers.items():
            await serve(stack, name, argv, ports[name])
        async with asyncio.TaskGroup() as group:
            runs = {
                (client, agent): group.create_task(run_client(argv, url, required((client, agent), scenarios), slots))
                for client, argv in clients.items()
                for agent, url in urls.items()
            }
    return {pair: run.result() for pair, run in runs.items()}


def report(outcomes: dict[Pair, Outcome], clients: list[str], agents: list[str]) -> bool:
    """Print the table, the failures and the total; return whether every pair passed."""

    def cell(outcome: Outcome) -> str:
        passed = list(outcome.values()).count(None)
        return "-" if not outcome else "ok" if passed == len(outcome) else f"{passed}/{len(outcome)}"

    sdks, bindings = zip(*(agent.split("-") for agent in agents), strict=True)
    rows = [["", *sdks], ["client \\ agent", *bindings]]
    rows += [[client, *(cell(outcomes[client, agent]) for agent in agents)] for client in clients]
    for label, *cells in rows:
        print(f"{label:14}" + "".join(f"{text:>9}" for text in cells))
    print()
    failing = 0
    for (client, agent), outcome in outcomes.items():
        details = dict.fromkeys(detail for detail in outcome.values() if detail is not None)
        failing += bool(details)
        for detail in details:
            names = [name for name in outcome if outcome[name] == detail]
            which = "every scenario" if len(names) == len(outcome) > 1 else ", ".join(names)
            print(f"FAIL {client} -> {agent}: {which}: {' '.join(detail.split())}")
    if failing:
        connected = sum(None in outcome.values() for outcome in outcomes.values())
        print(f"{connected}/{len(outcomes)} pairs connect; the servers' logs are in {CACHE / 'logs'}")
    print(f"{len(outcomes) - failing}/{len(outcomes)} pairs pass")
    return not failing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {' '.join(AGENTS)}")
    parser.add_argument("--direct", action="store_true", help="use no gateway: the baseline")
    for role in ("client", "agent"):
        parser.add_argument(f"--{role}", nargs="+", default=[""], metavar="TEXT", help="only names that contain TEXT")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS + EXTRA, metavar="SCENARIO", help="of: %(choices)s")
    parser.add_argument("--extra", action="store_true", help="also run the harder scenarios")
    args = parser.parse_args()
    clients = [name for name in CLIENTS if any(text in name for text in args.client)]
    agents = [name for name in AGENTS if any(text in name for text in args.agent)]
    if not clients or not agents:
        parser.error("no pair matches --client and --agent")
    scenarios = args.only or (SCENARIOS + EXTRA if args.extra else SCENARIOS)

    (CACHE / "logs").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="a2a-interop-") as folder:
        scratch, ports = Path(folder), free_ports(["gateway", *agents])
        servers = {} if args.direct else {"gateway": gateway_command(ports["gateway"], scratch)}
        servers |= {name: [*command("agent", name, scratch), "--port", str(ports[name])] for name in agents}
        callers = {name: command("client", name, scratch) for name in clients}
        outcomes = asyncio.run(run_pairs(callers, servers, ports, scenarios))
    return 0 if report(outcomes, clients, agents) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (SetupError, OSError) as error:
        sys.exit(f"matrix: {error}")
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("matrix: interrupted")
