"""The status, headers and body of replies."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from aiohttp import web

from gateway.core.callers import KEY_HEADER
from gateway.protocol.bindings.dialect import JSON, Envelope
from gateway.protocol.dialects import REST_10
from gateway.protocol.errors import REASON_HEADER, CallError, GatewayError, Headers, Reason
from gateway.protocol.jsontext import dumps

DROPPED_HEADER = "A2A-Gateway-Dropped"
SERVER = ("Server", "a2a-gateway")  # aiohttp's own would give away versions
_MAX_DROPPED_NAMES = 32


def json_reply(value: Any, status: int = 200) -> web.Response:
    headers = {"Content-Type": JSON, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(body=dumps(value), status=status, headers=headers)


def error_reply(error: CallError, envelope: Envelope | None = None, headers: Headers = ()) -> web.Response:
    """Outside a call there is no envelope, and the error takes the form of HTTP+JSON 1.0."""
    dialect, call_id, operation, _ = envelope or Envelope(REST_10)
    status, content_type, body = dialect.encode_error(error, call_id, operation.streams)
    fields, phrase = [("Content-Type", content_type if envelope else JSON), SERVER, *headers], None
    if isinstance(error, GatewayError):
        fields.append((REASON_HEADER, error.reason.value))
        if error.retry_after:
            fields.append(("Retry-After", str(error.retry_after)))
        if error.reason is Reason.UNAUTHENTICATED:
            fields.append(("WWW-Authenticate", KEY_HEADER))
        if status != 200:
            phrase = error.reason.value  # SDKs show only the status line of a failed card fetch
    return web.Response(body=body, status=status, reason=phrase, headers=fields)


def dropped_names(names: Iterable[str]) -> str:
    """The names come from callers and agents, so each is bounded and percent-encoded."""
    listed = list(names)
    shown = [quote(name[:80], safe=":", errors="replace") for name in listed[:_MAX_DROPPED_NAMES]]
    return ", ".join(shown) + (", ..." if len(listed) > len(shown) else "")
