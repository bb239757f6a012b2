"""What the two schemas of 0.3 share."""

from typing import Any

from gateway.protocol.errors import Malformed
from gateway.protocol.quirks import unwrap_data, wrap_data
from gateway.protocol.schemas.context import CodecContext, Json
from gateway.protocol.schemas.objects import check_part
from gateway.protocol.schemas.shape import Variation
from gateway.protocol.schemas.values import FLAG, TEXT, Codec, list_of

SCHEMES = "Authentication.schemes"
NESTED_PUSH = {key: f"pushNotificationConfig.{key}" for key in ("id", "url", "token", "authentication")}

# 0.3 says `blocking` where 1.0 says the opposite.
NOT_BLOCKING = Codec(lambda blocking, context: not FLAG.read(blocking, context), lambda at_once, context: not at_once)


def read_part(part: Json, wire: Json, context: CodecContext) -> None:
    check_part(part, wire, context)
    if "data" in part:
        unwrap_data(part)


def fit_part(part: Json, context: CodecContext) -> str:
    """Leave in a part only what 0.3 can carry, and return its kind."""
    if "raw" in part or "url" in part:
        return "file"
    for key in ("mediaType", "filename"):
        if key in part and part.pop(key):
            context.drop(f"Part.{key}")
    if "text" in part:
        return "text"
    if "data" not in part:
        raise Malformed("holds a part with no content, which 0.3 cannot carry")
    wrap_data(part)
    return "data"


def zero_history_is_all(request: Json, wire: Json, context: CodecContext) -> None:
    """A zero asks a 0.3 agent for all history, and a 1.0 agent for none."""
    if request.get("historyLength") == 0:
        context.keep(request, "historyLength", request.pop("historyLength"))


def with_configuration(request: Json, context: CodecContext) -> None:
    """0.3 agents differ on whether to wait when `blocking` is absent, so it is always written."""
    if "configuration" not in request:
        request["configuration"] = {}


def listed(key: str, value: Any) -> Any:
    """Read a bare array as the object that holds it."""
    return {key: value} if type(value) is list else value


def _first_scheme(authentication: Json, wire: Json, context: CodecContext) -> None:
    if schemes := authentication.pop("scheme", None):
        authentication["scheme"] = schemes[0]
        if len(schemes) > 1:
            context.keep(authentication, "schemes", schemes, SCHEMES)


AUTHENTICATION = Variation(
    names={"scheme": "schemes"},
    types={"scheme": Codec(list_of(TEXT).read, lambda scheme, context: [scheme] if scheme else [])},
    defaults={"scheme": ""},
    after_read=_first_scheme,
)


def drop_empty_authentication(config: Json, wire: Json, context: CodecContext) -> None:
    """Clients of 0.3 write `{"schemes": []}` for no authentication, and agents of 1.0 refuse one with no scheme."""
    if "authentication" in config and not any(config["authentication"].values()):
        del config["authentication"]
