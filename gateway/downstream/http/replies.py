"""The status, headers and body of replies."""

from typing import Any

from aiohttp import web

from gateway.core.callers import KEY_HEADER
from gateway.protocol.bindings.http import A2A_JSON, JSON, Envelope, Reply
from gateway.protocol.bindings.rest_errors import error_status
from gateway.protocol.clients import ClientTraits, client_traits
from gateway.protocol.dialects import REST_10
from gateway.protocol.errors import REASON_HEADER, AgentError, CallError, GatewayError, Headers, Reason
from gateway.protocol.jsontext import dumps

SERVER = ("Server", "a2a-gateway")  # aiohttp's own would give away versions


def json_reply(value: Any, status: int = 200) -> web.Response:
    headers = {"Content-Type": JSON, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(body=dumps(value), status=status, headers=headers)


def error_reply(
    error: CallError, envelope: Envelope | None = None, headers: Headers = (), request: web.BaseRequest | None = None
) -> web.Response:
    """Outside a call there is no envelope, and the error takes the form of HTTP+JSON 1.0."""
    status, content_type, body = _encoded(error, envelope or Envelope(REST_10), request)
    fields, phrase = [("Content-Type", content_type), SERVER, *headers], None
    if isinstance(error, GatewayError):
        fields.append((REASON_HEADER, error.reason.value))
        if error.retry_after:
            fields.append(("Retry-After", str(error.retry_after)))
        if error.reason is Reason.UNAUTHENTICATED:
            fields.append(("WWW-Authenticate", KEY_HEADER))
        if status != 200:
            phrase = error.reason.value  # SDKs show only the status line of a failed card fetch
    return web.Response(body=body, status=status, reason=phrase, headers=fields)


def traits_of(request: web.BaseRequest) -> ClientTraits:
    return client_traits(request.headers.get("User-Agent", ""))


def _encoded(error: CallError, envelope: Envelope, request: web.BaseRequest | None) -> Reply:
    if isinstance(error, AgentError) and error.offer is not None:
        return Reply(error.status, JSON, dumps(error.offer))
    dialect, call_id, streams = envelope.dialect, envelope.id, envelope.operation.streams
    if request is None:
        return dialect.encode_error(error, call_id, streams)
    if envelope.at_rest_path:
        # Agno's client, which posts JSON-RPC there, notices an error only by its status.
        return dialect.encode_error(error, call_id)._replace(status=error_status(error, dialect.is_03))
    reply = dialect.encode_error(error, call_id, streams, traits_of(request))
    asked_for = (request.headers.get(name, "").lower() for name in ("Accept", "Content-Type"))
    return reply._replace(content_type=A2A_JSON) if dialect is REST_10 and A2A_JSON in ",".join(asked_for) else reply
