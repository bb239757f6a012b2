"""Takes the notifications that agents post to the push relay. The seal in the URL is their only credential."""

import asyncio

from aiohttp import web

from gateway.core.delivery import Delivery
from gateway.core.gateway import Gateway
from gateway.downstream.http.bodies import read_body, whole_body
from gateway.downstream.http.replies import json_reply
from gateway.protocol.errors import REASON_HEADER


async def take_notification(gateway: Gateway, request: web.BaseRequest, seal: str) -> web.StreamResponse:
    """The answer waits for the webhook's, which keeps an agent's notifications in order across replicas."""
    # No SDK posts a second time, so the delivery goes on even if its agent hangs up.
    return await asyncio.shield(_deliver(gateway, request, seal))


async def _deliver(gateway: Gateway, request: web.BaseRequest, seal: str) -> web.StreamResponse:
    delivery = Delivery(gateway)
    try:
        await delivery.admit(seal, request.headers)
        try:
            lease, limits = delivery.call.lease, delivery.call.agent.limits
            body = whole_body(request, lease, limits.max_body_bytes)
            if body is None:
                body = await read_body(request, lease, limits.max_body_bytes, limits.caller_timeout_seconds)
            delivery.count(await delivery.deliver(body, request.headers.get("Authorization", "")))
        finally:
            delivery.call.close()
    except (Exception, asyncio.CancelledError) as raised:
        failure = delivery.failed(raised)
        reply = json_reply({"error": {"code": failure.status, "message": failure.outcome}}, failure.status)
        reply.headers[REASON_HEADER] = failure.outcome
        if failure.retry_after:
            reply.headers["Retry-After"] = str(failure.retry_after)
        raised.__traceback__ = raised.__context__ = None  # its frames hold the body
        del failure
        return reply
    return web.Response(status=204)
