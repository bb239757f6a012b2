"""Errors over HTTP+JSON. Version 1.0 defines one form for them and 0.3 none, so agents use many."""

import re
from typing import Any

from gateway.protocol import quirks
from gateway.protocol.bindings.dialect import error_data_03, error_details, known_code
from gateway.protocol.clients import ClientTraits
from gateway.protocol.errors import CODES, UNTYPED_CODE, AgentError, CallError, Code, NotA2A, explanation
from gateway.protocol.operations import CANCEL, EXTENDED_CARD, PUSH_DELETE, PUSH_GET, PUSH_LIST, PUSH_SET, Operation
from gateway.protocol.schemas import Json

NO_SUCH_ROUTE = frozenset({404, 405, 410})

_RPC_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_RESULT_KEYS = ("task", "message", "statusUpdate", "artifactUpdate", "status", "artifact", "result")
_MAX_NAME_LENGTH = 256


def _bare_name(name: str) -> str:
    """The same for io.a2a.spec.TaskNotFoundError, TASK_NOT_FOUND and a URL that ends in /task-not-found."""
    return re.sub(r"[^a-z]", "", re.split(r"[./#:]", name.rstrip("./"))[-1].lower()).removesuffix("error")


_CODE_BY_NAME = {_bare_name(name): code for code in Code for name in (code.name, code.class_name)}


def code_by_name(name: str) -> Code | None:
    return _CODE_BY_NAME.get(_bare_name(name)) if len(name) <= _MAX_NAME_LENGTH else None


def is_error(document: Any, is_03: bool) -> bool:
    """Whether a body holds an error although its status is that of a success, as it must within a stream."""
    if type(document) is not dict:
        return False
    has_message = type(document.get("message")) is str and (is_03 or "code" in document)
    is_problem = type(status := document.get("status")) is int and status >= 400
    if not (document.get("error") or has_message or is_problem):
        return False
    return not any(type(document.get(key)) is dict for key in _RESULT_KEYS)


def read_error(document: Any, is_03: bool, operation: Operation, status: int, names_task: bool) -> Exception:
    """The AgentError that a body holds, or else NotA2A."""
    if type(document) is not dict:
        return NotA2A("no body" if document is None else "JSON that is no A2A error", document)
    nested = type(document.get("error")) is dict
    described = document["error"] if nested else document
    data = described.get("details", described.get("data"))
    code = _stated_code(described, data)
    is_own_form = nested and "jsonrpc" not in document and not is_03 and (code is None or code is known_code(data))
    if code is None and (status < 300 or type(described.get("message")) is str):
        if is_03 and not nested:
            code = _implied_code(operation, status, names_task)
        if code is None and status not in NO_SUCH_ROUTE and (nested or status < 500):
            code = {400: Code.INVALID_PARAMS, 500: Code.INTERNAL_ERROR}.get(status, UNTYPED_CODE)
    if code is None:
        return NotA2A("JSON that is no A2A error", document)
    error = AgentError(code, explanation(described), data or None, status)
    error.verbatim = document if is_own_form else None
    return error


def _stated_code(described: Json, details: Any) -> int | None:
    code = described.get("code")
    if type(code) is int and code < 0:
        return code
    names = (name for name in map(described.get, ("type", "error")) if type(name) is str)
    return known_code(details) or next(filter(None, map(code_by_name, names)), None)


def _implied_code(operation: Operation, status: int, names_task: bool) -> Code | None:
    if status == 404 and operation is EXTENDED_CARD:
        return Code.EXTENDED_AGENT_CARD_NOT_CONFIGURED
    if status == 404 and names_task:
        return Code.TASK_NOT_FOUND
    if status == 409 and operation is CANCEL:
        return Code.TASK_NOT_CANCELABLE
    if status == 501 and operation in (PUSH_SET, PUSH_GET, PUSH_LIST, PUSH_DELETE):
        return Code.PUSH_NOTIFICATION_NOT_SUPPORTED
    return quirks.CODE_BY_STATUS_03.get(status)


def error_status(error: CallError, is_03: bool) -> int:
    if code := CODES.get(error.code):
        return error.status or (code.status03 if is_03 else code.status)
    return quirks.STATUS_BY_CODE.get(error.code) or error.status or 500


def rpc_status(error: CallError, http_status: int) -> str:
    """The name of the error's gRPC status, which HTTP+JSON 1.0 gives too."""
    code = CODES.get(error.code)
    return code.rpc_status if code and not error.status else _RPC_STATUSES.get(http_status, "INTERNAL")


def write_error(error: CallError, is_03: bool, client: ClientTraits) -> tuple[int, Json]:
    """The status and the body."""
    code, status = CODES.get(error.code), error_status(error, is_03)
    if isinstance(error, AgentError) and error.verbatim is not None:
        return error.received_status if error.received_status >= 400 else status, error.verbatim
    if not is_03 or client.rest03_errors == "google":
        name = rpc_status(error, status)
        described = {"code": status, "status": name, "message": error.message, "details": error_details(error)}
        return status, {"error": described}
    # The JS SDK types an error by `code`, and the Python SDK 1.x by `type`.
    body = {"code": int(error.code), "message": error.message, "type": code and code.class_name}
    if client.rest03_errors == "class":
        body["error"] = quirks.JAVA_ERROR_PACKAGE + (code or Code.INTERNAL_ERROR).class_name
    return status, {key: value for key, value in (body | {"data": error_data_03(error)}).items() if value is not None}
