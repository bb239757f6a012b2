"""The processes of a run: agents and a gateway on loopback, and what can be seen of the gateway from outside."""

import asyncio
import contextlib
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import aiohttp
import orjson
import trustme
from prometheus_client.parser import text_string_to_metric_families

from tests.soak.ledger import Note, Rest, total
from tests.soak.wire import AGENTS

ROOT = Path(__file__).parents[2]
TRIM_HOOK = Path(__file__).with_name("trim")
IDLE_SECONDS = 5  # the gateway keeps no idle connection to an agent for as long
MIB = 1 << 20


class Stuck(Exception):
    """The run cannot go on."""


async def until(what, condition, seconds=30):
    """Wait for `condition`, which may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        result = condition()
        if await result if asyncio.iscoroutine(result) else result:
            return
        await asyncio.sleep(0.05)
    raise Stuck(f"waited {seconds} s in vain for {what}")


def reserve_port():
    """Bound but not listening: connections are refused while a process is down, and no stranger gets the port."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


class Process:
    def __init__(self, directory, name):
        self.name, self.log_path, self.popen = name, directory / f"{name}.log", None
        self.reservations = [reserve_port(), reserve_port()]
        self.port, self.grpc_port = (reservation.getsockname()[1] for reservation in self.reservations)
        self.url = f"http://127.0.0.1:{self.port}"

    async def launch(self, command, memory_bytes=None, **variables):
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("A2A_GATEWAY_", "OTEL_")) and not name.lower().endswith("_proxy")
        }
        environment |= {"PYTHONWARNINGS": "default::ResourceWarning", "PYTHONFAULTHANDLER": "1", **variables}
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(  # noqa: ASYNC220 (it returns at once)
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, cwd=ROOT
            )
        if memory_bytes:
            resource.prlimit(self.popen.pid, resource.RLIMIT_AS, (memory_bytes, memory_bytes))
        await until(f"{self.name} to listen", self.listening, 60)

    def listening(self, port=None):
        self.require_alive()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port or self.port)) == 0

    def require_alive(self):
        if self.popen.poll() is not None:
            raise Stuck(f"{self.name} exited with {self.popen.returncode}:\n{self.log()[-2000:]}")

    def log(self):
        return self.log_path.read_text(errors="replace")

    def signal(self, number):
        self.require_alive()
        self.popen.send_signal(number)

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()
            self.popen.stdin.close()

    def close(self):
        self.kill()
        for reservation in self.reservations:
            reservation.close()


