"""Writes large replies. A reply counts against the memory budget for as long as its caller takes to read it."""

import asyncio
from collections.abc import Awaitable

from aiohttp import web

from gateway.core.callers import Caller
from gateway.core.gateway import Gateway
from gateway.downstream.http.replies import SERVER
from gateway.runtime.budget import Lease

WRITE_BUFFER_BYTES = 1 << 16
"""A connection takes this much without making its writer wait."""


async def until_read(request: web.BaseRequest, written: Awaitable[None], seconds: float) -> None:
    """Wait for a write, and hang up on a caller that takes longer than this to read it. Raises ConnectionError."""
    try:
        async with asyncio.timeout(seconds):
            await written
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionAbortedError from None


def body_size(reply: web.Response) -> int:
    return reply.content_length or 0


def streamed(reply: web.Response) -> web.StreamResponse:
    """A response with the head of `reply`. A Response would join its head and its body, and so hold the body twice."""
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=reply.headers)
    response.headers.update([SERVER])
    response.content_length = body_size(reply)
    if reply.keep_alive is False:
        response.force_close()
    return response


async def send_body(request: web.BaseRequest, response: web.StreamResponse, reply: web.Response) -> None:
    await response.prepare(request)
    if isinstance(reply.body, bytes) and request.method != "HEAD":
        await response.write(reply.body)


async def within_budget(
    gateway: Gateway, request: web.BaseRequest, caller: Caller, reply: web.Response
) -> web.StreamResponse:
    """Send a reply whose size an agent decides, such as a card. Raises `overloaded` if there is no room for it."""
    if body_size(reply) <= WRITE_BUFFER_BYTES:
        return reply
    with Lease(gateway.budget, caller.name) as lease:
        lease.reserve(body_size(reply))
        response, seconds = streamed(reply), gateway.setup.settings.limits.call_timeout_seconds
        await until_read(request, send_body(request, response, reply), seconds)
        return response
