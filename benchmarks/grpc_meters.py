"""The CPU time of a call with gRPC 1.0 on one side of the gateway, and of one through a bare grpcio proxy."""

import subprocess
import sys

from a2a.types.a2a_pb2 import SendMessageRequest, SendMessageResponse
from google.protobuf.json_format import MessageToDict, ParseDict

from benchmarks import BenchmarkError, client
from benchmarks.calls import documents, request, require, require_forwarded
from benchmarks.dialects import JSONRPC_03, JSONRPC_10, REST_10
from benchmarks.meters import cpu_meter, under_load
from benchmarks.servers import ENVIRONMENT, HERE, free_port, gateway
from benchmarks.work import SEND

PEER = [sys.executable, HERE / "grpc_peers.py"]
# The messages of gRPC 1.0 are those of HTTP+JSON 1.0.
REQUEST, [ANSWER] = SEND.request(REST_10)[2], SEND.answers(REST_10)


def start_agent(lab):
    """Returns its port, and the file in which it records a request."""
    folder, port = lab.folder(), free_port()
    (folder / "answer").write_bytes(ParseDict(ANSWER, SendMessageResponse()).SerializeToString())
    lab.serve("the gRPC agent", [*PEER, "agent", str(port)], folder, port, None, pinned=False)
    return port, folder / "sent"


def under_grpc_load(lab, server, port):
    """The answer is checked field by field once, and every timed answer must have the same bytes."""
    folder = lab.folder()

    def call(role, *arguments):
        command = [*PEER, role, str(port), *map(str, arguments)]
        ended = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, timeout=lab.seconds + 60)
        if ended.returncode:
            raise BenchmarkError(f"a call to {server.name} failed: {ended.stderr[-600:].decode(errors='replace')}")
        return ended.stdout

    (folder / "request").write_bytes(ParseDict(REQUEST, SendMessageRequest()).SerializeToString())
    (folder / "expected").write_bytes(answer := call("once"))
    require(ANSWER, MessageToDict(SendMessageResponse.FromString(answer)), f"{server.name}'s answer")
    return cpu_meter(lab, server, server.name, lambda seconds: int(call("load", SEND.connections, seconds)))


def bare_proxy(lab):
    port, (agent_port, _) = free_port(), start_agent(lab)
    server = lab.serve("grpcio", [*PEER, "proxy", str(port), str(agent_port)], lab.folder(), port, None)
    return under_grpc_load(lab, server, port)


def grpc_caller(lab):
    port, record = free_port(), lab.directory / "sent.log"
    agent = {"url": f"http://127.0.0.1:{lab.agent.port}/{JSONRPC_03}/a0"}
    server = gateway(lab, grpc_listen=f"127.0.0.1:{port}", grpc_agent="billing", agents={"billing": agent})
    record.write_bytes(b"")
    meter = under_grpc_load(lab, server, port)
    require_forwarded(record, server, SEND, JSONRPC_03)
    return meter


def grpc_agent(lab):
    port, record = start_agent(lab)
    url = f"http://127.0.0.1:{lab.agent.port}/{JSONRPC_10}/a0"
    server = gateway(lab, agents={"billing": {"url": url, "dialect": "grpc-1.0", "endpoint": f"127.0.0.1:{port}"}})
    server.named_path = "/agents/billing"
    with client.Connection(server.port) as connection:
        body = connection.ask(request(server, headers={"X-Record": "1"})).body
    require(SEND.answers(JSONRPC_03), documents(body), "the gateway's answer")
    require(REQUEST, MessageToDict(SendMessageRequest.FromString(record.read_bytes())), "the gateway's request")
    return under_load(lab, server, "", [request(server)], bytes(body))
