"""Getting a call to its agent: resolve, check that the route can carry it, send, and heal once."""

import time
from typing import Any

from gateway.discovery.resolver import Resolver
from gateway.discovery.routes import Route
from gateway.protocol import quirks
from gateway.protocol.dialects import JSONRPC_03, REST_03
from gateway.protocol.errors import AgentError, CallError, Code, GatewayError, Reason, unsupported
from gateway.protocol.operations import EXTENDED_CARD, LIST, PUSH_GET, SEND, STREAM
from gateway.relay import further_reads, headers, sending
from gateway.relay.exchange import Exchange
from gateway.relay.failures import NotStarted
from gateway.relay.listing import require_private_list
from gateway.runtime.pacer import PACED_BYTES


async def deliver(exchange: Exchange, resolver: Resolver) -> Any:
    """The agent's result in its wire form, or its Response if that is a stream."""
    agent = exchange.agent
    resolution = resolver.cached(agent)
    if resolution is None:
        exchange.drop_parsed_request()
        started = time.perf_counter()
        try:
            resolution = await resolver.fetch(agent)
        finally:
            exchange.resolve_seconds = time.perf_counter() - started
    exchange.resolution = resolution
    try:
        return await _attempt(exchange, resolver, resolution.by_version[exchange.call.dialect.version])
    except NotStarted as refusal:
        error = refusal.error
    return await redeliver(exchange, resolver, error)


async def redeliver(exchange: Exchange, resolver: Resolver, error: CallError) -> Any:
    """After a call provably did not start: look at the agent again, and repeat the call only on another route."""
    failed, exchange.healed = exchange.route, True
    assert failed
    may_be_02 = exchange.operation is EXTENDED_CARD and failed.dialect is JSONRPC_03 and type(error) is AgentError
    if may_be_02 and (card := await further_reads.extended_card_of_02(exchange, failed)):
        return card
    route = await resolver.heal(failed, exchange.call.dialect.version, exchange.sent_headers)
    if not route.same_target(failed):
        exchange.resolution = resolver.peek(exchange.agent.name) or exchange.resolution
        exchange.dropped.clear()
        try:
            return await _attempt(exchange, resolver, route)
        except NotStarted as refusal:
            error = refusal.error
    raise _after_healing(exchange, route, error, failed.has_served)


async def _attempt(exchange: Exchange, resolver: Resolver, route: Route) -> Any:
    exchange.route = route
    headers.for_agent(exchange, route)
    if exchange.has_files and route.dialect is REST_03 and not route.bytes_encoding:
        exchange.drop_parsed_request()
        exchange.route = route = await further_reads.route_for_bytes(exchange, resolver, route)
        headers.for_agent(exchange, route)
    operation = exchange.operation
    if exchange.has_push_config or operation is LIST:
        _check_carried(exchange, route)
    if operation is PUSH_GET and not exchange.config_id and route.dialect is not JSONRPC_03:
        return None  # only JSON-RPC 0.3 can ask without an id; the config is picked from the list
    if exchange.request is None and len(exchange.call.body) > PACED_BYTES:
        await exchange.lease.wait_to_parse(len(exchange.call.body))
    outgoing = sending.encode(exchange, route, operation, *exchange.take_request())
    return await sending.send(exchange, route, operation, outgoing, route.agent.limits.call_timeout_seconds)


def _check_carried(exchange: Exchange, route: Route) -> None:
    agent, theirs, ours = route.agent, route.dialect.version, exchange.call.dialect.version
    if exchange.has_push_config and ours != theirs and agent.settings.push != "direct":
        raise unsupported(
            f"{agent.name} would post notifications in A2A {theirs}, which a webhook for {ours} cannot read.",
            f"If the webhook reads {theirs}, set push: direct for this agent.",
            Code.PUSH_NOTIFICATION_NOT_SUPPORTED,
        )
    if exchange.operation is LIST and route.dialect.is_03:
        hint = "If it speaks 1.0, mend its card or set dialect for this agent."
        raise unsupported(f"{agent.name} is reached in A2A 0.3, which cannot list tasks.", hint)
    if exchange.operation is LIST:
        require_private_list(route, exchange.callers_of)


def _after_healing(exchange: Exchange, route: Route, error: CallError, has_served: bool) -> CallError:
    """What to tell the caller, now that the probe has had its say."""
    operation, url = exchange.operation, route.interface.written
    if isinstance(error, GatewayError):
        if error.reason is Reason.ENDPOINT_NOT_A2A and route.speaks_a2a and operation is not SEND:
            detail = f"The agent at {url} speaks {route.dialect.name}, but has no route for {operation.name}."
            return unsupported(detail)
        return error
    assert isinstance(error, AgentError)
    lacks_send = operation is SEND and error.code == Code.METHOD_NOT_FOUND and route.speaks_a2a and route.dialect.is_03
    if lacks_send or (operation in (SEND, STREAM) and quirks.speaks_01(error)):
        detail = f"The endpoint {url} knows tasks/get but not message/send, so it speaks A2A 0.1 (tasks/send)."
        return GatewayError(Reason.UNSUPPORTED_VERSION, detail, "Upgrade the agent to A2A 0.2 or later.", url=url)
    # An agent that implements only send fails the probe too.
    if route.speaks_a2a is False and (operation is SEND or not has_served):
        return route.not_a2a(f"refused the call with error {error.code}, and fails the probe")
    return error
