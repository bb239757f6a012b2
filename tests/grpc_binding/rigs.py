"""gRPC agents and callers on loopback. Their messages are made by the official classes and `json_format`."""

import asyncio
import inspect
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from a2a.compat.v0_3 import a2a_v0_3_pb2
from a2a.types import a2a_pb2
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2

from gateway.net.grpc_library import FLOW_CONTROL, grpc
from tests.support import MESSAGE, eventually

G3, G1 = "grpc-0.3", "grpc-1.0"
SERVICES = {
    dialect: module.DESCRIPTOR.services_by_name["A2AService"] for dialect, module in ((G3, a2a_v0_3_pb2), (G1, a2a_pb2))
}
PATHS = {G3: "/a2a.v1.A2AService/", G1: "/lf.a2a.v1.A2AService/"}
DETAILS = "grpc-status-details-bin"
REPLY = {"message": {"messageId": "r1", "role": "ROLE_AGENT", "parts": [{"text": "done"}]}}
WORKING = {"task": {"id": "T", "contextId": "C", "status": {"state": "TASK_STATE_WORKING"}}}
_PROBED_TASK = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def encoded(descriptor, value):
    if isinstance(value, bytes):
        return value
    return json_format.ParseDict(value, GetMessageClass(descriptor)(), max_recursion_depth=500).SerializeToString()


def decoded(descriptor, data):
    return json_format.MessageToDict(GetMessageClass(descriptor).FromString(data))


class Failure(NamedTuple):
    """An agent's status. `reason` is that of an ErrorInfo, as 1.0 sends it."""

    code: str
    text: str = ""
    reason: str = ""

    async def abort(self, context):
        status = status_pb2.Status(code=grpc.StatusCode[self.code].value[0], message=self.text)
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=self.reason, domain="a2a-protocol.org"))
        trailers = [(DETAILS, status.SerializeToString())] if self.reason else []
        await context.abort(grpc.StatusCode[self.code], self.text, tuple(trailers))


@dataclass
class Seen:
    method: str
    json: Any
    metadata: dict
    context: Any
    """It is valid only during the call. grpcio crashes if it is used later."""
    ended: bool = False

    def __post_init__(self):
        self.peer, self.identities = self.context.peer(), self.context.peer_identities()


class GrpcAgent:
    """Serves one version, and its card through the HTTP agent `front`. Probes are answered, and are not in `calls`.

    `answer` is proto JSON, bytes, a Failure, a list of those, or an async function or generator that takes a Seen.
    """

    def __init__(self, dialect, front):
        self.dialect, self.front, self.name = dialect, front, front.name
        self.answer, self.calls, self.probes = REPLY, [], 0

    async def start(self, credentials=None, host="127.0.0.1"):
        options = (*FLOW_CONTROL, ("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0))
        self.server, service = grpc.aio.server(options=options), SERVICES[self.dialect]
        handlers = {method.name: self._handler(method) for method in service.methods}
        self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])
        wanted = f"{host}:0"
        self.port = (
            self.server.add_secure_port(wanted, credentials) if credentials else self.server.add_insecure_port(wanted)
        )
        await self.server.start()
        self.declare(f"{host}:{self.port}")

    def declare(self, address, version="", **fields):
        interface = {"url": address, "protocolBinding": "GRPC", "protocolVersion": version or self.dialect[-3:]}
        self.front.card["supportedInterfaces"] = [interface | fields]

    async def stop(self):
        await self.server.stop(None)
        await eventually(lambda: all(seen.ended for seen in self.calls))

    def _handler(self, method):
        async def handle(data, context):
            seen = Seen(method.name, decoded(method.input_type, data), dict(context.invocation_metadata()), context)
            if method.name == "GetTask" and _PROBED_TASK.search(str(seen.json)):
                self.probes += 1
                await Failure("NOT_FOUND", "No such task").abort(context)
            self.calls.append(seen)
            try:
                async for answer in self._answers(seen):
                    if isinstance(answer, Failure):
                        await answer.abort(context)
                    await context.write(encoded(method.output_type, answer))
            finally:
                seen.ended = True

        return grpc.unary_stream_rpc_method_handler(handle)

    async def _answers(self, seen):
        answer = self.answer(seen) if callable(self.answer) else self.answer
        if inspect.isasyncgen(answer):
            async for each in answer:
                yield each
            return
        answer = await answer if inspect.isawaitable(answer) else answer
        for each in answer if isinstance(answer, list) else [answer]:
            yield each


async def never(seen):
    await asyncio.Event().wait()


async def working(seen):
    yield WORKING
    await never(seen)


class Outcome(NamedTuple):
    code: str
    text: str
    results: list
    headers: dict
    trailers: dict

    @property
    def result(self):
        assert self.code == "OK", self
        (result,) = self.results
        return result

    @property
    def reason(self):
        return self.trailers.get("a2a-gateway-error")

    @property
    def details(self):
        return json_format.MessageToDict(status_pb2.Status.FromString(self.trailers[DETAILS]))["details"]


class GrpcCaller:
    def __init__(self, gateway):
        self.gateway, self.port = gateway, gateway.state.addresses["grpc_listen"].port
        options = (*FLOW_CONTROL, ("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1))
        self.channel = grpc.aio.insecure_channel(f"ipv4:127.0.0.1:{self.port}", options)

    def start(self, agent, method, request, dialect=G1, metadata=(), **options):
        """`agent` is named in the metadata, unless it is None."""
        named = [("a2a-gateway-agent", getattr(agent, "name", agent))] if agent else []
        data = encoded(SERVICES[dialect].methods_by_name[method].input_type, request)
        return self.channel.unary_stream(PATHS[dialect] + method)(data, metadata=[*named, *metadata], **options)

    async def call(self, agent, method, request, dialect=G1, **options):
        return await outcome_of(self.start(agent, method, request, dialect, **options), method, dialect)

    async def send(self, agent, message=MESSAGE, **options):
        return await self.call(agent, "SendMessage", {"message": message}, **options)

    async def stream(self, agent, message=MESSAGE, **options):
        return await self.call(agent, "SendStreamingMessage", {"message": message}, **options)


async def outcome_of(call, method="SendStreamingMessage", dialect=G1):
    results = []
    try:
        while (data := await call.read()) is not grpc.aio.EOF:
            results.append(decoded(SERVICES[dialect].methods_by_name[method].output_type, data))
    except grpc.aio.AioRpcError as error:
        if error.code() is not grpc.StatusCode.OK and not SERVICES[dialect].methods_by_name[method].server_streaming:
            results.clear()  # grpcio sends an empty message with the error of a unary call
    metadata = [dict(iter(each or ())) for each in (await call.initial_metadata(), await call.trailing_metadata())]
    return Outcome((await call.code()).name, await call.details(), results, *metadata)


def is_idle(gateway):
    """Whether no call holds a slot, a lease or a channel."""
    state = gateway.state
    in_use = any(channel.calls for channel in state.client.channels._open)
    return not (len(state.calls) or state.budget.used_bytes or state.open_streams or in_use)
