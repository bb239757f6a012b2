"""Evening out agents by further reads, so that a caller gets what its own version promises.

Each workaround names who forces it. Nothing here changes an agent's state.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

from gateway.discovery.resolver import Resolver
from gateway.discovery.routes import Route
from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import Outgoing
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import AgentError, CallError, Code, GatewayError, Malformed, Reason, unsupported
from gateway.protocol.operations import EXTENDED_CARD, GET, PUSH_LIST
from gateway.protocol.schemas import CodecContext, Json
from gateway.protocol.states import TERMINAL
from gateway.protocol.text import quoted
from gateway.relay import failures, sending
from gateway.relay.exchange import Exchange

_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 2.0
_MAX_CONFIG_PAGES = 100
_BYTES_HINT = "Set rest03_bytes for this agent: double if it is built on the Python SDK, else single."


async def polls(exchange: Exchange, task_id: str, deadline: float) -> AsyncGenerator[tuple[Json, CodecContext], None]:
    """The task again and again, until a read fails or time is up. fasta2a answers every send at once."""
    exchange.task_id, pause = task_id, _FIRST_POLL_SECONDS
    params = {"id": task_id} | ({"historyLength": exchange.history_length} if exchange.history_length else {})
    while (left := deadline - time.monotonic() - pause) > 0:
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
        try:
            yield await sending.ask(exchange, GET, dict(params), left)
        except CallError:
            return


async def pick_push_config(exchange: Exchange) -> tuple[Json, CodecContext]:
    """Find a config in the list. The Python SDKs before 1.0 answer a get with the first, whatever its id."""
    token: Json = {}
    for _ in range(_MAX_CONFIG_PAGES):
        page, notes = await sending.ask(exchange, PUSH_LIST, {"taskId": exchange.task_id, **token})
        for config in page.get("configs", ()):
            if exchange.config_id in ("", config.get("id")):
                return config, notes
        if not page.get("nextPageToken"):
            which = f" {quoted(exchange.config_id)}" if exchange.config_id else ""
            raise AgentError(Code.TASK_NOT_FOUND, f"The task has no push notification config{which}.")
        token = {"pageToken": page["nextPageToken"]}
    assert exchange.route
    raise failures.invalid_response(
        exchange.route, f"lists over {_MAX_CONFIG_PAGES} pages of push notification configs"
    )


async def extended_card_of_02(exchange: Exchange, route: Route) -> Any:
    """A2A 0.2 has no method for it, but a GET beside the endpoint. None if the agent has no such thing."""
    url = route.interface.url
    beside = url._replace(path=url.path.rstrip("/").rpartition("/")[0])
    plain = Route(route.agent, replace(route.interface, url=beside, dialect=REST_03), route.source)
    plain.header_rules = route.header_rules
    outgoing = Outgoing("GET", "/" + quirks.EXTENDED_CARD_PATH_02, exchange.sent_query, b"")
    try:
        return await sending.send(exchange, plain, EXTENDED_CARD, outgoing, route.agent.limits.card_timeout_seconds)
    except failures.NotStarted:
        return None
    except CallError as error:
        if error.keeps_status:  # such as a 401, on which the caller can act
            raise
        return None


async def route_for_bytes(exchange: Exchange, resolver: Resolver, route: Route) -> Route:
    """A route on which inline bytes are safe: this rest-0.3 one if its encoding can be learnt, or else another."""
    await resolver.learn_bytes_encoding(exchange.resolution, route, exchange.sent_headers)
    for candidate in (route, *exchange.resolution.routes):
        if candidate.dialect is not REST_03 or candidate.bytes_encoding:
            return candidate
    raise unsupported(f"{_unknown_encoding(route)}, so the file was not sent.", _BYTES_HINT)


async def fit_files(exchange: Exchange, resolver: Resolver, notes: CodecContext) -> None:
    """Take an answer's inline bytes from the agent's encoding to the caller's."""
    route = exchange.route
    assert route
    if route.dialect is REST_03:
        if not route.bytes_encoding:
            await resolver.learn_bytes_encoding(exchange.resolution, route, exchange.sent_headers)
        if not route.bytes_encoding:
            detail = f"{_unknown_encoding(route)}, so the file in its answer cannot be read."
            raise GatewayError(Reason.AGENT_INVALID_RESPONSE, detail, _BYTES_HINT, url=route.interface.written)
        try:
            if route.bytes_encoding == "double":
                quirks.undouble_bytes(notes.files)
        except Malformed as error:
            raise failures.malformed_answer(route, error) from error
    if exchange.caller_doubles_bytes:
        quirks.double_bytes(notes.files)
    notes.files.clear()


async def lost_stream_error(exchange: Exchange) -> CallError | None:
    """Both rest-0.3 SDKs lose an error that comes before a stream's first event. The task can tell what it was."""
    try:
        task, _ = await sending.ask(exchange, GET, {"id": exchange.task_id}, exchange.agent.limits.card_timeout_seconds)
    except CallError as error:
        return error if error.code == Code.TASK_NOT_FOUND else None
    if task["status"]["state"] in TERMINAL:
        return AgentError(Code.UNSUPPORTED_OPERATION, "The task has already ended.")
    return None


def _unknown_encoding(route: Route) -> str:
    return f"The probe cannot tell whether {route.interface.written} (rest-0.3) puts bytes in base64 once or twice"
