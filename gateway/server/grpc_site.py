"""The gRPC listener. Importing this module loads grpcio and protobuf."""

import asyncio
from typing import Any

from gateway.config.errors import ConfigError
from gateway.config.values import Listener
from gateway.core.gateway import Gateway
from gateway.downstream.grpc.calls import GrpcCall
from gateway.net.grpc_library import FLOW_CONTROL, grpc
from gateway.protocol.grpc.methods import METHODS, Method
from gateway.protocol.urls import ip_of

_SHUTDOWN_GRACE_SECONDS = 1
# A message that is a little too large is still read, so that its caller gets the gateway's own error.
_SLACK_BYTES = 1 << 16


class GrpcSite:
    address: Listener

    def __init__(self, gateway: Gateway) -> None:
        settings = gateway.setup.settings
        self._gateway = gateway
        self._stopping: asyncio.Task[None] | None = None
        own_limits = (agent.limits.given().get("max_body_bytes", 0) for agent in settings.agents.values())
        largest = max([settings.limits.max_body_bytes, *own_limits])
        options = (
            *FLOW_CONTROL,
            ("grpc.so_reuseport", 0),  # a second gateway could bind the same port
            ("grpc.max_receive_message_length", min(largest + _SLACK_BYTES, 2**31 - 1)),
            # Pings keep proxies from cutting a silent stream, as comments do in an event stream.
            ("grpc.keepalive_time_ms", int(settings.limits.keepalive_seconds * 1000)),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.max_connection_idle_ms", int(settings.limits.caller_timeout_seconds * 1000)),
        )
        self._server = grpc.aio.server(options=options, maximum_concurrent_rpcs=2 * settings.limits.max_calls)
        for methods in METHODS.values():
            service = next(iter(methods.values())).path.split("/")[1]
            handlers = {method.path.rpartition("/")[2]: self._handler(method) for method in methods.values()}
            self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])

    async def listen(self, wanted: Listener, flag: str) -> list[tuple[str, int]]:
        """Returns the addresses that were bound."""
        try:
            self.address = wanted._replace(port=self._server.add_insecure_port(str(wanted)))
        except RuntimeError:
            cause = "the address is in use, or not one of this machine's"
            raise ConfigError(f"cannot listen on {wanted}: {cause}; choose another address with {flag}") from None
        await self._server.start()
        hosts = [wanted.host] if ip_of(wanted.host) else ["127.0.0.1", "::1"] if wanted.is_loopback else ["0.0.0.0"]
        return [(host, self.address.port) for host in hosts]

    @property
    def is_busy(self) -> bool:
        """Once the listener has stopped accepting, whether any call or the end of its answer is still under way."""
        return self._stopping is None or not self._stopping.done()

    def stop_accepting(self) -> None:
        """Tell callers to go elsewhere with new calls. The gateway ends those that outlast the drain itself."""
        grace = self._gateway.setup.settings.limits.drain_seconds + 3 * _SHUTDOWN_GRACE_SECONDS
        self._stopping = self._stopping or asyncio.create_task(self._server.stop(grace))

    async def close(self) -> None:
        await self._server.stop(_SHUTDOWN_GRACE_SECONDS)
        if self._stopping:
            await self._stopping

    def _handler(self, method: Method) -> Any:
        """Each method is served as if its request were a stream, so that the gateway decides when to read it."""

        async def handle(requests: Any, context: Any) -> bytes | None:
            return await GrpcCall(self._gateway, method, context).handle()

        serve: Any = (
            grpc.stream_stream_rpc_method_handler if method.operation.streams else grpc.stream_unary_rpc_method_handler
        )
        return serve(handle)
