"""Agno serves JSON-RPC at one URL for each method, and its card gives only that of `message/stream`."""

from dataclasses import replace

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.operations import CANCEL, GET, SEND, STREAM
from gateway.upstream.compat.second_try import SecondTry
from gateway.upstream.request import Detour, Request

_SEGMENTS = {SEND: "message:send", STREAM: "message:stream", GET: "tasks:get", CANCEL: "tasks:cancel"}


class SiblingUrls(SecondTry):
    """The sibling comes first, because the URL in the card would run any request as a stream."""

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return endpoint.dialect.binding == "jsonrpc" and _last_segment(endpoint) in (_SEGMENTS[SEND], _SEGMENTS[STREAM])

    def attempts(self, request: Request) -> tuple[Request, Request | None]:
        sibling = _SEGMENTS.get(request.operation)
        if sibling is None or sibling == _last_segment(self.endpoint):
            return request, None
        return replace(request, detour=Detour(sibling=sibling)), request


def _last_segment(endpoint: Endpoint) -> str:
    return endpoint.interface.url.path.rpartition("/")[2]
