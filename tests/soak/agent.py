"""An agent of one dialect, as a process to kill and stop: `agent NAME DIALECT PORT GRPC_PORT LEDGER [PEM]`.

Given a PEM file with a key and a certificate, it speaks TLS. An agent of gRPC has only its card at PORT.
SIGUSR1 resets all its connections. SIGUSR2 lets the streams that it holds finish.
"""

import asyncio
import re
import signal
import socket
import ssl
import struct
import sys
from pathlib import Path

import orjson
from aiohttp import web

from tests.soak.exchange import Exchange
from tests.soak.wire import ALL_DIALECTS, OPERATIONS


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
    def __init__(self, name, dialect, port, ledger, pem):
        self.name, self.dialect, self.port, self.ledger = name, dialect, port, ledger
        self.pem, self.tls = pem, pem is not None
        self.endpoint = f"{'https' if pem else 'http'}://127.0.0.1:{port}/a2a"
        self.released = asyncio.Event()

    async def serve(self, grpc_port):
        # A connection is never closed for being idle, so every failure has a cause in the ledgers.
        server = web.Server(self.handle, handler_cancellation=True, keepalive_timeout=86400, access_log=None)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGUSR1, lambda: [reset(handler.transport) for handler in server.connections])
        loop.add_signal_handler(signal.SIGUSR2, self.released.set)
        if self.dialect.grpc:
            from tests.soak import grpc_agent  # it would slow the restart of the other agents

            self.grpc_server = await grpc_agent.serve(self, grpc_port, self.pem and self.pem.read_bytes())
            self.endpoint = f"{'grpcs://' if self.tls else ''}127.0.0.1:{grpc_port}"
            loop.add_signal_handler(signal.SIGUSR1, grpc_agent.drop_connections, grpc_port)
        await loop.create_server(server, "127.0.0.1", self.port, backlog=4096, ssl=self.pem and tls_context(self.pem))
        await asyncio.to_thread(sys.stdin.read)  # so it never outlives its parent

    async def handle(self, request):
        if request.path == "/.well-known/agent-card.json":
            return json_response(200, self.dialect.card(self.endpoint), {"Cache-Control": "max-age=10"})
        if self.dialect.grpc or not request.path.startswith("/a2a"):
            return web.Response(status=404)
        exchange = HttpExchange(self, request)
        await asyncio.sleep(exchange.plan.pause)
        try:
            body = orjson.loads(await request.content.read() or b"{}")
        except ConnectionError:
            return web.Response(status=400)
        operation, params = self.decode(request, body)
        if operation is None:
            return json_response(*self.dialect.error(body.get("id"), "METHOD_NOT_FOUND", "Method not found"))
        exchange.take(operation, params)
        exchange.rpc_id = body.get("id")
        del body, params  # they may be huge, and the exchange may last
        await exchange.run()
        return exchange.response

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


class HttpExchange(Exchange):
    def __init__(self, agent, request):
        super().__init__(agent, request.headers)
        self.request, self.response, self.rpc_id = request, web.StreamResponse(), None
        if self.plan.close:
            self.response.force_close()

    def take(self, operation, params):
        super().take(operation, params)
        self.response.content_type = "text/event-stream" if self.streaming else "application/json"

    async def reset(self):
        reset(self.request.transport)

    async def stop_early(self):
        """End the response properly, but before the task."""
        await self.response.prepare(self.request)

    async def truncate(self):
        ending = self.ending()
        await self.write(ending, upto=len(ending) // 2)
        self.request.transport.close()

    async def finish(self, data):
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

    def encode(self, key, fields, bare=False):
        data = orjson.dumps(self.dialect.result(self.rpc_id, key, fields, bare))
        return b"data: " + data + b"\r\n\r\n" if self.streaming else data

    async def fail(self, reason, message):
        status, body = self.dialect.error(self.rpc_id, reason, message)
        self.response.set_status(status)
        await self.finish(orjson.dumps(body))


if __name__ == "__main__":
    name, dialect, port, grpc_port, path, *pem = sys.argv[1:]
    with open(path, "ab", buffering=0) as ledger:
        agent = Agent(name, ALL_DIALECTS[dialect], int(port), ledger, Path(*pem) if pem else None)
        asyncio.run(agent.serve(int(grpc_port)))
