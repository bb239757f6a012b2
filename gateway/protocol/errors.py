"""The errors that a call can end with: those that A2A defines, and the gateway's own."""

from collections.abc import Sequence
from enum import Enum, IntEnum, StrEnum, auto
from typing import Any, Self

from gateway.protocol.jsontext import Position
from gateway.protocol.text import printable

Headers = Sequence[tuple[str, str]]

ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo"
BAD_REQUEST = "type.googleapis.com/google.rpc.BadRequest"
REASON_HEADER = "A2A-Gateway-Error"


class Code(IntEnum):
    """A JSON-RPC error code, with its forms in HTTP+JSON.

    Version 1.0 uses `status`, `rpc_status`, and the member's name as the `reason`. Version 0.3 uses `status03` and
    `class_name`.
    """

    status: int
    rpc_status: str
    status03: int
    class_name: str

    def __new__(cls, code: int, status: int = 0, rpc_status: str = "", status03: int = 0, class_name: str = "") -> Self:
        member = int.__new__(cls, code)
        member._value_ = code
        member.status, member.rpc_status, member.status03, member.class_name = status, rpc_status, status03, class_name
        return member

    TASK_NOT_FOUND = -32001, 404, "NOT_FOUND", 404, "TaskNotFoundError"
    TASK_NOT_CANCELABLE = -32002, 400, "FAILED_PRECONDITION", 409, "TaskNotCancelableError"
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003, 400, "FAILED_PRECONDITION", 501, "PushNotificationNotSupportedError"
    UNSUPPORTED_OPERATION = -32004, 400, "FAILED_PRECONDITION", 501, "UnsupportedOperationError"
    CONTENT_TYPE_NOT_SUPPORTED = -32005, 400, "INVALID_ARGUMENT", 415, "ContentTypeNotSupportedError"
    INVALID_AGENT_RESPONSE = -32006, 500, "INTERNAL", 502, "InvalidAgentResponseError"
    EXTENDED_AGENT_CARD_NOT_CONFIGURED = (
        -32007, 400, "FAILED_PRECONDITION", 404, "AuthenticatedExtendedCardNotConfiguredError"
    )  # fmt: skip
    EXTENSION_SUPPORT_REQUIRED = -32008, 400, "FAILED_PRECONDITION", 400, "ExtensionSupportRequiredError"
    VERSION_NOT_SUPPORTED = -32009, 400, "FAILED_PRECONDITION", 400, "VersionNotSupportedError"
    INVALID_REQUEST = -32600, 400, "INVALID_ARGUMENT", 400, "InvalidRequestError"
    METHOD_NOT_FOUND = -32601, 404, "NOT_FOUND", 404, "MethodNotFoundError"
    INVALID_PARAMS = -32602, 400, "INVALID_ARGUMENT", 422, "InvalidParamsError"
    INTERNAL_ERROR = -32603, 500, "INTERNAL", 500, "InternalError"
    PARSE_ERROR = -32700, 400, "INVALID_ARGUMENT", 400, "JSONParseError"


CODES: dict[int, Code] = {code.value: code for code in Code}
MISS_CODE = -32050
FAILED_CALL_CODE = -32051
# JSON-RPC's "server error": an agent refused at the HTTP level, or named an error that A2A does not define.
UNTYPED_CODE = -32000

# When an agent answers with one of these statuses, callers of every binding get it too, because they act on it.
KEPT_STATUSES = frozenset({401, 402, 403, 413, 429, 503})
# The same goes for a conflict, unless it only stands for one of A2A's own errors.
CONFLICT = 409

MAX_WORDS_BYTES = 8000
"""How much is read of an error that is plain text."""


class Stage(Enum):
    """The stage at which a request failed: admission, decoding, resolving the agent, or calling it."""

    ADMISSION = auto()
    REQUEST = auto()
    MISS = auto()
    CALL = auto()


