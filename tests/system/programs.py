"""Run real programs on loopback and talk to them."""

import http.client
import json
import shutil
import socket
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"

SEND = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "message/send",
    "params": {"message": {"role": "user", "messageId": "m1", "parts": [{"kind": "text", "text": "hello"}]}},
}

# A program, so that it can run inside a container. Its arguments are an address, an agent and a key.
GRPC_SEND = """
import sys, grpc
from a2a.types import a2a_pb2 as a2a, a2a_pb2_grpc
address, agent, key = sys.argv[1:]
message = a2a.Message(message_id="m1", role=a2a.ROLE_USER, parts=[a2a.Part(text="hello")])
stub = a2a_pb2_grpc.A2AServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
metadata = [("a2a-gateway-key", key)] if key else []
print(stub.SendMessage(a2a.SendMessageRequest(tenant=agent, message=message), metadata=metadata, timeout=20))
"""


def program(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH; on Debian, `source .ci/install-programs` installs it"
    return path


def run(name, *args, **options):
    """The output of a command that must succeed."""
    done = subprocess.run([program(name), *args], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, f"{name} {args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)


def fetch(url, body=None, headers=None):
    """GET, or POST `body` as JSON."""
    parts = urlsplit(url)
    target = url.removeprefix(f"http://{parts.netloc}")
    with closing(http.client.HTTPConnection(parts.netloc, timeout=30)) as connection:
        if body is None:
            connection.request("GET", target, headers=headers or {})
        else:
            connection.request("POST", target, json.dumps(body), {"Content-Type": "application/json"} | (headers or {}))
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())


@dataclass
class Process:
    popen: subprocess.Popen
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def wait_until(self, condition):
        """The first true value of `condition()`. Fails with the log if the process ends or a minute passes."""
        deadline = time.monotonic() + 60
        while not (result := condition()):
            assert self.popen.poll() is None, f"{self.popen.args} exited with {self.popen.returncode}:\n{self.log}"
            assert time.monotonic() < deadline, f"gave up waiting for {self.popen.args}:\n{self.log}"
            time.sleep(0.1)
        return result

    def kill(self):
        self.popen.kill()
        self.popen.wait()


@dataclass
class Gateway:
    process: Process
    url: str
    metrics_url: str

    def metric(self, name):
        """The sum of a metric's samples, or None if it has none."""
        families = text_string_to_metric_families(fetch(self.metrics_url).text)
        values = [sample.value for family in families for sample in family.samples if sample.name == name]
        return sum(values) if values else None
