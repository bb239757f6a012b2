"""A call with one answer."""

import time
from contextlib import aclosing

from gateway.discovery.resolution import verified
from gateway.discovery.resolver import Resolver
from gateway.protocol.cards.reading import require_card
from gateway.protocol.cards.writing import rewrite_card
from gateway.protocol.errors import CallError, GatewayError, Malformed
from gateway.protocol.operations import EXTENDED_CARD, GET, LIST, PUSH_DELETE, PUSH_GET, SEND
from gateway.protocol.schemas import CodecContext, Json
from gateway.protocol.states import RUNNING
from gateway.relay import failures, further_reads, sending
from gateway.relay.delivery import deliver
from gateway.relay.events import trim_history
from gateway.relay.exchange import Exchange


async def answer(exchange: Exchange, resolver: Resolver) -> bytes:
    """The body of the caller's reply. Raises a CallError."""
    started = time.monotonic()
    wire = await deliver(exchange, resolver)
    route, operation = exchange.route, exchange.operation
    assert route
    if operation is PUSH_GET:
        result, notes = await _push_config(exchange, wire)
    else:
        result, notes = sending.read(exchange, route, operation.result, wire)
    if operation is EXTENDED_CARD:
        return _extended_card(exchange, result)
    if notes.files:
        await further_reads.fit_files(exchange, resolver, notes)
    running = operation is SEND and exchange.waits and _running_task(result)
    reply = _encode(exchange, result, notes)
    if running:
        exchange.latest_reply = reply
        del wire, result, notes, reply
        await _wait_for(exchange, resolver, running, started)
        return exchange.latest_reply
    return reply


def _running_task(result: Json) -> str:
    task = result.get("task")
    return task["id"] if task and task["status"]["state"] in RUNNING else ""


async def _wait_for(exchange: Exchange, resolver: Resolver, task_id: str, started: float) -> None:
    """Keep the exchange's latest reply up to date until the task has settled."""
    deadline = started + exchange.agent.limits.call_timeout_seconds
    async with aclosing(further_reads.polls(exchange, task_id, deadline)) as polls:
        async for task, notes in polls:
            running = task["status"]["state"] in RUNNING
            try:
                if notes.files:
                    await further_reads.fit_files(exchange, resolver, notes)
                exchange.latest_reply = _encode(exchange, {"task": task}, notes)
            except CallError:
                break
            if not running:
                break
            del task, notes
            exchange.lease.charge(len(exchange.call.body) + len(exchange.latest_reply) - exchange.lease.held_bytes)


def _encode(exchange: Exchange, result: Json, notes: CodecContext) -> bytes:
    call, operation = exchange.call, exchange.operation
    if exchange.history_length is not None:
        tasks = (
            result.get("tasks", ()) if operation is LIST else [result if operation is GET else result.get("task", {})]
        )
        for task in tasks:
            trim_history(task, exchange.history_length)
    try:
        wire = call.dialect.schema.write(operation.result, result, notes)
    except Malformed as error:
        assert exchange.route
        raise failures.malformed_answer(exchange.route, error) from error
    return call.dialect.encode_result(None if operation is PUSH_DELETE else wire, call.id, notes.source_bytes)


async def _push_config(exchange: Exchange, wire: object) -> tuple[Json, CodecContext]:
    assert exchange.route
    if wire is not None:
        config, notes = sending.read(exchange, exchange.route, PUSH_GET.result, wire)
        if not exchange.config_id or config.get("id") in (exchange.config_id, "", None):
            return config, notes
    return await further_reads.pick_push_config(exchange)


def _extended_card(exchange: Exchange, card: Json) -> bytes:
    route, call = exchange.route, exchange.call
    assert route
    try:
        require_card(card, "it")
    except GatewayError as error:
        raise failures.invalid_response(route, f"gave no extended card: {error.detail.rstrip('.')}") from error
    # An unsigned one is accepted: it comes from the signed card's endpoint, and its addresses are never used.
    if "signatures" in card:
        card = verified(route.agent, card, route.interface.written)
    rewritten = rewrite_card(card, exchange.agent_url, route.injected_credentials, call.dialect.version)
    return call.dialect.encode_result(rewritten, call.id, exchange.lease.held_bytes)
