"""A2A 0.2 has no method for the extended card. The Python SDK 0.2 serves it by a GET beside its endpoint."""

from dataclasses import replace

from gateway.discovery.endpoints import Endpoint
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.dialects import JSONRPC_03, REST_03
from gateway.protocol.errors import AgentError, CallError
from gateway.protocol.operations import EXTENDED_CARD
from gateway.upstream.base import CallContext, NotStarted, Result
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.http.transport import HttpTransport
from gateway.upstream.request import Detour, Request


class ExtendedCard02(Workaround):
    operations = (EXTENDED_CARD,)

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return endpoint.dialect is JSONRPC_03

    async def unary(self, request: Request, context: CallContext) -> Result:
        try:
            return await self.inner.unary(request, context)
        except NotStarted as refusal:
            if isinstance(refusal.error, AgentError) and (result := await self._get_beside(request, context)):
                return result
            raise

    async def _get_beside(self, request: Request, context: CallContext) -> Result | None:
        interface, limits = self.endpoint.interface, self.endpoint.agent.limits
        # The answer is a bare card, as over HTTP+JSON.
        beside = HttpTransport(replace(self.endpoint, interface=replace(interface, dialect=REST_03)))
        request = replace(request, detour=Detour(sibling=quirks.EXTENDED_CARD_PATH_02))
        try:
            return await beside.unary(request, context.within(limits.card_timeout_seconds))
        except NotStarted:
            return None
        except CallError as error:
            if error.keeps_status:  # the caller can act on a 401, for example
                raise
            return None