class Agent(Process):
    def __init__(self, directory, name, dialect, tls=False):
        super().__init__(directory, name)
        self.dialect, self.ledger = dialect, directory / f"{name}.jsonl"
        self.ledger.touch()
        self.arguments = [name, dialect, str(self.port), str(self.grpc_port), self.ledger]
        self.settings = {"url": self.url}
        if tls:
            self.certify(directory / f"{name}.pem", directory / f"{name}-ca.pem")

    def certify(self, pem, ca_file):
        """Give the agent a certificate from an authority of its own, which its settings have the gateway trust."""
        authority = trustme.CA()
        authority.cert_pem.write_to_path(ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        self.url = f"https://127.0.0.1:{self.port}"
        self.arguments.append(pem)
        self.settings = {"url": self.url, "tls": {"ca_file": str(ca_file)}}

    async def start(self):
        await self.launch([sys.executable, "-m", "tests.soak.agent", *self.arguments])

    def notes(self):
        # The last piece is empty, or a line that is still being written.
        return [Note(**orjson.loads(line)) for line in self.ledger.read_bytes().split(b"\n")[:-1]]


class Gateway(Process):
    def __init__(self, directory):
        super().__init__(directory, "gateway")
        self.config = directory / "gateway.yaml"
        # A reload copies the usual roots for each agent with a CA, and old copies wait for the garbage collector.
        # With a machine's whole store that is megabytes, which come and go and would drown any growth.
        self.roots = directory / "roots.pem"
        trustme.CA().cert_pem.write_to_path(self.roots)

    async def start(self, settings, memory_bytes=None):
        self.config.write_bytes(orjson.dumps(settings))  # JSON is YAML
        program = os.environ.get("A2A_GATEWAY") or Path(sys.executable).with_name("a2a-gateway")
        command = [program, "serve", "--listen", f"127.0.0.1:{self.port}", "--config", self.config]
        python_path = os.pathsep.join(filter(None, (str(TRIM_HOOK), os.environ.get("PYTHONPATH"))))
        await self.launch(command, memory_bytes, PYTHONPATH=python_path, SSL_CERT_FILE=str(self.roots))
        if "grpc_listen" in settings:
            await until("the gateway to listen for gRPC", lambda: self.listening(self.grpc_port))

    async def metrics(self):
        try:
            async with aiohttp.request("GET", f"{self.url}/metrics", timeout=aiohttp.ClientTimeout(30)) as response:
                response.raise_for_status()
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            self.require_alive()
            raise Stuck(f"the gateway served no metrics: {error!r}") from error
        metrics = {}
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                metrics.setdefault(sample.name, []).append((sample.labels, sample.value))
        return metrics

    async def reaches(self, name, value, **labels):
        async def reached():
            return total(await self.metrics(), name, **labels) == value

        await until(f"a2a_gateway_{name}{labels or ''} to be {value}", reached)

    def memory_bytes(self, field="VmRSS"):
        self.require_alive()
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.popen.pid}/status").read_text().splitlines())
        return int(status[field].split()[0]) * 1024

    async def memory_in_use(self):
        """The resident bytes, once the hook in `trim` has had the free heap given back."""
        self.signal(signal.SIGURG)
        await self.metrics()  # the signal is handled before this is answered
        return self.memory_bytes()

    def descriptors(self, ports):
        """Count the descriptors that are not connections to `ports`, and those that are."""
        targets = []
        for link in Path(f"/proc/{self.popen.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(link))
        # grpcio reaches an IPv4 address through an IPv6 socket.
        rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
        sockets = {f"socket:[{row[9]}]" for row in rows if int(row[2].split(":")[1], 16) in ports}
        connections = sum(target in sockets for target in targets)
        return len(targets) - connections, connections


class Stage:
    def __init__(self, directory, tls_agents, agents):
        self.gateway = Gateway(directory)
        self.agents = {name: Agent(directory, name, dialect, name in tls_agents) for name, dialect in agents.items()}
        self.bystander = Agent(directory, "bystander", "jsonrpc-1.0")
        self.hosts = [*self.agents.values(), self.bystander]
        self.webhook = reserve_port()
        self.webhook_port = self.webhook.getsockname()[1]

    def settings(self, **each):
        return {"agents": {agent.name: agent.settings | each for agent in self.hosts}}

    def notes(self):
        return [note for agent in self.hosts for note in agent.notes()]

    async def rest(self):
        """Look at the gateway once its callers have left. What is merely slow to close gets a few seconds."""
        await self.gateway.reaches("active_calls", 0)
        ports = {self.webhook_port, *(agent.port for agent in self.hosts)}
        with_grpc = ports | {agent.grpc_port for agent in self.hosts}  # a channel stays open while it is idle
        looks = []
        for _ in range(6):
            await asyncio.sleep(0.3)
            descriptors = self.gateway.descriptors(with_grpc)
            looks.append(Rest(time.monotonic(), await self.gateway.metrics(), 0, *descriptors))
        calmest = min(reversed(looks), key=lambda look: look.descriptors + look.value("asyncio_tasks"))
        # Chance decides how many idle connections are left, and those over TLS are large. Any that stay are weighed.
        with contextlib.suppress(Stuck):
            await until("idle connections to close", lambda: not self.gateway.descriptors(ports)[1], IDLE_SECONDS)
        return replace(calmest, rss_bytes=await self.gateway.memory_in_use())


@contextlib.asynccontextmanager
async def staged(directory, tls_agents=(), agents=AGENTS):
    """Start the agents. Starting the gateway is left to the run, which knows its settings."""
    directory.mkdir(exist_ok=True)
    stage = Stage(directory, tls_agents, agents)
    try:
        for agent in stage.hosts:
            await agent.start()
        yield stage
    finally:
        for process in (stage.gateway, *stage.hosts):
            process.close()
        stage.webhook.close()


def report(name, problems):
    """Print one verdict, and return whether it is a pass."""
    problems = list(problems)
    print(f"{'FAIL' if problems else 'ok':5} {name}", flush=True)
    for problem in problems[:5]:
        print(f"        {problem}")
    if len(problems) > 5:
        print(f"        and {len(problems) - 5} more")
    return not problems


def conduct(scenario):
    """Exit with the verdict of `scenario(directory)`. The ledgers and logs of a failed run are kept."""
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that the processes are ended
    directory = Path(tempfile.mkdtemp(prefix="a2a-gateway-soak-"))
    passed = False
    try:
        passed = asyncio.run(scenario(directory))
    except* Stuck as errors:
        report("the run reached its end", errors.exceptions)
    if not passed:
        sys.exit(f"Not passed. The ledgers and logs are in {directory}")
    shutil.rmtree(directory)
