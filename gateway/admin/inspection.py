"""The endpoints that report the gateway's state: known agents, resolutions, metrics and health."""

import base64
import re
from contextlib import suppress
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from gateway.core.callers import KEY_HEADER, Caller
from gateway.core.gateway import Gateway
from gateway.discovery.steps import Steps
from gateway.downstream.http.replies import json_reply
from gateway.downstream.http.writing import within_budget
from gateway.protocol.addresses import Address
from gateway.protocol.cards.reading import parse_object
from gateway.protocol.errors import REASON_HEADER, GatewayError, Reason, Stage
from gateway.protocol.schemas import Json
from gateway.protocol.urls import shown
from gateway.telemetry.record import CallRecord
from gateway.upstream.explain import describe_live, describe_miss
from gateway.upstream.resolution import Resolution

_URL_WITH_SECRETS = re.compile(r"\s*(?:\w+://[^/?]*@|(?:\w+:/)?/[^\s?]*\?\S)")


def authenticate_reader(gateway: Gateway, request: web.BaseRequest) -> Caller:
    return gateway.setup.admission.authenticate(request.headers, _key_in_basic(request))


def _key_in_basic(request: web.BaseRequest) -> str | None:
    """A browser cannot add a header, so pages that only read also accept the key as a Basic password."""
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic" and request.method != "DELETE" and KEY_HEADER not in request.headers:
        with suppress(ValueError):
            return base64.b64decode(encoded).decode().partition(":")[2]
    return None


def known_agents(gateway: Gateway, caller: Caller) -> list[Json]:
    """The configured, cached and recently missed agents that this caller may reach."""
    setup, now = gateway.setup, gateway.clock()
    resolved, missed = setup.resolver.known(), dict(gateway.reporter.last_misses)
    rows = []
    for name in sorted(filter(caller.may_see, {*setup.directory.configured, *resolved, *missed})):
        row: Json = {"agent": name, "path": f"/agents/{Address.parse(name).segment}/"}
        row |= dict.fromkeys(("endpoint", "dialect", "card_age_seconds", "last_miss"))
        if resolution := resolved.get(name):
            interface = resolution.routes_in_use()[0].endpoint.interface
            row |= {"endpoint": interface.written, "dialect": interface.dialect.name}
            row["card_age_seconds"] = int(now - resolution.fetched_at)
        if miss := missed.get(name):
            row["last_miss"] = {"reason": miss.reason.value, "message": miss.message, "age_seconds": int(now - miss.at)}
        rows.append(row)
    return rows


async def agents(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    return json_reply({"agents": known_agents(gateway, authenticate_reader(gateway, request))})


async def resolution(gateway: Gateway, request: web.BaseRequest, name: str) -> web.StreamResponse:
    setup = gateway.setup
    caller, agent = await setup.admission.admit(request.headers, name, CallRecord(), _key_in_basic(request))
    if request.method == "DELETE":
        setup.resolver.forget(agent.name)
        gateway.reporter.last_misses.pop(agent.name, None)
        return web.Response(status=204)
    try:
        resolved = await setup.resolver.resolve(agent)
    except GatewayError as error:
        if error.reason.stage is Stage.ADMISSION:
            raise
        remembered = setup.resolver.remembered_miss(agent.name)
        return _miss(gateway, agent.name, error, remembered.steps if remembered else Steps())
    described = await describe_live(resolved)
    if "reason" in described:  # the card is fine, but no call would reach its endpoint
        miss = GatewayError(Reason(described["reason"]), described["message"], described["hint"])
        return _miss(gateway, agent.name, miss, described["steps"])
    card = agent.credentials.scrubbed(_redact_urls(parse_object(resolved.card.body, resolved.card.where, agent.limits)))
    reply = json_reply(described | {"card": card, "cache": _cache_state(resolved, gateway.clock())})
    del card
    return await within_budget(gateway, request, caller, reply)


def _miss(gateway: Gateway, name: str, error: GatewayError, steps: Steps) -> web.Response:
    gateway.reporter.failure(error, name, operation="resolution")
    reply = json_reply(describe_miss(error, steps), error.status)
    reply.headers[REASON_HEADER] = error.reason.value
    return reply


def _redact_urls(value: Any) -> Any:
    """Hide passwords and query values in a card's URLs, since the card may have been fetched with our credentials."""
    if type(value) is dict:
        return {key: _redact_urls(item) for key, item in value.items()}
    if type(value) is list:
        return [_redact_urls(item) for item in value]
    return shown(value) if type(value) is str and _URL_WITH_SECRETS.match(value) else value


def _cache_state(resolved: Resolution, now: float) -> Json:
    return {
        "state": "fresh" if now < resolved.expires_at else "stale",
        "card_url": resolved.card.where,
        "age_seconds": int(now - resolved.fetched_at),
        "expires_in_seconds": max(0, int(resolved.expires_at - now)),
    }


async def metrics(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    caller = authenticate_reader(gateway, request)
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
