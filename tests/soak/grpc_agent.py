"""The gRPC port of an agent."""

import asyncio
import contextlib
import os
import socket
from pathlib import Path

import grpc
from google.rpc import error_details_pb2, status_pb2
from multidict import CIMultiDict

from tests.soak import grpc_wire
from tests.soak.exchange import Exchange
from tests.soak.wire import ERRORS, OPERATIONS

# By these names at the start of its text, an error of 0.3 tells its type.
CLASS_NAMES = {"TASK_NOT_FOUND": "TaskNotFoundError", "CONTENT_TYPE_NOT_SUPPORTED": "ContentTypeNotSupportedError"}


async def serve(agent, port, pem):
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    methods = {operation: grpc_wire.method(agent.dialect, operation) for operation in OPERATIONS}
    handlers = {method.name: handler(agent, operation, method) for operation, method in methods.items()}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(methods["send"].service, handlers)])
    if pem:
        server.add_secure_port(f"127.0.0.1:{port}", grpc.ssl_server_credentials([(pem, pem)]))
    else:
        server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    return server


def handler(agent, operation, method):
    async def handle(data, context):
        exchange = GrpcExchange(agent, method, context)
        await asyncio.sleep(exchange.plan.pause)
        params = grpc_wire.from_bytes(method.request, data)
        exchange.take(operation, {"id": params.get("name", "").removeprefix("tasks/")} | params)
        await exchange.run()

    # On the wire, a unary answer is a stream of one message. Served as such, it can also be left out.
    return grpc.unary_stream_rpc_method_handler(handle)


def drop_connections(port):
    """grpcio has no way to drop a connection, so this finds its sockets among the process's own descriptors."""
    for link in list(Path("/proc/self/fd").iterdir()):
        with contextlib.suppress(OSError):
            if not os.readlink(link).startswith("socket:"):
                continue
            with socket.socket(fileno=os.dup(int(link.name))) as found:
                is_listener = found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                if found.family != socket.AF_UNIX and found.getsockname()[1] == port and not is_listener:
                    found.shutdown(socket.SHUT_RDWR)


class GrpcExchange(Exchange):
    """Calls share a connection, so a script breaks only its own call. The fault `cut` drops the connection."""

    def __init__(self, agent, method, context):
        super().__init__(agent, CIMultiDict(tuple(context.invocation_metadata())))
        self.method, self.context = method, context

    def encode(self, key, fields, bare=False):
        return grpc_wire.to_bytes(self.method.result, self.dialect.result(None, key, fields, bare))

    async def write(self, data):
        try:
            await self.context.write(data)
        except (grpc.aio.BaseError, asyncio.InvalidStateError) as error:
            raise ConnectionError from error

    finish = write

    async def fail(self, reason, message):
        code = grpc.StatusCode[ERRORS[reason][3]]
        self.context.set_code(code)
        if self.dialect.old:
            self.context.set_details(f"{CLASS_NAMES[reason]}: {message}")
            return
        status = status_pb2.Status(code=code.value[0], message=message)
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="a2a-protocol.org"))
        self.context.set_details(message)
        self.context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])

    async def reset(self):
        """This is how a proxy in front of an agent reports a reset."""
        self.context.set_code(grpc.StatusCode.UNAVAILABLE)

    async def stop_early(self):
        """End the call with the status OK, but before the task."""

    async def truncate(self):
        await self.write(self.ending()[:-1])
