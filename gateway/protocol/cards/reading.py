"""Telling a card from other documents, and reading its fields without ever failing on one."""

import re
from codecs import BOM_UTF8
from typing import Any

from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.jsontext import InvalidJson, JsonLimits, JsonTooLarge, dumps, loads
from gateway.protocol.schemas import Json
from gateway.protocol.text import quoted, snake_case

CARD_PATH = "/.well-known/agent-card.json"
LEGACY_CARD_PATH = "/.well-known/agent.json"
CARD_PATHS = (CARD_PATH, LEGACY_CARD_PATH)

_WHAT_A_CARD_IS = 'A card is a JSON object with a "name" and one of "skills", "supportedInterfaces", "protocolVersion".'


def field(holder: Any, name: str) -> Any:
    """A standard field in either spelling, or None."""
    if type(holder) is not dict:
        return None
    value = holder.get(name)
    return holder.get(snake_case(name)) if value is None else value


def text(holder: Any, name: str) -> str:
    value = field(holder, name)
    if type(value) is str:
        return value.strip()
    # What is left is a number, of whichever type keeps it exactly.
    return "" if value is None or type(value) in (bool, list, dict) else dumps(value).decode()


def items(holder: Any, name: str) -> list[Any]:
    value = field(holder, name)
    return value if type(value) is list else []


def texts(holder: Any, name: str) -> list[str]:
    """A list of strings, for which people also write one string."""
    value = field(holder, name)
    return [value] if type(value) is str else [item for item in items(holder, name) if type(item) is str]


def bare(name: str) -> str:
    """A name without case and punctuation, for names that people spell in many ways."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def flag(holder: Any, name: str) -> bool | None:
    value = field(holder, name)
    return {"true": True, "false": False}.get(str(value).strip().lower()) if type(value) in (bool, str) else None


def parse_object(body: bytes, where: str, limits: JsonLimits) -> Json:
    """The JSON object that `where` holds, be it a card or not."""
    try:
        document = loads(body, limits)
    except JsonTooLarge as error:
        raise GatewayError(Reason.CARD_TOO_LARGE, f"{where} {error}.", "Make the card smaller.", url=where) from error
    except InvalidJson as error:
        start = body.removeprefix(BOM_UTF8).lstrip()[:1]
        if start == b"<":
            hint = "Serve the card there as JSON; many sites answer every unknown path with their home page."
            raise GatewayError(Reason.CARD_INVALID, f"{where} is HTML, not a card.", hint, url=where) from error
        problem = error if start else "is empty"
        raise GatewayError(Reason.CARD_INVALID, f"{where} {problem}.", "Mend the JSON.", url=where) from error
    if type(document) is not dict:
        raise GatewayError(Reason.CARD_INVALID, f"{where} is JSON, but no object.", _WHAT_A_CARD_IS, url=where)
    return document


def require_card(document: Json, where: str) -> Json:
    marks = ("defaultInputModes", "protocolVersion", "supportedInterfaces")
    marked = type(field(document, "skills")) is list or any(field(document, mark) is not None for mark in marks)
    if marked and text(document, "name"):
        return document
    if marked:
        problem = 'has no "name"'
    else:
        keys = ", ".join(quoted(key, 30) for key in list(document)[:8])
        problem = f"is not an A2A card: its keys are {keys}" if keys else "is an empty object, not a card"
    raise GatewayError(Reason.CARD_INVALID, f"{where} {problem}.", _WHAT_A_CARD_IS, url=where)


def parse_card(body: bytes, where: str, limits: JsonLimits) -> Json:
    return require_card(parse_object(body, where, limits), where)


def card_too_large(where: str, max_bytes: int) -> GatewayError:
    hint = "Make the card smaller, or raise limits.max_card_bytes."
    return GatewayError(Reason.CARD_TOO_LARGE, f"{where} is larger than {max_bytes} bytes.", hint, url=where)
