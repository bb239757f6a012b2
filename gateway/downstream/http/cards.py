"""Serves an agent's card."""

from aiohttp import web

from gateway.config.settings import Settings
from gateway.core.cards import card_form, served_card
from gateway.core.gateway import Gateway
from gateway.discovery.agents import Agent
from gateway.downstream.http.forwarded import base_url
from gateway.downstream.http.replies import error_reply, traits_of
from gateway.downstream.http.writing import within_budget
from gateway.protocol.bindings.http import JSON
from gateway.protocol.cards.writing import CardForm
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.requests import VERSION_HEADER
from gateway.telemetry.record import OK, CallRecord


async def serve_card(gateway: Gateway, request: web.BaseRequest, name: str) -> web.StreamResponse:
    setup, reporter, record = gateway.setup, gateway.reporter, CallRecord("card")
    record.outcome = Reason.CALLER_DISCONNECTED.value
    try:
        caller, agent = await setup.admission.admit(request.headers, name, record)
        resolution = await setup.resolver.resolve(agent)
        is_10 = request.headers.get(VERSION_HEADER, "").startswith("1")
        body, etag = served_card(resolution, form_for(gateway, request, agent)._replace(schemes_of_10=is_10))
        record.outcome = OK
    except Exception as raised:
        error = raised if isinstance(raised, GatewayError) else reporter.bug(raised)
        if not name and error.reason is Reason.INVALID_ADDRESS:
            error = _no_agent()
        record.outcome = error.reason.value
        reporter.failure(error, record.agent, operation="card")
        return error_reply(error)
    finally:
        reporter.count(record)
    max_age = max(0, int(resolution.expires_at - gateway.clock()))
    headers = {"ETag": etag, "Cache-Control": f"private, max-age={max_age}", "Vary": _vary(setup.settings)}
    held = request.headers.get("If-None-Match", "")
    if etag in held or held == "*":
        return web.Response(status=304, headers=headers)
    headers |= {"Content-Type": JSON, "X-Content-Type-Options": "nosniff"}
    return await within_budget(gateway, request, caller, web.Response(body=body, headers=headers))


def form_for(gateway: Gateway, request: web.BaseRequest, agent: Agent) -> CardForm:
    form = card_form(gateway, gateway.setup, agent, base_url(request, gateway.setup.settings))
    return form._replace(bare_scopes=traits_of(request).bare_scopes)


def _vary(settings: Settings) -> str:
    """The request headers that the card depends on. Host is left out, since it is part of the URL that caches go by."""
    is_forwarded = settings.trusted_proxies and not settings.public_url
    return f"User-Agent, {VERSION_HEADER}" + (", X-Forwarded-Host, X-Forwarded-Proto" if is_forwarded else "")


def _no_agent() -> GatewayError:
    detail = "The URL names no agent: the JS SDK drops the last segment of a base URL that has no final slash."
    error = GatewayError(Reason.INVALID_ADDRESS, detail, "End the base URL with a slash: /agents/example.com/")
    error.status = 404
    return error
