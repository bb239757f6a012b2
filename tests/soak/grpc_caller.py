"""Makes calls over gRPC, and writes down what came back as the HTTP caller does."""

import asyncio
import re

import grpc
import orjson

from tests.soak import grpc_wire
from tests.soak.caller import ANY_ID, NARROW_WINDOW_BYTES, record_error, record_result, recording, text_of
from tests.soak.ledger import PLAN_HEADER
from tests.soak.wire import ALL_DIALECTS, STREAMING

# What grpcio makes of a connection that is refused or closed, and of a call that a stopping server never took.
NOT_SERVED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


class GrpcCaller:
    """One connection to the gateway. The window of a `narrow` caller stays at 64 KB for each call."""

    def __init__(self, port, patience, narrow=False):
        self.patience = patience
        options = {
            "grpc.enable_retries": 0,
            "grpc.enable_http_proxy": 0,
            "grpc.use_local_subchannel_pool": 1,
            "grpc.http2.bdp_probe": int(not narrow),
        }
        self.channel = grpc.aio.insecure_channel(f"ipv4:127.0.0.1:{port}", list(options.items()))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.channel.close()

    async def make(self, call, filler="", hang_up_after=None, halfway=False):
        """Make `call` and fill it in. With `halfway`, it sends its headers and never its message."""
        dialect, text = ALL_DIALECTS[call.dialect], text_of(call, filler)
        method = grpc_wire.method(dialect, call.operation)
        params = dialect.params(call.operation, call.id, text, webhook=call.webhook)
        metadata = [(PLAN_HEADER.lower(), orjson.dumps(call.plan).decode()), ("a2a-version", dialect.version)]
        if dialect.old:
            params = {"name": f"tasks/{call.id}"} if "id" in params else params
            metadata.append(("a2a-gateway-agent", call.agent))
        else:
            params["tenant"] = call.agent
        data, path = grpc_wire.to_bytes(method.request, params), f"/{method.service}/{method.name}"
        # A busy gateway is slow to take a gRPC call. So that some hang-ups come mid-stream, these count from an event.
        waits = hang_up_after and call.plan.script == "endless" and not halfway
        with recording(call, hang_up_after):
            if halfway:
                rpc = self.channel.stream_stream(path)(metadata=metadata)
            else:
                start = self.channel.unary_stream if call.operation in STREAMING else self.channel.unary_unary
                rpc = start(path)(data, metadata=metadata)
            try:
                async with asyncio.timeout(self.patience if waits else hang_up_after or self.patience) as timeout:
                    async for message in messages(rpc):
                        if waits and not call.owners:
                            timeout.reschedule(asyncio.get_running_loop().time() + hang_up_after)
                        document = grpc_wire.from_bytes(method.result, message)
                        call.owners.update(ANY_ID.findall(orjson.dumps(document).decode()))
                        record_result(call, text, document)
                        if call.lag:
                            await asyncio.sleep(call.lag * len(message) / NARROW_WINDOW_BYTES)
            except grpc.aio.AioRpcError as error:
                record_status(call, error)
            finally:
                rpc.cancel()
        return call


async def messages(rpc):
    if isinstance(rpc, grpc.aio.UnaryUnaryCall):
        yield await rpc
        return
    while (message := await rpc.read()) is not grpc.aio.EOF:
        yield message


def record_status(call, error):
    message, named = error.details() or "", dict(tuple(error.trailing_metadata() or ())).get("a2a-gateway-error")
    if not named and error.code() in NOT_SERVED:
        call.outcome, call.message = "dropped", f"{error.code().name}: {message}"
        return
    call.owners.update(ANY_ID.findall(message))
    record_error(call, re.sub(r"^\w+Error: ", "", message) if ALL_DIALECTS[call.dialect].old else message, named)
