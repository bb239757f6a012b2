"""What the gateway tells about itself: known agents, resolutions, metrics and health."""

import base64
from contextlib import suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from gateway.discovery.explain import describe_live, describe_miss, first_route
from gateway.discovery.resolution import Resolution
from gateway.discovery.steps import Steps
from gateway.protocol.addresses import Address
from gateway.protocol.cards.reading import parse_object
from gateway.protocol.errors import GatewayError, Stage
from gateway.protocol.schemas import Json
from gateway.server.door import Caller
from gateway.server.replies import json_reply
from gateway.server.state import Gateway


def admit_reader(gateway: Gateway, request: web.BaseRequest) -> Caller:
    """A browser cannot add a header, so pages that only read also take the key as the password of Basic."""
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    key = None
    if scheme.lower() == "basic" and request.method != "DELETE" and "A2A-Gateway-Key" not in request.headers:
        with suppress(ValueError):
            key = base64.b64decode(encoded).decode().partition(":")[2]
    return gateway.setup.door.admit(request.headers, key)


def known_agents(gateway: Gateway, caller: Caller) -> list[Json]:
    """The configured, cached and lately missed agents that this caller may reach."""
    setup, now = gateway.setup, gateway.clock()
    resolved, missed = setup.resolver.known(), dict(gateway.last_misses)
    rows = []
    for name in sorted(filter(caller.may_see, {*setup.directory.configured, *resolved, *missed})):
        row: Json = {"agent": name, "path": f"/agents/{Address.parse(name).segment}/"}
        row |= dict.fromkeys(("endpoint", "dialect", "card_age_seconds", "last_miss"))
        if resolution := resolved.get(name):
            route = first_route(resolution)
            row |= {"endpoint": route.interface.written, "dialect": route.dialect.name}
            row["card_age_seconds"] = int(now - resolution.fetched_at)
        if miss := missed.get(name):
            row["last_miss"] = {"reason": miss.reason.value, "message": miss.message, "age_seconds": int(now - miss.at)}
        rows.append(row)
    return rows


async def agents(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    return json_reply({"agents": known_agents(gateway, admit_reader(gateway, request))})


async def resolution(gateway: Gateway, request: web.BaseRequest, segment: str) -> web.Response:
    caller, setup = admit_reader(gateway, request), gateway.setup
    agent = setup.directory.lookup(segment)
    await gateway.admit(caller, agent)
    if request.method == "DELETE":
        setup.resolver.forget(agent.name)
        gateway.last_misses.pop(agent.name, None)
        return web.Response(status=204)
    try:
        resolved = await setup.resolver.resolve(agent)
    except GatewayError as error:
        if error.reason.stage is Stage.DOOR:
            raise
        gateway.report(error, agent.name, operation="resolution")
        remembered = setup.resolver.remembered_miss(agent.name)
        reply = json_reply(describe_miss(error, remembered.steps if remembered else Steps()), error.status)
        reply.headers["A2A-Gateway-Error"] = error.reason.value
        return reply
    card = parse_object(resolved.card.body, resolved.card.where, agent.limits)
    return json_reply(await describe_live(resolved) | {"card": card, "cache": _cache_state(resolved, gateway.clock())})


def _cache_state(resolved: Resolution, now: float) -> Json:
    return {
        "state": "fresh" if now < resolved.expires_at else "stale",
        "card_url": resolved.card.where,
        "age_seconds": int(now - resolved.fetched_at),
        "expires_in_seconds": max(0, int(resolved.expires_at - now)),
    }


async def metrics(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    caller = admit_reader(gateway, request)
    return await _rendered(gateway, None if caller.hosts is None else caller)


async def open_metrics(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    return await _rendered(gateway, None)


async def _rendered(gateway: Gateway, caller: Caller | None) -> web.Response:
    body = await gateway.in_background(gateway.metrics.render, caller and caller.may_see)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def health(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    return web.Response(text="ok\n")


async def readiness(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    return web.Response(text="draining\n", status=503) if gateway.draining else web.Response(text="ok\n")