class Reason(StrEnum):
    """Why the gateway failed a request. The same value appears in the reply, the log and the metrics."""

    status: int
    stage: Stage

    def __new__(cls, name: str, status: int = 0, stage: Stage = Stage.CALL) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        member.status, member.stage = status, stage
        return member

    INVALID_ADDRESS = "invalid_address", 400, Stage.MISS
    BLOCKED = "blocked", 403, Stage.MISS
    DNS_FAILED = "dns_failed", 502, Stage.MISS
    CONNECT_FAILED = "connect_failed", 502, Stage.MISS
    TLS_FAILED = "tls_failed", 502, Stage.MISS
    CARD_TIMEOUT = "card_timeout", 504, Stage.MISS
    CARD_NOT_FOUND = "card_not_found", 502, Stage.MISS
    CARD_DENIED = "card_denied", 502, Stage.MISS
    CARD_UNAVAILABLE = "card_unavailable", 502, Stage.MISS
    CARD_TOO_LARGE = "card_too_large", 502, Stage.MISS
    CARD_INVALID = "card_invalid", 502, Stage.MISS
    SIGNATURE_INVALID = "signature_invalid", 502, Stage.MISS
    NO_ENDPOINT = "no_endpoint", 502, Stage.MISS
    INVALID_ENDPOINT = "invalid_endpoint", 502, Stage.MISS
    ENDPOINT_NOT_A2A = "endpoint_not_a2a", 502, Stage.MISS
    UNSUPPORTED_BINDING = "unsupported_binding", 502, Stage.MISS
    UNSUPPORTED_VERSION = "unsupported_version", 502, Stage.MISS

    AGENT_UNREACHABLE = "agent_unreachable", 502, Stage.CALL
    AGENT_TIMEOUT = "agent_timeout", 504, Stage.CALL
    AGENT_INVALID_RESPONSE = "agent_invalid_response", 502, Stage.CALL
    STREAM_INTERRUPTED = "stream_interrupted", 502, Stage.CALL
    CREDENTIALS_WITHHELD = "credentials_withheld", 403, Stage.CALL
    CREDENTIALS_FAILED = "credentials_failed", 502, Stage.CALL
    CALLER_DISCONNECTED = "caller_disconnected", 408, Stage.CALL
    INTERNAL_ERROR = "internal_error", 500, Stage.CALL

    UNAUTHENTICATED = "unauthenticated", 401, Stage.ADMISSION
    FORBIDDEN = "forbidden", 403, Stage.ADMISSION
    TOO_LARGE = "too_large", 413, Stage.ADMISSION
    RATE_LIMITED = "rate_limited", 429, Stage.ADMISSION
    OVERLOADED = "overloaded", 503, Stage.ADMISSION
    LOOP_DETECTED = "loop_detected", 508, Stage.ADMISSION

    # These two are sent as one of the protocol's own errors, whose code decides the status.
    INVALID_REQUEST = "invalid_request", 0, Stage.REQUEST
    UNSUPPORTED_OPERATION = "unsupported_operation", 0, Stage.REQUEST


class CardDefect(Enum):
    """Why a document was refused as `card_invalid`."""

    EMPTY = auto()
    HTML = auto()
    INVALID_JSON = auto()
    NOT_AN_OBJECT = auto()
    NOT_A_CARD = auto()
    NO_NAME = auto()


class CallError(Exception):
    """An error for the caller, in a form that every binding can write."""

    code: int
    message: str
    data: Any = None
    status: int = 0
    """The HTTP status, where the code does not decide it."""
    headers: Headers = ()
    """The agent's headers that the caller gets with this error."""
    keeps_status: bool = False
    """Whether JSON-RPC callers get that status too, in place of 200."""

    def __str__(self) -> str:
        return self.message


class AgentError(CallError):
    """An error that the agent returned."""

    verbatim: Any = None
    """The error object as it came. A caller of the agent's own dialect gets it unchanged."""
    offer: Any = None
    """The JSON body of a 402, which tells how to pay. Callers of every dialect get it unchanged."""
    grpc_status = ""
    """The status of a gRPC agent's error that has no type in A2A. A gRPC caller gets the same."""

    def __init__(self, code: int, message: str, data: Any = None, status: int = 200) -> None:
        self.code, self.message, self.data, self.received_status = code, message, data, status
        self.keeps_status = status in KEPT_STATUSES or (status == CONFLICT and code not in CODES)
        if self.keeps_status or (code not in CODES and status >= 400):
            self.status = status


