"""An agent of one dialect, as a process that can be killed and stopped: `agent NAME DIALECT PORT LEDGER [PEM]`.

Given a PEM file with a key and a certificate, it speaks TLS.
SIGUSR1 resets all its connections. SIGUSR2 lets the streams that it holds finish.
"""

import asyncio
import re
import signal
import socket
import ssl
import struct
import sys
import time

import orjson
from aiohttp import web

from tests.soak.ledger import GENERATION_HEADER, ID_PREFIX, PLAN_HEADER, Note, Plan, refusal
from tests.soak.wire import DIALECTS, OPERATIONS, STREAMING, WITH_MESSAGE

LONGEST_WAIT_SECONDS = 900


def reset(transport):
    if transport and not transport.is_closing():
        # Lingering for no time makes the close a reset.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        transport.abort()


async def close_cleanly(transport):
    """Send what is left, then TLS's close_notify, and close the socket at once, as Node.js and nginx do."""
    # By itself asyncio would wait for the peer's close_notify, and it has no public way to the transport under TLS.
    beneath = transport._ssl_protocol._transport if transport.get_extra_info("ssl_object") else transport
    while transport.get_write_buffer_size() or beneath.get_write_buffer_size():  # noqa: ASYNC110 (no event says so)
        await asyncio.sleep(0.002)
    transport.close()
    beneath.close()


def tls_context(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


def json_response(status, body, headers=None):
    return web.Response(status=status, body=orjson.dumps(body), content_type="application/json", headers=headers)


class Agent:
    def __init__(self, name, dialect, port, ledger):
        self.name, self.dialect, self.port, self.ledger = name, dialect, port, ledger
        self.released = asyncio.Event()

    async def serve(self, tls):
        # A connection is never closed for being idle, so every failure has a cause in the ledgers.
        server = web.Server(self.handle, handler_cancellation=True, keepalive_timeout=86400, access_log=None)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGUSR1, lambda: [reset(handler.transport) for handler in server.connections])
        loop.add_signal_handler(signal.SIGUSR2, self.released.set)
        await loop.create_server(server, "127.0.0.1", self.port, backlog=4096, ssl=tls)
        await asyncio.to_thread(sys.stdin.read)  # so it never outlives its parent

    async def handle(self, request):
        if request.path == "/.well-known/agent-card.json":
            card = self.dialect.card(f"{request.scheme}://127.0.0.1:{self.port}/a2a")
            return json_response(200, card, {"Cache-Control": "max-age=10"})
        if not request.path.startswith("/a2a"):
            return web.Response(status=404)
        plan = Plan(**orjson.loads(request.headers.get(PLAN_HEADER, "{}")))
        await asyncio.sleep(plan.pause)
        try:
            body = orjson.loads(await request.content.read() or b"{}")
        except ConnectionError:
            return web.Response(status=400)
        operation, params = self.decode(request, body)
        if operation is None:
            return json_response(*self.dialect.error(body.get("id"), "METHOD_NOT_FOUND", "Method not found"))
        if operation in WITH_MESSAGE:
            call_id, text = params["message"]["messageId"], params["message"][self.dialect.parts_key][0]["text"]
        else:
            call_id = text = params["id"]
        if not call_id.startswith(ID_PREFIX):  # the gateway's probe
            return json_response(*self.dialect.error(body.get("id"), "TASK_NOT_FOUND", "Task not found"))
        text = text if plan.echo else call_id
        exchange = Exchange(self, request, plan, operation, body.get("id"), call_id, text)
        del body, params  # they may be huge, and the exchange may last
        return await exchange.run()

    def decode(self, request, body):
        for operation in OPERATIONS:
            if self.dialect.rpc:
                if body.get("method") == self.dialect.method(operation):
                    return operation, body["params"]
                continue
            verb, path = self.dialect.route(operation)
            match = re.fullmatch("/a2a" + path.format(id="(?P<id>[^:/]+)"), request.path)
            if match and verb == request.method:
                return operation, body | match.groupdict()
        return None, None


