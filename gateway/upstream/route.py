"""A route: an endpoint, the transport that reaches it, and what calls and probes have shown about it."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

from gateway.discovery.endpoints import Endpoint
from gateway.discovery.steps import Steps
from gateway.protocol.bindings.dialect import Version
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.schemas import PROTO03
from gateway.upstream.base import ProbeReply, Transport
from gateway.upstream.http.transport import HttpTransport
from gateway.upstream.request import Request


@dataclass(slots=True)
class Findings:
    bytes_encoding: BytesEncoding | None
    has_served: bool = False
    probed: bool = False
    speaks_a2a: bool | None = None
    """What the last probe showed; None if it left that open."""
    replies: tuple[ProbeReply, ...] = ()
    """What the last probe was told, in each version that it tried."""

    def without_replies(self) -> "Findings":
        return replace(self, replies=())


class Route:
    def __init__(self, endpoint: Endpoint, steps: Steps) -> None:
        self.endpoint, self.dialect, self._steps = endpoint, endpoint.dialect, steps
        self.findings = Findings(endpoint.agent.settings.rest03_bytes)

    @cached_property
    def transport(self) -> Transport:
        if self.endpoint.is_grpc:
            from gateway.upstream.grpc.transport import GrpcTransport  # it loads grpcio and protobuf

            return GrpcTransport(self.endpoint)
        return HttpTransport(self.endpoint)

    @property
    def doubt(self) -> int:
        """Routes with less doubt are preferred: 2 if it is known not to be A2A, 1 if it might corrupt files."""
        findings = self.findings
        if not findings.probed:
            return 0
        return (
            2 if findings.speaks_a2a is False else int(self.dialect.schema is PROTO03 and not findings.bytes_encoding)
        )

    def in_version(self, version: Version, *, certain: bool = True) -> "Route":
        endpoint = self.endpoint.in_version(version, certain)
        return self if endpoint is self.endpoint else Route(endpoint, self._steps)

    async def ask(self, on_behalf_of: Request | None) -> ProbeReply:
        """Send one request of a probe."""
        started = time.perf_counter()
        reply = await self.transport.probe(on_behalf_of)
        reply = reply._replace(said=f"{self.dialect.name}: {reply.said}")
        self._steps.add("probe", self.endpoint.interface.written, reply.said, started)
        self.findings.bytes_encoding = self.findings.bytes_encoding or reply.bytes_encoding
        return reply
