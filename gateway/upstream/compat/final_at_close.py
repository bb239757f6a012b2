"""A stream may go on after `auth-required`, or end there. A caller of 0.3 needs `final` in the second case alone."""

from contextlib import aclosing

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.operations import STREAM, SUBSCRIBE
from gateway.protocol.schemas import CodecContext, Json, Payload
from gateway.protocol.states import AUTH_REQUIRED
from gateway.upstream.base import CallContext, Events, Stream
from gateway.upstream.compat.read_ahead import ReadAhead
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.request import Request

# An agent that ends its stream there closes it a moment after the event.
_CLOSE_SECONDS = 0.1


class FinalAtClose(Workaround):
    operations = (STREAM, SUBSCRIBE)

    @staticmethod
    def applies_to(endpoint: Endpoint, caller: Dialect) -> bool:
        return caller.is_03 and caller not in endpoint.verbatim_callers

    async def stream(self, request: Request, context: CallContext) -> Stream:
        closing: Json | None = None
        async with aclosing(ReadAhead(self.inner.stream(request, context), self.endpoint)) as stream:
            while (events := await stream.next()) is not None:
                if events:
                    closing = await _closing_event(events[-1].value.get("statusUpdate"), stream)
                yield events
        if closing:
            yield Events(self.endpoint, [Payload(closing, CodecContext(None, {}))])


async def _closing_event(update: Json | None, stream: ReadAhead) -> Json | None:
    """Make the update final if the stream ends at once. Otherwise return the event to send if it ends later."""
    if update is None or update["final"] or update["status"]["state"] != AUTH_REQUIRED:
        return None
    if await stream.ends_within(_CLOSE_SECONDS):
        update["final"] = True
        return None
    ids = {key: update[key] for key in ("taskId", "contextId") if key in update}
    return {"statusUpdate": {**ids, "status": {"state": AUTH_REQUIRED}, "final": True}}
