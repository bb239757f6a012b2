"""Reads a request's body, within the limits of size, time and memory."""

import asyncio

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from gateway.protocol.errors import Code, invalid_request, too_large
from gateway.runtime.budget import Lease


def whole_body(request: web.BaseRequest, lease: Lease, max_bytes: int) -> bytes | None:
    """The body, if it arrived with its head, as most do. Otherwise `read_body` has to wait for it."""
    content = request.content
    if not content.is_eof() or content.total_bytes > max_bytes or content.exception():
        return None
    lease.reserve(content.total_bytes)
    return content.read_nowait()


async def read_body(
    request: web.BaseRequest, lease: Lease, max_bytes: int, timeout_seconds: float, setting: str = "max_body_bytes"
) -> bytes:
    if (request.content_length or 0) > max_bytes and "Content-Encoding" not in request.headers:
        raise too_large(max_bytes, setting)
    if (
        request.headers.get("Expect", "").lower() == "100-continue"
        and request.transport
        and not request.content.is_eof()
    ):
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks, size = [], 0
    try:
        async with asyncio.timeout(timeout_seconds):
            while size <= max_bytes and (chunk := await request.content.readany()):
                size += len(chunk)
                lease.reserve(len(chunk))
                chunks.append(chunk)
        if size > max_bytes:
            raise too_large(max_bytes, setting)
        return b"".join(chunks)
    except TimeoutError:
        hint = "Send it faster, or raise limits.caller_timeout_seconds."
        error = invalid_request(Code.INVALID_REQUEST, f"The body did not arrive in {timeout_seconds:g} s.", hint)
        error.status, error.keeps_status = 408, True
        raise error from None
    except (web.RequestPayloadError, HttpProcessingError) as cause:
        raise invalid_request(Code.PARSE_ERROR, "The body's chunks or its compression are broken.") from cause
    finally:
        chunks.clear()  # an error's traceback would hold them
