"""Passes on a JSON-RPC method that A2A does not define. Only an agent of the caller's own dialect can be given one."""

from gateway.protocol.bindings.jsonrpc import unknown_method
from gateway.protocol.operations import UNKNOWN
from gateway.upstream.base import CallContext, RouteUnfit, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request


class ExtensionMethod(Workaround):
    operations = (UNKNOWN,)

    def stream(self, request: Request, context: CallContext) -> Stream:
        if request.dialect is not self.endpoint.dialect:
            raise RouteUnfit(unknown_method(request.detour.method))
        return self.inner.stream(request, context)
