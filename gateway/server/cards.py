"""The agent's card, rewritten to lead callers back to the gateway."""

import hashlib
import time

from aiohttp import web

from gateway.discovery.explain import first_route
from gateway.discovery.resolution import Resolution
from gateway.protocol.bindings.dialect import JSON
from gateway.protocol.cards.writing import rewrite_card
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.jsontext import dumps
from gateway.server.replies import error_reply
from gateway.server.state import Gateway
from gateway.telemetry.metrics import NONE, OTHER


async def serve_card(gateway: Gateway, request: web.BaseRequest, segment: str) -> web.Response:
    setup, started = gateway.setup, time.perf_counter()
    name, outcome = OTHER, Reason.CALLER_DISCONNECTED.value
    try:
        caller = setup.door.admit(request.headers)
        if not segment:
            raise _no_agent()
        agent = setup.directory.lookup(segment)
        name = agent.name
        await gateway.admit(caller, agent)
        resolution = await setup.resolver.resolve(agent)
        body, etag = _rewritten(resolution, setup.door.agent_url(request, agent.address))
        outcome = "ok"
    except Exception as raised:
        error = raised if isinstance(raised, GatewayError) else gateway.bug(raised)
        outcome = error.reason.value
        gateway.report(error, name, operation="card")
        return error_reply(error)
    finally:
        gateway.metrics.count_request((name, "card", NONE, NONE, outcome), time.perf_counter() - started)
    max_age = max(0, int(resolution.expires_at - gateway.clock()))
    headers = {"ETag": etag, "Cache-Control": f"private, max-age={max_age}"}
    held = request.headers.get("If-None-Match", "")
    if etag in held or held == "*":
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, headers={"Content-Type": JSON, "X-Content-Type-Options": "nosniff", **headers})


def _rewritten(resolution: Resolution, url: str) -> tuple[bytes, str]:
    if resolution.served and resolution.served[0] == url:
        return resolution.served[1:]
    route = first_route(resolution)
    card = rewrite_card(resolution.document(), url, route.injected_credentials if route.trusted else ())
    body = bytes(memoryview(dumps(card)))  # without orjson's spare room, since it is kept
    etag = f'"{hashlib.blake2s(body, digest_size=12).hexdigest()}"'
    if len(body) <= resolution.room_for_served_bytes:
        resolution.served = url, body, etag
    return body, etag


def _no_agent() -> GatewayError:
    detail = "The URL names no agent: the JS SDK drops the last segment of a base URL that has no final slash."
    error = GatewayError(Reason.INVALID_ADDRESS, detail, "End the base URL with a slash: /agents/example.com/")
    error.status = 404
    return error
