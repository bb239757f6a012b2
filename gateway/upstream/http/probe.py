"""What an HTTP answer to the probe says about the endpoint."""

from contextlib import suppress

from gateway.net.response import Response
from gateway.protocol import quirks
from gateway.protocol.bindings.http import HttpDialect
from gateway.protocol.dialects import REST_03
from gateway.protocol.errors import KEPT_STATUSES, AgentError, Code, Malformed, NotA2A
from gateway.protocol.jsontext import InvalidJson, JsonLimits, loads
from gateway.protocol.operations import GET
from gateway.protocol.schemas import CodecContext
from gateway.protocol.urls import shown
from gateway.upstream.base import ProbeReply


def judge(dialect: HttpDialect, response: Response, limits: JsonLimits) -> ProbeReply:
    status, body = response.status, response.take()
    try:
        result = dialect.decode_answer(GET, status, body, limits, names_task=True)
        if result is None and dialect.binding == "jsonrpc":
            return ProbeReply(None, "a null result, which leaves it open", status)
        dialect.schema_of(result).read("Task", result, CodecContext(None, {}))
    except AgentError as error:
        if error.code == Code.TASK_NOT_FOUND:
            encoding = _bytes_encoding(body, response.media_type, limits) if dialect is REST_03 else None
            return ProbeReply(True, "task not found, as an A2A server answers", status, bytes_encoding=encoding)
        if quirks.refuses_version(error, may_be_02=True):
            return ProbeReply(False, f"refused with error {error.code}", status)
        return ProbeReply(None, f"{status} with error {error.code}, which leaves it open", status)
    except (NotA2A, Malformed, InvalidJson):
        if status in KEPT_STATUSES or status >= 500:
            return ProbeReply(None, f"{status}, which leaves it open", status)
        if 300 <= status < 400 and (location := response.header(b"location")):
            return ProbeReply(False, f"{status} to {shown(location)}, and calls follow no redirect", status)
        return ProbeReply(False, f"{status} {response.media_type}".strip() + ", which is not A2A", status)
    return ProbeReply(True, "a task, as an A2A server answers", status)


def _bytes_encoding(body: bytes, media_type: str, limits: JsonLimits) -> quirks.BytesEncoding | None:
    with suppress(InvalidJson):
        return quirks.bytes_encoding(loads(body, limits), media_type)
    return None
