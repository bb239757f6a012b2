"""Takes the notifications that agents post to the push relay. The seal in the URL is their only credential."""

import asyncio

from aiohttp import web

from gateway.core.delivery import Delivery
from gateway.core.gateway import Gateway
from gateway.downstream.http.bodies import read_body
from gateway.downstream.http.replies import json_reply
from gateway.protocol.errors import REASON_HEADER, too_large


async def take_notification(gateway: Gateway, request: web.BaseRequest, path: str) -> web.StreamResponse:
    """The answer waits for the webhook's, which keeps an agent's notifications in order across replicas."""
    seal = path.rpartition("/")[2]  # a `push_relay.url` that ends in /push repeats that segment
    # No SDK posts a second time, so the delivery goes on even if its agent hangs up. aiohttp then refuses to give up
    # what it has buffered, so a body that came with its head is taken before the first wait.
    content = request.content
    arrived = content.read_nowait() if content.is_eof() and not content.exception() else None
    return await asyncio.shield(_deliver(gateway, request, seal, arrived))


async def _deliver(gateway: Gateway, request: web.BaseRequest, seal: str, body: bytes | None) -> web.StreamResponse:
    delivery = Delivery(gateway)
    try:
        await delivery.admit(seal, request.headers)
        try:
            lease, limits = delivery.call.lease, delivery.call.agent.limits
            if body is None:
                body = await read_body(request, lease, limits.max_body_bytes, limits.caller_timeout_seconds)
            elif len(body) > limits.max_body_bytes:
                raise too_large(limits.max_body_bytes)
            else:
                lease.reserve(len(body))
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
