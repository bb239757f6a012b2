"""The processes that speak gRPC in the benchmarks. They use grpc.aio on uvloop, and treat messages as bytes.

agent PORT               answers with the file `answer`, and writes a call marked X-Record to the file `sent`
proxy PORT AGENT_PORT    passes each call on: the baseline
once PORT                sends the file `request` marked X-Record, and prints the answer
load PORT CALLS SECONDS  sends it with that many calls in flight, and prints how many answers equal the file `expected`
"""

import asyncio
import sys
import time
from pathlib import Path

import grpc
import uvloop

SERVICE, METHOD = "lf.a2a.v1.A2AService", "SendMessage"
METADATA = (("a2a-version", "1.0"),)
RECORD = ("x-record", "1")


def sender(port):
    channel = grpc.aio.insecure_channel(f"ipv4:127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])
    return channel.unary_unary(f"/{SERVICE}/{METHOD}")


async def serve(port, handle):
    server, handlers = grpc.aio.server(), {METHOD: grpc.unary_unary_rpc_method_handler(handle)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


def agent(port):
    answer, record = Path("answer").read_bytes(), Path("sent").write_bytes

    async def handle(request, context):
        if RECORD in context.invocation_metadata():
            record(request)
        return answer

    return serve(port, handle)


async def proxy(port, agent_port):
    send = sender(agent_port)

    async def handle(request, _):
        return await send(request)

    await serve(port, handle)


def once(port):
    request = Path("request").read_bytes()

    async def call():
        sys.stdout.buffer.write(await sender(port)(request, metadata=(*METADATA, RECORD), timeout=30))

    return call()


def load(port, calls, seconds):
    request, expected = Path("request").read_bytes(), Path("expected").read_bytes()

    async def work(send, deadline):
        right = 0
        while not right or time.monotonic() < deadline:
            if (answer := await send(request, metadata=METADATA)) != expected:
                raise ValueError(f"a wrong answer: {answer[:200]!r}")
            right += 1
        return right

    async def run():
        send, deadline = sender(port), time.monotonic() + float(seconds)
        print(sum(await asyncio.gather(*(work(send, deadline) for _ in range(int(calls))))))

    return run()


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    uvloop.run({"agent": agent, "proxy": proxy, "once": once, "load": load}[role](*arguments))
