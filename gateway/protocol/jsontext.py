"""Reads and writes JSON within limits, and keeps every number and string exactly.

orjson does the work. It rounds long numbers and refuses BOMs and lone surrogates (which JavaScript writes when it
cuts an emoji between two chunks), so the rare document that holds one, or is huge, goes through the standard library.
"""

import json
import re
import sys
from collections.abc import Iterable
from gc import get_referents
from io import BytesIO
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple, NoReturn, Protocol

import orjson


class JsonLimits(Protocol):
    @property
    def max_json_depth(self) -> int: ...
    @property
    def max_json_values(self) -> int: ...


class Position(NamedTuple):
    """A place in a text. Both numbers start at 1."""

    line: int
    column: int


class _NoLimits:
    max_json_depth = max_json_values = sys.maxsize


NO_LIMITS: JsonLimits = _NoLimits()
"""For text that the gateway wrote itself, from a value that was within the limits."""


class InvalidJson(ValueError):
    """A document cannot be read. The message is a predicate about the document, such as "is not JSON: ..."."""

    def __init__(self, problem: str, position: Position | None = None) -> None:
        super().__init__(problem)
        self.position = position


class JsonTooLarge(InvalidJson):
    """A document exceeds a limit, which the message names."""


class _NonJsonConstant(Exception):
    """The document holds NaN or Infinity, which Python's parser accepts but JSON does not."""


_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(NaN|-?Infinity)')
# This table masks numbers for searching: digits and points become 0, and whatever can end a number becomes a comma.
_NUMBER_MASK = bytes.maketrans(b"123456789.E]} \t\r\n", b"0000000000e,,,,,,")
# A double keeps any 15 digits, and exponents down to -307. These masked forms may exceed that.
_BEYOND_A_DOUBLE = (b"0" * 17, b"0" * 16 + b"e", b"0e-000,", b"0e-0000,", b"0e-00000")
_FLOAT = frozenset({float})
_WINDOW_BYTES = 1 << 16
_COPY_OUTPUT_FROM_BYTES = 1 << 18
# To read a document, orjson reserves 12 times its size. To write one, it reserves 8 times each string and 256 bytes for
# each member of a list or object. It crashes if the allocation fails, so larger values go through the standard library.
_MAX_ORJSON_MEMBERS = 1 << 16
_MAX_ORJSON_BYTES = UNKNOWN_SIZE = 8 << 20


def loads(data: bytes, limits: JsonLimits) -> Any:
    if len(data) > 2 * limits.max_json_values:
        _refuse_many_values(data, limits.max_json_values)
    if len(data) < _MAX_ORJSON_BYTES:
        try:
            value = orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
        else:
            if not (_check_depth_and_find_float(value, limits) and _may_be_rounded(data)):
                return value
            del value
    value = _loads_exactly(data, limits)
    _check_depth_and_find_float(value, limits)
    return value


def loads_each(documents: list[bytes], limits: JsonLimits) -> Iterable[Any]:
    """Parse several documents, checking small ones as a batch. An invalid one raises when the iteration reaches it."""
    if sum(map(len, documents)) <= min(2 * limits.max_json_values, _MAX_ORJSON_BYTES):
        try:
            values = list(map(orjson.loads, documents))
            if not (_check_depth_and_find_float(values, limits) and _may_be_rounded(b",".join(documents))):
                return values
        except ValueError:
            pass
    return (loads(document, limits) for document in documents)


def dumps(value: Any, source_bytes: int = UNKNOWN_SIZE) -> bytes:
    """Serialise a value. If `source_bytes`, a bound on the text it was read from, is small, a size check is skipped."""
    if source_bytes < 8 * _MAX_ORJSON_MEMBERS or not _too_large_for_orjson(value):
        try:
            text = orjson.dumps(value)
        except orjson.JSONEncodeError:
            pass
        else:
            # orjson's buffer can be eight times the text. A large body may be held for long, so it is copied out.
            return text if len(text) < _COPY_OUTPUT_FROM_BYTES else bytes(memoryview(text))
    _write(value, out := BytesIO())
    return out.getvalue()


def _may_be_rounded(data: bytes) -> bool:
    masked = data.translate(_NUMBER_MASK) + b","
    return any(mark in masked for mark in _BEYOND_A_DOUBLE)


def _too_large_for_orjson(value: Any) -> bool:
    level: list[Any] = [[value]]
    while containers := [item for item in level if type(item) is dict or type(item) is list]:
        if max(map(len, containers)) > _MAX_ORJSON_MEMBERS:
            return True
        level = get_referents(*containers)
        if max(map(length_hint, chain(level, *containers)), default=0) >= _MAX_ORJSON_BYTES:  # keys count too
            return True
    return False