class Exchange:
    """One request. The methods named in `Plan.script` are the ways in which it can end."""

    def __init__(self, agent, request, plan, operation, rpc_id, call_id, text):
        self.agent, self.dialect, self.request, self.plan = agent, agent.dialect, request, plan
        self.operation, self.rpc_id, self.id, self.text = operation, rpc_id, call_id, text
        self.streaming = operation in STREAMING and plan.script != "refuse"
        self.response = web.StreamResponse()
        self.response.content_type = "text/event-stream" if self.streaming else "application/json"
        if plan.close:
            self.response.force_close()
        self.sent = 0

    def note(self, event):
        generation = int(self.request.headers.get(GENERATION_HEADER, 0))
        note = Note(self.id, self.agent.name, event, time.monotonic(), generation, self.request.secure)
        self.agent.ledger.write(orjson.dumps(note) + b"\n")

    async def run(self):
        self.note("received")
        try:
            async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                if self.streaming:
                    await self.write(self.event("task", self.task("working")))
                    for _ in range(self.plan.chunks):
                        await self.write_chunk()
                await getattr(self, self.plan.script)()
        except ConnectionError:
            self.note("abandoned")
        except asyncio.CancelledError:
            self.note("abandoned")
            raise
        return self.response

    async def answer(self):
        await self.conclude(self.ending())

    async def hold(self):
        await self.agent.released.wait()
        await self.answer()

    async def refuse(self):
        await self.conclude(self.error())

    async def hang(self):
        await asyncio.Future()

    async def endless(self):
        while True:
            await self.write_chunk()

    async def reset(self):
        reset(self.request.transport)

    async def stop_early(self):
        """End the response properly, but before the task."""
        await self.response.prepare(self.request)

    async def truncate(self):
        ending = self.ending()
        await self.write(ending, upto=len(ending) // 2)
        self.request.transport.close()

    async def conclude(self, data):
        self.note("answered")
        await self.write(data)
        if self.plan.close:
            await self.response.write_eof()
            if transport := self.request.transport:  # the gateway may have been quicker to close
                self.note("closed")
                await close_cleanly(transport)

    async def write(self, data, upto=None):
        if not self.streaming:
            self.response.content_length = len(data)
        await self.response.prepare(self.request)
        await self.response.write(data[:upto])

    async def write_chunk(self):
        fields = {"taskId": self.id, "contextId": self.id, "artifact": self.next_artifact(), "append": self.sent > 1}
        await self.write(self.event("artifactUpdate", fields))
        await asyncio.sleep(self.plan.pause)

    def next_artifact(self):
        self.sent += 1
        return self.dialect.artifact(f"{self.sent} {self.text}{' ' * self.plan.padding}")

    def task(self, state):
        return {"id": self.id, "contextId": self.id, "status": {"state": self.dialect.state(state)}}

    def event(self, key, fields):
        return b"data: " + orjson.dumps(self.dialect.result(self.rpc_id, key, fields)) + b"\r\n\r\n"

    def error(self):
        status, body = self.dialect.error(self.rpc_id, "CONTENT_TYPE_NOT_SUPPORTED", refusal(self.id, self.plan))
        self.response.set_status(status)
        return orjson.dumps(body)

    def ending(self):
        if self.streaming:
            fields = {"taskId": self.id, "contextId": self.id, "status": {"state": self.dialect.state("completed")}}
            return self.event("statusUpdate", fields | ({"final": True} if self.dialect.old else {}))
        task = self.task("canceled" if self.operation == "cancel" else "completed")
        task["artifacts"] = [self.next_artifact()]
        return orjson.dumps(self.dialect.result(self.rpc_id, "task", task, bare=self.operation != "send"))


if __name__ == "__main__":
    name, dialect, port, path, *pem = sys.argv[1:]
    with open(path, "ab", buffering=0) as ledger:
        asyncio.run(Agent(name, DIALECTS[dialect], int(port), ledger).serve(tls_context(*pem) if pem else None))
