"""Over HTTP+JSON 0.3 the Python, Go and Java SDKs put file bytes in base64 twice, and the specification once.
The Python SDK does the same over gRPC 0.3.

A wrong guess would corrupt text files silently. So an agent is probed before the first file, unless the setting
`rest03_bytes` says which it is. Bytes are recoded only if the caller and the agent differ.
"""

import time
from contextlib import aclosing
from functools import partial

from gateway.discovery.endpoints import Endpoint
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.errors import GatewayError, Malformed, Reason, unsupported
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.schemas import PROTO03, Payload
from gateway.upstream import failures
from gateway.upstream.base import CallContext, Result, RouteUnfit, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.probe import probe
from gateway.upstream.request import Request

_HINT = "Set rest03_bytes for this agent: double if it is built on the Python, Go or Java SDK, else single."


class DoubleBase64(Workaround):
    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return PROTO03 in (endpoint.dialect.schema, caller.schema)

    async def unary(self, request: Request, context: CallContext) -> Result:
        sent = await self._for_agent(request, context) if request.options.has_files else request
        result = await self.inner.unary(sent, context)
        if result.context.files:
            with context.lease.holding(result.context.source_bytes):
                encoding = await self._agent_encoding(request, context)
            self._for_caller(request, encoding, result)
        return result

    async def stream(self, request: Request, context: CallContext) -> Stream:
        sent = await self._for_agent(request, context) if request.options.has_files else request
        async with aclosing(self.inner.stream(sent, context)) as stream:
            async for events in stream:
                error = None
                if any(event.context.files for event in events):
                    encoding = await self._agent_encoding(request, context)
                    error = events.rewrite(partial(self._for_caller, request, encoding))
                yield events
                if error:
                    raise error

    async def _for_agent(self, request: Request, context: CallContext) -> Request:
        encoding = await self._agent_encoding(request, context)
        if encoding is None and not self.verbatim:
            raise RouteUnfit(unsupported(f"{self._unknown_encoding()}, so the file was not sent.", _HINT))
        if encoding is None or encoding == request.bytes_encoding:
            return request
        # A gRPC caller's User-Agent names its gRPC library and not its SDK, so bytes that are no base64 disprove it.
        return request.with_edit(partial(self._recode, encoding, self.verbatim or request.dialect.binding == "grpc"))

    def _for_caller(self, request: Request, encoding: BytesEncoding | None, answer: Payload) -> list[Payload]:
        if answer.context.files and encoding is None and not self.verbatim:
            detail = f"{self._unknown_encoding()}, so the file in its answer cannot be read."
            raise GatewayError(Reason.AGENT_INVALID_RESPONSE, detail, _HINT, url=self.endpoint.interface.written)
        try:
            if encoding and encoding != request.bytes_encoding:
                self._recode(request.bytes_encoding, self.verbatim, answer)
        except Malformed as error:
            raise failures.malformed_answer(self.endpoint, error) from error
        return [answer]

    def _recode(self, encoding: BytesEncoding, is_lenient: bool, payload: Payload) -> None:
        """If it is lenient, bytes that cannot be recoded pass as they came."""
        try:
            quirks.recode_bytes(payload.context.files, encoding)
        except Malformed:
            if not is_lenient:
                raise

    async def _agent_encoding(self, request: Request, context: CallContext) -> BytesEncoding | None:
        """The probe is sent once for each card, or again if it got no clear answer. It has its own time limit."""
        route = self.route
        if route.dialect.schema is not PROTO03:
            return "single"
        if not (route.findings.bytes_encoding or route.findings.speaks_a2a):
            started = time.monotonic()
            await self.endpoint.agent.directory.client.flights.join(route, lambda: probe(route, ["0.3"], request))
            context.deadline += time.monotonic() - started
        return route.findings.bytes_encoding

    def _unknown_encoding(self) -> str:
        url = self.endpoint.interface.written
        return f"The probe cannot tell whether {url} ({self.endpoint.dialect.name}) puts bytes in base64 once or twice"