def _check_depth_and_find_float(value: Any, limits: JsonLimits) -> bool:
    """Raise if the value is too deep. Return whether it holds a float, since only a float can have been rounded."""
    # The garbage collector's referents of a dict or list are its values, so one C call gives a whole level.
    values, level, levels_left = [value], get_referents(value), limits.max_json_depth - 1
    while level:
        values += level
        if not levels_left and any(type(item) in (dict, list) for item in level):
            raise _too_deep(limits)
        level, levels_left = get_referents(*level), levels_left - 1
    return not _FLOAT.isdisjoint(map(type, values))


def _too_deep(limits: JsonLimits) -> JsonTooLarge:
    return JsonTooLarge(f"is nested deeper than {limits.max_json_depth} levels (limits.max_json_depth)")


def _refuse_many_values(data: bytes, limit: int) -> None:
    """Refuse a document with too many values before parsing it: a parsed value takes some 30 times its text."""
    starts = range(0, len(data), _WINDOW_BYTES)
    marks = sum(
        data.count(mark, start, start + _WINDOW_BYTES)
        for start in starts
        for mark in b",[{"
        if data.find(mark, start, start + _WINDOW_BYTES) >= 0  # finding is far quicker, and base64 has none
    )
    if marks < limit:
        return
    if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
        data = data.decode(encoding, "replace").encode()
        starts = range(0, len(data), _WINDOW_BYTES)
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    values, in_string, last = 1, 0, b""
    for start in starts:
        pieces = unescaped[start : start + _WINDOW_BYTES].split(b'"')
        bare = (b"s" * in_string + b"s".join(pieces[in_string::2])).translate(None, b" \t\r\n")
        in_string ^= (len(pieces) - 1) % 2  # an odd number of quotes
        values += sum(map(bare.count, b",[{")) - sum(map((last + bare).count, (b"[]", b"{}")))
        last = bare[-1:] or last
        check_value_count(values - (last in (b"[", b"{")), limit)


def check_value_count(values: int, limit: int) -> None:
    if values > limit:
        raise JsonTooLarge(f"holds more than {limit} JSON values (limits.max_json_values)")


def _loads_exactly(data: bytes, limits: JsonLimits) -> Any:
    try:
        return json.loads(data, parse_int=_exact_int, parse_float=orjson.Fragment, parse_constant=_refuse_constant)
    except RecursionError:
        raise _too_deep(limits) from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")  # some of the standard library's messages end in "at"
        raise _syntax_error(cause, Position(error.lineno, error.colno)) from error
    except UnicodeDecodeError as error:
        position = _position_of(error.object, error.start)
        raise _syntax_error(f"a byte is not valid {error.encoding}", position) from error
    except _NonJsonConstant as error:
        found = (match.start() for match in _STRING_OR_CONSTANT.finditer(data) if match[1])
        position = _position_of(data, next(found, 0))
        raise _syntax_error(f"it holds {error}, which JSON has no form for,", position) from None


def _syntax_error(cause: str, position: Position) -> InvalidJson:
    return InvalidJson(f"is not JSON: {cause} at line {position.line}, column {position.column}", position)


def _position_of(data: bytes, offset: int) -> Position:
    line = data.count(b"\n", 0, offset) + 1
    column = len(data[data.rfind(b"\n", 0, offset) + 1 : offset].decode("utf-8-sig", "replace")) + 1
    return Position(line, column)


def _exact_int(text: str) -> int | orjson.Fragment:
    return int(text) if len(text) < 19 else orjson.Fragment(text)


def _refuse_constant(name: str) -> NoReturn:
    raise _NonJsonConstant(name)


def _write(value: Any, out: BytesIO) -> None:
    """Serialise piece by piece. This is slow, but it takes any size, and strings with lone surrogates."""
    if type(value) is str:
        out.write(b'"')
        for start in range(0, len(value), _WINDOW_BYTES):
            escaped = json.dumps(value[start : start + _WINDOW_BYTES], ensure_ascii=False)[1:-1]
            out.write(escaped.encode(errors="backslashreplace"))  # this escapes a lone surrogate as JSON does
        out.write(b'"')
    elif value and type(value) in (dict, list):
        is_object = type(value) is dict
        for index, member in enumerate(value):
            out.write(b"," if index else b"{" if is_object else b"[")
            _write(member, out)
            if is_object:
                out.write(b":")
                _write(value[member], out)
        out.write(b"}" if is_object else b"]")
    else:
        out.write(orjson.dumps(value))
