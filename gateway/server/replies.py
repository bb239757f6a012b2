"""Replies as aiohttp wants them."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

from aiohttp import web

from gateway.protocol.bindings.dialect import JSON, Dialect
from gateway.protocol.dialects import REST_10
from gateway.protocol.errors import REASON_HEADER, CallError, GatewayError, Reason
from gateway.protocol.jsontext import dumps
from gateway.protocol.operations import EXTENDED_CARD, SUBSCRIBE
from gateway.relay.exchange import Exchange
from gateway.server.door import KEY_HEADER

DROPPED_HEADER = "A2A-Gateway-Dropped"
SERVER = ("Server", "a2a-gateway")  # in place of aiohttp's, which gives away versions
WRITE_BUFFER_BYTES = 1 << 16
"""A connection takes this much without making its writer wait."""
_MAX_DROPPED_NAMES = 32


def json_reply(value: Any, status: int = 200) -> web.Response:
    headers = {"Content-Type": JSON, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(body=dumps(value), status=status, headers=headers)


def error_reply(
    error: CallError,
    dialect: Dialect | None = None,
    call_id: Any = None,
    streams: bool = False,
    headers: Iterable[tuple[str, str]] = (),
) -> web.Response:
    """Outside a call there is no dialect, and the error takes the form of HTTP+JSON 1.0."""
    status, content_type, body = (dialect or REST_10).encode_error(error, call_id, streams)
    fields, phrase = [("Content-Type", content_type if dialect else JSON), SERVER, *headers], None
    if isinstance(error, GatewayError):
        fields.append((REASON_HEADER, error.reason.value))
        if error.retry_after:
            fields.append(("Retry-After", str(error.retry_after)))
        if error.reason is Reason.UNAUTHENTICATED:
            fields.append(("WWW-Authenticate", KEY_HEADER))
        if status != 200:
            phrase = error.reason.value  # of a failed card fetch, SDKs show only the status line
    return web.Response(body=body, status=status, reason=phrase, headers=fields)


async def send_reply(request: web.BaseRequest, reply: web.Response, body: bytes, seconds: float) -> web.StreamResponse:
    """Send a large reply, and return when the caller has taken nearly all of it. Raises ConnectionError."""
    # A Response would join its head and its body, and so hold the body twice.
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=reply.headers)
    response.headers.update([SERVER])
    response.content_length = len(body)
    if reply.keep_alive is False:
        response.force_close()
    async with reading_deadline(request, seconds):
        await response.prepare(request)
        if request.method != "HEAD":
            await response.write(body)
    return response


@asynccontextmanager
async def reading_deadline(request: web.BaseRequest, seconds: float) -> AsyncIterator[None]:
    """Hang up on a caller that takes longer than this to read a reply."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionAbortedError from None


def reply_headers(exchange: Exchange) -> Iterable[tuple[str, str]]:
    headers, call = exchange.reply_headers, exchange.call
    if exchange.dropped and exchange.route:
        headers = [*headers, (DROPPED_HEADER, dropped_names(exchange.dropped))]
    # A shared cache does not know that our key header makes an answer private.
    if (call.verb == "GET" and call.operation is not SUBSCRIBE) or call.operation is EXTENDED_CARD:
        headers = [*headers, ("Cache-Control", "no-store")]
    return headers


def dropped_names(names: Iterable[str]) -> str:
    """They come from callers and agents, so each is bounded and percent-encoded."""
    listed = list(names)
    shown = [quote(name[:80], safe=":", errors="replace") for name in listed[:_MAX_DROPPED_NAMES]]
    return ", ".join(shown) + (", ..." if len(listed) > len(shown) else "")
