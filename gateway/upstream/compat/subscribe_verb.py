"""HTTP+JSON agents differ on the verb of subscribe, so the other verb is tried after a refusal.

The Python SDK 0.3 serves only GET. The JS SDK up to 0.3.13 serves only POST, and takes a GET for that of a task whose
id ends in ":subscribe".
"""

from contextlib import aclosing
from http import HTTPStatus

from gateway.discovery.endpoints import Endpoint
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Outgoing
from gateway.protocol.errors import AgentError
from gateway.protocol.operations import SUBSCRIBE
from gateway.upstream.base import CallContext, NotStarted, Stream
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.http.transport import HttpTransport
from gateway.upstream.request import Request


class SubscribeVerb(Workaround):
    operations = (SUBSCRIBE,)

    @staticmethod
    def applies_to(endpoint: Endpoint) -> bool:
        return endpoint.dialect.binding == "rest"

    async def stream(self, request: Request, context: CallContext) -> Stream:
        started = False
        try:
            async with aclosing(self.inner.stream(request, context)) as stream:
                async for events in stream:
                    started = started or bool(events)
                    yield events
            return
        except NotStarted as refusal:
            if refusal.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
                raise
        except AgentError as error:
            if started or not quirks.takes_subscribe_for_an_id(error):
                raise
        async with aclosing(HttpTransport(self.endpoint, _swap_verb).stream(request, context)) as stream:
            async for events in stream:
                yield events


def _swap_verb(outgoing: Outgoing) -> None:
    outgoing.verb = "GET" if outgoing.verb == "POST" else "POST"
