"""Starts and stops what is measured: the canned agent, nginx, the gateway and LiteLLM."""

import datetime
import ipaddress
import os
import shutil
import socket
import string
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import orjson
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks import BenchmarkError, client
from benchmarks.dialects import DIALECTS, JSONRPC_10
from benchmarks.work import WORKS, card

HERE = Path(__file__).parent
GATEWAY = Path(sys.executable).with_name("a2a-gateway")
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
KEY = "sk-benchmark-5f1c9a7e03d84b62"
# Settings of the gateway and of proxies in the caller's shell would change what is measured.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith("A2A_GATEWAY_") and not name.lower().endswith("_proxy")
}


@dataclass
class Server:
    name: str
    process: subprocess.Popen
    port: int
    start_seconds: float
    translates: bool = False
    headers: dict = field(default_factory=dict)
    prefix: str = ""  # before the agent's own path, which then is one segment
    named_path: str = ""  # of its only agent, if that is configured by name

    def path(self, agent_path):
        return self.named_path or (self.prefix + quote(agent_path, safe="") if self.prefix else agent_path)

    def cpu_seconds(self):
        # What clock_getcpuclockid(3) gives on Linux: all threads, in nanoseconds, where /proc counts ticks of 10 ms.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def resident_bytes(self):
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def stop(self):
        stop(self.process)


@dataclass
class Lab:
    """The machine and the options. What is started here lives until `cleanup` closes."""

    cleanup: ExitStack
    directory: Path
    proxy_core: int
    seconds: float
    litellm_venv: Path | None
    agent: Server | None = None
    tls_port: int = 0

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.directory))

    def spawn(self, command, *, pinned=True, **options):
        """Children inherit our core, that of the load, unless they are pinned to the proxy's."""
        own = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {self.proxy_core} if pinned else own)
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **{"env": ENVIRONMENT, **options})
        finally:
            os.sched_setaffinity(0, own)
        self.cleanup.callback(stop, process)
        return process

    def serve(self, name, command, folder, port, ready_path, **options):
        log = folder / "output.log"
        start = time.perf_counter()
        with log.open("w") as output:
            process = self.spawn(command, cwd=folder, stdout=output, stderr=output, **options)
        while process.poll() is None and time.perf_counter() < start + 90:
            with suppress(OSError, BenchmarkError):
                if ready_path:
                    client.get(port, ready_path)
                else:
                    client.Connection(port).close()
                return Server(name, process, port, time.perf_counter() - start)
            time.sleep(0.002)
        raise BenchmarkError(f"{name} did not start: {log.read_text()[-600:]}")


def stop(process):
    process.kill()
    process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Template(string.Template):
    delimiter = "@"  # nginx has its own use for $


def run_nginx(lab, name, site, folder, *, pinned, **values):
    values |= {"port": free_port(), "user": "user root root;" if os.geteuid() == 0 else ""}
    for source, target in (("nginx.conf", "nginx.conf"), (site, "site.conf")):
        (folder / target).write_text(Template((HERE / source).read_text()).substitute(values))
    command = [NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    return lab.serve(name, command, folder, values["port"], f"/{JSONRPC_10}/a0", pinned=pinned)


def write_certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=canned agent")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "agent.pem").write_bytes(certificate.public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "agent.key").write_bytes(private)


def start_agent(lab):
    write_certificate(lab.directory)
    cards = []
    for dialect in DIALECTS:
        answers = lab.directory / "answers" / str(dialect)
        answers.mkdir(parents=True)
        for work in WORKS:
            (answers / work.file_name).write_bytes(work.answer_bytes(dialect))
        text = orjson.dumps(card(dialect, "$scheme://127.0.0.1:$server_port$agent")).decode()
        cards.append(f"if ($dialect = {dialect}) {{ return 200 '{text}'; }}")
    lab.tls_port = free_port()
    values = {"tls_port": lab.tls_port, "cards": "\n".join(cards)}
    lab.agent = run_nginx(lab, "agent", "agent.conf", lab.directory, pinned=False, **values)


def nginx(lab, buffering="on"):
    values = {"agent_port": lab.agent.port, "buffering": buffering}
    return run_nginx(lab, "nginx", "proxy.conf", lab.folder(), pinned=True, **values)


def unbuffered_nginx(lab):
    return nginx(lab, buffering="off")


def gateway(lab, **settings):
    folder, port = lab.folder(), free_port()
    settings = {"listen": f"127.0.0.1:{port}", **(settings or {"internal": ["127.0.0.1"]})}
    (folder / "gateway.yaml").write_bytes(orjson.dumps(settings))
    server = lab.serve("gateway", [GATEWAY, "serve", "--config", "gateway.yaml"], folder, port, "/readyz")
    server.translates, server.prefix = True, f"/agents/127.0.0.1:{lab.agent.port}"
    return server


def guarded_gateway(lab):
    url, ca_file = f"https://127.0.0.1:{lab.tls_port}/{JSONRPC_10}/a0", str(lab.directory / "agent.pem")
    server = gateway(
        lab,
        callers={"planner": {"key": KEY, "agents": ["billing"], "rate_limit": "1000000/second"}},
        agents={"billing": {"url": url, "tls": {"ca_file": ca_file}}},
    )
    server.headers, server.named_path = {"A2A-Gateway-Key": KEY}, "/agents/billing"
    return server


def litellm(lab):
    folder, port = lab.folder(), free_port()
    agent = {
        "agent_name": "billing",
        "agent_card_params": {"name": "Billing", "url": f"http://127.0.0.1:{lab.agent.port}/{JSONRPC_10}/a0"},
        "extra_headers": ["X-Answer", "X-Record"],
    }
    (folder / "litellm.yaml").write_bytes(orjson.dumps({"agents": [agent], "general_settings": {"master_key": KEY}}))
    command = [lab.litellm_venv / "bin/litellm", "--config", "litellm.yaml", "--telemetry", "False"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    environment = ENVIRONMENT | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    server = lab.serve("LiteLLM", command, folder, port, "/health/liveliness", env=environment)
    server.translates, server.headers, server.named_path = True, {"Authorization": f"Bearer {KEY}"}, "/a2a/billing"
    return server
