"""The .NET SDK lists push configs by the method name of a draft of 1.0. Its agents know no other."""

from dataclasses import replace

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.dialects import JSONRPC_10
from gateway.protocol.errors import Code
from gateway.protocol.operations import PUSH_LIST
from gateway.protocol.quirks import DRAFT_PUSH_LIST_METHOD
from gateway.upstream.base import NotStarted
from gateway.upstream.compat.second_try import SecondTry
from gateway.upstream.request import Detour, Request


class DraftPushList(SecondTry):
    operations = (PUSH_LIST,)

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return endpoint.dialect is JSONRPC_10

    def attempts(self, request: Request) -> tuple[Request, Request]:
        return request, replace(request, detour=Detour(method=DRAFT_PUSH_LIST_METHOD))

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, NotStarted) and error.error.code == Code.METHOD_NOT_FOUND
