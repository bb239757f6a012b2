"""Over HTTP+JSON 0.3 the Python SDK puts file bytes in base64 twice, and everyone else once.

A wrong guess would corrupt text files silently. So the agent is probed before the first file, unless the setting
`rest03_bytes` says which it is.
"""

from contextlib import aclosing

from gateway.discovery.endpoints import Endpoint
from gateway.protocol import quirks
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import GatewayError, Malformed, Reason, unsupported
from gateway.protocol.schemas import CodecContext, Payload
from gateway.upstream import failures
from gateway.upstream.base import CallContext, Result, RouteUnfit, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.probe import probe
from gateway.upstream.request import Request

_HINT = "Set rest03_bytes for this agent: double if it is built on the Python SDK, else single."


class DoubleBase64(Workaround):
    @staticmethod
    def applies_to(endpoint: Endpoint) -> bool:
        return endpoint.dialect is REST_03 and endpoint.agent.settings.rest03_bytes != "single"

    async def unary(self, request: Request, context: CallContext) -> Result:
        result = await self.inner.unary(await self._encoded(request) if request.options.has_files else request, context)
        if result.context.files:
            with context.lease.holding(result.context.source_bytes):
                await self._learn_encoding(request)
            self._decode(result.context)
        return result

    async def stream(self, request: Request, context: CallContext) -> Stream:
        sent = await self._encoded(request) if request.options.has_files else request
        async with aclosing(self.inner.stream(sent, context)) as stream:
            async for events in stream:
                error = None
                if any(event.context.files for event in events):
                    await self._learn_encoding(request)
                    error = events.rewrite(self._decoded)
                yield events
                if error:
                    raise error

    async def _encoded(self, request: Request) -> Request:
        await self._learn_encoding(request)
        if not (encoding := self.route.findings.bytes_encoding):
            raise RouteUnfit(unsupported(f"{self._unknown_encoding()}, so the file was not sent.", _HINT))
        return request.with_edit(_double) if encoding == "double" else request

    def _decoded(self, event: Payload) -> list[Payload]:
        if event.context.files:
            self._decode(event.context)
        return [event]

    def _decode(self, answer: CodecContext) -> None:
        if not (encoding := self.route.findings.bytes_encoding):
            detail = f"{self._unknown_encoding()}, so the file in its answer cannot be read."
            raise GatewayError(Reason.AGENT_INVALID_RESPONSE, detail, _HINT, url=self.endpoint.interface.written)
        try:
            if encoding == "double":
                quirks.undouble_bytes(answer.files)
        except Malformed as error:
            raise failures.malformed_answer(self.endpoint, error) from error

    async def _learn_encoding(self, request: Request) -> None:
        """The probe is sent once for each card, or again if it got no clear answer."""
        route = self.route
        if not (route.findings.bytes_encoding or route.findings.speaks_a2a):
            await self.endpoint.agent.directory.client.flights.join(route, lambda: probe(route, ["0.3"], request))

    def _unknown_encoding(self) -> str:
        url = self.endpoint.interface.written
        return f"The probe cannot tell whether {url} (rest-0.3) puts bytes in base64 once or twice"


def _double(params: Payload) -> None:
    quirks.double_bytes(params.context.files)