class GatewayError(CallError):
    """A failure that the gateway reports itself.

    `detail` says what was tried and what came back, and `hint` says what to change. Both are for people. Code that
    needs a fact reads it from one of the other fields, so that a message can be reworded freely.
    """

    def __init__(
        self,
        reason: Reason,
        detail: str,
        hint: str = "",
        *,
        url: str = "",
        code: Code | None = None,
        field: str = "",
        retry_after: int = 0,
        transient: bool = False,
        kind: CardDefect | None = None,
        position: Position | None = None,
        problem: str = "",
    ) -> None:
        self.reason, self.field = reason, field
        self.url = url
        """The URL or file concerned. It is shown to callers, so it must hold no secret."""
        self.kind = kind
        self.position = position
        """Where a JSON document has a syntax error."""
        self.problem = printable(problem)
        """What is wrong with a card or an address, as a predicate ("is empty") for use in other sentences."""
        self.detail, self.hint = printable(detail), printable(hint)
        self.retry_after = retry_after
        self.transient = transient
        """Whether the same request may well succeed later."""
        self.message = f"{reason}: {self.detail} Hint: {self.hint}" if hint else f"{reason}: {self.detail}"
        self.public_message = self.message
        """The text for the log and for other callers. Unlike `message`, it never has the agent's words added."""
        self.code = code or (MISS_CODE if reason.stage is Stage.MISS else FAILED_CALL_CODE)
        self.status, self.keeps_status = reason.status, reason.stage is Stage.ADMISSION
        facts = {name: fact for name, fact in (("url", url), ("detail", self.detail), ("hint", self.hint)) if fact}
        self.data = [{"@type": ERROR_INFO, "reason": reason.upper(), "domain": "a2a-gateway", "metadata": facts}]
        if field:
            violation = {"field": printable(field), "description": self.detail}
            self.data.append({"@type": BAD_REQUEST, "fieldViolations": [violation]})

    def without_traceback(self) -> "GatewayError":
        """Return a copy with no traceback. A stored traceback would keep its frames, and the request, in memory."""
        copy = GatewayError.__new__(GatewayError)
        copy.__dict__.update(self.__dict__)
        return copy


def reason_of(error: CallError) -> Reason | None:
    """None for an agent's own error."""
    return error.reason if isinstance(error, GatewayError) else None


def invalid_request(code: Code, detail: str, hint: str = "", *, field: str = "") -> GatewayError:
    return GatewayError(Reason.INVALID_REQUEST, detail, hint, code=code, field=field)


def too_large(max_bytes: int, setting: str = "max_body_bytes") -> GatewayError:
    hint = f"Send less, or raise limits.{setting}."
    return GatewayError(Reason.TOO_LARGE, f"The request is larger than {max_bytes} bytes.", hint)


def unsupported(detail: str, hint: str = "", code: Code = Code.UNSUPPORTED_OPERATION) -> GatewayError:
    return GatewayError(Reason.UNSUPPORTED_OPERATION, detail, hint, code=code)


class Malformed(Exception):
    """A payload breaks its schema. Code that knows who sent it converts this into an error that blames the sender."""

    def __init__(self, problem: str, *path: str | int) -> None:
        self.problem, self.path = problem, list(path)

    @property
    def field(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path).lstrip(".")

    def __str__(self) -> str:
        return f"{self.field or 'the payload'} {self.problem}"


class WrongType(Malformed):
    """A value has a different JSON type than its field requires."""


class OverLimit(Malformed):
    """A value is beyond one of the gateway's limits, which also hold between peers that need no translation."""


class NotA2A(Exception):
    """An HTTP answer holds neither a result nor an error of A2A. The message says what it holds instead."""

    def __init__(self, found: str, document: Any = None) -> None:
        super().__init__(found)
        self.document = document
        self.said = explanation(document)


def explanation(document: Any) -> str:
    """The words in an error's body: plain text, problem details, or a field that web frameworks commonly use."""
    if type(document) is not dict:
        return document if type(document) is str else ""
    fields = (document.get(key) for key in ("message", "detail", "error_description", "title", "error"))
    return next((field for field in fields if field and type(field) is str), "") or explanation(document.get("error"))
