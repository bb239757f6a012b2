"""Codecs for the values that are not objects."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from string import ascii_letters, digits
from typing import Any

from gateway.protocol.errors import Malformed, OverLimit, WrongType
from gateway.protocol.jsontext import dumps
from gateway.protocol.schemas.context import CodecContext

Convert = Callable[[Any, CodecContext], Any]

MAX_ID_LENGTH = 4096


@dataclass(frozen=True, slots=True)
class Codec:
    """`read` gives the canonical value or raises Malformed. `write` is absent where the wire form is canonical."""

    read: Convert
    write: Convert | None = None
    plain: type | None = None
    """A value of this type needs no reading."""


def _only(kind: type, wanted: str) -> Codec:
    def read(value: Any, context: CodecContext) -> Any:
        if type(value) is not kind:
            raise WrongType(f"must be {wanted}")
        return value

    return Codec(read, plain=kind)


TEXT = _only(str, "a string")
STRUCT = _only(dict, "an object")
ANY = Codec(lambda value, context: value, plain=dict)


def _read_flag(value: Any, context: CodecContext) -> bool:
    if type(value) is bool:
        return value
    if type(value) is str and value.lower() in ("true", "false"):
        return value.lower() == "true"
    raise WrongType("must be true or false")


def _read_count(value: Any, context: CodecContext) -> int:
    # Proto JSON also writes an int32 as "5" or 5.0, and a query string has only text.
    match = re.fullmatch(rb'"?(\d{1,10})(?:\.0+)?"?', dumps(value))
    if not match or int(match[1]) >= 2**31:
        raise Malformed("must be a whole number from 0 to 2147483647")
    return int(match[1])


def _read_id(value: Any, context: CodecContext) -> str:
    if type(value) is not str:
        raise Malformed("must be a string")
    if value in (".", "..") and context.strict:
        raise Malformed('cannot be "." or ".."')
    if len(value) > MAX_ID_LENGTH and context.strict:
        raise OverLimit(f"is longer than {MAX_ID_LENGTH} characters")
    return value


_URL_SAFE = str.maketrans("-_", "+/", "\r\n")
_BASE64_ALPHABET = (ascii_letters + digits + "+/").encode()
_CHECKED_CHARACTERS = 1 << 16


def _read_base64(value: Any, context: CodecContext) -> str:
    """Readers take URL-safe, wrapped and unpadded base64; the standard form is written."""
    if type(value) is not str or not value.isascii():
        raise Malformed("must be a base64 string")
    text: str = value
    # Megabytes that need no change are left for their receiver to check.
    if len(text) > _CHECKED_CHARACTERS and not (len(text) % 4 or any(mark in text for mark in "-_\n :")):
        return text
    bare = text.translate(_URL_SAFE).rstrip("=")
    if len(bare) % 4 != 1 and not bare.encode().translate(None, _BASE64_ALPHABET):
        return bare + "=" * (-len(bare) % 4)
    if context.strict:
        raise Malformed("must be a base64 string")
    return text


FLAG = Codec(_read_flag, plain=bool)
COUNT = Codec(_read_count)
ID = Codec(_read_id)
BASE64 = Codec(_read_base64)

_IN_UTC = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|\+00:00)", re.ASCII).fullmatch
is_rfc3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)", re.ASCII).fullmatch
_parse_time = datetime.fromisoformat


def utc_timestamp(text: str) -> str | None:
    """The form that proto JSON asks for, or None when the text names no instant."""
    try:
        if _IN_UTC(text):
            _parse_time(text)  # the pattern lets a thirteenth month through
            return text.replace("+00:00", "Z")
        moment = _parse_time(text.upper())
        if moment.tzinfo is None:
            return None
        seconds = moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds")
    except (ValueError, OverflowError):
        return None
    fraction = re.search(r"[.,](\d{1,9})", text)
    return f"{seconds}.{fraction[1]}Z" if fraction else f"{seconds}Z"


def enum(rows: Sequence[Sequence[str | None]], column: int) -> Codec:
    """Read any dialect's spelling, or the number; write that of `column`."""
    canonical: dict[object, str | None] = {
        spelling: row[0] for number, row in enumerate(rows) for spelling in (*row, number) if spelling is not None
    }
    spelled = {row[0]: row[column] for row in rows if row[column]}
    wanted = "must be one of " + ", ".join(str(row[column]) for row in rows[1:])

    def read(value: Any, context: CodecContext) -> Any:
        if (type(value) is str or type(value) is int) and value in canonical:
            return canonical[value]
        raise Malformed(wanted)

    def write(value: Any, context: CodecContext) -> Any:
        try:
            return spelled[value]
        except KeyError:
            raise Malformed(wanted) from None

    return Codec(read, write if any(row[0] != row[column] for row in rows) else None)


def list_of(item: Codec) -> Codec:
    read_item, write_item = item.read, item.write

    def read(values: Any, context: CodecContext) -> list[Any]:
        if type(values) is not list:
            raise WrongType("must be a list")
        items = []
        try:
            for value in values:
                items.append(read_item(value, context))
        except Malformed as error:
            error.path.insert(0, len(items))
            raise
        return items

    def write(values: list[Any], context: CodecContext) -> list[Any]:
        assert write_item
        for value in values:
            write_item(value, context)  # objects are written in place
        return values

    return Codec(read, write if write_item else None)
