"""Tells a card from other documents, and reads its fields leniently: a value of the wrong type never raises."""

import re
from codecs import BOM_UTF8
from typing import Any

from gateway.protocol.errors import CardDefect, GatewayError, Reason
from gateway.protocol.jsontext import InvalidJson, JsonLimits, JsonTooLarge, Position, dumps, loads
from gateway.protocol.schemas import Json
from gateway.protocol.text import quoted, snake_case

CARD_PATH = "/.well-known/agent-card.json"
LEGACY_CARD_PATH = "/.well-known/agent.json"
CARD_PATHS = (CARD_PATH, LEGACY_CARD_PATH)

_WHAT_A_CARD_IS = 'A card is a JSON object with a "name" and one of "skills", "supportedInterfaces", "protocolVersion".'
_FIX_JSON = "Fix the JSON."


def field(holder: Any, name: str) -> Any:
    """Return a standard field, whether it is spelled in camelCase or in snake_case, or None."""
    if type(holder) is not dict:
        return None
    value = holder.get(name)
    return holder.get(snake_case(name)) if value is None else value


def text(holder: Any, name: str) -> str:
    value = field(holder, name)
    if type(value) is str:
        return value.strip()
    # A number is read as its JSON text. It may be an int, a float or an orjson.Fragment.
    return "" if value is None or type(value) in (bool, list, dict) else dumps(value).decode()


def items(holder: Any, name: str) -> list[Any]:
    value = field(holder, name)
    return value if type(value) is list else []


def texts(holder: Any, name: str) -> list[str]:
    """Return a list of strings. A single string counts as a list of one."""
    value = field(holder, name)
    return [value] if type(value) is str else [item for item in items(holder, name) if type(item) is str]


def normalized(name: str) -> str:
    """Remove case and punctuation from a name that people spell in many ways."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def flag(holder: Any, name: str) -> bool | None:
    value = field(holder, name)
    return {"true": True, "false": False}.get(str(value).strip().lower()) if type(value) in (bool, str) else None


def parse_object(body: bytes, where: str, limits: JsonLimits) -> Json:
    """Parse a JSON object, whether it is a card or not. `where` names its source in messages."""
    try:
        document = loads(body, limits)
    except JsonTooLarge as error:
        raise _too_large(where, str(error), "Make the card smaller.") from error
    except InvalidJson as error:
        start = body.removeprefix(BOM_UTF8).lstrip()[:1]
        if start == b"<":
            raise card_is_html(where) from error
        if not start:
            raise _invalid(CardDefect.EMPTY, where, "is empty", _FIX_JSON) from error
        raise _invalid(CardDefect.INVALID_JSON, where, str(error), _FIX_JSON, error.position) from error
    if type(document) is not dict:
        raise _invalid(CardDefect.NOT_AN_OBJECT, where, "is JSON, but no object", _WHAT_A_CARD_IS)
    return document


def require_card(document: Json, where: str) -> Json:
    """Return the document if it has a name and a field that only cards have. Otherwise raise `card_invalid`."""
    marks = ("defaultInputModes", "protocolVersion", "supportedInterfaces")
    if type(field(document, "skills")) is not list and all(field(document, mark) is None for mark in marks):
        keys = ", ".join(quoted(key, 30) for key in list(document)[:8])
        problem = f"is not an A2A card: its keys are {keys}" if keys else "is an empty object, not a card"
        raise _invalid(CardDefect.NOT_A_CARD, where, problem, _WHAT_A_CARD_IS)
    if not text(document, "name"):
        raise _invalid(CardDefect.NO_NAME, where, 'has no "name"', _WHAT_A_CARD_IS)
    return document


def parse_card(body: bytes, where: str, limits: JsonLimits) -> Json:
    return require_card(parse_object(body, where, limits), where)


def card_too_large(where: str, max_bytes: int) -> GatewayError:
    hint = "Make the card smaller, or raise limits.max_card_bytes."
    return _too_large(where, f"is larger than {max_bytes} bytes", hint)


def card_is_html(where: str) -> GatewayError:
    hint = "Serve the card there as JSON; many sites answer every unknown path with their home page."
    return _invalid(CardDefect.HTML, where, "is HTML, not a card", hint)


def _too_large(where: str, problem: str, hint: str) -> GatewayError:
    return GatewayError(Reason.CARD_TOO_LARGE, f"{where} {problem}.", hint, url=where, problem=problem)


def _invalid(kind: CardDefect, where: str, problem: str, hint: str, position: Position | None = None) -> GatewayError:
    detail = f"{where} {problem}."
    return GatewayError(Reason.CARD_INVALID, detail, hint, url=where, kind=kind, position=position, problem=problem)
